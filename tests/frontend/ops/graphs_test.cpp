// What the differentiating pass, expansion and the lowering of checks make of a graph.
#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <string>

#include "autograd/differentiate.h"
#include "jit/passes/simplify.h"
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

// The primitives, by name, of a forward graph and a backward one with a gradient on the first
// output.
template <typename Forward, typename Backward>
std::multiset<std::string> step_primitives(const std::vector<TensorType>& types,
                                           const std::vector<autograd::Saved>& saved,
                                           const Forward& forward, const Backward& backward) {
  ir::Builder builder;
  std::vector<ir::Value> inputs;
  for (const TensorType& type : types) inputs.push_back(builder.input(type));
  const std::vector<ir::Value> outputs = forward(builder, inputs);
  std::vector<ir::Value> operands;
  for (const auto [kind, index] : saved) {
    operands.push_back(kind == autograd::Saved::Kind::Input ? inputs[index] : outputs[index]);
  }
  operands.push_back(builder.input(outputs[0].type()));
  std::vector<ir::Value> results = backward(builder, operands);
  results.push_back(outputs[0]);
  const ir::Graph step = compiler::simplify(
      ir::lower_checks(ir::expand_composites(std::move(builder).finish(results))).graph);
  std::multiset<std::string> names;
  for (const ir::Node& node : step.nodes()) {
    if (!node.is(Primitive::Reshape)) names.insert(node.op->op_type_name);
  }
  return names;
}

void expect_same_work(const char* name, const ir::Attributes& attributes,
                      const std::vector<TensorType>& types) {
  const ir::Op& op = ir::find_op(name);
  std::array<bool, 8> flags{};
  for (std::size_t i = 0; i < types.size(); ++i) flags[i] = types[i].dtype == Float32;
  const std::span needs(flags.data(), types.size());
  const autograd::Derivation own(op, attributes, std::vector<ir::Type>(types.begin(), types.end()),
                                 needs);
  const Derivative shared(op, attributes, types, needs);
  const std::array<bool, 8> first{true};
  const auto expected = step_primitives(
      types, own.saved(),
      [&](ir::Builder& builder, const auto& x) { return inline_graph(own.forward(), builder, x); },
      [&](ir::Builder& builder, const auto& x) {
        const std::vector<bool> mask(first.begin(), first.begin() + own.differentiable().size());
        return inline_graph(own.backward(mask).graph, builder, x);
      });
  const auto actual = step_primitives(
      types, shared.saved(),
      [&](ir::Builder& builder, const auto& x) {
        return builder.apply(shared.forward(), x, shared.forward_call()->attributes);
      },
      [&](ir::Builder& builder, const auto& x) {
        const std::span mask(first.data(), shared.output_types().size());
        return builder.apply(*shared.backward(mask).op, x, shared.sizes());
      });
  EXPECT_EQ(actual, expected) << name;
}

TEST(Differentiate, ATemplateCostsFixedSizesNothing) {
  using Int = std::int64_t;
  const auto real = [](const Shape& shape) { return TensorType{Float32, shape}; };
  const auto index = [](const Shape& shape) { return TensorType{Int64, shape}; };
  const TensorType image = real({2, 3, 8, 8});
  const TensorType rows = real({5, 4});
  const TensorType channels = real({3});
  expect_same_work("mul", {Float32}, {rows, rows});
  expect_same_work("div", {Float32}, {rows, real({5, 1})});
  expect_same_work("linear", {}, {real({1, 5, 4}), real({3, 4}), channels});
  expect_same_work("matmul", {}, {image, image});
  expect_same_work("scaled_dot_product_attention", {false, true, false, false},
                   {image, image, image, kReal, kReal, kInteger, kInteger});
  expect_same_work("layer_norm", {Dims{4}}, {rows, kReal, real({4}), real({4})});
  expect_same_work("batch_norm", {true},
                   {image, channels, channels, kReal, channels, channels, kReal});
  expect_same_work("group_norm", {Int{3}}, {image, kReal, channels, channels});
  expect_same_work("avg_pool_2d", {Dims{2}, Dims{2}, Dims{0}, false, true}, {image});
  expect_same_work("max_pool_2d", {Dims{3}, Dims{2}, Dims{1}, Dims{1}, false, false}, {image});
  expect_same_work("cross_entropy", {std::string("mean")}, {rows, index({5}), kInteger, kReal});
  expect_same_work("embedding", {}, {index({2, 3}), rows});
  expect_same_work("cat", {Int{1}, Float32}, {rows, rows, rows});
  expect_same_work("pad", {Dims{1, 2, 0, 0}, std::string("constant")}, {rows, kReal});
  expect_same_work("gather", {Int{0}}, {rows, index({7, 4})});
  expect_same_work("scatter_add", {Int{0}}, {rows, index({7, 4}), real({7, 4})});
  expect_same_work("index_add", {Int{0}}, {rows, index({7}), real({7, 4}), kReal});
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
