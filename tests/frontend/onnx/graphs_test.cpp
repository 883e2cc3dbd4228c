// Functions, subgraphs, and graphs that are refused.
#include <gtest/gtest.h>
#include <weft/weft.h>

#include <string>
#include <vector>

#include "runtime/base/check.h"
#include "tests/frontend/modes.h"
#include "tests/frontend/onnx/text_models.h"

namespace weft::io::onnx {
namespace {

using test::holds;

std::string graph_with(const std::string& nodes) {
  return "net (float[n] x) => (float[m] y) {" + nodes + "}";
}

std::string local_function(const std::string& name, const std::string& nodes) {
  return R"(<domain: "local", opset_import: ["" : 18, "local" : 1]>)" + name + " (x) => (y) {" +
         nodes + "}";
}

TEST(OnnxGraph, InlinesFunctionsWithTheirAttributes) {
  const OnnxModel model = imported(
      graph_with("t = local.Twice <slope = 0.5> (x) y = local.Twice (t)") +
      local_function("Leak <slope>", "y = LeakyRelu <alpha: float = @slope> (x)") +
      local_function("Twice <slope: float = 2.0>", R"(t = local.Leak <slope: float = @slope> (x)
                                                      y = local.Leak <slope: float = @slope> (t))"));
  EXPECT_TRUE(holds(model({tensor({-3.0, 5.0})})[0], {-3 * 0.25 * 4, 5}));
}

TEST(OnnxGraph, RunsTheStandardsDefinitionOfAnOp) {
  const OnnxModel model = imported(R"(net (float[n, 3] x, int64[n] labels) => (float loss) {
      loss = SoftmaxCrossEntropyLoss (x, labels) })");
  const Tensor x = randn({5, 3});
  const Tensor labels = randint(3, {5});
  EXPECT_TRUE(allclose(model({x, labels})[0], cross_entropy(x, labels)));
}

TEST(OnnxGraph, BranchesOnAShapeWithNoBreak) {
  const auto model = jit(imported(R"(net (float[n] x) => (float[n] y) <int64 two = {2}> {
      squares = Mul (x, x)
      size = Size (squares)
      is_long = Greater (size, two)
      y = If (is_long) <then_branch = a () => (float[n] out) { out = Neg (squares) },
                        else_branch = b () => (float[n] out) { out = Identity (squares) }> })"),
                         {.error_on_break = true});
  EXPECT_TRUE(holds(model(std::vector{tensor({1.0, 2.0})})[0], {1, 4}));
  EXPECT_TRUE(holds(model(std::vector{tensor({1.0, 2.0, 3.0})})[0], {-1, -4, -9}));
}

TEST(OnnxGraph, LoopsUntilItsConditionFails) {
  const auto model = jit(imported(R"(net (float x, int64 most) => (float last, float[n] all)
      <bool yes = {1}, float limit = {20}> {
      last, all = Loop (most, yes, x) <body = b (int64 i, bool go, float v) => (bool on, float next, float old) {
        next = Mul (v, x)
        on = Less (next, limit)
        old = Identity (v) }> })"));
  EXPECT_TRUE(holds(model(std::vector{tensor(2.0), tensor(100)})[1], {2, 4, 8, 16}));
  EXPECT_TRUE(holds(model(std::vector{tensor(2.0), tensor(2)})[0], {8}));
}

TEST(OnnxGraph, ALoopOfNoStepsGivesTheDeclaredTypes) {
  const OnnxModel model = imported(R"(net (int64[2, 3] x, int64 most)
      => (int64[2, 3] last, int64[n, 2, 3] all, bool[n] flags, int64[n, k, 3] open)
      <bool yes = {1}> {
      last, all, flags, open = Loop (most, yes, x) <body = b (int64 i, bool go, int64[2, 3] v)
          => (bool on, int64[2, 3] next, int64[2, 3] old, bool flag, int64[k, 3] rows) {
        on = Identity (go)
        next = Add (v, x)
        old = Identity (v)
        flag = Not (go)
        rows = Neg (v) }> })");
  const Tensor x = arange(6).reshape({2, 3});
  const std::vector<Tensor> outputs = model({x, tensor(0)});
  EXPECT_TRUE(equal(outputs[0], x));
  EXPECT_EQ(outputs[1].shape(), Shape({0, 2, 3}));
  EXPECT_EQ(outputs[1].dtype(), DType::Int64);
  EXPECT_EQ(outputs[2].dim(), 1);
  EXPECT_EQ(outputs[2].numel(), 0);
  EXPECT_EQ(outputs[2].dtype(), DType::Bool);
  EXPECT_EQ(outputs[3].shape(), Shape({0, 0, 3}));
}

TEST(OnnxGraph, AScanOfNoStepsOrNoSamplesKeepsItsTypes) {
  const std::string scan = R"({
      total, sums = Scan (start, x) <num_scan_inputs = 1,
          body = b (int64[2] sum, int64[2] row) => (int64[2] next, int64[2] out) {
            next = Add (sum, row)
            out = Identity (next) }> })";
  const TensorOptions integers{.dtype = DType::Int64};
  const OnnxModel model =
      imported("net (int64[2] start, int64[n, 2] x) => (int64[2] total, int64[n, 2] sums)" + scan);
  const Tensor no_steps = model({arange(2), zeros({0, 2}, integers)})[1];
  EXPECT_EQ(no_steps.shape(), Shape({0, 2}));
  EXPECT_EQ(no_steps.dtype(), DType::Int64);

