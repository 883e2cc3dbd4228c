// What save_onnx writes, and what it refuses.
#include <weft/weft.h>

#include "frontend/io/onnx/model_file.h"
#include "tests/frontend/io/files.h"

namespace weft {
namespace {

namespace onnx = io::onnx;
using testing::ElementsAre;
using testing::Field;
using testing::UnorderedElementsAre;

class SaveOnnx : public FileTest {
 protected:
  template <typename F>
  void expect_refused(const F& function, const io::SaveOnnxOptions& options,
                      const std::string& cause) {
    const auto save = [&](const std::filesystem::path& path) {
      io::save_onnx(path, function, {ones({4, 3})}, options);
    };
    expect_refusal(save, path_, cause);
    EXPECT_FALSE(std::filesystem::exists(path_));
  }

  std::filesystem::path path_ = folder_ / "net.onnx";
};

auto is_named(const std::string& name) { return Field(&onnx::TensorData::name, name); }

TEST_F(SaveOnnx, WritesStandardOpsAndTheModulesNames) {
  nn::Sequential net(nn::Conv2d(3, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::MaxPool2d(2),
                     nn::Dropout(0.5), nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(4, 2));
  net.eval();
  io::save_onnx(path_, net, {ones({1, 3, 8, 8})},
                {.input_names = {"image"},
                 .output_names = {"logits"},
                 .dynamic_dims = {{{0, "batch"}, -1}},
                 .metadata = {{"classes", "cat,dog"}}});
  const onnx::Model model = onnx::read_model(path_);
  std::vector<std::string> ops;
  for (const onnx::Node& node : model.graph.nodes) ops.push_back(node.op_type);
  EXPECT_THAT(ops, ElementsAre("Conv", "BatchNormalization", "Relu", "MaxPool", "GlobalAveragePool",
                               "Reshape", "Gemm", "Identity"));
  EXPECT_THAT(
      model.graph.initializers,
      testing::IsSupersetOf({is_named("0.weight"), is_named("1.running_var"), is_named("7.bias")}));
  EXPECT_EQ(model.graph.inputs.at(0).name, "image");
  EXPECT_EQ(model.graph.inputs.at(0).shape.value()[2].size, 8);
  EXPECT_EQ(model.graph.inputs.at(0).shape.value()[3].name, "image_dim3");
  EXPECT_EQ(model.graph.outputs.at(0).name, "logits");
  EXPECT_EQ(model.graph.outputs.at(0).shape.value()[0].name, "batch");
  EXPECT_EQ(model.metadata.at("classes"), "cat,dog");
}

TEST_F(SaveOnnx, WritesOnlyTheWeightsThatAreUsedAndEachOnce) {
  const Tensor tied = randn({3, 3});
  const Tensor unused = randn({3});
  const auto function = [&](const Tensor& x) {
    const Tensor dropped = dropout(x + unused, 0.5);
    return matmul(matmul(x, tied), tied);
  };
  const RngState before = get_rng_state();
  io::save_onnx(path_, function, {ones({2, 3})}, {.weights = {{"tied", tied}, {"unused", unused}}});
  EXPECT_THAT(onnx::read_model(path_).graph.initializers, UnorderedElementsAre(is_named("tied")));
  EXPECT_EQ(get_rng_state(), before);
}

TEST_F(SaveOnnx, TiesOnlyTheDimensionsThatMustStayEqual) {
  const auto function = [](const Tensor& a, const Tensor& b) { return matmul(a, b); };
  io::save_onnx(path_, function, {ones({4, 4}), ones({4, 4})}, {.dynamic_dims = {{0, 1}, {0, 1}}});
  std::vector<std::string> names;
  for (const onnx::ValueInfo& input : onnx::read_model(path_).graph.inputs) {
    for (const onnx::Dimension& dim : input.shape.value()) names.push_back(dim.name);
  }
  EXPECT_THAT(names, ElementsAre("input_0_dim0", "input_0_dim1", "input_0_dim1", "input_1_dim1"));
}

TEST_F(SaveOnnx, RefusesABodyThatReadsAValueWithItsLine) {
  const int line = __LINE__ + 1;
  const auto branching = [](const Tensor& x) { return x.sum().item<float>() > 0 ? x : -x; };
  expect_refused(branching, {}, "save_onnx_test.cpp:" + std::to_string(line));
}

TEST_F(SaveOnnx, RefusesWhatWouldBeWrongAtOtherSizes) {
  const io::SaveOnnxOptions rows{.dynamic_dims = {{{0, "rows"}}}};
  const auto unrolled = [](Tensor x) {
    for (std::int64_t i = 0; i < x.size(0); ++i) x = tanh(x);
    return x;
  };
  expect_refused(unrolled, rows, "other ops at rows = 5 than at rows = 4");
  expect_refused([](const Tensor& x) { return x.size(0) > 100 ? x : -x; }, rows, "other ops");
  expect_refused([](const Tensor& x) { return x * std::log(x.size(0)); }, rows,
                 "mul is given a number");
  expect_refused([](const Tensor& x) { return x * (x.size(0) > 4 ? 2 : 1); }, rows,
                 "mul is given a number");
  expect_refused([](const Tensor& x) { return x.reshape({12}); }, rows, "'rows' cannot change");
  const auto filled = [](const Tensor& x) {
    return x * tensor(std::vector<float>(x.size(0))).unsqueeze(1);
  };
  expect_refused(filled, rows, "the host fills differently");
}

TEST_F(SaveOnnx, RefusesABranchFarFromTheExample) {
  const io::SaveOnnxOptions rows{.dynamic_dims = {{{0, "rows"}}}};
  expect_refused([](const Tensor& x) { return x.size(0) > 2048 ? tanh(x) : -x; }, rows,
                 "other ops at rows = 4096");
  expect_refused([](const Tensor& x) { return x.size(0) % 64 == 0 ? tanh(x) : -x; }, rows,
                 "other ops at rows = 64");
  expect_refused([](const Tensor& x) { return x * (x.size(0) > 2048 ? 2 : 3); }, rows,
                 "at rows = 4096");
  const Tensor table = ones({300, 3});
  const auto limited = [&](const Tensor& x) {
    const Tensor placed = x + table.narrow(0, 0, x.size(0));
    return x.size(0) > 280 ? tanh(placed) : -placed;
  };
  expect_refused(limited, rows, "other ops at rows = 300");
  const auto too_large_to_run = [](const Tensor& x) {
    const Tensor pairs = matmul(x, x.transpose(0, 1));
    return x.size(0) > 4096 ? tanh(pairs) : -pairs;
  };
  expect_refused(too_large_to_run, rows, "other ops at rows = 8192");
}

TEST_F(SaveOnnx, RefusesTraining) {
  expect_refused(nn::Dropout(0.5), {}, "dropout cannot be exported");
  expect_refused(nn::BatchNorm1d(3), {}, "call eval()");
}

TEST_F(SaveOnnx, RefusesBadOptions) {
  const nn::ReLU relu;
  expect_refused(relu, {.input_names = {"a", "b"}}, "input_names has 2 names");
  expect_refused(relu, {.input_names = {"a"}, .output_names = {"a"}}, "given twice");
  expect_refused(relu, {.dynamic_dims = {{2}}}, "has no dimension 2");
  expect_refused(relu, {.dynamic_dims = {{0}, {0}}}, "has 2 lists");
  expect_refused(relu, {.dynamic_dims = {{{0, "n"}, {1, "n"}}}}, "'n' is both 4 and 3");
  expect_refused([](const Tensor& a, const Tensor& b) { return a + b; }, {}, "as many tensors");
}

}  // namespace
}  // namespace weft
