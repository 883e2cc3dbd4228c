#include "jit/cuda/bounds.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "jit/cuda/launcher.h"

namespace weft::cuda {
namespace {

// A bound is twice the need, which makes a capture for each doubling of a size. From an arena this
// large, memory is worth more than captures, and a bound is a quarter above the need.
constexpr std::size_t kLargeArenaBytes = std::size_t{256} << 20;
// Small sizes double quickly, so no bound is below this. Nor is one below a block of threads for
// each multiprocessor, since those all start at once.
constexpr std::size_t kLeastBlockBytes = std::size_t{16} << 10;

// Bounds come down after this many runs in a row for which a quarter would do. The number doubles
// each time, so that any rhythm of sizes costs only a few captures.
constexpr std::int64_t kRunsToShrink = 16;
constexpr std::size_t kFarBelow = 4;

bool varies(const compiler::Block& block, const compiler::SizeRules& rules) {
  return block.workspace_of ? rules.problems[*block.workspace_of].sizes_vary
                            : block.bytes.source != compiler::Operand::Source::Immediate;
}

bool all_within(const std::vector<std::size_t>& needs, const std::vector<std::size_t>& bounds) {
  return std::ranges::equal(needs, bounds, std::less_equal());
}

bool is_far_below(const std::vector<std::size_t>& wanted, const std::vector<std::size_t>& bounds) {
  return std::reduce(wanted.begin(), wanted.end()) <
         std::reduce(bounds.begin(), bounds.end()) / kFarBelow;
}

void raise_to(std::vector<std::size_t>& amounts, const std::vector<std::size_t>& least) {
  std::ranges::transform(amounts, least, amounts.begin(), std::ranges::max);
}

}  // namespace

Bounds::Bounds(const compiler::Plan& plan, int multiprocessors)
    : plan_(plan),
      multiprocessors_(static_cast<std::size_t>(multiprocessors)),
      runs_to_shrink_(kRunsToShrink) {}

bool Bounds::cover(const compiler::Sizing& sizing) {
  const Amounts needs = needs_of(sizing);
  Amounts wanted = with_room_to_grow(needs, sizing.arena_bytes);
  if (is_set_) {
    const bool far_below =
        is_far_below(wanted.bytes, bounds_.bytes) || is_far_below(wanted.grids, bounds_.grids);
    runs_far_below_ = far_below ? runs_far_below_ + 1 : 0;
    if (runs_far_below_ == runs_to_shrink_) {
      runs_far_below_ = 0;
      runs_to_shrink_ *= 2;
    } else if (all_within(needs.bytes, bounds_.bytes) && all_within(needs.grids, bounds_.grids)) {
      return false;
    } else {
      // All of them grow together, or each would cause captures of its own.
      raise_to(wanted.bytes, bounds_.bytes);
      raise_to(wanted.grids, bounds_.grids);
    }
  }
  set(std::move(wanted));
  return true;
}

void Bounds::tighten(const compiler::Sizing& sizing) { set(needs_of(sizing)); }

Bounds::Amounts Bounds::needs_of(const compiler::Sizing& sizing) const {
  Amounts needs{std::vector<std::size_t>(plan_.sizes.blocks.size()),
                std::vector<std::size_t>(plan_.steps.size())};
  std::ranges::transform(plan_.sizes.blocks, needs.bytes.begin(),
                         [&](const compiler::Block& block) { return sizing.bytes(block); });
  for (std::size_t step = 0; step < plan_.steps.size(); ++step) {
    if (const RecordedCall* call = recorded_call(plan_.steps[step], sizing)) {
      const std::size_t problem = std::get<compiler::CallLaunch>(plan_.steps[step].launch).problem;
      if (plan_.sizes.problems[problem].sizes_vary) {
        needs.grids[step] = static_cast<std::size_t>(call->blocks());
      }
    }
    const auto* launch = std::get_if<compiler::KernelLaunch>(&plan_.steps[step].launch);
    if (launch == nullptr) continue;
    const compiler::Operand& tasks = launch->instances.front().tasks;
    if (tasks.source == compiler::Operand::Source::Size) {
      needs.grids[step] = static_cast<std::size_t>(sizing.value(tasks));
    }
  }
  return needs;
}

Bounds::Amounts Bounds::with_room_to_grow(Amounts needs, std::size_t arena_bytes) const {
  const auto grown = [&](std::size_t need, std::size_t least) {
    return std::max(least, need + (arena_bytes < kLargeArenaBytes ? need : need / 4));
  };
  for (std::size_t i = 0; i < needs.bytes.size(); ++i) {
    if (!varies(plan_.sizes.blocks[i], plan_.sizes)) continue;
    needs.bytes[i] = grown(needs.bytes[i], kLeastBlockBytes);
  }
  constexpr std::size_t kLargestGrid = std::numeric_limits<std::int32_t>::max();
  for (std::size_t& blocks : needs.grids) {
    if (blocks > 0) blocks = std::min(grown(blocks, multiprocessors_), kLargestGrid);
  }
  return needs;
}

void Bounds::set(Amounts bounds) {
  std::vector<std::size_t> offsets;
  arena_bytes_ = compiler::place_blocks(plan_.sizes.blocks, bounds.bytes, offsets);
  offsets_ = std::move(offsets);
  bounds_ = std::move(bounds);
  is_set_ = true;
}

}  // namespace weft::cuda
