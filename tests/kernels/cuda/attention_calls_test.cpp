// Each of the calls for attention, held to the host's sums as tuning holds it.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <regex>
#include <string>
#include <vector>

#include "kernels/cuda/attention/calls.h"
#include "kernels/cuda/attention/kind.h"
#include "kernels/cuda/planner.h"
#include "kernels/cuda/tuning.h"
#include "kernels/trial.h"
#include "runtime/base/check.h"
#include "runtime/types/layout.h"
#include "runtime/types/number.h"
#include "tests/jit/cuda/training.h"

namespace weft::test {
namespace {

using kernels::AttentionDirection;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::array kDirections = {AttentionDirection::Forward, AttentionDirection::Backward};

struct AttentionCase {
  DType dtype = DType::BFloat16;
  std::int64_t batch = 1;
  std::int64_t heads = 2;
  std::int64_t key_heads = 2;
  std::int64_t queries = 24;
  std::int64_t keys = 24;
  std::int64_t features = 16;
  std::int64_t value_features = 16;
  bool is_causal = false;
  std::optional<DType> mask_type;
  Shape mask_shape;
  bool dropout = false;

  // Queries, keys and values lie as a joint projection leaves them.
  kernels::Problem problem(AttentionDirection direction) const {
    const auto dense = [](DType type, const Shape& shape) {
      return kernels::Strided{type, shape, Layout::row_major(shape.size()).strides(shape)};
    };
    const auto rows = [&](std::int64_t count, std::int64_t length, std::int64_t width, int joint) {
      const std::int64_t row = joint * count * width;
      return kernels::Strided{dtype, {batch, count, length, width}, {length * row, width, row, 1}};
    };
    const kernels::Strided output = rows(heads, queries, value_features, 1);
    const kernels::Strided statistic = dense(compute_type(dtype), {batch, heads, queries});
    kernels::Problem made{
        .op = "attend",
        .operands = {rows(heads, queries, features, 3), rows(key_heads, keys, features, 3),
                     rows(key_heads, keys, value_features, 3), dense(compute_type(dtype), {})},
        .results = {output, statistic},
        .attributes = {mask_type.has_value(), dropout, is_causal}};
    if (mask_type) made.operands.push_back(dense(*mask_type, mask_shape));
    for (const DType number : {DType::Float64, DType::Int64, DType::Int64}) {
      if (dropout) made.operands.push_back(dense(number, {}));
    }
    if (mask_type && mask_type != DType::Bool) made.results.push_back(statistic);
    if (is_half(dtype)) made.results.push_back(output);
    if (direction == AttentionDirection::Forward) return made;

    made.op = "attend_backward";
    made.operands.insert(made.operands.end(), made.results.begin(), made.results.end());
    made.operands.push_back(output);
    made.results = {rows(heads, queries, features, 1), rows(key_heads, keys, features, 1),
                    rows(key_heads, keys, value_features, 1)};
    return made;
  }
};

// The candidates for one problem.
class AttentionOffer {
 public:
  AttentionOffer(const AttentionCase& wanted, AttentionDirection direction, bool tune = true)
      : kind_(cuda::attention_kind(context_, direction)),
        problem_(wanted.problem(direction)),
        candidates_(kind_.candidates(problem_, tune)) {}

  std::vector<std::string> names() const {
    std::vector<std::string> found(candidates_.size());
    std::ranges::transform(candidates_, found.begin(), &kernels::Candidate::name);
    return found;
  }

  kernels::CallRef plan(const std::string& name) const {
    const auto found = std::ranges::find(candidates_, name, &kernels::Candidate::name);
    return found == candidates_.end() ? nullptr : found->plan();
  }

  // Empty if the call is right.
  std::string fault_of(const kernels::CallRef& call) const {
    if (call == nullptr) return "there is no plan for " + to_string(problem_);
    const auto expected = kind_.expectations(problem_, trial_operands(problem_, kind_.shape_trial));
    const kernels::Verdict verdict =
        check(problem_, *call, expected, *cuda::tuning_device(context_), kind_.shape_trial);
    if (expected.empty() || !verdict.ran) return "it was not checked";
    return verdict.fault.empty() ? "" : to_string(problem_) + ": " + verdict.fault;
  }
  std::string fault_of(const std::string& name) const { return fault_of(plan(name)); }

