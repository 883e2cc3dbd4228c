// The part of Recording that finds where eager code would have run out of memory.
#include <algorithm>
#include <cstddef>
#include <limits>
#include <vector>

#include "tracer/recording/recording.h"

namespace weft::trace {

// Eager code stores what a statement passes on, until its last use. A change in place takes no
// memory, and nor do the views and other steps within a statement.
std::optional<Time> Recording::first_statement_without_room() const {
  std::vector<std::size_t> statement_of;  // Each node's.
  std::vector<Time> starts;
  for (const Node& node : nodes_) {
    if (starts.empty() || node.stamp.starts_statement) starts.push_back(node.stamp.time);
    statement_of.push_back(starts.size() - 1);
  }
  const ir::Graph whole = graph();
  std::vector<std::size_t> last_use(values_.size());
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    for (const ir::ValueId id : operands_of(node)) last_use[id] = statement_of[node];
  }
  for (const ir::ValueId id : whole.outputs()) last_use[id] = starts.size();

  // Sizes that no machine has may add up to more than an integer holds.
  std::vector<long double> change(starts.size() + 2);
  for (ir::ValueId id = 0; id < std::ssize(values_); ++id) {
    const Value& value = values_[id];
    if (value.node == kNone || value.replaces != kNone) continue;
    if (last_use[id] <= statement_of[value.node]) continue;
    change[statement_of[value.node]] += whole.type(id).pinned().bytes();
    change[last_use[id] + 1] -= whole.type(id).pinned().bytes();
  }
  constexpr long double kTooMuch = std::numeric_limits<std::ptrdiff_t>::max();
  std::vector<std::size_t> peaks;
  long double live = 0;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    live += change[i];
    const auto bytes = static_cast<std::size_t>(std::min(live, kTooMuch));
    peaks.push_back(std::max(bytes, peaks.empty() ? 0 : peaks.back()));
  }

  DeviceMemory& memory = memory_of(device_);
  const auto first = std::ranges::partition_point(
      peaks, [&](std::size_t bytes) { return bytes == 0 || memory.has_room_for(bytes); });
  if (first == peaks.end()) return std::nullopt;
  return starts[first - peaks.begin()];
}

}  // namespace weft::trace
