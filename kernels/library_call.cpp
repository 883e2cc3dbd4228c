#include "kernels/library_call.h"

#include <array>

#include "runtime/base/check.h"

namespace weft::kernels {

std::string to_string(const ConvolutionProblem& problem) {
  static constexpr std::array kKinds = {"forward", "data gradient", "weight gradient"};
  return format_text(
      "convolution {} {}{} x={} w={} y={} stride={} padding={} dilation={} groups={}{}",
      kKinds.at(static_cast<std::size_t>(problem.kind)), problem.dtype,
      problem.allow_tf32 ? " (tf32)" : "", problem.x, problem.w, problem.y, problem.stride,
      problem.padding, problem.dilation, problem.groups, problem.steady_weights ? " steady" : "");
}

std::string to_string(const MatmulProblem& problem) {
  return format_text("matmul {}{}{} batch={} m={} n={} k={} {}{}{}{}", problem.dtype,
                     problem.wide_result ? " to float32" : "", problem.allow_tf32 ? " (tf32)" : "",
                     problem.batch, problem.m, problem.n, problem.k,
                     problem.a_transposed ? 'T' : 'N', problem.b_transposed ? 'T' : 'N',
                     problem.adds_bias ? " with bias" : "",
                     problem.steady_weights ? " steady" : "");
}

}  // namespace weft::kernels
