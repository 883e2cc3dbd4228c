#include "tests/sim/streams.h"

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "tests/sim/handles.h"
#include "tests/sim/state.h"

namespace weft::sim {
namespace {

using Frontier = std::vector<std::size_t>;  // Nodes of a graph that nothing follows yet.

struct Node {
  std::shared_ptr<const Operation> operation;
  std::size_t stream = 0;
  Frontier dependencies;
};

struct Graph {
  int device = 0;
  std::size_t origin = 0;  // The stream that began the capture.
  std::vector<Node> nodes;
};

struct Stream;

struct Capture {
  Graph graph;
  std::thread::id thread = std::this_thread::get_id();
  std::vector<Stream*> streams;
  bool spoiled = false;
};

struct Stream {
  int device = 0;
  std::size_t index = 0;
  Clock clock;
  std::uint64_t last_tick = 0;
  std::shared_ptr<Capture> capture;
  Frontier frontier;
};

struct Event {
  int device = 0;
  bool timed = false;
  bool recorded = false;
  Clock clock;
  std::uint64_t tick = 0;
  // Of a record that was captured.
  bool captured = false;
  std::weak_ptr<Capture> capture;
  Frontier frontier;
};

struct Queued {
  std::shared_ptr<const Operation> operation;
  Actor actor;
  std::vector<std::byte> pinned_at_launch;
};

struct Timeline {
  Handles<CUstream, Stream> streams{"stream"};
  Handles<CUevent, Event> events{"event"};
  Handles<CUgraph, Graph> graphs{"graph"};
  Handles<CUgraphExec, Graph> executables{"executable graph"};
  std::size_t stream_count = 0;
  std::array<CUstream, kDevices> legacy_streams{};
  std::array<Actor, kDevices> last_library_calls;
  // In the order of submission, which respects every dependency.
  std::deque<Queued> queue;
  std::uint64_t last_tick = 0;
  Clock host;  // What the host has waited for.
  std::size_t last_collective_stream = 0;
  std::uint64_t last_collective_tick = 0;
  CUresult error = CUDA_SUCCESS;
};

Timeline& timeline() {
  static auto* const instance = new Timeline;
  return *instance;
}

thread_local std::shared_ptr<Capture> open_capture;

[[noreturn]] void spoil(Capture& capture, const std::string& why) {
  capture.spoiled = true;
  violate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "{}", why);
}

Stream& stream_of(CUstream handle) {
  require(handle != nullptr && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD,
          "a default stream is used, not one of our own");
  Stream& stream = timeline().streams[handle];
  require_current(stream.device, "the stream");
  if (stream.capture && stream.capture->thread != std::this_thread::get_id()) {
    spoil(*stream.capture, "the stream is being captured by another thread");
  }
  return stream;
}

// Another library's work may be on the legacy default stream, so ours may be ordered with that.
Stream& stream_or_legacy(CUstream handle) {
  if (handle != nullptr && handle != CU_STREAM_LEGACY) return stream_of(handle);
  CUstream& legacy = timeline().legacy_streams.at(current_device());
  if (legacy == nullptr) legacy = create_stream();
  return stream_of(legacy);
}

void count(Operation::Kind kind) {
  Counters& counters = state().counters;
  counters.kernels += kind == Operation::Kind::Kernel ? 1 : 0;
  counters.convolutions += kind == Operation::Kind::Convolution ? 1 : 0;
  counters.fused_graphs += kind == Operation::Kind::FusedGraph ? 1 : 0;
  counters.matmuls += kind == Operation::Kind::Matmul ? 1 : 0;
  counters.collectives += kind == Operation::Kind::Collective ? 1 : 0;
}

void note_overlap(Operation::Kind kind, std::size_t stream, const Clock& clock) {
  Timeline& all = timeline();
  if (kind == Operation::Kind::Collective) {
    all.last_collective_stream = stream;
    all.last_collective_tick = all.last_tick;
  } else if (kind != Operation::Kind::Transfer &&
             !clock.has_seen(all.last_collective_stream, all.last_collective_tick)) {
    ++state().counters.beside_collectives;
  }
}

// Advances `clock`, which holds the operation's dependencies, past the operation.
void enqueue(const std::shared_ptr<const Operation>& operation, int device, std::size_t stream,
             Clock& clock) {
  count(operation->kind);
  const std::uint64_t tick = ++timeline().last_tick;
  clock.join(timeline().host);
  clock.advance(stream, tick);
  note_overlap(operation->kind, stream, clock);
  if (state().dry_run && operation->kind != Operation::Kind::Transfer) return;
  if (operation->prepare) operation->prepare();
  const std::span<const std::byte> pinned = operation->pinned_source;
  timeline().queue.push_back(
      {operation, {device, stream, tick, clock}, {pinned.begin(), pinned.end()}});
}

// As on a GPU that has tensor memory, under cuBLASLt before 13.3.
void require_no_other_library_call(const Actor& actor) {
  const int architecture = state().architectures.at(actor.device);
  if (architecture < 100 || architecture >= 120 || state().cublaslt_version >= 130'300) return;
  const Actor last = std::exchange(timeline().last_library_calls.at(actor.device), actor);
  require(actor.clock.has_seen(last.stream, last.tick),
          "two library calls may run at once, which gives wrong results on sm_{}", architecture);
}

void run(const Queued& queued) {
  try {
    const std::span<const std::byte> pinned = queued.operation->pinned_source;
    require(pinned.empty() || is_pinned(reinterpret_cast<Address>(pinned.data()), pinned.size()),
            "a pinned buffer was freed while a copy from it was in flight");
    require(std::ranges::equal(queued.pinned_at_launch, pinned),
            "a pinned buffer was rewritten while a copy from it was in flight");
    const Operation::Kind kind = queued.operation->kind;
    if (kind == Operation::Kind::Convolution || kind == Operation::Kind::FusedGraph ||
        kind == Operation::Kind::Matmul) {
      require_no_other_library_call(queued.actor);
    }
    queued.operation->run(queued.actor);
  } catch (const Violation& violation) {
    report(queued.operation->name, violation);
    timeline().error = violation.status;
  }
}

void run_until(std::uint64_t tick) {
  std::deque<Queued>& queue = timeline().queue;
  for (; !queue.empty() && queue.front().actor.tick <= tick; queue.pop_front()) {
    run(queue.front());
  }
  close_memory();
}

bool all_joined(const Graph& graph, const Frontier& end) {
  std::vector<bool> joined(graph.nodes.size());
  for (const std::size_t node : end) joined[node] = true;
  for (std::size_t node = graph.nodes.size(); node-- > 0;) {
    if (!joined[node]) return false;
    for (const std::size_t dependency : graph.nodes[node].dependencies) joined[dependency] = true;
  }
  return true;
}

void wait_for_captured_event(Stream& stream, const Event& event) {
  const std::shared_ptr<Capture> capture = event.capture.lock();
  require(capture != nullptr, "the event was last recorded in a capture that has ended");
  if (!stream.capture) {
    stream.capture = capture;
    capture->streams.push_back(&stream);
  }
  if (stream.capture != capture) spoil(*capture, "two captures are merged");
  stream.frontier.insert(stream.frontier.end(), event.frontier.begin(), event.frontier.end());
}

}  // namespace

CUstream create_stream() {
  return timeline().streams.add({.device = current_device(), .index = timeline().stream_count++});
}

void submit(CUstream handle, Operation operation) {
  Stream& stream = stream_of(handle);
  auto shared = std::make_shared<const Operation>(std::move(operation));
  if (stream.capture) {
    std::vector<Node>& nodes = stream.capture->graph.nodes;
    nodes.push_back({std::move(shared), stream.index, stream.frontier});
    stream.frontier = {nodes.size() - 1};
    return;
  }
  if (shared->kind != Operation::Kind::Transfer) ++state().counters.launches;
  enqueue(shared, stream.device, stream.index, stream.clock);
  stream.last_tick = timeline().last_tick;
}

void synchronize(CUstream handle) {
  const Stream& stream = stream_of(handle);
  forbid_during_capture("a synchronisation");
  run_until(stream.last_tick);
  timeline().host.join(stream.clock);
}

void synchronize_all() {
  Clock everything;
  for (std::size_t stream = 0; stream < timeline().stream_count; ++stream) {
    everything.advance(stream, timeline().last_tick);
  }
  run_until(timeline().last_tick);
  timeline().host.join(everything);
}

CUevent create_event(bool timed) {
  return timeline().events.add({.device = current_device(), .timed = timed});
}

void destroy_event(CUevent event) {
  require_current(timeline().events[event].device, "the event");
  timeline().events.remove(event);
}

void record_event(CUevent event_handle, CUstream stream_handle) {
  const Stream& stream = stream_or_legacy(stream_handle);
  Event& event = timeline().events[event_handle];
  require(event.device == stream.device, "the event and the stream are of different devices");
  event.recorded = true;
  event.clock = stream.clock;
  event.tick = stream.last_tick;
  event.captured = stream.capture != nullptr;
  event.capture = stream.capture;
  event.frontier = stream.frontier;
}

void wait_for_event(CUstream stream_handle, CUevent event_handle) {
  Stream& stream = stream_or_legacy(stream_handle);
  const Event& event = timeline().events[event_handle];
  if (event.captured) {
    wait_for_captured_event(stream, event);
  } else if (stream.capture) {
    spoil(*stream.capture, "a captured stream waits for an event from outside the capture");
  } else {
    stream.clock.join(event.clock);
    stream.last_tick = std::max(stream.last_tick, event.tick);
  }
}

void synchronize(CUevent handle) {
  const Event& event = timeline().events[handle];
  forbid_during_capture("a synchronisation");
  require(!event.captured, "the event was last recorded in a capture");
  run_until(event.tick);
  timeline().host.join(event.clock);
}

void poll(CUevent handle) {
  const Event& event = timeline().events[handle];
  forbid_during_capture("a query");
  require(!event.captured, "the event was last recorded in a capture");
  run_until(event.tick);
}

float elapsed_milliseconds(CUevent start_handle, CUevent end_handle) {
  forbid_during_capture("a query");
  const Event& start = timeline().events[start_handle];
  const Event& end = timeline().events[end_handle];
  for (const Event* event : {&start, &end}) {
    require(event->timed, "the event was created with timing disabled");
    require(event->recorded && !event->captured, "the event has not been recorded");
    if (!timeline().queue.empty() && timeline().queue.front().actor.tick <= event->tick) {
      violate(CUDA_ERROR_NOT_READY, "the event has not been waited for");
    }
  }
  return static_cast<float>(static_cast<std::int64_t>(end.tick - start.tick)) * 1e-3F;
}

CUresult asynchronous_error() { return timeline().error; }

void forget_asynchronous_error() { timeline().error = CUDA_SUCCESS; }

void begin_capture(CUstream handle) {
  Stream& stream = stream_of(handle);
  forbid_during_capture("another capture");
  open_capture = std::make_shared<Capture>();
  open_capture->graph = {.device = stream.device, .origin = stream.index};
  open_capture->streams = {&stream};
  stream.capture = open_capture;
}

CUgraph end_capture(CUstream handle) {
  Stream& origin = stream_of(handle);
  require(origin.capture && origin.capture->graph.origin == origin.index,
          "no capture was begun on the stream");
  const std::shared_ptr<Capture> capture = std::exchange(open_capture, nullptr);
  const bool joined = all_joined(capture->graph, origin.frontier);
  for (Stream* stream : capture->streams) {
    stream->capture = nullptr;
    stream->frontier.clear();
  }
  if (capture->spoiled) violate(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture was spoiled");
  if (!joined) {
    violate(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a forked stream was not joined to the capture");
  }
  ++state().counters.captures;
  return timeline().graphs.add(std::move(capture->graph));
}

bool is_capturing(CUstream stream) { return stream_of(stream).capture != nullptr; }

void forbid_during_capture(const char* what) {
  if (open_capture) spoil(*open_capture, format_text("{} during capture", what));
}

CUgraphExec instantiate(CUgraph graph) {
  require_current(timeline().graphs[graph].device, "the graph");
  return timeline().executables.add(timeline().graphs[graph]);
}

void launch(CUgraphExec graph_handle, CUstream stream_handle) {
  Stream& stream = stream_of(stream_handle);
  const Graph& graph = timeline().executables[graph_handle];
  require_current(graph.device, "the graph");
  if (stream.capture) spoil(*stream.capture, "a graph launch during capture");
  ++state().counters.replays;
  std::vector<Clock> clocks(graph.nodes.size(), stream.clock);
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    for (const std::size_t dependency : node.dependencies) clocks[i].join(clocks[dependency]);
    // The main branch belongs to the launching stream; the others keep their own.
    const std::size_t branch = node.stream == graph.origin   ? stream.index
                               : node.stream == stream.index ? graph.origin
                                                             : node.stream;
    if (node.stream != graph.origin) ++state().counters.on_branches;
    enqueue(node.operation, graph.device, branch, clocks[i]);
    stream.clock.join(clocks[i]);
  }
  stream.last_tick = timeline().last_tick;
}

void destroy_graph(CUgraph graph) { timeline().graphs.remove(graph); }

void destroy_graph(CUgraphExec graph) {
  require_current(timeline().executables[graph].device, "the graph");
  timeline().executables.remove(graph);
}

}  // namespace weft::sim
