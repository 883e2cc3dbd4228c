#include "kernels/cuda/attention/bound_tensors.h"

#include <algorithm>

#include "kernels/cuda/attention/calls.h"
#include "runtime/cuda/handles.h"

namespace weft::cuda {
namespace {

args::Rows rows_at(const void* first, const BoundTensors::Tensor& tensor) {
  return {device_address(first), tensor.strides[0], tensor.strides[1], tensor.strides[2]};
}

args::MaskKind mask_kind_of(const kernels::AttentionProblem& problem) {
  if (!problem.mask) return args::kNoMask;
  if (problem.mask->dtype == DType::Bool) return args::kBoolMask;
  return problem.mask->dtype == problem.dtype() ? args::kOperandTypeMask : args::kFloatMask;
}

}  // namespace

args::Rows BoundTensors::operand(const Tensor& tensor) const {
  return rows_at(arguments_.operands[tensor.position], tensor);
}

args::Rows BoundTensors::result(const Tensor& tensor) const {
  return rows_at(arguments_.results[tensor.position], tensor);
}

args::Rows BoundTensors::saved(const Tensor& tensor) const {
  return problem_.direction == kernels::AttentionDirection::Forward ? result(tensor)
                                                                    : operand(tensor);
}

args::Rows BoundTensors::saved(const std::optional<Tensor>& tensor) const {
  return tensor ? saved(*tensor) : args::Rows{};
}

args::Scoring BoundTensors::scoring() const {
  const auto dropout_number = [&](std::size_t i) -> args::Address {
    return problem_.dropout ? device_address(arguments_.operands[*problem_.dropout + i]) : 0;
  };
  return {.key_heads = problem_.key_heads(),
          .group = problem_.group(),
          .queries = problem_.queries(),
          .keys = problem_.keys(),
          .is_causal = problem_.is_causal,
          .scale = device_address(arguments_.operands[problem_.scale.position]),
          .mask_kind = mask_kind_of(problem_),
          .mask = problem_.mask ? operand(*problem_.mask) : args::Rows{},
          .mask_column = problem_.mask ? problem_.mask->strides[3] : 0,
          .dropout = dropout_number(0),
          .seed = dropout_number(1),
          .offset = dropout_number(2),
          .logsumexp = saved(problem_.logsumexp),
          .peak = saved(problem_.peak)};
}

std::int64_t visible_keys(const kernels::AttentionProblem& problem) {
  return problem.is_causal ? std::min(problem.keys(), problem.queries()) : problem.keys();
}

bool has_aligned_rows(const kernels::AttentionProblem::Tensor& tensor) {
  const auto is_aligned = [&](std::int64_t elements) {
    return elements * element_size(tensor.dtype) % kAttentionAlignment == 0;
  };
  return is_aligned(tensor.shape[3]) &&
         std::all_of(tensor.strides.begin(), tensor.strides.end() - 1, is_aligned);
}

}  // namespace weft::cuda
