// A few ops of each family. `./dev parity onnx` runs all of ONNX's own cases.
#include <gtest/gtest.h>
#include <weft/weft.h>

#include <cmath>
#include <string>
#include <vector>

#include "tests/frontend/modes.h"
#include "tests/frontend/onnx/text_models.h"

namespace weft::io::onnx {
namespace {

// The output of `node`, whose inputs are a, b, c and so on. They are constants, or else tensors.
Tensor output_of(const std::string& node, const std::vector<Tensor>& operands,
                 bool as_constants = false) {
  Model model = model_of("net () => (float y) {" + node + "}", {}, 20);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const std::string name(1, static_cast<char>('a' + i));
    if (as_constants) {
      model.graph.initializers.push_back(to_tensor_data(operands[i], name));
    } else {
      model.graph.inputs.push_back({name});
    }
  }
  return jit(import_model(model))(as_constants ? std::vector<Tensor>() : operands)[0];
}

TEST(OnnxOps, AgreeOnTheHostAndOnTensors) {
  const auto expect = [](const std::string& node, const std::vector<Tensor>& operands,
                         const std::vector<double>& values) {
    const Tensor on_host = output_of(node, operands, true);
    EXPECT_TRUE(test::holds(on_host, values)) << node;
    const Tensor computed = output_of(node, operands);
    EXPECT_TRUE(computed.dtype() == on_host.dtype() && equal(computed, on_host)) << node;
  };
  const Tensor a = tensor({-7, 7, 4});
  const Tensor b = tensor({2, -2, 4});
  expect("y = Div (a, b)", {a, b}, {-3, -3, 1});
  expect("y = Mod (a, b)", {a, b}, {1, -1, 0});
  expect("y = Mod <fmod = 1> (a, b)", {a, b}, {-1, 1, 0});
  expect("y = Max (a, b)", {a, tensor({{5}, {0}})}, {5, 7, 5, 0, 7, 4});
  expect("y = GreaterOrEqual (a, b)", {a, b}, {0, 1, 1});
  expect("y = Gather (a, b)", {a, tensor({-1, 0})}, {4, -7});
  expect("y = Transpose (a)", {tensor({{1, 2, 3}, {4, 5, 6}})}, {1, 4, 2, 5, 3, 6});
  expect("y = Slice (a, b, c, d, e)", {a, tensor({9}), tensor({-9}), tensor({0}), tensor({-2})},
         {4, -7});
  expect("y = Cast <to = 9> (a)", {tensor({0, 3})}, {0, 1});
  EXPECT_ERROR(output_of("y = Div (a, b)", {a, tensor(0)}, true), "divided by zero");
}

TEST(OnnxOps, PadAndIndex) {
  const Tensor x = tensor({1.0, 2.0, 3.0});
  EXPECT_TRUE(test::holds(output_of(R"(y = Pad <mode = "reflect"> (a, b))", {x, tensor({4, 1})}),
                          {1, 2, 3, 2, 1, 2, 3, 2}));
  const Tensor grid = arange(6.0).reshape({2, 3});
  EXPECT_TRUE(
      test::holds(output_of("y = GatherND (a, b)", {grid, tensor({{1, -1}, {0, 1}})}), {5, 1}));
  EXPECT_ERROR(output_of("y = GatherND (a, b)", {grid, tensor({{0, 3}})}), "index");
  EXPECT_TRUE(test::holds(output_of(R"(y = ScatterND <reduction = "add"> (a, b, c))",
                                    {x, tensor({{2}, {2}}), tensor({10.0, 20.0})}),
                          {1, 2, 33}));
}

TEST(OnnxOps, TakeUnevenWindows) {
  const Tensor x = randn({1, 2, 5, 6});
  const Tensor w = randn({3, 2, 2, 3});
  EXPECT_TRUE(allclose(output_of(R"(y = Conv <auto_pad = "SAME_LOWER"> (a, b))", {x, w}),
                       conv2d(pad(x, {1, 1, 1, 0}), w), {.atol = 1e-5}));
  const Tensor row = tensor({1.0, 2.0, 6.0}).reshape({1, 1, 3});
  EXPECT_TRUE(test::holds(
      output_of("y = AveragePool <kernel_shape = [2], pads = [0, 1]> (a)", {row}), {1.5, 4, 6}));
  EXPECT_TRUE(test::holds(output_of("y = ConvTranspose <strides = [2], pads = [1, 0]> (a, b, c)",
                                    {row, ones({1, 1, 2}), ones({1})}),
                          {2, 3, 3, 7, 7}));
}

TEST(OnnxOps, RefuseNumbersThatWouldOverflow) {
  const Tensor row = ones({1, 1, 3});
  const Tensor weight = ones({1, 1, 2});
  EXPECT_ERROR(
      output_of("y = Pad (a, b)", {ones({3}), tensor(std::vector<std::int64_t>{INT64_MIN, 0})}),
      "out of range");
  EXPECT_ERROR(
      output_of("y = ConvTranspose <output_padding = [9223372036854775807]> (a, b)", {row, weight}),
      "output_padding must be");
  EXPECT_ERROR(
      output_of("y = ConvTranspose <output_shape = [-9223372036854775807]> (a, b)", {row, weight}),
      "output_shape must be");
  EXPECT_ERROR(output_of("y = LRN <size = 0> (a)", {row}), "size must be positive");
}

TEST(OnnxOps, KeepTheSignsOfAConstantsZeros) {
  const std::vector<float> y =
      output_of("y = Constant <value_floats = [0.0, -0.0]> ()", {}).to_vector<float>();
  EXPECT_FALSE(std::signbit(y.at(0)));
  EXPECT_TRUE(std::signbit(y.at(1)));
}

TEST(OnnxOps, Resize) {
  const Tensor x = randn({1, 2, 5, 6});
  EXPECT_TRUE(allclose(
      output_of(R"(y = Resize <mode = "cubic"> (a, "", "", b))", {x, tensor({1, 2, 8, 4})}),
      interpolate(x, {.size = {8, 4}, .mode = InterpolationMode::Bicubic}), {.atol = 1e-5}));
}

TEST(OnnxOps, RunAnLSTMAsTheLayerDoes) {
  const nn::LSTM layer(3, 4, {.bidirectional = true});
  const auto operand = [&](nn::Parameter nn::Recurrent::Weights::* member) {
    const Tensor both = stack({layer.weights[0].*member, layer.weights[1].*member});
    return index_select(both.unflatten(1, {4, 4}), 1, tensor({0, 3, 1, 2})).flatten(1, 2);
  };
  using Weights = nn::Recurrent::Weights;
  const Tensor x = randn({6, 2, 3});
  const Tensor lengths = tensor({6, 2});
  const Tensor y =
      output_of(R"(y = LSTM <direction = "bidirectional"> (a, b, c, d, e))",
                {x, operand(&Weights::weight_ih), operand(&Weights::weight_hh),
                 cat({operand(&Weights::bias_ih), operand(&Weights::bias_hh)}, 1), lengths});
  EXPECT_TRUE(
      allclose(y.transpose(1, 2).flatten(2), layer(x, {}, {lengths}).first, {.atol = 1e-5}));
}

TEST(OnnxOps, QuantiseWithSaturation) {
  const Tensor y =
      output_of("y = QuantizeLinear (a, b, c)",
                {tensor({1.0, 3.0, 900.0, -900.0}), tensor(2.0), tensor(1, {DType::Int8})});
  EXPECT_EQ(y.dtype(), DType::Int8);
  EXPECT_TRUE(test::holds(y, {1, 3, 127, -128}));
}

}  // namespace
}  // namespace weft::io::onnx
