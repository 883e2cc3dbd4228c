#include "jit/cpu/products/choice.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "jit/cpu/products/depthwise.h"
#include "jit/cpu/products/gemm_calls.h"
#include "jit/cpu/products/joint_packing.h"
#include "jit/cpu/products/onednn.h"
#include "jit/cpu/products/quantized_gemm.h"
#include "jit/cpu/products/quantized_gemv.h"
#include "jit/cpu/products/stray_nans.h"
#include "jit/cpu/products/tile.h"
#include "jit/cpu/products/winograd.h"
#include "jit/cpu/products/winograd_transform.h"
#include "kernels/problem_sizes.h"
#include "kernels/product_kinds.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/types/number.h"

namespace weft::cpu {
namespace {

using kernels::CallKind;
using kernels::Candidate;
using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;
using kernels::MatmulProblem;

// Whether the GEMM computes a half type in float32.
bool widens(DType dtype, const Processor& processor) {
  return find_format(dtype, dtype, processor)->widens_a();
}

// It is ahead with AMX, which does 8 times the multiply-adds of AVX-512 BF16 at its peak.
bool onednn_is_far_ahead(DType dtype, const Processor& processor) {
  return dtype == DType::BFloat16 && widens(dtype, processor) && onednn_takes(dtype);
}

// Times are counted in multiply-adds at the core's peak.
// The constants are fitted to ResNet-50's layers at batches of 1, 4 and 16, with the weights out of
// the cache, on one core of an Ice Lake Xeon.
class CostModel {
 public:
  CostModel(const ConvolutionProblem& problem, const Processor& processor)
      : problem_(problem),
        weights_(static_cast<double>(problem.w.numel())),
        pixels_(problem.y.numel() / problem.w[0]),
        filters_(problem.w[0] / problem.groups),
        unfolds_(gemm_unfolds_windows(problem)),
        run_(unfolds_ ? problem.w.numel() / problem.w[0] : problem.w[1]),
        step_(find_format(problem.dtype, problem.dtype, processor)->step),
        direct_(weights_ * static_cast<double>(pixels_)),
        // A tile less than half as wide as a panel takes as long as one of that width.
        narrowest_tile_(panel_width(processor) / 2),
        lanes_(processor.float_lanes()) {}

  double products() const { return direct_; }

  // It reads the weights, writes them in its own layout, and reads them again.
  double onednn() const {
    const bool wide_window = problem_.w.numel() > problem_.w[0] * problem_.w[1];
    const bool gradient = problem_.kind == ConvolutionKind::WeightGradient;
    return with_weights(direct_ * (gradient ? 1.4 : wide_window ? 1.05 : 1.2), 3);
  }

  // An element-wise kernel or a sum nearly always follows. oneDNN takes no epilogue, so that kernel
  // goes over the result once more, mostly in the last cache.
  double onednn_handicap() const {
    const Shape& result = problem_.*kernels::shapes_of(problem_.kind)[2];
    // A pointwise layer also loses its prologue and its chain, and a timing is noisy.
    return (kernels::is_pointwise(problem_) ? 1.15 : 1) +
           kElementCost * static_cast<double>(result.numel()) / onednn() / 2;
  }

  // On Zen 5 it takes 0.15 to 1.0 of oneDNN's time, and takes block kernels too.
  double depthwise() const { return onednn() / 2; }

  // Starting and finishing a tile costs as much as 12 steps of its depth. Where a step is a pair, a
  // weight gradient has to copy both operands to make those. On Zen 5, unfolding a window costs as
  // much as 16 more filters, and so does taking a group's channels from among the others.
  double gemm() const {
    const std::array depths = {run_, filters_, pixels_};
    const auto depth = static_cast<double>(depths.at(static_cast<std::size_t>(problem_.kind)));
    const auto filters = static_cast<double>(filters_);
    double overhead = 12 * step_ / depth;
    if (step_ > 1 && problem_.kind == ConvolutionKind::WeightGradient) {
      overhead += 32 / filters + 32 / static_cast<double>(run_);
    }
    overhead += 16 * (unfolds_ + (problem_.groups > 1)) / filters;
    return with_weights(direct_ * waste(run_) * (1 + overhead), 1);
  }

