// A plan at particular sizes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "jit/plan/plan.h"
#include "kernels/call.h"
#include "kernels/planner.h"

namespace weft::compiler {

struct SizedCall {
  kernels::CallRef call;
  // Its packing's name and size.
  Hash packing;
  std::size_t packed_bytes = 0;
  std::shared_ptr<const void> retained;  // Keeps what Call::retain() holds alive.
};

struct Sizing {
  std::vector<std::int64_t> sizes;   // The results of the formulas.
  std::vector<SizedCall> calls;      // By problem.
  std::vector<std::size_t> offsets;  // By copy, and then by block.
  std::size_t arena_bytes = 0;

  // Of an immediate or a size.
  std::int64_t value(const Operand& operand) const {
    return operand.source == Operand::Source::Size ? sizes[operand.value] : operand.value;
  }
  std::size_t bytes(const Block& block) const {
    if (block.packing_of) return calls[*block.packing_of].packed_bytes;
    return block.workspace_of ? calls[*block.workspace_of].call->workspace_bytes()
                              : static_cast<std::size_t>(value(block.bytes));
  }
};

// None if the plan does not serve these values of its symbols. `earlier`, a sizing of the same
// plan, gives the calls whose problems have not changed.
std::optional<Sizing> size_plan(const SizeRules& rules, bool repeated,
                                std::span<const std::int64_t> symbols, kernels::Planner& planner,
                                const Sizing* earlier = nullptr);

// Lays out blocks of the given sizes, and returns the arena's.
std::size_t place_blocks(std::span<const Block> blocks, std::span<const std::size_t> bytes,
                         std::vector<std::size_t>& offsets);

// One of SizeRules::problems, with the sizes in it.
kernels::Problem problem_at(kernels::Problem problem, std::span<const std::int64_t> sizes);

}  // namespace weft::compiler
