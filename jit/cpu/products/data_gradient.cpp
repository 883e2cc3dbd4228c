#include "jit/cpu/products/data_gradient.h"

#include <array>
#include <cstring>
#include <optional>

#include "jit/cpu/products/gemm.h"
#include "jit/cpu/products/small_gemm.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

using kernels::ConvolutionProblem;
using kernels::ProductCall;
using kernels::ProductOperands;

// Clears dx, has the products added to it, and rounds it if the sums are in a wider type.
class DataGradient : public ProductCall {
 public:
  std::size_t workspace_bytes() const final { return workspace_.bytes(); }

  void run(const ProductOperands& operands) const final {
    std::byte* sums =
        round_ ? unrounded_.bytes_in(operands.workspace) : static_cast<std::byte*>(operands.out);
    share_pass(elements_, elements_, [&](Range own) {
      std::memset(sums + own.begin * sum_bytes_, 0, own.size() * sum_bytes_);
    });
    add_products(static_cast<const std::byte*>(operands.a),
                 static_cast<const std::byte*>(operands.b), sums, operands.workspace);
    if (round_) round_->add_in_parallel({sums}, elements_, operands.out);
  }

 protected:
  DataGradient(const Product& tap, const ConvolutionProblem& problem, KernelCache& cache)
      : operand_bytes_(bytes_of(problem.dtype)),
        sum_bytes_(bytes_of(tap.result)),
        elements_(problem.x.numel()) {
    if (problem.dtype == tap.result) return;
    round_.emplace(tap.result, problem.dtype, cache);
    unrounded_ = workspace_.add_bytes(elements_ * sum_bytes_);
  }

  virtual void add_products(const std::byte* dy, const std::byte* w, std::byte* dx,
                            void* workspace) const = 0;

  std::int64_t operand_bytes_;
  std::int64_t sum_bytes_;
  WorkspaceLayout workspace_;

 private:
  std::int64_t elements_;
  std::optional<PartialSums> round_;
  WorkspaceLayout::Region unrounded_;
};

// No two windows share a pixel at the same tap, so each tap in turn is one product for all threads.
class TapByTap final : public DataGradient {
 public:
  TapByTap(const Product& tap, const ConvolutionProblem& problem, KernelCache& cache)
      : DataGradient(tap, problem, cache),
        gemm_(tap, team_size(), cache),
        channels_(tap.n),
        taps_(tap.b.stride / tap.n),
        gemm_workspace_(workspace_.add_bytes(static_cast<std::int64_t>(gemm_.workspace_bytes()))) {}

  std::string name() const override { return "generated GEMM for each tap"; }

 private:
  void add_products(const std::byte* dy, const std::byte* w, std::byte* dx,
                    void* workspace) const override {
    for (std::int64_t tap = 0; tap < taps_; ++tap, w += channels_ * operand_bytes_)
      gemm_.run_on_tap({dy, w, dx, gemm_workspace_.in(workspace)}, tap);
  }

  Gemm gemm_;
  std::int64_t channels_;
  std::int64_t taps_;
  WorkspaceLayout::Region gemm_workspace_;
};

// With few channels, one tap would leave most lanes empty. So a worker computes whole windows, a
// few at a time, and adds them to dx. Each group of each image belongs to one worker.
class Folding final : public DataGradient {
 public:
  Folding(const Product& tap, const ConvolutionProblem& problem, KernelCache& cache)
      : DataGradient(tap, problem, cache),
        tap_(tap),
        patch_(tap.b.stride),
        pixels_(tap.m / problem.x[0]),
        items_(problem.x[0] * problem.groups),
        workers_(workers_for(static_cast<double>(tap.m * problem.w.numel()),
                             std::min<std::int64_t>(team_size(), items_))),
        // Their windows take an eighth of L2.
        block_(
            even_block(pixels_, cache.processor().l2_bytes / 8 / sum_bytes_ / patch_, kTileRows)) {
    const std::array rows = {std::min(block_, pixels_), (pixels_ - 1) % block_ + 1};
    std::size_t bytes = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Product windows{rows[i],  patch_, tap.k,      tap.a,     tap.b,
                            {patch_}, {},     tap.format, tap.result};
      if (SmallGemm::suits(windows)) {
        products_[i] = std::make_unique<SmallGemm>(windows, 1, cache);
      } else {
        products_[i] = std::make_unique<Gemm>(windows, 1, cache);
      }
      bytes = std::max(bytes, products_[i]->workspace_bytes());
    }
    gemm_workspace_ = workspace_.add_bytes(static_cast<std::int64_t>(bytes), workers_);
    windows_ = workspace_.add_bytes(block_ * patch_ * sum_bytes_, workers_);
  }

  std::string name() const override { return "generated GEMM, folded"; }

 private:
  void add_products(const std::byte* dy, const std::byte* w, std::byte* dx,
                    void* workspace) const override {
    const std::int64_t groups = tap_.batch.size();
    parallel_ranges(workers_, [&](std::int64_t worker, std::int64_t end) {
      std::byte* windows = windows_.bytes_in(workspace, worker);
      const auto add_image = [&](std::int64_t image, Range own_groups) {
        const Range pixels{image * pixels_, (image + 1) * pixels_};
        for (std::int64_t first = pixels.begin; first < pixels.end; first += block_) {
          const Range rows = pixels.block(first, block_);
          for (std::int64_t group = own_groups.begin; group < own_groups.end; ++group) {
            const Batch::Offsets origins = tap_.batch[group];
            products_[rows.end == pixels.end ? 1 : 0]->run(ProductOperands{
                dy + (origins.a + first * tap_.a.stride) * operand_bytes_,
                w + origins.b * operand_bytes_, windows, gemm_workspace_.in(workspace, worker)});
            tap_.c.patches.value().fold(windows, tap_.result, rows, dx + origins.c * sum_bytes_);
          }
        }
      };
      for_each_piece({items_ * worker / workers_, items_ * end / workers_}, groups, groups,
                     add_image);
    });
  }

  Product tap_;
  std::int64_t patch_;
  std::int64_t pixels_;  // Of one image of dy.
  std::int64_t items_;
  std::int64_t workers_;
  std::int64_t block_;
  std::array<std::unique_ptr<const ProductCall>, 2> products_;  // The second ends an image.
  WorkspaceLayout::Region gemm_workspace_;
  WorkspaceLayout::Region windows_;
};

}  // namespace

std::shared_ptr<const ProductCall> plan_data_gradient(const Product& tap,
                                                      const ConvolutionProblem& problem,
                                                      KernelCache& cache) {
  if (problem.sizes_vary) Gemm::expect_any_size(tap, cache);
  if (tap.c.unfolded) return std::make_shared<Folding>(tap, problem, cache);
  return std::make_shared<TapByTap>(tap, problem, cache);
}

}  // namespace weft::cpu