  // Transformed tensors cost about 30 an element, and fewer tiles mean less of what the split by
  // tiles is for.
  double winograd(winograd::Variant variant) const {
    const auto grid = winograd::grid_over(
        problem_.kind == ConvolutionKind::DataGradient ? problem_.x : problem_.y,
        variant.tile_side);
    const auto tiles = static_cast<double>(problem_.x[0] * grid.rows * grid.columns);
    const auto filters = static_cast<double>(problem_.w[0]);
    const auto channels = static_cast<double>(problem_.w[1]);
    const double pairs = filters * channels;
    const double work =
        1.15 * waste(problem_.w[1]) * tiles * pairs + 30 * tiles * (filters + channels);
    // It multiplies floats, which takes as long as pairs of bfloat16.
    const bool of_weights = problem_.kind == ConvolutionKind::WeightGradient;
    const double cost =
        (of_weights ? kSampleCost * pairs : 0) +
        static_cast<double>(winograd::positions_of(variant.tile_side) + winograd::kGuardPositions) *
            step_ *
            (problem_.constant_weights ? std::max(work, kPackedCost * pairs) : work + 30 * pairs);
    const double even_at = std::max(filters, channels) * (of_weights ? 1.5 : 0.5);
    const double misfit =
        variant.split == winograd::Split::Tiles ? even_at / tiles : tiles / even_at;
    return cost * (1 + 0.1 * std::max(misfit - 1, 0.0));
  }

  winograd::Variant best_split() const {
    return std::ranges::min({winograd::Variant{winograd::Split::Tiles}, {winograd::Split::Filters}},
                            {}, [&](winograd::Variant each) { return winograd(each); });
  }

 private:
  static constexpr double kWeightCost = 32;  // A weight comes from memory in about a cycle.
  static constexpr double kPackedCost = 20;  // A packed one sooner, and while the core works.
  // The guard of a weight gradient, for each filter and channel: 100 to 200 cycles a vector on
  // Zen 5.
  static constexpr double kSampleCost = 300;

  // For the lanes that stay empty. `channels` are the columns of a gradient.
  double waste(std::int64_t channels) const {
    const std::int64_t columns = problem_.kind == ConvolutionKind::Forward ? filters_ : channels;
    return static_cast<double>(std::max(round_up(columns, lanes_), narrowest_tile_)) /
           static_cast<double>(columns);
  }

  double with_weights(double work, int passes) const {
    // A narrow pointwise layer waits for its images, however well it fills its vectors.
    if (kernels::is_pointwise(problem_))
      work = std::max(work,
                      kWeightCost * static_cast<double>(problem_.x.numel() + problem_.y.numel()));
    return problem_.constant_weights ? std::max(work, kPackedCost * weights_)
                                     : work + passes * kWeightCost * weights_;
  }

