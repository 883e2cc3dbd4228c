// What the differentiating pass, expansion and the lowering of checks make of a graph.
#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "autograd/differentiate.h"
#include "runtime/memory/reclaimable.h"
#include "tests/frontend/ops/support.h"
#include "tests/support/errors.h"
#include "tracer/ir/expand.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/recording/checks.h"

namespace weft::test {
namespace {

using autograd::Derivative;
using autograd::differentiate;
using ir::Primitive;
using ir::TensorType;
using enum DType;

const TensorType kReal{Float64, {}};
const TensorType kInteger{Int64, {}};

ir::Graph expanded(const ir::Op& op, const std::vector<TensorType>& types,
                   const ir::Attributes& attributes = {}) {
  const std::vector<ir::Type> inputs(types.begin(), types.end());
  ir::Graph graph = ir::expand_composites(ir::graph_of_call(op, inputs, attributes));
  ir::verify(graph);
  return graph;
}

// For a gradient on the first output alone.
ir::Graph backward_graph(const Derivative& derivative, const std::vector<TensorType>& inputs) {
  std::vector<TensorType> types;
  for (const auto [kind, index] : derivative.saved()) {
    types.push_back(kind == autograd::Saved::Kind::Input ? inputs[index]
                                                         : derivative.output_types()[index]);
  }
  types.push_back(derivative.output_types()[0]);
  const std::array<bool, 8> has_gradient{true};
  const std::span mask(has_gradient.data(), derivative.output_types().size());
  return expanded(*derivative.backward(mask).op, types, derivative.sizes());
}

// As "input 0", or "output 1: float32[3]".
std::set<std::string> saved(const Derivative& derivative) {
  std::set<std::string> names;
  for (const auto [kind, index] : derivative.saved()) {
    names.insert(kind == autograd::Saved::Kind::Input
                     ? format_text("input {}", index)
                     : format_text("output {}: {}", index, derivative.output_types()[index]));
  }
  return names;
}

std::ptrdiff_t count(const ir::Graph& graph, Primitive primitive) {
  return std::ranges::count_if(graph.nodes(), [&](const auto& node) { return node.is(primitive); });
}

using Names = std::set<std::string>;

TEST(Differentiate, CachesByOpTypesAndNeeds) {
  const std::array<TensorType, 2> types{{{Float32, {17, 3}}, {Float32, {3}}}};
  const auto look_up = [&](std::array<bool, 2> needs, DType dtype = Float32) {
    return differentiate(ir::find_op("mul"), {dtype}, types, needs);
  };
  empty_cache();
  const autograd::CacheCounts before = autograd::derivative_cache_counts();
  const auto first = look_up({true, false});
  EXPECT_EQ(look_up({true, false}), first);
  EXPECT_NE(look_up({true, true}), first);
  EXPECT_NE(look_up({true, false}, Float64), first);
  EXPECT_EQ(autograd::derivative_cache_counts().hits - before.hits, 1U);
  EXPECT_EQ(autograd::derivative_cache_counts().misses - before.misses, 3U);
  // The other operand itself, and not its broadcast.
  EXPECT_EQ(saved(*first), Names{"input 1"});
}

TEST(Differentiate, ForgetsWhatNothingUses) {
  const auto look_up = [](int length) {
    return differentiate(ir::find_op("neg"), {}, std::array{TensorType{Float32, {length, 7}}},
                         std::array{true});
  };
  const std::weak_ptr<const Derivative> unused = look_up(1);
  const std::weak_ptr<const Derivative> busy = look_up(2);
  ir::Builder builder;
  const std::array input{builder.input({Float32, {3, 7}})};
  const std::vector<ir::Value> output =
      builder.apply(*look_up(3)->backward(std::array{true}).op, input, look_up(3)->sizes());
  for (int length = 4; length < 5000; ++length) {
    look_up(length);
    look_up(2);
  }
  EXPECT_TRUE(unused.expired());
  EXPECT_FALSE(busy.expired());
  empty_cache();
  EXPECT_EQ(ir::expand_composites(std::move(builder).finish(output)).nodes().at(0).origin,
            "neg_backward");
}

// The names of the forward and backward ops of a layer norm and of a product that may broadcast.
std::vector<std::string> op_names(std::int64_t rows, std::int64_t other_rows) {
  const TensorType x{Float32, {rows, 4}};
  const auto norm = differentiate(ir::find_op("layer_norm"), {Dims{4}}, std::array{x, kReal},
                                  std::array{true, false});
  const auto product =
      differentiate(ir::find_op("mul"), {Float32},
                    std::array{x, TensorType{Float32, {other_rows, 4}}}, std::array{true, true});
  return {norm->forward().op_type_name, product->forward().op_type_name,
          norm->backward(std::array{true, false, false}).op->op_type_name,
          product->backward(std::array{true}).op->op_type_name};
}

TEST(Differentiate, GivesTheSameOpsWhateverSizesCameFirst) {
  const std::vector<std::string> expected = op_names(7, 7);
  for (const auto& [rows, other_rows] : {std::pair{1, 1}, {4, 4}, {4, 1}, {1, 9}, {70'000, 1}}) {
    const std::uint64_t misses = autograd::derivative_cache_counts().misses;
    EXPECT_EQ(op_names(rows, other_rows), expected);
    EXPECT_EQ(autograd::derivative_cache_counts().misses, misses);
    empty_cache();
    EXPECT_EQ(op_names(rows, other_rows), expected) << rows << " and " << other_rows;
  }
}

TEST(Differentiate, ErrorsGiveTheTrueSizes) {
  const Interpreting interpreting;
  const auto loss = [](std::int64_t classes, std::int64_t labels) {
    // A label that follows from reals is checked by the program.
    const Tensor target = full({labels}, 9.0).to(Int64);
    return cross_entropy(zeros({2, classes}, {.requires_grad = true}), target);
  };
  for (const std::int64_t classes : {3, 4, 5}) {
    const std::string range = format_text("with {0} classes, each must be in [0, {0})", classes);
    EXPECT_ERROR(loss(classes, 2), range);
    EXPECT_ERROR(jit([&] { return loss(classes, 2); })().item<float>(), range);
    EXPECT_ERROR(loss(classes, 6), format_text("target is [6], but input [2, {}]", classes));
  }
}

TEST(Differentiate, ManySizesTakeLittleMemory) {
  empty_cache();
  for (std::int64_t rows = 1; rows <= 10'000; ++rows) op_names(rows, 1);
  EXPECT_GT(reclaimable_bytes(), 0U);
  EXPECT_LT(reclaimable_bytes(), std::size_t{5} << 20);
  empty_cache();
  EXPECT_EQ(reclaimable_bytes(), 0U);
}

TEST(Differentiate, ReluSavesOnlyItsResult) {
  const std::array types{TensorType{Float32, {4}}};
  const auto relu = differentiate(ir::find_op("relu"), {}, types, std::array{true});
  EXPECT_EQ(saved(*relu), Names{"output 0: float32[4]"});
}

TEST(Differentiate, MaxPoolSavesAByteForEachResult) {
  const std::array types{TensorType{Float32, {1, 2, 8, 8}}};
  const auto pool =
      differentiate(ir::find_op("max_pool_2d"), {Dims{3}, Dims{2}, Dims{1}, Dims{1}, false, false},
                    types, std::array{true});
  EXPECT_EQ(saved(*pool), Names{"output 1: uint8[1, 2, 4, 4]"});
  EXPECT_FALSE(pool->differentiable(1));
}

TEST(Differentiate, BatchNormSavesItsStatisticsAndSumsTwice) {
  const TensorType channels{Float32, {3}};
  const std::vector<TensorType> types{
      {BFloat16, {2, 3, 4}}, channels, channels, kReal, channels, channels, kReal};
  const auto norm = differentiate(ir::find_op("batch_norm"), {true}, types,
                                  std::array{true, true, true, false, false, false, false});
  EXPECT_EQ(saved(*norm),
            (Names{"input 0", "input 1", "output 3: float32[3]", "output 4: float32[3]"}));
  EXPECT_FALSE(norm->differentiable(1) || norm->differentiable(2));
  EXPECT_TRUE(norm->differentiable(3) && norm->differentiable(4));
  const ir::Graph backward = backward_graph(*norm, types);
  EXPECT_EQ(count(backward, Primitive::ReduceSum), 2);
  for (const ir::Node& node : backward.nodes()) EXPECT_EQ(node.origin, "batch_norm_backward");
}

TEST(Differentiate, ConvolutionComputesOnlyWhatIsNeeded) {
  const std::vector<TensorType> types{{Float32, {1, 3, 8, 8}}, {Float32, {4, 3, 3, 3}}};
  const auto backward = [&](std::array<bool, 2> needs) {
    const ir::Attributes attributes{Dims{1}, Dims{0}, Dims{1}, std::int64_t{1}};
    return backward_graph(*differentiate(ir::find_op("conv2d"), attributes, types, needs), types);
  };
  EXPECT_EQ(backward({false, true}).nodes().size(), 1U);
  const ir::Graph both = backward({true, true});
  ASSERT_EQ(both.nodes().size(), 2U);
  EXPECT_TRUE(both.nodes()[0].is(Primitive::ConvolutionWeightGradient));
}

TEST(Differentiate, CrossEntropyChecksOnceAndSavesNothingLarge) {
  const std::vector<TensorType> types{{Float32, {4, 10}}, {Int64, {4}}, kInteger, kReal};
  const auto loss = differentiate(ir::find_op("cross_entropy"), {std::string("mean")}, types,
                                  std::array{true, false, false, false});
  EXPECT_EQ(
      count(expanded(loss->forward(), types, loss->forward_call()->attributes), Primitive::Check),
      1);
  EXPECT_EQ(count(backward_graph(*loss, types), Primitive::Check), 0);
  for (const TensorType& type : loss->output_types()) EXPECT_LE(type.shape.numel(), 4);
}

TEST(LowerChecks, LeavesAGraphWithoutChecksAlone) {
  const ir::Graph graph = expanded(ir::find_op("exp"), {kReal});
  const ir::CheckedGraph lowered = ir::lower_checks(graph);
  EXPECT_TRUE(lowered.checks.empty());
  EXPECT_EQ(to_string(lowered.graph), to_string(graph));
}

TEST(LowerChecks, AFailureStopsOnlyTheUpdatesAfterIt) {
  const Tensor counts = zeros({3});
  const Tensor before = zeros({});
  const Tensor between = zeros({});
  const Tensor after = zeros({});
  const auto step = jit([&](const Tensor& first, const Tensor& second) {
    before.add_(1);
    const Tensor loss = nll_loss(counts, first);
    between.add_(1);
    const Tensor total = loss + cross_entropy(counts, second);
    after.add_(1);
    return total;
  });
  const auto failure = [&](int first, int second) -> std::string {
    try {
      step(tensor(first), tensor(second)).item<float>();
    } catch (const Error& error) {
      return std::string(error.what()).substr(0, 8);
    }
    return "none";
  };
  EXPECT_EQ(failure(0, 0), "none");
  EXPECT_EQ(failure(0, 3), "cross_en");
  EXPECT_EQ(failure(3, 3), "nll_loss");
  EXPECT_TRUE(has_values(before, {3}));
  EXPECT_TRUE(has_values(between, {2}));
  EXPECT_TRUE(has_values(after, {1}));
}

}  // namespace
}  // namespace weft::test
