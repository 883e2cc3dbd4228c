// The call for "quantized_matmul". tracer/ops/quantized.h specifies it, and how its bytes lie.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "kernels/call_kind.h"
#include "kernels/problem.h"

namespace weft::kernels {

// result [rows, columns()] = input [rows, depth()] x the weights or their transpose. All four
// tensors are dense and row-major.
struct QuantizedProblem {
  // Positions among the operands.
  enum Operand : std::uint8_t { kInput, kCodes, kScales };
  static constexpr std::int64_t kRowsInTile = 16;

  explicit QuantizedProblem(const Problem& problem);

  std::int64_t depth() const { return transposed ? out_features : in_features; }
  std::int64_t columns() const { return transposed ? in_features : out_features; }
  std::int64_t codes_in_word() const { return 32 / bits; }
  std::int64_t group_size() const { return words * codes_in_word(); }

  DType dtype;         // The input's: any floating-point type.
  DType result_dtype;  // That, or float32 for a half type.
  int bits;
  // The sum runs over the rows of the weights, as for the gradient of a layer's input.
  bool transposed;
  bool sizes_vary;
  bool allow_tf32;
  std::int64_t rows;
  // The weights are [out_features, in_features].
  std::int64_t out_features;
  std::int64_t in_features;
  // The codes are [tiles, groups, words, 16].
  std::int64_t tiles;
  std::int64_t groups;
  std::int64_t words;
};

// What holds on every device. A back end adds what it absorbs and how it is tuned.
CallKind quantized_kind(
    std::function<std::vector<Candidate>(const QuantizedProblem&, bool tune)> candidates);

}  // namespace weft::kernels