  // In opset 8 there is a batch, and the first input is for the sequences' lengths.
  Model old = model_of(
      "net (int64[m, 2] start, int64[m, n, 2] x) => (int64[m, 2] total, int64[m, n, 2] sums)" +
          scan,
      {}, 8);
  old.graph.nodes.at(0).inputs = {"", "start", "x"};
  const OnnxModel batched = import_model(old);
  const Tensor no_samples = batched({zeros({0, 2}, integers), zeros({0, 3, 2}, integers)})[1];
  EXPECT_EQ(no_samples.shape(), Shape({0, 3, 2}));
  EXPECT_EQ(no_samples.dtype(), DType::Int64);
}

TEST(OnnxGraph, ScansInEitherDirection) {
  const OnnxModel model = imported(R"(net (float[2, n] x) => (float[2] total, float[2, n] sums)
      <float[2] start = {0, 10}> {
      total, sums = Scan (start, x) <num_scan_inputs = 1, scan_input_axes = [1],
          scan_input_directions = [1], scan_output_axes = [1],
          body = b (float[2] sum, float[2] column) => (float[2] next, float[2] out) {
            next = Add (sum, column)
            out = Identity (next) }> })");
  EXPECT_TRUE(holds(model({arange(6.0).reshape({2, 3})})[1], {2, 3, 3, 15, 19, 22}));
}

TEST(OnnxGraph, KeepsSequences) {
  const OnnxModel model = imported(graph_with(R"(
      parts = SplitToSequence (x)
      fewer = SequenceErase (parts)
      first = Constant <value_int = 0> ()
      more = SequenceInsert (fewer, x, first)
      mapped = SequenceMap (more) <body = b (float[k] a) => (float[k] b) { b = Neg (a) }>
      y = ConcatFromSequence <axis = 0> (mapped))"));
  EXPECT_TRUE(holds(model({tensor({1.0, 2.0})})[0], {-1, -2, -1}));
}

TEST(OnnxGraph, ListsAllThatItLacks) {
  EXPECT_ERROR(imported(graph_with(R"(
      a = local.Mystery (x)
      b = Cast <to = 13> (a)
      y = If (b) <then_branch = t () => (float[n] out) { out = DeformConv (x, x, x) },
                  else_branch = e () => (float[n] out) { out = Invented (x) }>)")),
               "it needs what Weft lacks: DeformConv, Invented, local.Mystery, the type UINT64");
  EXPECT_ERROR(imported(graph_with("y = Relu (x)"), {}, 99), "it has opset 99");
}

TEST(OnnxGraph, RefusesWhatIsNotWellFormed) {
  EXPECT_ERROR(imported(graph_with("a = Add (x, y) y = Relu (a)")),
               "the Add node for 'a' reads 'y', which nothing before it produces");
  EXPECT_ERROR(imported(graph_with("y = Relu (x) y = Neg (x)")), "'y' is defined twice");
  EXPECT_ERROR(imported(graph_with("a = Relu (x)")), "nothing produces the output 'y'");
  EXPECT_ERROR(imported(graph_with("y = local.A (x)") + local_function("A", "y = local.B (x)") +
                        local_function("B", "y = local.A (x)")),
               "the function 'A' calls itself");
}

TEST(OnnxGraph, RefusesFunctionsThatExpandWithoutMeasure) {
  std::string text = graph_with("y = local.F60 (x)") + local_function("F0", "y = Relu (x)");
  for (int i = 1; i <= 60; ++i) {
    text += local_function(format_text("F{}", i),
                           format_text("t = local.F{0} (x) y = local.F{0} (t)", i - 1));
  }
  EXPECT_ERROR(imported(text), "its functions expand to more than 128 MiB");
}

}  // namespace
}  // namespace weft::io::onnx
