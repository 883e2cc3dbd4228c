// The differential check itself: that it covers the primitives, and that it finds faults.
#include "tests/support/differential.h"

#include <gmock/gmock.h>

#include <array>
#include <set>

#include "jit/executors.h"
#include "tests/frontend/io/files.h"
#include "tests/support/expectation.h"
#include "tracer/ir/builder.h"
#include "tracer/ir/graph_hash.h"

namespace weft::test {
namespace {

using ::testing::HasSubstr;
using enum ir::Primitive;

// Interprets a graph after changing its nodes.
class FaultyExecutor final : public ir::Executor {
 public:
  explicit FaultyExecutor(std::function<void(ir::Node&)> spoil) : spoil_(std::move(spoil)) {}

  std::shared_ptr<ir::Program> compile(const ir::Graph& graph,
                                       const ir::Signature& signature) override {
    ir::Graph spoilt = graph;
    for (const ir::Node& node : spoilt.nodes()) spoil_(const_cast<ir::Node&>(node));
    return compiler::interpreting_executor().compile(spoilt, signature);
  }

 private:
  std::function<void(ir::Node&)> spoil_;
};

void expect_valid_repeatable_and_complete(Sample (*generate)(std::uint32_t)) {
  std::set<ir::Primitive> used;
  for (std::uint32_t seed = 0; seed < 400; ++seed) {
    const Sample sample = generate(seed);
    verify(sample.graph);
    for (const ir::Node& node : sample.graph.nodes()) used.insert(*node.op->primitive);
  }
  for (int i = 0; i < static_cast<int>(Check); ++i) {
    if (is_collective(static_cast<ir::Primitive>(i))) continue;  // The dist suite has those.
    const auto primitive = static_cast<ir::Primitive>(i);
    if (primitive == Loop || primitive == Custom)
      continue;  // scan_test.cpp and kernel_test.cpp have these.
    EXPECT_TRUE(used.contains(primitive)) << primitive_op(primitive).op_type_name;
  }
  EXPECT_EQ(hash_of(generate(7).graph), hash_of(generate(7).graph));
}

TEST(RandomSamples, AreValidRepeatableAndUseEveryPrimitive) {
  expect_valid_repeatable_and_complete(random_sample);
  expect_valid_repeatable_and_complete(random_sample_with_symbols);
}

TEST(RandomSamples, HaveDerivativesEveryDtypeAndAwkwardSizes) {
  std::set<int> derivatives;
  std::set<DType> dtypes;
  std::set<std::int64_t> sizes;
  for (std::uint32_t seed = 0; seed < 400; ++seed) {
    const Sample sample = random_sample(seed);
    derivatives.insert(sample.derivatives);
    for (const reference::Array& input : sample.inputs) {
      dtypes.insert(input.type.dtype);
      sizes.insert(input.type.shape.begin(), input.type.shape.end());
    }
  }
  EXPECT_THAT(derivatives, testing::IsSupersetOf({0, 1, 2}));
  EXPECT_EQ(dtypes.size(), 10);
  EXPECT_THAT(sizes, testing::IsSupersetOf({0, 1, 2, 13, 67, 257, 4099}));
}

TEST(RandomSamples, ComeBackFromTextWithTheirData) {
  for (std::uint32_t seed = 0; seed < 40; ++seed) {
    const Sample sample = random_sample(seed);
    const Sample read = parse_sample(to_string(sample));
    ASSERT_EQ(read.inputs.size(), sample.inputs.size());
    for (std::size_t i = 0; i < read.inputs.size(); ++i) {
      const auto bytes = [&](const Sample& from) {
        const reference::Array& input = from.inputs[i];
        const auto buffer = reference::store(input, Layout::row_major(input.type.rank()));
        return std::string(static_cast<const char*>(buffer->data()), input.type.bytes());
      };
      EXPECT_TRUE(bytes(read) == bytes(sample)) << "seed " << seed << ", input " << i;
    }
  }
}

// Adding in order is correct, though with equal terms it drifts faster than the square root.
TEST(Expectations, AllowForEqualTermsRoundingAlikeAndOnlyForThose) {
  constexpr int kCount = 400;
  const ir::TensorType type{DType::Float32, {kCount}};
  ir::Builder builder;
  const ir::Value total = builder.apply(ReduceSum, {builder.input(type)}, {Dims{0}});
  const ir::Graph graph = std::move(builder).finish(std::array{total});
  const auto expected = [&](const reference::Array& terms) {
    return expectations(graph, std::array{terms})[total.id()];
  };
  for (int hundredths = 1; hundredths < 100; ++hundredths) {
    const float term = static_cast<float>(hundredths) / 100;
    float in_order = 0;
    for (int i = 0; i < kCount; ++i) in_order += term;
    const Expectation sum = expected(reference::filled(type, term));
    EXPECT_NEAR(in_order, sum.value.reals()[0], sum.tolerance[0]);
  }
  // The magnitudes add up to about 800.
  EXPECT_LT(expected(stock_data(type, 0)).tolerance[0], 800 * 30 * 0x1p-23);
}

class Differential : public FileTest {
 protected:
  Outcome check(ir::Executor& executor, std::uint32_t count) const {
    return check_random_graphs(executor, Device::cpu(), {0, count}, folder_);
  }

