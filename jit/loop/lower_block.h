// From a nest to a kernel that computes whichever rectangle of its points it is given. A call runs
// such a kernel as its prologue or epilogue: see kernels::BlockKernel.
#pragma once

#include <cstdint>
#include <optional>

#include "jit/loop/lower.h"
#include "jit/loop/target.h"

namespace weft::loop {

// The first arguments of the kernel, which has one task. Its columns are the nest's innermost axis,
// and its rows the points of the others. With only one axis, a row is instead the place along it
// from which the columns count.
struct BlockArguments {
  std::int64_t first_row = 0;
  std::int64_t rows = 0;
  std::int64_t row_step = 0;
  std::int64_t first_column = 0;
  std::int64_t end_column = 0;
  // The partial results that the sums of the columns are added to.
  std::int64_t slot = 0;
};

// Whether the nest is element-wise, but for sums down its columns that can start from zeroed
// memory, and has rows that are long enough for vectors.
bool can_run_in_blocks(const Nest& nest, const compiler::Target& target);

Schedule block_schedule(const Nest& nest, const compiler::Target& target);

// A nest with sums is the partial half of a split reduction, and `slot_atom` numbers its splits.
LoweredNest lower_block(Nest nest, const Schedule& schedule, std::optional<AtomId> slot_atom);

}  // namespace weft::loop
