// How a nest is spread over tasks, threads and vector lanes.
//
// One form serves both targets. The innermost axis is cut into vectors of `lanes`; a "unit" is then
// a point of the kept axes, or of the reduced ones, counting that axis in vectors. A task takes
// `units_per_task` kept units and one of `splits` ranges of the reduced units. On the CPU it has
// one thread.
//
// Where sizes vary, the shape of the code follows from their estimates, and the counts of tasks and
// splits from the true sizes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "jit/loop/nest.h"
#include "jit/loop/target.h"

namespace weft::loop {

// Waking the pool costs about 2 us, the time one core needs for this many elements.
inline constexpr std::int64_t kCpuTaskElements = 16'384;

// The sizes that a schedule is chosen by.
struct Workload {
  Size kept = 1;
  Size reduced = 1;
  Size inner = 1;             // The innermost axis's extent.
  bool rows = false;          // Whether that axis is reduced.
  int element_bytes = 4;      // Of the widest tensor that runs along it.
  int state_parts = 0;        // Of all reductions together.
  bool ordered = false;       // See Nest.
  bool stores_apart = false;  // Whether some store is not consecutive along the innermost axis.
  bool diverges = false;      // Whether lanes would disagree on whether to store.
  // The position of an axis that is worth tiling with the innermost one, and its extent.
  std::optional<std::size_t> tile_axis;
  Size tile_extent = 1;
};

Workload workload_of(const Nest& nest);

struct Schedule {
  int lanes = 1;
  // The last vector of the innermost axis may be partial.
  bool masked = false;
  // Full vectors get unmasked code of their own, where masks are slow.
  bool peeled = false;
  // A vector access must start at a multiple of `lanes`.
  bool aligned = false;
  // Lanes that are not consecutive are shuffled into place where they can be: see lanes.h.
  bool shuffles = false;
  // A unit also spans `tile_rows` points of the nest's axis number `tile_axis`.
  std::optional<std::size_t> tile_axis;
  int tile_rows = 1;
  // A scatter takes each update through all of a task's units, and so reads along its rows.
  bool steps_outermost = false;
  int kept_threads = 1;
  int reduce_threads = 1;
  Size units_per_task = 1;
  // Unless it is the constant 1, a second kernel merges the partial results,
  Size splits = 1;
  // or with this the last task to end does. GPU only.
  bool merges = false;
  // Each split has a multiple of this many reduced units.
  int split_granule = 1;
  bool few_tasks = false;  // See Kernel.
  // Whole tensors are written past the caches, where alignment allows.
  bool streams = false;
  // A reduction fetches what the next rows will read.
  bool prefetches = false;
  // A masked access comes with a prefetch of its own lines. Zen 5 prefetches no stream that it sees
  // only through masks: a masked copy of 16 MB takes 1.1 ms, and with this 0.5.
  bool announces_masked = false;
  // Even the sizes that are constant are arguments, and so are constants.
  bool generic = false;
  // Only if a call runs it on rectangles of its choice: see lower_block.h. The last columns of one
  // go this many at a time.
  int remainder_lanes = 0;

  bool in_blocks() const { return remainder_lanes > 0; }
};

// The workload's kept units, or its reduced ones.
Size unit_count(const Workload& work, int lanes, bool reduced);

// Without `may_split`, each reduction ends within one task, which can then use its result.
Schedule choose_schedule(const Workload& work, const compiler::Target& target, bool generic,
                         bool may_split);

// For the second half of a reduction whose first has the schedule `partial`, and merges. A task has
// the same threads and the same kept points in both.
Schedule merging_schedule(const Workload& work, const Schedule& partial);

std::string to_string(const Schedule& schedule);

// Into how many ranges a running sum is best cut, for tasks to take one each.
Size scan_splits(const Workload& work, const compiler::Target& target);

// How many owners a scatter's destinations are best shared between.
std::int64_t scatter_owners(const Workload& work, const compiler::Target& target);

// Whether one kernel that goes over the reduced axes twice beats separate kernels.
bool prefers_resident(const Workload& work, const compiler::Target& target);

// Shared memory and registers hold the states of this many parts of reductions.
inline constexpr int kMaxStateParts = 8;

}  // namespace weft::loop
