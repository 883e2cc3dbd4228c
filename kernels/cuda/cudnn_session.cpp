#include "kernels/cuda/cudnn_session.h"

#include <algorithm>

#include "runtime/cuda/per_device.h"

namespace weft::cuda {
namespace {

// Kept as long as the process.
cudnnHandle_t make_handle(CUstream stream) {
  cudnnHandle_t handle = nullptr;
  check(cudnn().cudnnCreate(&handle), "start");
  check(cudnn().cudnnSetStream(handle, stream), "take a stream");
  return handle;
}

}  // namespace

CudnnSession& CudnnSession::of(Context& context) {
  return per_device<CudnnSession>(context.device(), [&] { return new CudnnSession(context); });
}

CudnnSession::CudnnSession(Context& context) : context_(context) {
  context.make_current();
  {
    // Giving cuDNN a stream queries it, which would spoil another thread's capture.
    PrivateStreams& streams = context.private_streams();
    const std::scoped_lock lock(streams.mutex);
    for (CUstream stream : {context.work_stream(), streams.main, streams.side}) {
      handles_[stream] = make_handle(stream);
    }
  }
  const std::string& description = overrides().cudnn_device_properties;
  if (description.empty()) {
    planning_handle_ = make_handle(context.work_stream());
    return;
  }
  described_device_.emplace(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  described_device_->set_list(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, description);
  described_device_->finalize();
}

void CudnnSession::aim_graph(Descriptor& graph) const {
  if (!described_device_) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, planning_handle_);
}

void CudnnSession::aim_heuristic(Descriptor& heuristic) const {
  if (described_device_) heuristic.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *described_device_);
}

void CudnnSession::aim_plan(Descriptor& plan) const {
  if (described_device_) {
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *described_device_);
  } else {
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, planning_handle_);
  }
}

std::string CudnnSession::device_json() {
  constexpr std::size_t kMaxBytes = 16 << 10;
  const std::scoped_lock lock(planning_mutex_);
  context_.make_current();
  Descriptor real_device(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  if (!described_device_) {
    real_device.set(CUDNN_ATTR_DEVICEPROP_HANDLE, planning_handle_);
    real_device.finalize();
  }
  const Descriptor& device = described_device_ ? *described_device_ : real_device;
  const auto text = device.list<char>(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, kMaxBytes);
  return {text.begin(), std::ranges::find(text, '\0')};
}

void CudnnSession::execute(const Descriptor& plan, const Descriptor& operands, CUstream stream) {
  const std::scoped_lock lock(execution_mutex_);
  check(cudnn().cudnnBackendExecute(handles_.at(stream), plan.get(), operands.get()), "run a plan");
}

}  // namespace weft::cuda
