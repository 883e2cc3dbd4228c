#include "jit/cpu/products/choice.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <ranges>
#include <vector>

#include "jit/cpu/products/gemm_calls.h"
#include "jit/cpu/products/onednn.h"
#include "jit/cpu/products/stray_nans.h"
#include "jit/cpu/products/tile.h"
#include "jit/cpu/products/timing.h"
#include "jit/cpu/products/winograd.h"
#include "jit/cpu/products/winograd_transform.h"
#include "kernels/problem_sizes.h"
#include "kernels/tuned_choice.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

using kernels::Choice;
using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;
using Call = std::shared_ptr<const kernels::LibraryCall>;

// The model is seldom further off than this, so an algorithm that it puts further behind is not
// worth timing.
constexpr double kDoubt = 1.3;
// A timing overrules the model only when it wins by more than noise.
constexpr double kClearWin = 0.95;
// Any matmul may be timed in this much scratch memory, however small its operands.
constexpr std::size_t kNegligibleBytes = 1 << 20;

struct Candidate {
  std::string name;
  double cost;  // The time it should take, counted in multiply-adds at the core's peak.
  std::function<Call()> plan;
  // If set, plans a smaller problem to be timed in its place.
  std::function<Call()> plan_sample;
  // Its timing is multiplied by this, for work that it leaves to others.
  double handicap = 1;
};

// What is timed.
struct Trial {
  template <typename Problem>
  Trial(const Problem& problem, DType result) {
    const kernels::OperandSizes sizes = kernels::operand_sizes(problem);
    const std::array dtypes = {problem.dtype, problem.dtype, result};
    for (std::size_t i = 0; i < sizes.size(); ++i)
      bytes[i] = static_cast<std::size_t>(sizes[i]) * element_size(dtypes[i]);
  }

  OperandBytes bytes{};
  // If it would take more scratch memory than this, the model decides.
  std::size_t most_scratch = SIZE_MAX;
};

// The token is the candidate's name.
Choice choose_afresh(std::vector<Candidate> candidates, bool tune, const Trial& trial,
                     const std::string& problem) {
  std::ranges::stable_sort(candidates, {}, &Candidate::cost);
  std::vector<Choice> choices;
  std::vector<const Candidate*> sources;
  for (const Candidate& candidate : candidates) {
    if (!choices.empty() && (!tune || candidate.cost > kDoubt * sources.front()->cost)) break;
    Call call = candidate.plan();
    if (call == nullptr) continue;
    choices.push_back({std::move(call), candidate.name});
    sources.push_back(&candidate);
  }
  if (choices.size() < 2) return choices.empty() ? Choice() : choices.front();

  std::vector<Call> calls;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    calls.push_back(sources[i]->plan_sample ? sources[i]->plan_sample() : choices[i].call);
    if (calls.back() == nullptr) return choices.front();
  }
  if (timing_bytes(calls, trial.bytes) > trial.most_scratch) return choices.front();
  std::vector<double> seconds = time_calls(calls, trial.bytes);
  for (std::size_t i = 0; i < choices.size(); ++i) {
    log_debug(
        format_text("{}: {} takes {:.3f} ms", problem, choices[i].call->name(), 1e3 * seconds[i]));
    seconds[i] *= sources[i]->handicap;
  }
  if (std::isinf(seconds.front())) return choices.front();
  seconds.front() *= kClearWin;
  return choices[std::ranges::min_element(seconds) - seconds.begin()];
}

Call choose(std::vector<Candidate> candidates, bool tune, const Trial& trial,
            const std::string& problem, const KernelCache& kernels) {
  const auto afresh = [&] { return choose_afresh(std::move(candidates), tune, trial, problem); };
  const auto recall = [&](const std::string& name) {
    const auto chosen = std::ranges::find(candidates, name, &Candidate::name);
    return chosen == candidates.end() ? nullptr : chosen->plan();
  };
  if (!tune) return afresh().call;
  return kernels::recall_or_choose(problem, algorithm_environment(kernels), recall, afresh);
}

