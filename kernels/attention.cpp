#include "kernels/attention.h"

#include <string>
#include <utility>
#include <variant>

#include "runtime/base/check.h"
#include "runtime/types/number.h"

namespace weft::kernels {
namespace {

const char* op_of(AttentionDirection direction) {
  return direction == AttentionDirection::Forward ? "attend" : "attend_backward";
}

// Hands out a problem's operands, or its results, in their order.
struct TensorReader {
  const std::vector<Strided>& tensors;
  std::size_t position = 0;

  AttentionProblem::Tensor next() {
    const Strided& given = tensors.at(position);
    AttentionProblem::Tensor tensor{position++, given.dtype, given.shape, given.strides};
    for (std::size_t dim = 0; dim < given.shape.size(); ++dim) {
      if (given.shape[dim] == 1) tensor.strides[dim] = 0;
    }
    return tensor;
  }
};

std::string describe_attention(const Problem& generic) {
  const AttentionProblem problem(generic);
  std::string text =
      format_text("{} {} batch={} heads={}/{} queries={} keys={} features={}/{}", generic.op,
                  problem.dtype(), problem.batch(), problem.heads(), problem.key_heads(),
                  problem.queries(), problem.keys(), problem.features(), problem.value_features());
  if (problem.is_causal) text += " causal";
  if (problem.mask) text += format_text(" mask={}{}", problem.mask->dtype, problem.mask->shape);
  if (problem.dropout) text += " dropout";
  // A tuned choice also depends on the strides, which would fill a line.
  return format_text("{} layout={:.8}", text, to_string(hash_of(generic)));
}

}  // namespace

AttentionProblem::AttentionProblem(const Problem& problem)
    : direction(problem.op == op_of(AttentionDirection::Forward) ? AttentionDirection::Forward
                                                                 : AttentionDirection::Backward),
      is_causal(std::get<bool>(problem.attributes.at(2))),
      sizes_vary(problem.sizes_vary),
      allow_tf32(problem.allow_tf32) {
  TensorReader operands{problem.operands};
  TensorReader results{problem.results};
  for (Tensor* tensor : {&query, &key, &value, &scale}) *tensor = operands.next();
  if (std::get<bool>(problem.attributes[0])) mask = operands.next();
  if (std::get<bool>(problem.attributes[1])) {
    dropout = std::exchange(operands.position, operands.position + 3);
  }

  TensorReader& forward = direction == AttentionDirection::Forward ? results : operands;
  output = forward.next();
  logsumexp = forward.next();
  if (mask && mask->dtype != DType::Bool) peak = forward.next();
  if (is_half(dtype())) remainder = forward.next();
  if (direction == AttentionDirection::Forward) return;

  output_gradient = operands.next();
  for (Tensor* tensor : {&query_gradient, &key_gradient, &value_gradient}) *tensor = results.next();
}

CallKind attention_kind(
    AttentionDirection direction,
    std::function<std::vector<Candidate>(const AttentionProblem&, bool tune)> candidates) {
  return {.op = op_of(direction),
          .operands = {.order = Storage::Order::Rows},
          .results = {.order = Storage::Order::Rows},
          .candidates = [typed = std::move(candidates)](
                            const Problem& problem,
                            bool tune) { return typed(AttentionProblem(problem), tune); },
          .describe = describe_attention};
}

}  // namespace weft::kernels
