#include "jit/cpu/products/gemm_calls.h"

#include <cstring>
#include <vector>

#include "jit/cpu/products/gemm.h"
#include "kernels/problem_sizes.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;
using kernels::LibraryCall;
using kernels::LibraryOperands;

class GemmCall final : public LibraryCall {
 public:
  GemmCall(const Product& product, KernelCache& cache)
      : gemm_(product, team_size(), cache),
        lanes_(epilogue_lanes_for(product.b.run_length(product.n), cache.processor())) {}

  std::string name() const override { return "generated GEMM"; }
  std::size_t workspace_bytes() const override { return gemm_.workspace_bytes(); }
  std::int32_t epilogue_lanes() const override { return lanes_; }
  void run(const LibraryOperands& operands) const override { gemm_.run(operands); }
  kernels::Packing packing() const override { return gemm_.packing(); }
  void pack(const LibraryOperands& operands) const override {
    gemm_.pack(operands.b, static_cast<float*>(operands.out));
  }

 private:
  Gemm gemm_;
  std::int32_t lanes_;
};

// A convolution's sizes as those of y[pixels, filters] = patches[pixels, patch] x w[filters,
// patch]'.
struct Sizes {
  explicit Sizes(const ConvolutionProblem& problem)
      : filters(problem.w[0]),
        channels(problem.w[1]),
        pixels(problem.y.numel() / filters),
        patch(problem.w.numel() / filters) {}

  std::int64_t filters;
  std::int64_t channels;
  std::int64_t pixels;
  std::int64_t patch;
};

// patches(dx) += dy x w. Windows overlap, but no two share a pixel at the same tap, so it is a
// product for each tap in turn.
class ScatteringGemmCall final : public LibraryCall {
 public:
  ScatteringGemmCall(const ConvolutionProblem& problem, KernelCache& cache)
      : channels_(problem.w[1]), elements_(problem.x.numel()) {
    const Sizes sizes(problem);
    for (std::int64_t tap = 0; tap < sizes.patch / channels_; ++tap) {
      taps_.emplace_back(Product{sizes.pixels,
                                 channels_,
                                 sizes.filters,
                                 {sizes.filters},
                                 {sizes.patch},
                                 {.patches = Patches(problem, tap)},
                                 /*accumulate=*/true},
                         team_size(), cache);
    }
  }

  std::string name() const override { return "generated GEMM for each tap"; }
  std::size_t workspace_bytes() const override { return taps_.front().workspace_bytes(); }

  void run(const LibraryOperands& operands) const override {
    auto* dx = static_cast<float*>(operands.out);
    parallel_ranges(elements_, [&](std::int64_t begin, std::int64_t end) {
      std::memset(dx + begin, 0, (end - begin) * sizeof(float));
    });
    const auto* w = static_cast<const float*>(operands.b);
    for (const Gemm& tap : taps_) {
      tap.run({operands.a, w, dx, operands.workspace});
      w += channels_;
    }
  }

 private:
  std::int64_t channels_;
  std::int64_t elements_;
  std::vector<Gemm> taps_;
};

// Panels are padded to their whole width, so those of a narrow B are mostly zeros: 64 times its
// size for one column.
bool is_worth_packing(const Product& product, const Processor& processor) {
  constexpr std::int64_t kNegligibleElements = 1 << 16;
  const std::int64_t padded = round_up(product.n, panel_width(processor));
  return 2 * padded <= 3 * product.n || padded * product.k <= kNegligibleElements;
}

// Null if tiles cannot compute it in `dtype`.
std::shared_ptr<const LibraryCall> plan(Product product, const auto& problem, KernelCache& cache) {
  const DType dtype = product.dtype = problem.dtype;
  product.steady_b = problem.steady_weights && is_worth_packing(product, cache.processor());
  const bool reads_pairs = !product.a.transposed || product.b.transposed;
  const bool in_pairs = dtype == DType::BFloat16 && cache.processor().multiplies_bfloat16 &&
                        (!reads_pairs || product.a.run_length(product.k) % 2 == 0);
  return dtype == DType::Float32 || in_pairs ? std::make_shared<GemmCall>(product, cache) : nullptr;
}

}  // namespace

std::shared_ptr<const LibraryCall> plan_gemm(const ConvolutionProblem& problem,
                                             KernelCache& cache) {
  if (problem.groups != 1) return nullptr;
  const auto [filters, channels, pixels, patch] = Sizes(problem);
  const Matrix x =
      kernels::is_pointwise(problem) ? Matrix{channels} : Matrix{.patches = Patches(problem, 0)};
  const auto call = [&](const Product& product) { return plan(product, problem, cache); };
  switch (problem.kind) {
    case ConvolutionKind::Forward:
      return call({pixels, filters, patch, x, {patch, /*transposed=*/true}, {filters}});
    case ConvolutionKind::WeightGradient:
      return call({filters, patch, pixels, {filters, /*transposed=*/true}, x, {patch}});
    case ConvolutionKind::DataGradient: break;
  }
  if (!x.patches) return call({pixels, patch, filters, {filters}, {patch}, x});
  if (problem.dtype != DType::Float32) return nullptr;
  return std::make_shared<ScatteringGemmCall>(problem, cache);
}

std::shared_ptr<const LibraryCall> plan_gemm(const kernels::MatmulProblem& problem,
                                             KernelCache& cache) {
  if (problem.batch != 1) return nullptr;
  const Matrix a{problem.a_transposed ? problem.m : problem.k, problem.a_transposed};
  const Matrix b{problem.b_transposed ? problem.k : problem.n, problem.b_transposed};
  Product product{problem.m, problem.n, problem.k, a, b, {problem.n}};
  product.wide_c = problem.wide_result;
  return plan(product, problem, cache);
}

}  // namespace weft::cpu
