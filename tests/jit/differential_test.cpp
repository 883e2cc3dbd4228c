// The differential check itself: that it covers the primitives, and that it finds faults.
#include "tests/support/differential.h"

#include <gtest/gtest.h>

#include <set>

#include "jit/executors.h"
#include "tracer/graph_hash.h"

namespace weft::test {
namespace {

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

TEST(RandomSamples, AreValidRepeatableAndUseEveryPrimitive) {
  std::set<ir::Primitive> used;
  for (std::uint32_t seed = 0; seed < 400; ++seed) {
    const Sample sample = random_sample(seed);
    verify(sample.graph);
    for (const ir::Node& node : sample.graph.nodes()) used.insert(*node.op->primitive);
  }
  for (int i = 0; i < static_cast<int>(Check); ++i) {
    if (is_collective(static_cast<ir::Primitive>(i))) continue;  // The dist suite has those.
    const auto primitive = static_cast<ir::Primitive>(i);
    EXPECT_TRUE(used.contains(primitive)) << primitive_op(primitive).op_type_name;
  }
  EXPECT_EQ(hash_of(random_sample(7).graph), hash_of(random_sample(7).graph));
}

// The tight share of 100 graphs varies by 0.013 with their seeds, so this takes more.
TEST(Differential, PassesTheInterpreter) {
  const Outcome outcome =
      check_random_graphs(compiler::interpreting_executor(), Device::cpu(), {0, 1000});
  for (const std::string& failure : outcome.failures) ADD_FAILURE() << failure;
  EXPECT_GT(outcome.tight_share, 0.9);
}

TEST(Differential, ShrinksAFaultToItsNode) {
  FaultyExecutor executor([](ir::Node& node) {
    if (node.is(Sub)) std::swap(node.inputs[0], node.inputs[1]);
  });
  const Outcome outcome = check_random_graphs(executor, Device::cpu(), {0, 30});
  ASSERT_FALSE(outcome.failures.empty());
  for (const std::string& failure : outcome.failures) {
    EXPECT_NE(failure.find("prim.sub"), std::string::npos) << failure;
    EXPECT_EQ(failure.find("prim."), failure.rfind("prim.")) << failure;
  }
}

TEST(Differential, FindsAFaultInAnInexactPrimitive) {
  FaultyExecutor executor([](ir::Node& node) {
    if (node.is(Moments)) std::swap(node.outputs[0], node.outputs[1]);
  });
  EXPECT_FALSE(check_random_graphs(executor, Device::cpu(), {0, 30}).failures.empty());
}

}  // namespace
}  // namespace weft::test