// The constants are fitted to ResNet-50's layers at batches of 1, 4 and 16, with the weights out of
// the cache, on one core of an Ice Lake Xeon.
class CostModel {
 public:
  CostModel(const ConvolutionProblem& problem, const Processor& processor)
      : problem_(problem),
        weights_(static_cast<double>(problem.w.numel())),
        pixels_(problem.y.numel() / problem.w[0]),
        direct_(weights_ * static_cast<double>(pixels_)) {
    // A tile less than half as wide as a panel takes as long as one of that width.
    const std::int64_t columns = problem.w[problem.kind == ConvolutionKind::Forward ? 0 : 1];
    const std::int64_t paid = round_up(columns, panel_width(processor) / 2);
    waste_ = static_cast<double>(paid) / static_cast<double>(columns);
  }

  // It reads the weights, writes them in its own layout, and reads them again.
  double onednn() const {
    const bool wide_window = problem_.w.numel() > problem_.w[0] * problem_.w[1];
    const bool gradient = problem_.kind == ConvolutionKind::WeightGradient;
    return with_weights(direct_ * (gradient ? 1.4 : wide_window ? 1.05 : 1.2), 3);
  }

  // Steady weights mean inference, where an element-wise kernel nearly always follows. oneDNN takes
  // no epilogue, so that kernel reads and writes the result once more.
  double onednn_handicap() const {
    if (!problem_.steady_weights) return 1;
    return 1 + kWeightCost * static_cast<double>(problem_.y.numel()) / onednn();
  }

  // Starting and finishing a tile costs as much as 12 steps of its depth. In bfloat16 a step is a
  // pair, and a weight gradient has to copy both operands to make those.
  double gemm() const {
    const std::array depths = {problem_.w[1], problem_.w[0], pixels_};
    const auto depth = static_cast<double>(depths.at(static_cast<std::size_t>(problem_.kind)));
    const bool halves = problem_.dtype == DType::BFloat16;
    double overhead = (halves ? 24 : 12) / depth;
    if (halves && problem_.kind == ConvolutionKind::WeightGradient) {
      overhead += 32 / static_cast<double>(problem_.w[0]) + 32 / static_cast<double>(problem_.w[1]);
    }
    return with_weights(direct_ * waste_ * (1 + overhead), 1);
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
    const double work = 1.15 * waste_ * tiles * pairs + 30 * tiles * (filters + channels);
    // It multiplies floats, which takes as long as pairs of bfloat16.
    const bool of_weights = problem_.kind == ConvolutionKind::WeightGradient;
    const double cost =
        (of_weights ? kSampleCost * pairs : 0) +
        static_cast<double>(winograd::positions_of(variant.tile_side) + winograd::kGuardPositions) *
            (problem_.dtype == DType::BFloat16 ? 2 : 1) *
            (problem_.steady_weights ? std::max(work, kPackedCost * pairs) : work + 30 * pairs);
    const double even_at = std::max(filters, channels) * (of_weights ? 1.5 : 0.5);
    const double misfit =
        variant.split == winograd::Split::Tiles ? even_at / tiles : tiles / even_at;
    return cost * (1 + 0.1 * std::max(misfit - 1, 0.0));
  }

 private:
  static constexpr double kWeightCost = 32;  // A weight comes from memory in about a cycle.
  static constexpr double kPackedCost = 20;  // A packed one sooner, and while the core works.
  // The guard of a weight gradient, for each filter and channel: 100 to 200 cycles a vector on
  // Zen 5.
  static constexpr double kSampleCost = 300;

  double with_weights(double work, int passes) const {
    return problem_.steady_weights ? std::max(work, kPackedCost * weights_)
                                   : work + passes * kWeightCost * weights_;
  }

  const ConvolutionProblem& problem_;
  double weights_;
  std::int64_t pixels_;
  double direct_;
  double waste_;
};

// The smallest tile, and the best of the larger ones. Their errors are lost in the rounding to
// bfloat16, but not in float32, and their filters take too long to transform on every run.
std::vector<std::int64_t> tile_sides(const ConvolutionProblem& problem, const CostModel& model,
                                     winograd::Split split) {
  if (problem.dtype != DType::BFloat16 || !problem.steady_weights) return {winograd::kSmallestTile};
  const auto larger = std::views::iota(winograd::kSmallestTile + 1, winograd::kLargestTile + 1);
  return {winograd::kSmallestTile, std::ranges::min(larger, {}, [&](std::int64_t side) {
            return model.winograd({split, side});
          })};
}

