#include "kernels/cuda/planner.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <iterator>
#include <optional>
#include <vector>

#include "kernels/cuda/convolution.h"
#include "kernels/cuda/matmul.h"
#include "kernels/cuda/tuning.h"
#include "runtime/cache/slot.h"
#include "runtime/check.h"
#include "runtime/cuda/versions.h"
#include "runtime/log.h"
#include "runtime/progress.h"

namespace weft::cuda {
namespace {

using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;
using kernels::MatmulProblem;

// A convolution's workspace may be this large, or twice its operands, which leaves room for padded
// or transposed copies of them but not for the gigabytes that FFT engines ask for.
constexpr std::size_t kWorkspaceAllowance = std::size_t{128} << 20;

constexpr const char* kNoAlgorithm = "none";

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

Planner::Call without_timing(const std::vector<Candidate>& candidates) {
  if (candidates.empty()) return nullptr;
  const auto deterministic = std::ranges::find_if(candidates, &Candidate::deterministic);
  return (deterministic == candidates.end() ? candidates.front() : *deterministic).call;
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
    if (matmul)
      std::ranges::copy(matmul_candidates(context, *matmul, many), std::back_inserter(found));
    return found;
  }

  // A cuDNN plan takes milliseconds to build, so only the winner's is.
  Call recall(Context& context, const cache::Entry& entry) const {
    std::vector<Candidate> found;
    if (convolution && !entry.data.empty()) {
      found = convolution_suggestion(context, *convolution, allowance(),
                                     std::strtoul(entry.data.c_str(), nullptr, 10));
    } else if (matmul) {
      found = matmul_candidates(context, *matmul, /*many=*/true);
    }
    for (const Candidate& candidate : found) {
      if (candidate.call->name() == value_of(entry.texts, "algorithm")) return candidate.call;
    }
    return nullptr;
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
    Call call =
        tune ? tuned(problem, contest) : without_timing(contest.candidates(context_, false));
    log_debug(format_text("{}: {}", problem, call ? call->name() : "no library plan"));
    return call;
  });
}

Planner::Call Planner::tuned(const std::string& problem, const Contest& contest) {
  cache::Slot slot(cache::Kind::Tuning, {{"problem", problem}}, environment());
  if (const std::optional<cache::Entry> entry = slot.find()) {
    if (value_of(entry->texts, "algorithm") == kNoAlgorithm) return nullptr;
    if (Call call = contest.recall(context_, *entry)) return call;
    slot.reject("the library no longer suggests its algorithm");
  }
  Progress::report("choosing algorithms");
  const std::vector<Candidate> candidates = contest.candidates(context_, /*many=*/true);
  if (candidates.empty()) {
    slot.store("", {{"algorithm", kNoAlgorithm}});
    return nullptr;
  }
  const std::optional<Candidate> winner =
      candidates.size() == 1 ? candidates.front() : fastest(context_, candidates, contest.bytes);
  // The next process may have the memory to time them.
  if (!winner) return without_timing(candidates);
  slot.store(winner->suggestion ? std::to_string(*winner->suggestion) : "",
             {{"algorithm", winner->call->name()}});
  return winner->call;
}

}  // namespace weft::cuda