 private:
  cuda::Context& context_ = cuda::Context::of(gpu());
  kernels::CallKind kind_;
  kernels::Problem problem_;
  std::vector<kernels::Candidate> candidates_;
};

TEST(AttentionCalls, BlocksAreRightInBothDirections) {
  for (const AttentionCase& each : std::vector<AttentionCase>{
           {.heads = 4, .queries = 140, .keys = 170, .features = 7, .is_causal = true},
           {.queries = 140, .keys = 9, .value_features = 3, .is_causal = true, .dropout = true},
           {.heads = 1, .key_heads = 1, .queries = 3, .keys = 2100, .features = 8},
           {.batch = 2, .mask_type = DType::Float32, .mask_shape = {2, 1, 1, 24}},
           {.dtype = DType::Float32, .mask_type = DType::Bool, .mask_shape = {1, 2, 24, 1}}}) {
    for (const AttentionDirection direction : kDirections) {
      EXPECT_EQ(AttentionOffer(each, direction).fault_of("blocks"), "");
    }
  }
}

// With room for 1,024 scores a block has 16 queries of one unit. With 20,000 it has all the queries
// of five, and then of the last four.
TEST(AttentionCalls, BlocksAreRightWhenUnitsTakeTurns) {
  const AttentionCase many{
      .batch = 3, .heads = 6, .key_heads = 3, .queries = 20, .keys = 40, .features = 8};
  for (const AttentionDirection direction : kDirections) {
    for (const std::int64_t most_scores : {1024, 20'000}) {
      const kernels::CallRef call =
          plan_query_blocks(cuda::Context::of(gpu()),
                            kernels::AttentionProblem(many.problem(direction)), most_scores);
      EXPECT_EQ(AttentionOffer(many, direction).fault_of(call), "");
    }
  }
}

TEST(AttentionCalls, TheKernelForFewQueriesIsRight) {
  for (const AttentionCase& each : std::vector<AttentionCase>{
           {.heads = 6, .queries = 1, .keys = 700, .features = 64, .value_features = 48},
           {.heads = 6, .queries = 3, .keys = 130, .features = 5, .is_causal = true},
           {.queries = 1, .keys = 3, .features = 200, .value_features = 136},
           {.batch = 2, .queries = 2, .mask_type = DType::BFloat16, .mask_shape = {2, 1, 2, 24}},
           // Each split has several tiles.
           {.heads = 1, .key_heads = 1, .queries = 1, .keys = 17'000, .features = 8}}) {
    EXPECT_EQ(AttentionOffer(each, AttentionDirection::Forward).fault_of("few queries"), "");
  }
}

TEST(AttentionCalls, CudnnIsRightWithAMaskAndGroups) {
  const AttentionCase masked{.dtype = DType::Float16,
                             .batch = 2,
                             .heads = 4,
                             .queries = 20,
                             .keys = 27,
                             .value_features = 24,
                             .is_causal = true,
                             .mask_type = DType::Bool,
                             .mask_shape = {2, 1, 1, 27}};
  for (const AttentionDirection direction : kDirections) {
    const AttentionOffer offer(masked, direction);
    const kernels::CallRef call = offer.plan("cuDNN");
    ASSERT_EQ(offer.fault_of(call), "");
    EXPECT_EQ(call->name().ends_with("(nondeterministic)"),
              direction == AttentionDirection::Backward);
    if (!sim::simulated()) continue;
    const sim::WrongResults fault(sim::WrongResults::Library::Cudnn);
    EXPECT_THAT(offer.fault_of(call), HasSubstr("instead of"));
  }
}

TEST(AttentionCalls, CudnnIsRightHoweverAMaskIsShared) {
  for (const Shape& mask : std::vector<Shape>{
           {2, 2, 24, 24}, {2, 1, 24, 24}, {1, 1, 24, 24}, {2, 2, 1, 24}, {1, 1, 1, 24}}) {
    const AttentionCase masked{.batch = 2, .mask_type = DType::Bool, .mask_shape = mask};
    for (const AttentionDirection direction : kDirections) {
      EXPECT_EQ(AttentionOffer(masked, direction).fault_of("cuDNN"), "");
    }
  }
}

TEST(AttentionCalls, CudnnIsRightForOneQueryAndALongCache) {
  const AttentionCase token{.heads = 6, .queries = 1, .keys = 1000};
  EXPECT_EQ(AttentionOffer(token, AttentionDirection::Forward).fault_of("cuDNN"), "");
}

TEST(AttentionCalls, AllAreRightAtTheSizesOfRealModels) {
  WEFT_GPU_ONLY();
  const AttentionCase gpt2{DType::BFloat16, 8, 12, 12, 1024, 1024, 64, 64, true};
  const AttentionCase llama{DType::Float16, 1, 32, 8, 4000, 4000, 128, 128, true};
  const AttentionCase bert{DType::BFloat16, 16, 12, 12, 384, 384, 64, 64, false, DType::Bool,
                           {16, 1, 1, 384}};
  for (const AttentionDirection direction : kDirections) {
    for (const AttentionCase& each : {gpt2, llama, bert}) {
      EXPECT_EQ(AttentionOffer(each, direction).fault_of("cuDNN"), "");
      EXPECT_EQ(AttentionOffer(each, direction).fault_of("blocks"), "");
    }
  }
  const AttentionCase token{DType::BFloat16, 2, 32, 8, 1, 100'000, 128, 128};
  EXPECT_EQ(AttentionOffer(token, AttentionDirection::Forward).fault_of("few queries"), "");
}

TEST(AttentionCalls, CudnnIsOfferedOnlyWhatItGetsRight) {
  const auto backward = [](const AttentionCase& wanted, bool tune = true) {
    return AttentionOffer(wanted, AttentionDirection::Backward, tune).names();
  };
  EXPECT_THAT(backward({}), ElementsAre("blocks", "cuDNN"));
  EXPECT_THAT(backward({}, /*tune=*/false), ElementsAre("blocks"));
  for (const AttentionCase& refused : std::vector<AttentionCase>{
           {.dtype = DType::Float32},
           {.features = 12},
           {.value_features = 264},
           {.dropout = true},
           {.mask_type = DType::BFloat16, .mask_shape = {1, 1, 24, 24}},
           {.queries = 1},
           {.keys = 192, .mask_type = DType::Bool, .mask_shape = {1, 1, 1, 192}}}) {
    EXPECT_THAT(backward(refused), ElementsAre("blocks"));
  }
}

TEST(AttentionCalls, TuningDropsCudnnIfItIsWrong) {
  WEFT_SIMULATED_ONLY();
  const ScopedTuning tuning(true);
  const ScopedSetting<cache_enabled, set_cache_enabled> in_memory_only(false);
  const sim::WrongResults fault(sim::WrongResults::Library::Cudnn);
  const AttentionCase small{.heads = 1, .key_heads = 1, .queries = 8, .keys = 8};
  testing::internal::CaptureStderr();
  const kernels::CallRef call = cuda::make_planner(cuda::Context::of(gpu()))
                                    ->plan(small.problem(AttentionDirection::Backward), true);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::ContainsRegex("cuDNN engine .* gives a wrong result for attend_backward"));
  ASSERT_NE(call, nullptr);
  EXPECT_THAT(call->name(), HasSubstr("blocks"));
}

// What cuDNN is told of an A100, an H200 and a GeForce of the 50 series.
struct Card {
  int architecture;
  int shared_bytes;
  int threads;
};

void PrintTo(const Card& card, std::ostream* out) { *out << "sm_" << card.architecture; }

class RealCudnnDeathTest : public InAFreshProcess, public testing::WithParamInterface<Card> {};

TEST_P(RealCudnnDeathTest, PlansAttentionInBothDirectionsWithNoDevice) {
  const auto plan = [](const Card& card) {
    cuda::Overrides libraries = cuda::overrides();
    for (const auto& [field, value] : {std::pair{"deviceVer", 10 * card.architecture},
                                       {"maxSharedMemoryPerBlockOptin", card.shared_bytes},
                                       {"maxThreadsPerSM", card.threads}}) {
      libraries.cudnn_device_properties = std::regex_replace(
          libraries.cudnn_device_properties, std::regex(format_text("\"{}\": [0-9]+", field)),
          format_text("\"{}\": {}", field, value));
    }
    cuda::override_libraries(libraries);
    sim::set_architecture(0, card.architecture);

    const AttentionCase long_text{DType::BFloat16, 1, 9, 3, 8192, 8192, 64, 64, true};
    for (const AttentionDirection direction : kDirections) {
      const kernels::CallRef call = AttentionOffer(long_text, direction).plan("cuDNN");
      // The scores would take 1,152 MiB.
      if (call == nullptr || call->workspace_bytes() > std::size_t{96} << 20) std::exit(1);
    }
    std::exit(0);
  };
  EXPECT_EXIT(plan(GetParam()), testing::ExitedWithCode(0), "");
}

INSTANTIATE_TEST_SUITE_P(, RealCudnnDeathTest,
                         testing::Values(Card{80, 166'912, 2048}, Card{90, 232'448, 2048},
                                         Card{120, 101'376, 1536}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::test