// The part of the batch that is timed. Beyond this many pixels, more images are only more of the
// same work. Timing them all adds about 1.8 s to ResNet-50's first step at a batch of 16.
ConvolutionProblem sample_of(ConvolutionProblem problem) {
  constexpr std::int64_t kPixels = 768;
  const std::int64_t per_image = problem.y.numel() / problem.y[0] / problem.y[1];
  const std::int64_t images = round_up(divide_up(kPixels, per_image), team_size());
  problem.x[0] = problem.y[0] = std::min(problem.x[0], images);
  return problem;
}

// The GEMM's is 1. Both work on the operands as they lie, so mostly only a timing can tell them
// apart. A tie goes to the GEMM, which takes an epilogue, and whose code serves every size: oneDNN
// makes over 1 MiB of code and tables for each.
double onednn_cost(const kernels::MatmulProblem& problem, bool tune) {
  // A call of oneDNN takes 6 us more to start: longer than one core needs for 2^15 products.
  if (problem.batch * problem.m * problem.n * problem.k <= 1 << 15) return 10;
  // On Zen 5, oneDNN is 4 times as fast for one column, and 2 to 4 times for one row by large
  // weights, which the GEMM copies unless they are steady. From 16 of either, they are within 25%.
  const bool few_columns = problem.n < 8;
  const bool few_rows = problem.m < 16 && problem.n * problem.k > 1 << 16;
  return few_columns || (few_rows && !tune) ? 0.99 : 1.01;
}

}  // namespace

cache::Fields algorithm_environment(const KernelCache& cache) {
  const Processor& processor = cache.processor();
  cache::Fields fields = cache.environment();
  fields.insert(fields.end(),
                {{"cpu caches", format_text("{}, {} and {}", processor.l1_bytes, processor.l2_bytes,
                                            processor.l3_bytes)},
                 {"threads", std::to_string(team_size())},
                 {"onednn", kernels::onednn_version()},
                 {"onednn instructions", format_text("{:#x}", kernels::onednn_instructions())}});
  return fields;
}

Call choose_algorithm(const ConvolutionProblem& problem, bool tune, KernelCache& cache) {
  const CostModel model(problem, cache.processor());
  std::vector<Candidate> candidates = {
      {.name = "oneDNN",
       .cost = model.onednn() * model.onednn_handicap(),
       .plan = [&] { return without_stray_nans(plan_onednn(problem), problem); },
       .handicap = model.onednn_handicap()},
      {"GEMM", model.gemm(),
       [&] { return without_stray_nans(plan_gemm(problem, cache), problem); }}};
  ConvolutionProblem timed = problem;
  // With AMX, oneDNN is far ahead in bfloat16.
  if (winograd::applies_to(problem) &&
      (problem.dtype == DType::Float32 || cache.processor().multiplies_bfloat16)) {
    // Which split is better depends on the size of the whole.
    for (const auto split : {winograd::Split::Tiles, winograd::Split::Filters}) {
      for (const std::int64_t side : tile_sides(problem, model, split)) {
        const winograd::Variant variant{split, side};
        candidates.push_back({winograd::name_of(variant), model.winograd(variant),
                              [&, variant] { return winograd::plan(problem, variant, cache); }});
      }
    }
  } else if (timed = sample_of(problem); timed.x != problem.x) {
    candidates[0].plan_sample = [&] { return plan_onednn(timed); };
    candidates[1].plan_sample = [&] { return plan_gemm(timed, cache); };
  }
  return choose(std::move(candidates), tune, Trial(timed, timed.dtype), to_string(problem), cache);
}

Call choose_algorithm(const kernels::MatmulProblem& problem, bool tune, KernelCache& cache) {
  Trial trial(problem, problem.result_type());
  // Still under twice the operands when the allocator has rounded it up by an eighth.
  trial.most_scratch =
      std::max(kNegligibleBytes, (trial.bytes[0] + trial.bytes[1] + trial.bytes[2]) / 4 * 7);
  return choose({{"oneDNN", onednn_cost(problem, tune), [&] { return plan_onednn(problem); }},
                 {"GEMM", 1, [&] { return plan_gemm(problem, cache); }}},
                tune, trial, to_string(problem), cache);
}

}  // namespace weft::cpu
