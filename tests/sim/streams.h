// Streams, events, capture and graphs. Work runs as late as it may: when the host waits for it.
// Whether two operations are ordered is judged from their dependencies, not from when they ran.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "tests/sim/memory.h"

namespace weft::sim {

// Holds all its arguments by value, so that a graph replays what was captured.
struct Operation {
  enum class Kind : std::uint8_t {
    Transfer,
    Kernel,
    Convolution,
    FusedGraph,
    Matmul,
    Factorization,
    Collective
  };

  Kind kind = Kind::Transfer;
  std::string name;
  std::function<void(const Actor&)> run;
  // Pinned memory that it reads, which must not change between its launch and its end.
  std::span<const std::byte> pinned_source;
  // For a kernel: starts whatever must be done before it can run.
  std::function<void()> prepare;
};

CUstream create_stream();
// Queues the operation, or adds it to the stream's capture.
void submit(CUstream stream, Operation operation);
void synchronize(CUstream stream);
// Runs everything that is queued. A violation there is reported, and returned by no call.
void synchronize_all();

CUevent create_event(bool timed);
void destroy_event(CUevent event);
void record_event(CUevent event, CUstream stream);
void wait_for_event(CUstream stream, CUevent event);
void synchronize(CUevent event);
// Runs the work before the event, as a GPU would have meanwhile: another rank may be waiting for a
// collective in it. It orders nothing, since the caller might as well have found the work
// unfinished.
void poll(CUevent event);
// Says nothing about speed: a microsecond for each operation in between.
float elapsed_milliseconds(CUevent start, CUevent end);

// The status of the work that failed last.
CUresult asynchronous_error();
void forget_asynchronous_error();

void begin_capture(CUstream stream);
CUgraph end_capture(CUstream stream);
bool is_capturing(CUstream stream);
// It is a violation, which spoils the capture, if this thread has one open. `what` is a noun.
void forbid_during_capture(const char* what);

CUgraphExec instantiate(CUgraph graph);
void launch(CUgraphExec graph, CUstream stream);
void destroy_graph(CUgraph graph);
void destroy_graph(CUgraphExec graph);

}  // namespace weft::sim
