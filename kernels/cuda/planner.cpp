#include "kernels/cuda/planner.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "kernels/cuda/convolution.h"
#include "kernels/cuda/matmul.h"
#include "kernels/cuda/tuning.h"
#include "runtime/check.h"
#include "runtime/log.h"

namespace weft::cuda {
namespace {

using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;
using kernels::MatmulProblem;

// A convolution's workspace may be this large, or twice its operands, which leaves room for padded
// or transposed copies of them but not for the gigabytes that FFT engines ask for.
constexpr std::size_t kWorkspaceAllowance = std::size_t{128} << 20;

std::size_t bytes_of(DType dtype, std::int64_t elements) {
  return static_cast<std::size_t>(elements) * element_size(dtype);
}

OperandBytes operand_bytes(const ConvolutionProblem& problem) {
  const std::size_t x = bytes_of(problem.dtype, problem.x.numel());
  const std::size_t w = bytes_of(problem.dtype, problem.w.numel());
  const std::size_t y = bytes_of(problem.dtype, problem.y.numel());
  if (problem.kind == ConvolutionKind::Forward) return {x, w, y};
  if (problem.kind == ConvolutionKind::DataGradient) return {y, w, x};
  return {y, x, w};
}

OperandBytes operand_bytes(const MatmulProblem& problem) {
  return {bytes_of(problem.dtype, problem.batch * problem.m * problem.k),
          bytes_of(problem.dtype, problem.batch * problem.k * problem.n),
          bytes_of(problem.dtype, problem.batch * problem.m * problem.n)};
}

// With channels last, a convolution whose window is one element is a matmul of the same operands.
std::optional<MatmulProblem> as_matmul(const ConvolutionProblem& problem) {
  const std::int64_t outputs = problem.w[0];
  const std::int64_t inputs = problem.w[1];
  if (problem.groups != 1 || problem.w.numel() != outputs * inputs ||
      std::ranges::any_of(problem.stride, [](std::int64_t step) { return step != 1; }) ||
      std::ranges::any_of(problem.padding, [](std::int64_t width) { return width != 0; })) {
    return std::nullopt;
  }
  const std::int64_t pixels = problem.x.numel() / inputs;
  const auto matmul = [&](std::int64_t m, std::int64_t n, std::int64_t k) {
    return MatmulProblem{.dtype = problem.dtype,
                         .m = m,
                         .n = n,
                         .k = k,
                         .a_transposed = problem.kind == ConvolutionKind::WeightGradient,
                         .b_transposed = problem.kind == ConvolutionKind::Forward,
                         .allow_tf32 = problem.allow_tf32};
  };
  if (problem.kind == ConvolutionKind::Forward) return matmul(pixels, outputs, inputs);
  if (problem.kind == ConvolutionKind::DataGradient) return matmul(pixels, inputs, outputs);
  return matmul(outputs, inputs, pixels);
}

Planner::Call choose_among(Context& context, const std::vector<Candidate>& candidates,
                           const OperandBytes& bytes, bool tune) {
  if (candidates.empty()) return nullptr;
  if (tune && candidates.size() > 1) {
    if (const auto winner = fastest(context, candidates, bytes)) return winner->call;
  }
  const auto deterministic = std::ranges::find_if(candidates, &Candidate::deterministic);
  return (deterministic == candidates.end() ? candidates.front() : *deterministic).call;
}

}  // namespace

Planner::Call Planner::plan(const ConvolutionProblem& problem, bool tune) {
  return remembered(to_string(problem), tune, [&] {
    const OperandBytes bytes = operand_bytes(problem);
    const std::size_t allowance =
        std::max(kWorkspaceAllowance, 2 * (bytes.a + bytes.b + bytes.out));
    std::vector<Candidate> candidates = convolution_candidates(context_, problem, allowance, tune);
    if (const std::optional<MatmulProblem> matmul = as_matmul(problem); matmul && tune) {
      const std::vector<Candidate> more = matmul_candidates(context_, *matmul, tune);
      candidates.insert(candidates.end(), more.begin(), more.end());
    }
    return choose_among(context_, candidates, bytes, tune);
  });
}

Planner::Call Planner::plan(const MatmulProblem& problem, bool tune) {
  return remembered(to_string(problem), tune, [&] {
    return choose_among(context_, matmul_candidates(context_, problem, tune),
                        operand_bytes(problem), tune);
  });
}

Planner::Call Planner::remembered(const std::string& problem, bool tune,
                                  const std::function<Call()>& choose) {
  // Tuned plans are kept apart, so that an eager op's bits do not depend on what was jitted before.
  return calls_.get(format_text("{} tuned={}", problem, tune), [&] {
    const std::scoped_lock lock(choosing_);
    Call call = choose();
    log_debug(format_text("{}: {}", problem, call ? call->name() : "no library plan"));
    return call;
  });
}

}  // namespace weft::cuda
