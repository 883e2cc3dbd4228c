#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "kernels/call_kind.h"
#include "kernels/problem.h"

// The calls for "attend" and "attend_backward", which tracer/ops/attention.h specifies.
namespace weft::kernels {

enum class AttentionDirection : std::uint8_t { Forward, Backward };

// A problem of either op, with its operands and results by name.
struct AttentionProblem {
  // One of the operands, or of the results.
  struct Tensor {
    std::size_t position = 0;
    DType dtype = DType::Float32;
    Shape shape;
    Dims strides;  // 0 where the size is 1, so that a mask broadcasts.
  };

  explicit AttentionProblem(const Problem& problem);

  DType dtype() const { return query.dtype; }
  std::int64_t batch() const { return query.shape[0]; }
  std::int64_t heads() const { return query.shape[1]; }
  std::int64_t key_heads() const { return key.shape[1]; }
  std::int64_t group() const { return heads() / key_heads(); }
  std::int64_t queries() const { return query.shape[2]; }
  std::int64_t keys() const { return key.shape[2]; }
  std::int64_t features() const { return query.shape[3]; }
  std::int64_t value_features() const { return value.shape[3]; }

  AttentionDirection direction;
  bool is_causal;
  bool sizes_vary;
  bool allow_tf32;

  // Operands.
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor scale;
  std::optional<Tensor> mask;
  // The position of the probability, a float64. The seed and the offset follow it, as int64.
  std::optional<std::size_t> dropout;

  // Results of the forward op, and operands of the backward one.
  Tensor output;
  Tensor logsumexp;
  std::optional<Tensor> peak;
  std::optional<Tensor> remainder;

  // The backward op's last operand, and its results.
  Tensor output_gradient;
  Tensor query_gradient;
  Tensor key_gradient;
  Tensor value_gradient;
};

// What holds on every device. A back end adds how it is tuned.
CallKind attention_kind(
    AttentionDirection direction,
    std::function<std::vector<Candidate>(const AttentionProblem&, bool tune)> candidates);

}  // namespace weft::kernels
