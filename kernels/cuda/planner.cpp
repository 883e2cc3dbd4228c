#include "kernels/cuda/planner.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <vector>

#include "kernels/cuda/convolution.h"
#include "kernels/cuda/matmul.h"
#include "kernels/cuda/tuning.h"
#include "kernels/problem_sizes.h"
#include "kernels/tuned_choice.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/base/parse.h"
#include "runtime/cuda/gpu_memory.h"
#include "runtime/cuda/versions.h"

namespace weft::cuda {
namespace {

using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;
using kernels::MatmulProblem;

// A convolution's workspace may be this large, or twice its operands, which leaves room for padded
// or transposed copies of them.
constexpr std::size_t kWorkspaceAllowance = std::size_t{128} << 20;

template <typename Problem>
OperandBytes operand_bytes(const Problem& problem) {
  const auto bytes = [&](std::int64_t elements) {
    return static_cast<std::size_t>(elements) * element_size(problem.dtype);
  };
  const auto [a, b, out] = kernels::operand_sizes(problem);
  if constexpr (std::is_same_v<Problem, MatmulProblem>) {
    if (problem.wide_result) return {bytes(a), bytes(b), 2 * bytes(out)};
  }
  return {bytes(a), bytes(b), bytes(out)};
}

// With channels last, a convolution whose window is one element is a matmul of the same operands.
std::optional<MatmulProblem> as_matmul(const ConvolutionProblem& problem) {
  if (problem.groups != 1 || !kernels::is_pointwise(problem)) return std::nullopt;
  const std::int64_t outputs = problem.w[0];
  const std::int64_t inputs = problem.w[1];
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

Planner::Call without_timing(const std::vector<Candidate>& candidates) {
  if (candidates.empty()) return nullptr;
  const auto deterministic = std::ranges::find_if(candidates, &Candidate::deterministic);
  return (deterministic == candidates.end() ? candidates.front() : *deterministic).call;
}

// The name is in it too, so that another engine in a suggestion's place is not taken for the
// winner.
std::string token_of(const Candidate& candidate) {
  if (!candidate.suggestion) return candidate.call->name();
  return format_text("{} {}", *candidate.suggestion, candidate.call->name());
}

}  // namespace

// The ways to run one problem.
struct Planner::Contest {
  OperandBytes bytes;
  std::optional<ConvolutionProblem> convolution;
  std::optional<MatmulProblem> matmul;

  std::size_t allowance() const {
    return std::max(kWorkspaceAllowance, 2 * (bytes.a + bytes.b + bytes.out));
  }

  std::vector<Candidate> candidates(Context& context, bool many) const {
    std::vector<Candidate> found;
    if (convolution) found = convolution_candidates(context, *convolution, allowance(), many);
    if (matmul) {
      std::ranges::copy(matmul_candidates(context, *matmul, many), std::back_inserter(found));
    }
    return found;
  }

  kernels::Choice timed(Context& context) const {
    const std::vector<Candidate> found = candidates(context, /*many=*/true);
    if (found.empty()) return {};
    const std::optional<Candidate> winner =
        found.size() == 1 ? found.front() : fastest(context, found, bytes);
    // The next process may have the memory to time them.
    if (!winner) return {.call = without_timing(found), .lasting = false};
    return {winner->call, token_of(*winner)};
  }

  // A cuDNN plan takes milliseconds to build, so only the winner's is.
  Call recall(Context& context, const std::string& token) const {
    const auto suggestion = parse_number<std::size_t>(token.substr(0, token.find(' ')));
    std::vector<Candidate> found;
    if (suggestion && convolution) {
      found = convolution_suggestion(context, *convolution, allowance(), *suggestion);
    } else if (matmul) {
      found = matmul_candidates(context, *matmul, /*many=*/true);
    }
    const auto winner = std::ranges::find(found, token, token_of);
    return winner == found.end() ? nullptr : winner->call;
  }
};

cache::Fields Planner::environment() const {
  return {{"gpu",
           format_text("{}, with {} multiprocessors", context_.name(), context_.multiprocessors())},
          {"driver", driver_version()},
          {"cudnn", cudnn_version()},
          {"cublaslt", cublaslt_version()}};
}

Planner::Call Planner::plan(const ConvolutionProblem& problem, bool tune) {
  return remembered(to_string(problem), tune,
                    {operand_bytes(problem), problem, tune ? as_matmul(problem) : std::nullopt});
}

Planner::Call Planner::plan(const MatmulProblem& problem, bool tune) {
  return remembered(to_string(problem), tune, {operand_bytes(problem), std::nullopt, problem});
}

Planner::Call Planner::remembered(const std::string& problem, bool tune, const Contest& contest) {
  // Tuned plans are kept apart, so that an eager op's bits do not depend on what was jitted before.
  return calls_.get(format_text("{} tuned={}", problem, tune), [&] {
    const std::scoped_lock lock(choosing_);
    Call call = with_room(context_.device(), [&] {
      return tune ? tuned(problem, contest) : without_timing(contest.candidates(context_, false));
    });
    log_debug(format_text("{}: {}", problem, call ? call->name() : "no library plan"));
    return call;
  });
}

Planner::Call Planner::tuned(const std::string& problem, const Contest& contest) {
  return kernels::recall_or_choose(
      problem, environment(),
      [&](const std::string& token) { return contest.recall(context_, token); },
      [&] { return contest.timed(context_); });
}

}  // namespace weft::cuda