  // Each file shows its fault again, and only with the executor that has it.
  static void expect_replays(ir::Executor& faulty, const Outcome& outcome) {
    EXPECT_FALSE(outcome.failures.empty());
    for (const Failure& failure : outcome.failures) {
      EXPECT_EQ(replay(faulty, Device::cpu(), failure.file).fault, failure.fault);
      EXPECT_EQ(replay(compiler::compiling_executor(), Device::cpu(), failure.file).fault, "");
    }
  }
};

// The tight share of 100 graphs varies by 0.013 with their seeds, so this takes more.
TEST_F(Differential, PassesTheInterpreter) {
  const Outcome outcome = check(compiler::interpreting_executor(), 1000);
  for (const Failure& failure : outcome.failures) ADD_FAILURE() << to_string(failure);
  EXPECT_GT(outcome.forward.tight_share, 0.9);
  // A gradient is further from the inputs, and many rules compare values that are not exact.
  EXPECT_GT(outcome.backward.tight_share, 0.75);
  EXPECT_GT(outcome.backward.graphs, 300);
}

TEST_F(Differential, ShrinksAFaultToASmallFileOfItsNode) {
  FaultyExecutor executor([](ir::Node& node) {
    if (node.is(Sub)) std::swap(node.inputs[0], node.inputs[1]);
  });
  const Outcome outcome = check(executor, 30);
  expect_replays(executor, outcome);
  for (const Failure& failure : outcome.failures) {
    const std::string text = read(failure.file);
    EXPECT_THAT(text, HasSubstr("prim.sub"));
    EXPECT_EQ(text.find("prim."), text.rfind("prim.")) << text;
    EXPECT_LT(text.size(), 500) << text;
  }
}

TEST_F(Differential, FindsAFaultInAnInexactPrimitive) {
  FaultyExecutor executor([](ir::Node& node) {
    if (node.is(Moments)) std::swap(node.outputs[0], node.outputs[1]);
  });
  expect_replays(executor, check(executor, 30));
}

TEST_F(Differential, FindsAFaultThatOnlyABackwardPassHas) {
  FaultyExecutor executor([](ir::Node& node) {
    if (node.is(Select) && node.origin == "graph_backward") {
      std::swap(node.inputs[1], node.inputs[2]);
    }
  });
  expect_replays(executor, check(executor, 30));
}

// The order of the operands matters only between zeros of two signs.
TEST_F(Differential, KeepsTheDataThatAFaultNeeds) {
  FaultyExecutor executor([](ir::Node& node) {
    if (node.is(Maximum)) std::swap(node.inputs[0], node.inputs[1]);
  });
  Sample sample = parse_sample(R"(weft-ir 1
program {device="cpu", tf32_convolution=false, tf32_matmul=false, generic_sizes=false, repeated=false}
graph(%a: float32[2], %b: float32[2], %c: float32[2]) {
  %larger: float32[2] = prim.maximum(%a, %b)
  %product: float32[2] = prim.mul(%larger, %c)
  return %product
}
# input 0: 1.0 0.0
# input 1: 2.0 -0.0)");
  const auto fails = [&](const Sample& other) {
    return !check_sample(executor, other).fault.empty();
  };
  ASSERT_TRUE(fails(sample));
  sample = parse_sample(to_string(shrink(std::move(sample), fails)));
  EXPECT_EQ(sample.graph.nodes().size(), 1);
  EXPECT_TRUE(fails(sample));
}

}  // namespace
}  // namespace weft::test
