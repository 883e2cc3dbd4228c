// Weights in 8 or 4 bits. A matrix [N, K], as a linear layer has it, is two dense tensors:
//
//   codes   int32     [tiles, groups, words, 16]
//   scales  bfloat16  [tiles, groups, 16]
//
// Each row is cut into groups of G = words * 32 / bits weights, which share a scale. G is a
// multiple of 16. A tile is 16 rows, whose words alternate in memory. With P = 32 / bits codes in a
// word, the weight at row n and column k is
//
//   word   = codes[n / 16, k / G, k % G / P, n % 16]
//   code   = the signed integer in the `bits` bits of the word from bit k % P * bits on
//   level  = code in 8 bits, and code * (|code| + 8) in 4 bits
//   weight = level * scales[n / 16, k / G, n % 16], which is exact in float32
//
// So a vector's lanes, or a warp's threads, read consecutive words, each sums for a row of its own,
// and a tile is one run of memory. Codes past the matrix's last row or column are 0, and their
// scales are finite. A scale has either sign.
//
// Levels are from -128 to 127 in both widths. The 4-bit ones lie closer together near 0, as weights
// do. On SmolLM2-135M that leaves 17% less squared error than even levels.
//
// The op that a back end may take as a call is
//
//   quantized_matmul(input, codes, scales) {bits, transposed, features, dtype}
//
// It gives input [M, K] times the weights' transpose, or with `transposed`, input [M, N] times the
// weights, which is the other's derivative. `features` is the result's number of columns, and
// `dtype` its type: the input's, or float32 for a half type. Sums are in the type that arithmetic
// is done in. The definition never rounds a weight. A call may round it to the input's type.
#pragma once

#include <cstdint>

#include "tracer/ir/builder.h"

namespace weft::ir::ops {

inline constexpr std::int64_t kRowsInTile = 16;
inline constexpr std::int64_t kGroupUnit = 16;
// The 8 of a 4-bit level.
inline constexpr std::int64_t kLevelBias = 8;

// The definition of quantized_matmul. All three operands may have one more dimension in front.
Value times_dequantized(Value input, Value codes, Value scales, const Attributes& attributes);

}  // namespace weft::ir::ops
