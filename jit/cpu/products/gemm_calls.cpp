#include "jit/cpu/products/gemm_calls.h"

#include <optional>
#include <utility>

#include "jit/cpu/products/data_gradient.h"
#include "jit/cpu/products/gemm.h"
#include "jit/cpu/products/gemv.h"
#include "jit/cpu/products/small_gemm.h"
#include "kernels/problem_sizes.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;
using kernels::ProductCall;
using kernels::ProductOperands;

// Computes a x b, where b is one column, as b' x a'.
class Turned final : public ProductCall {
 public:
  explicit Turned(std::shared_ptr<const ProductCall> call) : call_(std::move(call)) {}

  std::string name() const override { return call_->name(); }
  std::size_t workspace_bytes() const override { return call_->workspace_bytes(); }
  void run(const ProductOperands& operands) const override {
    call_->run({operands.b, operands.a, operands.out, operands.workspace});
  }

 private:
  std::shared_ptr<const ProductCall> call_;
};

// It looks only at B, and at whether A is a few rows, so all other sizes share the packing.
bool is_worth_packing(const Product& product, const Processor& processor) {
  constexpr std::int64_t kNegligibleElements = 1 << 16;
  // So many rows take the GEMV 0.7 to 1.1 of the time that packed weights take, on Zen 5.
  constexpr std::int64_t kMostRowsInPlace = 8;
  if (product.k * product.n <= SmallGemm::kSmallB ||
      Gemv::suits(product, Gemv::Vectors::ColumnsOfB, processor) ||
      (product.m <= kMostRowsInPlace && Gemv::suits(product, Gemv::Vectors::RowsOfA, processor))) {
    return false;
  }
  // Panels are padded to their whole width, so those of a narrow B are mostly empty.
  const std::int64_t padded = round_up(product.n, panel_width(processor, *product.format));
  return 2 * padded <= 3 * product.n || padded * product.k <= kNegligibleElements;
}

// What Turned computes, where that is better: with a transposed A and one column, tiles would use
// one lane of each vector.
std::optional<Product> turn(const Product& product) {
  if (product.n > 1 || !product.a.transposed || product.c.stride != 1 || product.has_patches() ||
      product.format->a != product.format->b) {
    return std::nullopt;
  }
  Product turned{1,
                 product.m,
                 product.k,
                 {product.b.row_step(), /*transposed=*/true},
                 {product.a.stride},
                 {product.m},
                 {},
                 product.format,
                 product.result};
  for (const auto& [size, strides] : product.batch.axes())
    turned.batch.add({size, {strides.b, strides.a, strides.c}});
  return turned;
}

std::shared_ptr<const ProductCall> plan_fastest(const Product& product, KernelCache& cache) {
  // The GEMV makes two calls for each product, where one call of a tile goes over many.
  constexpr std::int64_t kTinyProduct = 512;
  const Processor& processor = cache.processor();
  const bool is_small = SmallGemm::suits(product);
  const bool is_tiny = is_small && product.m * product.n * product.k <= kTinyProduct;
  if (!product.constant_b && !is_tiny) {
    const auto vectors = product.m <= product.n && product.b.row_step() == 1
                             ? Gemv::Vectors::RowsOfA
                             : Gemv::Vectors::ColumnsOfB;
    if (Gemv::suits(product, vectors, processor))
      return std::make_shared<Gemv>(product, vectors, team_size(), cache);
  }
  if (is_small) return std::make_shared<SmallGemm>(product, team_size(), cache);
  return std::make_shared<Gemm>(product, team_size(), cache);
}

std::shared_ptr<const ProductCall> plan(Product product, const auto& problem, KernelCache& cache) {
  if (problem.sizes_vary) {
    Gemm::expect_any_size(product, cache);
    if (!product.has_patches()) Gemv::expect_any_size(product, cache);
  }
  if (const std::optional<Product> turned = turn(product))
    return std::make_shared<Turned>(plan_fastest(*turned, cache));
  product.constant_b = problem.constant_weights && is_worth_packing(product, cache.processor());
  return plan_fastest(product, cache);
}

// The product for each group: y[pixels, filters] = patches[pixels, patch] x w[filters, patch]', or
// one of its gradients.
Product product_of(const ConvolutionProblem& problem, const Format& format) {
  const std::int64_t filters = problem.w[0] / problem.groups;
  const std::int64_t channels = problem.w[1];
  const std::int64_t pixels = problem.y.numel() / problem.y[1];
  const std::int64_t patch = problem.w.numel() / problem.w[0];
  Matrix x{problem.x[1]};
  if (!kernels::is_pointwise(problem)) {
    x.patches.emplace(problem);
    // The steps of a tile cannot span two taps.
    const bool splits_step =
        problem.kind == ConvolutionKind::Forward && channels % format.step != 0;
    x.unfolded = gemm_unfolds_windows(problem) || splits_step;
  }
  const auto in_groups = [&](Product product, const Batch::Offsets& strides) {
    product.batch.add({problem.groups, strides});
    product.format = &format;
    product.accumulate = product.c.patches.has_value();
    product.result = product.accumulate ? format.sum : problem.result_type();
    return product;
  };
  switch (problem.kind) {
    case ConvolutionKind::Forward:
      return in_groups({pixels, filters, patch, x, {patch, /*transposed=*/true}, {problem.y[1]}},
                       {channels, filters * patch, filters});
    case ConvolutionKind::WeightGradient:
      return in_groups({filters, patch, pixels, {problem.y[1], /*transposed=*/true}, x, {patch}},
                       {filters, channels, filters * patch});
    case ConvolutionKind::DataGradient: break;
  }
  return in_groups({pixels, channels, filters, {problem.y[1]}, {patch}, x},
                   {filters, filters * patch, channels});
}

}  // namespace

bool gemm_unfolds_windows(const ConvolutionProblem& problem) {
  if (problem.w.numel() == problem.w[0] * problem.w[1]) return false;
  // On Zen 5, a 3x3 layer of 8, 16, 32 and 64 channels takes 0.45, 0.64, 0.84 and 1.0 to 1.2 of the
  // time in float32 when it does. With 64 it takes 0.8 in float64 and 0.9 in bfloat16.
  if (problem.kind == ConvolutionKind::Forward)
    return problem.w[1] <= (problem.dtype == DType::Float32 ? 32 : 64);
  // Its weight gradient takes 0.64, 0.98 and 1.12 with 16, 32 and 64.
  if (problem.w[1] >= 32) return false;
  // The data gradient is limited to a thread for each group of each image.
  return problem.kind == ConvolutionKind::WeightGradient ||
         2 * problem.x[0] * problem.groups >= team_size();
}

std::shared_ptr<const ProductCall> plan_gemm(const ConvolutionProblem& problem,
                                             KernelCache& cache) {
  const Format* format = find_format(problem.dtype, problem.dtype, cache.processor());
  if (format == nullptr || (problem.groups > 1 && problem.w[1] == 1)) return nullptr;
  const Product product = product_of(problem, *format);
  return product.accumulate ? plan_data_gradient(product, problem, cache)
                            : plan(product, problem, cache);
}

std::shared_ptr<const ProductCall> plan_gemm(const kernels::MatmulProblem& problem,
                                             KernelCache& cache) {
  Product product = lay_out(problem);
  product.format =
      find_format(problem.dtype, problem.narrow_b.value_or(problem.dtype), cache.processor());
  if (product.format == nullptr || problem.adds_bias) return nullptr;
  product.result = problem.result_type();
  return plan(std::move(product), problem, cache);
}

}  // namespace weft::cpu