  const ConvolutionProblem& problem_;
  double weights_;
  std::int64_t pixels_;
  std::int64_t filters_;  // Of one group.
  bool unfolds_;
  std::int64_t run_;  // The elements of a window that the GEMM finds in a row.
  int step_;
  double direct_;
  std::int64_t narrowest_tile_;
  std::int64_t lanes_;
};

// The smallest tile, and the best of the larger ones. Their errors are lost in the rounding to
// bfloat16, but not in float32, and their filters take too long to transform on every run.
std::vector<std::int64_t> tile_sides(const ConvolutionProblem& problem, const CostModel& model,
                                     winograd::Split split) {
  if (problem.dtype != DType::BFloat16 || !problem.constant_weights)
    return {winograd::kSmallestTile};
  const auto larger = std::views::iota(winograd::kSmallestTile + 1, winograd::kLargestTile + 1);
  return {winograd::kSmallestTile, std::ranges::min(larger, {}, [&](std::int64_t side) {
            return model.winograd({split, side});
          })};
}

bool offers_winograd(const ConvolutionProblem& problem, const Processor& processor) {
  // Transformed filters are float32. Only a timing may prefer keeping those to keeping pairs.
  const bool keeps_pairs = problem.sizes_vary && problem.constant_weights &&
                           is_half(problem.dtype) && !widens(problem.dtype, processor);
  return winograd::applies_to(problem) && !keeps_pairs &&
         !onednn_is_far_ahead(problem.dtype, processor);
}

// Where the GEMM would widen a half type, the compiler can as well do that first, and ask again in
// float32. That is better where another algorithm, which takes only float32, is faster.
bool offers_gemm(ConvolutionProblem problem, const Processor& processor) {
  if (!widens(std::exchange(problem.dtype, DType::Float32), processor)) return true;
  // On Zen 5, a float16 layer of 3 channels takes the GEMM 1.2 times as long as it takes oneDNN.
  const bool suits_onednn =
      problem.groups > 1 || (problem.w[1] < kLineFloats && !problem.sizes_vary);
  return !suits_onednn &&
         !(problem.kind == ConvolutionKind::WeightGradient && winograd::applies_to(problem));
}

// The part of the batch that is tried. Beyond so many pixels, more images are only more of the same
// work. Timing them all adds about 1.8 s to ResNet-50's first step at a batch of 16, and checking
// as many as are timed adds 6%.
std::optional<kernels::Problem> sample_of(ConvolutionProblem problem, kernels::Purpose purpose,
                                          const Processor& processor) {
  const bool timed = purpose == kernels::Purpose::Timing;
  // Which of Winograd's splits is better depends on the size of the whole.
  if (timed && offers_winograd(problem, processor)) return std::nullopt;
  const std::int64_t per_image = problem.y.numel() / problem.y[0] / problem.y[1];
  const std::int64_t images = round_up(divide_up(timed ? 768 : 96, per_image), team_size());
  if (images >= problem.x[0]) return std::nullopt;
  problem.x[0] = problem.y[0] = images;
  return problem_of(problem);
}

// oneDNN makes code for each size, in about a millisecond. So where sizes vary it is the last
// resort, unless it is far ahead on so many multiply-adds that float32 tiles would take as long.
double with_planning(double cost, double products, const auto& problem,
                     const Processor& processor) {
  constexpr double kMillisecond = 1e8;
  const bool is_ahead = onednn_is_far_ahead(problem.dtype, processor);
  if (problem.sizes_vary && !(is_ahead && products > kMillisecond))
    return std::numeric_limits<double>::infinity();
  return is_ahead ? cost / 8 : cost;
}

// Where sizes vary, the faster of the two may change with them, but what a program has built around
// the call stays: its routines are compiled, and its weights are packed.
kernels::CallRef plan_winograd_or_gemm(const ConvolutionProblem& problem, KernelCache& cache) {
  const CostModel model(problem, cache.processor());
  const winograd::Variant variant = model.best_split();
  const std::array calls = {winograd::plan(problem, variant, cache),
                            without_stray_nans(plan_gemm(problem, cache), problem)};
  const std::size_t chosen = model.gemm() < model.winograd(variant) ? 1 : 0;
  return calls[1]->packing().bytes > 0 ? with_joint_packing(calls, chosen)
                                       : calls[problem.constant_weights ? 0 : chosen];
}

std::vector<Candidate> convolution_candidates(const ConvolutionProblem& given, KernelCache& cache) {
  const Processor& processor = cache.processor();
  const auto problem = std::make_shared<const ConvolutionProblem>(given);
  const bool has_winograd = offers_winograd(given, processor);
  const CostModel model(given, processor);
  // The compiler then widens the operands, and asks again in float32.
  if (given.wide_result && has_winograd &&
      (given.sizes_vary || model.winograd(model.best_split()) < model.gemm())) {
    return {};
  }
  if (has_winograd && given.sizes_vary) {
    return {
        {"Winograd or GEMM", [problem, &cache] { return plan_winograd_or_gemm(*problem, cache); }}};
  }
  std::vector<Candidate> candidates = {
      {.name = "oneDNN",
       .plan = [problem] { return without_stray_nans(plan_onednn(*problem), *problem); },
       .cost = with_planning(model.onednn() * model.onednn_handicap(), model.products(), given,
                             processor),
       .handicap = model.onednn_handicap()}};
  if (depthwise::applies_to(given)) {
    candidates.push_back({.name = "depthwise",
                          .plan =
                              [problem, &cache] {
                                return without_stray_nans(depthwise::plan(*problem, cache),
                                                          *problem);
                              },
                          .cost = model.depthwise()});
  } else if (offers_gemm(given, processor)) {
    candidates.push_back(
        {.name = "GEMM",
         .plan = [problem,
                  &cache] { return without_stray_nans(plan_gemm(*problem, cache), *problem); },
         .cost = model.gemm()});
  }
  if (!has_winograd || given.wide_result) return candidates;
  for (const auto split : {winograd::Split::Tiles, winograd::Split::Filters}) {
    for (const std::int64_t side : tile_sides(given, model, split)) {
      const winograd::Variant variant{split, side};
      candidates.push_back(
          {.name = winograd::name_of(variant),
           .plan = [problem, variant, &cache] { return winograd::plan(*problem, variant, cache); },
           .cost = model.winograd(variant)});
    }
  }
  return candidates;
}

// Both work on the operands as they lie, so mostly only a timing can tell them apart. A tie goes to
// the GEMM, which takes an epilogue, and whose code serves every size: oneDNN makes over 1 MiB of
// code and tables for each.
std::vector<Candidate> matmul_candidates(const MatmulProblem& given, KernelCache& cache) {
  // A call of oneDNN takes 6 us more to start: longer than one core needs for this many products.
  constexpr double kFewProducts = 1 << 15;
  if (given.adds_bias) return {};
  const auto problem = std::make_shared<const MatmulProblem>(given);
  std::vector<Candidate> candidates = {
      {.name = "GEMM", .plan = [problem, &cache] { return plan_gemm(*problem, cache); }}};
  const double products =
      static_cast<double>(given.batch * given.m * given.n) * static_cast<double>(given.k);
  const bool has_vector = given.m == 1 || given.n == 1;
  if (products > kFewProducts && !(has_vector && given.k > kernels::kMostVectorTerms)) {
    candidates.push_back({.name = "oneDNN",
                          .plan = [problem] { return plan_onednn(*problem); },
                          .cost = with_planning(1.01, products, given, cache.processor()),
                          // The epilogue that it lacks, and a timing's noise.
                          .handicap = 1.03 + 2 * kElementCost / static_cast<double>(given.k)});
  }
  return candidates;
}

CallKind matmul_kind(KernelCache& cache) {
  CallKind kind = kernels::matmul_kind([&cache](const MatmulProblem& problem, bool /*tune*/) {
    return matmul_candidates(problem, cache);
  });
  kind.operands.moving_start = true;
  kind.runs_block_kernels = true;
  // Any may be timed in 1 MiB. The rest is still under twice the tensors when the allocator has
  // rounded it up by an eighth.
  kind.max_timing_bytes = [](const kernels::Problem& problem) {
    return std::max(std::size_t{1} << 20, bytes_of(problem) / 4 * 7);
  };
  return kind;
}

CallKind convolution_kind(ConvolutionKind direction, KernelCache& cache) {
  CallKind kind = kernels::convolution_kind(
      direction, [&cache](const ConvolutionProblem& problem, bool /*tune*/) {
        return convolution_candidates(problem, cache);
      });
  kind.widens_operands = direction == ConvolutionKind::Forward;
  kind.runs_block_kernels = true;
  kind.sample = [&cache](const kernels::Problem& problem, kernels::Purpose purpose) {
    return sample_of(convolution_of(problem).value(), purpose, cache.processor());
  };
  return kind;
}

CallKind quantized_kind(KernelCache& cache) {
  CallKind kind =
      kernels::quantized_kind([&cache](const kernels::QuantizedProblem& problem, bool /*tune*/) {
        return std::vector<Candidate>{
            {"generated", [problem, &cache] { return plan_quantized(problem, cache); }}};
      });
  kind.runs_block_kernels = true;
  return kind;
}

}  // namespace

kernels::CallRef plan_quantized(const kernels::QuantizedProblem& problem, KernelCache& cache) {
  const Processor& processor = cache.processor();
  if (problem.sizes_vary) {
    QuantizedGemm::expect_any_size(problem, cache);
    QuantizedGemv::expect_any_size(problem, cache);
  }
  if (!QuantizedGemv::suits(problem, processor))
    return std::make_shared<QuantizedGemm>(problem, team_size(), cache);
  return std::make_shared<QuantizedGemv>(problem, team_size(), cache);
}

void claim_products(kernels::Planner& planner, KernelCache& cache) {
  planner.claim(matmul_kind(cache));
  planner.claim(quantized_kind(cache));
  for (const ConvolutionKind direction : kernels::kConvolutionKinds) {
    planner.claim(convolution_kind(direction, cache));
  }
}

}  // namespace weft::cpu
