#include <gmock/gmock.h>
#include <weft/weft.h>

#include <string>
#include <vector>

#include "frontend/io/onnx/import/planning.h"
#include "tests/frontend/onnx/text_models.h"

namespace weft::io::onnx {
namespace {

// Expects the graph to be left with these nodes, and to give `expected` all the same.
void expect_fusion(const std::string& text, const StateDict& weights,
                   const std::vector<std::string>& op_types, const std::vector<Tensor>& inputs,
                   const Tensor& expected) {
  std::vector<std::string> found;
  const Plan plan = make_plan(model_of(text, weights, 14));
  for (const Step& step : plan.program.block.steps) found.push_back(step.node.op_type);
  EXPECT_EQ(found, op_types);
  EXPECT_TRUE(allclose(jit(imported(text, weights, 14))(inputs)[0], expected, {.atol = 1e-5}));
}

std::string norm_graph(const std::string& mean_axis, const std::string& variance_axis) {
  return R"(net (float[a, b, c] x) => (float[a, b, c] y) <float two = {2}, float eps = {0.125}> {
      centre = ReduceMean <axes = [)" +
         mean_axis + R"(]> (x)
      centred = Sub (x, centre)
      squares = Pow (centred, two)
      variance = ReduceMean <axes = [)" +
         variance_axis + R"(]> (squares)
      sum = Add (variance, eps)
      deviation = Sqrt (sum)
      normal = Div (centred, deviation)
      scaled = Mul (weight, normal)
      y = Add (scaled, bias) })";
}

TEST(OnnxFusion, FindsNormsAlongAnyAxis) {
  const Tensor x = randn({2, 3, 4});
  const StateDict weights = {{"weight", randn({4})}, {"bias", randn({4})}};
  const auto expected = [&](int mean_axis, int variance_axis) {
    const Tensor centred = x - mean(x, mean_axis, {true});
    return centred / sqrt(mean(square(centred), variance_axis, {true}) + 0.125) *
               weights.at("weight") +
           weights.at("bias");
  };
  expect_fusion(norm_graph("-1", "-1"), weights, {"Norm"}, {x}, expected(2, 2));
  expect_fusion(norm_graph("1", "1"), weights, {"Norm"}, {x}, expected(1, 1));
  // Only its second half is a norm, an RMS one.
  expect_fusion(norm_graph("1", "2"), weights, {"ReduceMean", "Sub", "Norm"}, {x}, expected(1, 2));
}

std::string attention_graph(const std::string& from_product_to_weights) {
  return R"(net (float[a, l, e] q, float[b, e, s] k, float[c, s, e] v, float[l, s] bias, bool[l, s] keep)
      => (float[d, l, e] y)
      <float two = {2}, float zero = {0}, float lowest = {-3e38}, float low = {-1}> {
      scaled = Mul (q, two)
      product = MatMul (scaled, k))" +
         from_product_to_weights + " y = MatMul (weights, v) }";
}

TEST(OnnxFusion, FindsAttention) {
  const Tensor q = randn({2, 5, 4});
  const Tensor k = randn({2, 4, 5});
  const Tensor v = randn({2, 5, 4});
  const Tensor bias = randn({5, 5});
  const Tensor keep = tril(ones({5, 5})) > 0;
  const std::vector<Tensor> inputs = {q, k, v, bias, keep};
  const Tensor product = matmul(q * 2, k);
  expect_fusion(attention_graph(R"(a = Add (bias, product) b = Div (a, two)
                    c = Where (keep, b, lowest) weights = Softmax (c))"),
                {}, {"Attention"}, inputs,
                matmul(softmax(where(keep, (product + bias) / 2, -3e38), -1), v));
  // These are attention only in form, and the fused node does the arithmetic as it is written.
  expect_fusion(attention_graph("weights = Softmax <axis = 1> (product)"), {}, {"Attention"},
                inputs, matmul(softmax(product, 1), v));
  expect_fusion(attention_graph("a = Mul (product, bias) weights = Softmax (a)"), {}, {"Attention"},
                inputs, matmul(softmax(product * bias, -1), v));
  expect_fusion(attention_graph("a = Where (keep, product, low) weights = Softmax (a)"), {},
                {"Mul", "MatMul", "Where", "Softmax", "MatMul"}, inputs,
                matmul(softmax(where(keep, product, -1), -1), v));

  const Tensor blind = log(tril(ones({5, 5}), -1));
  expect_fusion(attention_graph(R"(a = Add (product, bias) p = Softmax (a) bad = IsNaN (p)
                    weights = Where (bad, zero, p))"),
                {}, {"Attention"}, {q, k, v, blind, keep},
                matmul(nan_to_num(softmax(product + blind, -1)), v));
}

}  // namespace
}  // namespace weft::io::onnx
