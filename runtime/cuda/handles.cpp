#include "runtime/cuda/handles.h"

namespace weft::cuda {
namespace {

using Recording = Owned<CUgraph, driver, &Driver::cuGraphDestroy>;

Recording capture(CUstream stream, const std::function<void()>& queue_work) {
  // In the global mode, an allocation on any other thread would spoil the capture.
  check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
        "start a capture");
  CUgraph graph = nullptr;
  try {
    queue_work();
  } catch (...) {
    // The stream stays unusable until its capture is ended.
    driver().cuStreamEndCapture(stream, &graph);
    const Recording discarded(graph);
    throw;
  }
  check(driver().cuStreamEndCapture(stream, &graph), "capture a graph");
  return Recording(graph);
}

}  // namespace

void synchronize(CUstream stream) {
  check(driver().cuStreamSynchronize(stream), "finish the GPU's work");
}

Event::Event(Timing timing) {
  CUevent event = nullptr;
  const unsigned flags = timing == Timing::On ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING;
  check(driver().cuEventCreate(&event, flags), "create an event");
  event_.reset(event);
}

void Event::record(CUstream stream) {
  check(driver().cuEventRecord(event_.get(), stream), "record an event");
}

void Event::block(CUstream stream) const {
  check(driver().cuStreamWaitEvent(stream, event_.get(), CU_EVENT_WAIT_DEFAULT),
        "order two streams");
}

void Event::synchronize() const {
  check(driver().cuEventSynchronize(event_.get()), "finish the GPU's work");
}

bool Event::reached() const {
  const CUresult status = driver().cuEventQuery(event_.get());
  if (status != CUDA_ERROR_NOT_READY) check(status, "finish the GPU's work");
  return status == CUDA_SUCCESS;
}

double Event::microseconds_since(const Event& start) const {
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, start.event_.get(), event_.get()), "time work");
  return 1000.0 * milliseconds;
}

Graph::Graph(CUstream stream, const std::function<void()>& queue_work) {
  const Recording recording = capture(stream, queue_work);
  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, recording.get(),
                                             CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY),
        "instantiate a graph");
  executable_.reset(executable);
}

void Graph::launch(CUstream stream) const {
  check(driver().cuGraphLaunch(executable_.get(), stream), "replay a graph");
}

}  // namespace weft::cuda
