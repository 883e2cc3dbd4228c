#include "jit/loop/schedule.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "jit/loop/lanes.h"
#include "jit/loop/loop_ir.h"

namespace weft::loop {
namespace {

using compiler::Target;

// Independent registers per reduction, which hide the latency of its additions.
constexpr int kCpuAccumulators = 4;
constexpr int kCpuMaxLanes = 64;
// A scatter goes over all its updates for each strip of columns, so strips are as wide as leaves
// this many. With float64 sums of 64 columns, one register reads half of each cache line.
constexpr std::int64_t kCpuMinScatterStrips = 2;
// Past that many tasks, strips are widened further, up to a page or so of each row.
constexpr std::int64_t kCpuScatterTasks = 4;
constexpr std::int64_t kCpuMaxScatterUnits = 16;
// A tile reads a whole cache line of each row of float32.
constexpr int kCpuTileRows = 16;
// A split scan reads its operand twice, and each split adds up the totals of those before it.
constexpr std::int64_t kCpuScanSplitSteps = 32'768;
// Rows per task of a column reduction. Fewer would make the partial results over 5% of the
// traffic; more would leave cache before the task for the next columns comes for them.
constexpr std::int64_t kCpuMinSplitRows = 64;
constexpr std::int64_t kCpuMaxSplits = 512;
// A row reduction with fewer rows than this splits them, to have work for every core.
constexpr std::int64_t kCpuMinRowTasks = 16;
// The hardware prefetches neither a few lines of each row, nor while a kernel goes over a row
// again. Doing so doubles the speed of a batch norm's backward sums over 256 channels. Smaller
// tensors than this are in L2 already.
constexpr std::int64_t kCpuMinPrefetchedBytes = 512 << 10;
// In a shorter row, the last vector is a large share of the work.
constexpr std::int64_t kCpuMinPeeledVectors = 4;

constexpr int kGpuThreads = 256;
// For a task that has a whole reduction to itself.
constexpr int kGpuWideThreads = 512;
// Such a task has 128 registers a thread, which two batch norms at once overflow.
constexpr int kGpuWideStateParts = 4;
// Blocks per multiprocessor that keep memory busy.
constexpr std::int64_t kGpuWaves = 4;
// A launch costs about as long as a thread needs for this many dependent steps.
constexpr std::int64_t kGpuUnsplitSteps = 8;
// A smaller split reduction is bound by latency, and is quickest as one launch with half as many
// threads: on an H100 a batch norm's statistics of [3136, 256] take 9 us, and 15 us as two. A
// larger one needs all the threads: GELU's gradient with its sums over [8192, 3072] takes 109 us,
// or else 133.
constexpr std::int64_t kGpuMostMergedPoints = 1 << 24;

// When a reduction is split: a size that varies may be far from its estimate.
enum class Split : std::uint8_t { Never, IfLikelyLong, IfPossiblyLong };

bool is_long(Size length, Size limit, Split split) {
  if (split == Split::Never) return false;
  return split == Split::IfLikelyLong ? likely_less(limit, length) : may_exceed(length, limit);
}

int power_of_two_in(Size wanted, int low, int high) {
  auto power = static_cast<int>(std::bit_ceil(static_cast<unsigned>(low)));
  while (power < high && likely_less(power, wanted)) power *= 2;
  return power;
}

// A generic kernel is chosen by its sizes too, if they have symbols to guard and are large.
bool is_tailored(const Workload& work, bool generic) {
  const Size points = work.kept * work.reduced;
  return !generic || (!points.is_constant() && likely_at_most(2 * kCpuTaskElements, points));
}

void choose_cpu_lanes(const Workload& work, const Target& target, bool tailored,
                      Schedule& schedule) {
  const bool scatters = work.ordered && work.state_parts == 0;
  // Gathering and scattering 16 rows at once takes three times as long as taking them in turn.
  if (work.inner.is(1) || (scatters && work.stores_apart)) return;
  const int native = target.vector_bytes / work.element_bytes;
  // SSE has no masked accesses.
  schedule.shuffles = target.vector_bytes >= 32;
  int registers = work.state_parts == 0 ? 1 : work.state_parts > 4 ? 2 : kCpuAccumulators;
  if (scatters && tailored) {
    registers = power_of_two_in(work.inner / (kCpuMinScatterStrips * native), 1, kCpuAccumulators);
  }
  if (work.tile_axis && tailored && schedule.shuffles) {
    registers = 1;
    schedule.tile_axis = work.tile_axis;
    schedule.tile_rows = power_of_two_in(work.tile_extent, 2, std::max(native, kCpuTileRows));
  }
  const int widest = std::min(native * registers, kCpuMaxLanes);
  const int fewest = !schedule.generic ? 1 : schedule.tile_axis ? native / 2 : native;
  schedule.lanes = tailored ? power_of_two_in(work.inner, fewest, widest) : widest;
  // A short row of a reduction, such as one of 96, would leave much of its last vector empty.
  // A layer norm of such rows takes 0.6 of the time on Zen 5.
  if (!schedule.generic && work.rows && work.inner.is_constant() &&
      work.inner.sample() < 8 * schedule.lanes) {
    const auto exact = static_cast<int>(std::gcd(work.inner.sample(), schedule.lanes));
    if (exact >= native) schedule.lanes = exact;
  }
  if (schedule.lanes == 1) schedule.tile_axis.reset();
  schedule.masked = schedule.generic || !is_multiple(work.inner, schedule.lanes);
  schedule.peeled = schedule.masked && target.vector_bytes < 64;  // AVX-512 masks are cheap.
}

Schedule cpu_schedule(const Workload& work, const Target& target, bool generic, Split split) {
  Schedule schedule{.generic = generic};
  const bool tailored = is_tailored(work, generic);
  choose_cpu_lanes(work, target, tailored, schedule);

  if (!work.ordered && is_long(work.kept * work.reduced, 2 * kCpuTaskElements, split)) {
    Size splits = 1;
    if (!work.rows) {
      splits = work.reduced / max(kCpuMinSplitRows, kCpuTaskElements / work.kept);
    } else if (likely_less(work.kept, kCpuMinRowTasks)) {
      splits = work.reduced / kCpuTaskElements;
    }
    if (is_long(splits, 1, split)) schedule.splits = clamp(splits, 1, kCpuMaxSplits);
  }
  const Size unit_elements =
      max(work.reduced / schedule.splits, 1) * (work.rows ? 1 : schedule.lanes);
  const int rows = schedule.tile_axis && !work.ordered ? schedule.tile_rows : 1;
  schedule.units_per_task = divide_up(kCpuTaskElements, unit_elements * rows);
  if (!tailored || schedule.lanes * work.element_bytes < target.vector_bytes) return schedule;
  const Size bytes = work.kept * work.reduced * work.element_bytes;
  schedule.announces_masked = likely_at_most(kCpuMinPrefetchedBytes, bytes);
  if (work.ordered) {
    schedule.steps_outermost = work.state_parts == 0 && likely_less(schedule.lanes, work.inner);
    if (schedule.steps_outermost) {
      const Size strip = unit_count(work, schedule.lanes, false) / kCpuScatterTasks;
      schedule.units_per_task = max(schedule.units_per_task, min(strip, kCpuMaxScatterUnits));
    }
    return schedule;
  }

  schedule.prefetches = schedule.announces_masked;
  // A result that does not fit the cache beside its operand has left it before anyone reads it.
  // Not fetching its old contents first makes a copy 1.6 times as fast. Any other loses far
  // more by it, so an estimate will not do.
  schedule.streams = (!schedule.masked || work.state_parts == 0) && target.cache_bytes > 0 &&
                     !may_exceed(target.cache_bytes + 1, 2 * bytes);
  // Even with its prefetch, a masked stream is up to half as fast.
  const bool has_long_rows = likely_at_most(kCpuMinPeeledVectors * schedule.lanes, work.inner);
  schedule.peeled |=
      schedule.masked && (schedule.streams || (schedule.prefetches && has_long_rows));
  return schedule;
}

int gpu_lanes(const Workload& work, const Target& target, bool generic) {
  if (work.diverges) return 1;  // There are no masks.
  int lanes = target.vector_bytes / std::max(work.element_bytes, work.state_parts > 3 ? 4 : 2);
  while (!is_multiple(work.inner, lanes)) lanes = generic ? 1 : lanes / 2;
  return lanes;
}

void spread_rows(const Workload& work, const Target& target, Schedule& schedule) {
  const Size units = unit_count(work, schedule.lanes, true);
  // With rows enough to fill the GPU, a thread may as well do more of one.
  const std::int64_t steps = likely_at_most(kGpuWaves * target.multiprocessors, work.kept) ? 4 : 1;
  schedule.reduce_threads = power_of_two_in(divide_up(units, steps), 1, kGpuThreads);
  if (schedule.generic) schedule.reduce_threads = schedule.reduce_threads > 64 ? kGpuThreads : 32;
  schedule.kept_threads = kGpuThreads / schedule.reduce_threads;
}

// A block that keeps whole columns takes few, so that there are blocks for every multiprocessor,
// but no fewer than fill a 32-byte sector.
void spread_columns(const Workload& work, const Target& target, bool whole, Schedule& schedule) {
  const Size units = unit_count(work, schedule.lanes, false);
  if (schedule.generic) {
    schedule.kept_threads = 16;
  } else if (whole) {
    const int sector = std::max(1, 32 / (schedule.lanes * work.element_bytes));
    schedule.kept_threads = power_of_two_in(units / target.multiprocessors, sector, 16);
  } else if (schedule.merges) {
    // One block merges all the splits of its columns, so those are few unless the splits are.
    const int columns = power_of_two_in(work.kept / 4, 16, 32);
    schedule.kept_threads = power_of_two_in(units, 1, columns / schedule.lanes);
  } else {
    schedule.kept_threads = power_of_two_in(units, 1, 16);
  }
  const bool wide = (whole ? schedule.kept_threads <= 8 : schedule.merges) &&
                    work.state_parts <= kGpuWideStateParts;
  const int threads = wide ? kGpuWideThreads : kGpuThreads;
  const int most = threads / schedule.kept_threads;
  schedule.reduce_threads =
      schedule.generic ? most : power_of_two_in(work.reduced, 32 / schedule.kept_threads, most);
}

Schedule gpu_schedule(const Workload& work, const Target& target, bool generic, Split split) {
  Schedule schedule{.lanes = gpu_lanes(work, target, generic), .aligned = true, .generic = generic};
  const Size kept_units = unit_count(work, schedule.lanes, false);
  const std::int64_t enough_blocks = kGpuWaves * target.multiprocessors;
  if (work.ordered) {
    // Each thread runs for long, so small blocks spread them over the multiprocessors.
    schedule.units_per_task = schedule.kept_threads = 64;
    return schedule;
  }
  if (work.state_parts == 0) {
    schedule.kept_threads = kGpuThreads;
    const bool large = generic || likely_at_most(4 * enough_blocks * kGpuThreads, kept_units);
    schedule.units_per_task = std::int64_t{kGpuThreads} * (large ? 2 : 1);
    return schedule;
  }

  const Size reduced_units = unit_count(work, schedule.lanes, true);
  const auto spread = [&](bool whole) {
    work.rows ? spread_rows(work, target, schedule) : spread_columns(work, target, whole, schedule);
    schedule.units_per_task = schedule.kept_threads;
    return divide_up(reduced_units, schedule.reduce_threads);
  };
  const auto threads = [&] { return schedule.kept_threads * schedule.reduce_threads; };
  if (is_long(spread(/*whole=*/true), kGpuUnsplitSteps, split)) {
    schedule.merges = !generic && work.kept.is_constant() &&
                      likely_less(work.kept * work.reduced, kGpuMostMergedPoints);
    const Size steps = spread(/*whole=*/false);
    const Size blocks = divide_up(kept_units, schedule.kept_threads);
    const std::int64_t wanted =
        schedule.merges ? enough_blocks * kGpuThreads / 2 / threads() : enough_blocks;
    const Size splits = clamp(wanted / blocks, 1, divide_up(steps, 4));
    // Many rows, or columns, seldom become so few that it would pay.
    if (likely_at_most(2 * blocks, wanted) && is_long(splits, 1, split)) schedule.splits = splits;
    schedule.merges &= !schedule.splits.is(1) && blocks.sample() <= kMaxArrivalGroups;
  }
  const Size tasks = divide_up(kept_units, schedule.kept_threads) * schedule.splits;
  schedule.few_tasks = !generic && surely_at_most(tasks, enough_blocks / 2);
  return schedule;
}

Schedule schedule_for(const Workload& work, const Target& target, bool generic, Split split) {
  Schedule schedule = target.gpu ? gpu_schedule(work, target, generic, split)
                                 : cpu_schedule(work, target, generic, split);
  if (schedule.splits.is(1)) return schedule;
  // No split may be left without work.
  const Size steps = divide_up(unit_count(work, schedule.lanes, true), schedule.reduce_threads);
  schedule.splits = divide_up(steps, divide_up(steps, schedule.splits));
  return schedule;
}

}  // namespace

Workload workload_of(const Nest& nest) {
  Workload work{.kept = nest.count(false), .reduced = nest.count(true)};
  for (const Reduction& reduction : nest.reductions) work.state_parts += reduction.parts();
  if (nest.axes.empty()) return work;
  const Axis& inner = nest.axes.back();
  work.inner = inner.extent;
  work.rows = inner.reduced;
  work.ordered = nest.ordered;
  const auto diverges = [&](const Store& store) {
    return store.condition && nest.depends_on(*store.condition, inner.atom);
  };
  work.diverges = std::ranges::any_of(nest.stores, diverges);
  if (nest.ordered && (work.rows || work.diverges)) work.inner = 1;
  // Lanes cannot share one address, as those of a scatter to a single place would.
  if (nest.destination && !nest.depends_on(nest.stores[0].address, inner.atom)) work.inner = 1;

  work.stores_apart = std::ranges::any_of(nest.stores, [&](const Store& store) {
    return !store.address.coefficient(inner.atom).is(1);
  });
  if (!nest.destination && (nest.ordered || nest.passes() == 0)) {
    work.tile_axis = transposed_axis(nest);
    if (!work.tile_axis && !nest.ordered) work.tile_axis = axis_that_shares_lanes(nest);
    if (work.tile_axis) work.tile_extent = nest.axes[*work.tile_axis].extent;
  }

  // Narrow integers are widened for nearly anything, so only half types earn more lanes.
  std::size_t widest = 0;
  const auto note = [&](DType dtype, const Index& address) {
    if (!nest.depends_on(address, inner.atom)) return;
    widest = std::max(widest, is_half(dtype) ? 2 : std::max<std::size_t>(4, element_size(dtype)));
  };
  for (const Expr& expr : nest.exprs) {
    if (expr.kind == Expr::Kind::Load) note(expr.dtype, expr.index);
  }
  for (const Store& store : nest.stores) note(nest.exprs[store.value].dtype, store.address);
  for (const Reduction& reduction : nest.reductions) {
    if (element_size(reduction.dtype) == 8) widest = 8;
  }
  if (widest != 0) work.element_bytes = static_cast<int>(widest);
  return work;
}

Size unit_count(const Workload& work, int lanes, bool reduced) {
  const Size points = reduced ? work.reduced : work.kept;
  return reduced == work.rows ? points / work.inner * divide_up(work.inner, lanes) : points;
}

Schedule choose_schedule(const Workload& work, const Target& target, bool generic, bool may_split) {
  return schedule_for(work, target, generic, may_split ? Split::IfPossiblyLong : Split::Never);
}

Schedule merging_schedule(const Workload& work, const Schedule& partial) {
  const int threads = partial.kept_threads * partial.reduce_threads;
  const int points = partial.kept_threads * (work.rows ? 1 : partial.lanes);
  return {.aligned = true,
          .kept_threads = points,
          .reduce_threads = threads / points,
          .units_per_task = points};
}

std::string to_string(const Schedule& schedule) {
  std::string text = format_text("{} lanes, {} x {} threads, {} units a task, {} splits",
                                 schedule.lanes, schedule.kept_threads, schedule.reduce_threads,
                                 schedule.units_per_task, schedule.splits);
  if (schedule.tile_axis) text += format_text(", tiles of {} rows", schedule.tile_rows);
  for (const auto& [set, word] : {std::pair(schedule.masked, "masked"),
                                  {schedule.peeled, "peeled"},
                                  {schedule.steps_outermost, "steps outermost"},
                                  {schedule.streams, "streaming"},
                                  {schedule.prefetches, "prefetching"},
                                  {schedule.generic, "generic"},
                                  {schedule.in_blocks(), "in blocks"}}) {
    if (set) text += format_text(", {}", word);
  }
  return text;
}

Size scan_splits(const Workload& work, const Target& target) {
  // A tile already takes several rows at once, and rows are tasks.
  if (target.gpu || work.tile_axis || likely_less(work.reduced, 2 * kCpuScanSplitSteps) ||
      likely_less(kCpuMaxLanes, work.kept)) {
    return 1;
  }
  return clamp(work.reduced / kCpuScanSplitSteps, 1, kCpuMaxSplits);
}

std::int64_t scatter_owners(const Workload& work, const Target& target) {
  // Every owner reads all the indices, which only a GPU has the threads to spare for.
  if (!target.gpu || !may_exceed(work.reduced, kGpuUnsplitSteps)) return 1;
  const std::int64_t threads = std::int64_t{kGpuThreads} * target.multiprocessors;
  return power_of_two_in(threads / work.kept, 1, kGpuThreads);
}

bool prefers_resident(const Workload& work, const Target& target) {
  return schedule_for(work, target, /*generic=*/false, Split::IfLikelyLong).splits.is(1);
}

}  // namespace weft::loop
