#include "kernels/quantized.h"

#include <utility>
#include <variant>

namespace weft::kernels {

QuantizedProblem::QuantizedProblem(const Problem& problem)
    : dtype(problem.operands.at(kInput).dtype),
      result_dtype(problem.results.at(0).dtype),
      bits(static_cast<int>(std::get<std::int64_t>(problem.attributes.at(0)))),
      transposed(std::get<bool>(problem.attributes.at(1))),
      sizes_vary(problem.sizes_vary),
      allow_tf32(problem.allow_tf32),
      rows(problem.results[0].shape[0]),
      out_features((transposed ? problem.operands[kInput] : problem.results[0]).shape[1]),
      in_features((transposed ? problem.results[0] : problem.operands[kInput]).shape[1]),
      tiles(problem.operands.at(kCodes).shape[0]),
      groups(problem.operands[kCodes].shape[1]),
      words(problem.operands[kCodes].shape[2]) {}

CallKind quantized_kind(
    std::function<std::vector<Candidate>(const QuantizedProblem&, bool tune)> candidates) {
  return {.op = "quantized_matmul",
          .candidates = [typed = std::move(candidates)](const Problem& problem, bool tune) {
            return typed(QuantizedProblem(problem), tune);
          }};
}

}  // namespace weft::kernels
