// How generated routines read quantised weights. tracer/ops/quantized.h says how those lie.
#pragma once

#include <cstdint>
#include <vector>

#include "jit/cpu/products/routine_builder.h"
#include "kernels/quantized.h"

namespace weft::cpu {

// The rows of the weights whose words alternate in memory. They are columns of a layer's result.
inline constexpr std::int64_t kInterleavedRows = kernels::QuantizedProblem::kRowsInTile;
// A group is a multiple of this many weights.
inline constexpr std::int64_t kCodesAtOnce = 16;

// For each code of a word, in order, its float32 level in each lane of the int32 `words`, which
// fill a register.
std::vector<loop::Id> levels_of(RoutineBuilder& code, loop::Id words, int bits);

// The same for 4-bit codes in AVX-512, as bfloat16 pairs. Pair i has the codes i and i + 4.
std::vector<loop::Id> level_pairs_of(RoutineBuilder& code, loop::Id words);

// Where `row` of the weights starts among the codes or the scales, if a tile has `tile_size`.
loop::Id start_of_row(RoutineBuilder& code, loop::Id row, loop::Id tile_size);

}  // namespace weft::cpu
