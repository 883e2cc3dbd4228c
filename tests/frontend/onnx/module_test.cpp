// An imported model as a module.
#include <weft/weft.h>

#include <string>
#include <vector>

#include "frontend/io/onnx/model_file.h"
#include "tests/frontend/io/files.h"
#include "tests/frontend/onnx/text_models.h"
#include "tests/support/errors.h"

namespace weft::io::onnx {
namespace {

using ::testing::ElementsAre;
using ::testing::Key;
using OnnxModule = FileTest;

constexpr char kTagger[] = R"(
    tagger (int64[batch, length] ids) => (float[batch, length, 8] scores)
    <float half = {0.5}, int64[3] shape = {0, 0, -1}> {
      rows = Gather (table, ids)
      same = Reshape (rows, shape)
      product = MatMul (same, weight)
      features = Add (product, bias)
      scores = Mul (features, half)
    })";

StateDict tagger_weights() {
  return {{"table", randn({10, 32})}, {"weight", randn({32, 8})}, {"bias", randn({8})}};
}

Tensor tag(const StateDict& w, const Tensor& ids) {
  return (matmul(embedding(ids, w.at("table")), w.at("weight")) + w.at("bias")) / 2;
}

TEST_F(OnnxModule, HasTheFilesNamesAndWeights) {
  const StateDict weights = tagger_weights();
  write_model(folder_ / "m.onnx", model_of(kTagger, weights), {.max_inline_bytes = 0});
  const OnnxModel model = load_onnx(folder_ / "m.onnx");
  EXPECT_FALSE(model.is_training());
  EXPECT_THAT(model.input_names(), ElementsAre("ids"));
  EXPECT_EQ(model.inputs()[0].dtype, DType::Int64);
  EXPECT_THAT(*model.outputs()[0].shape, ElementsAre(-1, -1, 8));
  EXPECT_THAT(model.state_dict(), ElementsAre(Key("bias"), Key("table"), Key("weight")));
  const Tensor ids = tensor({{1, -1, 4}});
  EXPECT_TRUE(allclose(model({ids})[0], tag(weights, tensor({{1, 9, 4}})), {.atol = 1e-5}));
}

TEST_F(OnnxModule, GivesOtherOutputs) {
  const StateDict weights = tagger_weights();
  const OnnxModel model = import_model(model_of(kTagger, weights), {.outputs = {"same"}});
  EXPECT_THAT(model.named_parameters(), ElementsAre(Key("table")));
  EXPECT_TRUE(equal(model({tensor({{3}})})[0][0][0], weights.at("table")[3]));
  EXPECT_ERROR(import_model(model_of(kTagger, weights), {.outputs = {"absent"}}),
               "nothing produces the output 'absent'");
}

TEST_F(OnnxModule, HasGradientsOnEachDevice) {
  const StateDict weights = tagger_weights();
  for (const auto& [name, weight] : weights) weight.requires_grad_();
  const Tensor ids = randint(10, {2, 5});
  square(tag(weights, ids)).sum().backward();
  for (const Device device : {Device::cpu(), best_device()}) {
    OnnxModel model = imported(kTagger, weights);
    model.to(device);
    const Tensor given = ids.to(device);
    jit([&] { square(model({given})[0]).sum().backward(); }, {.error_on_break = true})();
    for (const auto& [name, parameter] : model.named_parameters()) {
      const Tensor expected = weights.at(name).grad();
      EXPECT_LT((norm(parameter.grad().cpu() - expected) / norm(expected)).item<float>(), 2e-3);
    }
  }
}

TEST_F(OnnxModule, FollowsAutocastAndConversion) {
  OnnxModel model = imported(kTagger, tagger_weights());
  {
    const AutocastGuard autocast(DType::BFloat16);
    EXPECT_EQ(model({tensor({{3}})})[0].dtype(), DType::BFloat16);
  }
  model.to(DType::Float64);
  EXPECT_EQ(model({tensor({{3}})})[0].dtype(), DType::Float64);
}

TEST_F(OnnxModule, CanBeQuantised) {
  const StateDict weights = tagger_weights();
  OnnxModel model = imported(kTagger, weights);
  nn::quantize(model);
  EXPECT_THAT(model.named_parameters(), ElementsAre(Key("bias")));
  const Tensor ids = randint(10, {2, 5});
  const Tensor found = model({ids})[0];
  EXPECT_LT((norm(found - tag(weights, ids)) / norm(found)).item<float>(), 0.02);
  OnnxModel other = imported(kTagger, tagger_weights());
  other.load_state_dict(model.state_dict());
  EXPECT_TRUE(equal(other({ids})[0], found));
}

TEST_F(OnnxModule, NormsAndDropsOutByItsMode) {
  OnnxModel model = imported(R"(
      net (float[n, 2] x) => (float[n, 2] y, float[n, 2] z)
      <float[2] ones = {1, 1}, float[2] zeros = {0, 0}, float ratio = {0.25}> {
        y = BatchNormalization <momentum = 0.75> (x, ones, zeros, zeros, ones)
        z = Dropout (x, ratio)
      })");
  const Tensor x = randn({4000, 2}) + 8;
  EXPECT_TRUE(allclose(model({x})[0], x));
  EXPECT_TRUE(equal(model({x})[1], x));
  model.train();
  const std::vector<Tensor> outputs = model({x});
  EXPECT_NEAR(outputs[0].mean().item<float>(), 0, 1e-4);
  EXPECT_NEAR((outputs[1] == 0).sum().item<float>() / 8000, 0.25, 0.03);
  ASSERT_EQ(model.buffers().size(), 2);
  EXPECT_TRUE(allclose(model.buffers()[0], mean(x, 0) / 4));
  // The file shares it with the running mean.
  EXPECT_TRUE(equal(model.state_dict().at("zeros"), zeros({2})));
}

TEST_F(OnnxModule, ComputesShapesWithNoBreak) {
  const OnnxModel model = imported(R"(
      net (float[a, b, c] x) => (float[d, e] y)
      <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] free = {-1}> {
        sizes = Shape (x)
        outer = Slice (sizes, zero, two)
        rows = ReduceProd (outer)
        blanks = ConstantOfShape <value = int64[1] {-1}> (one)
        is_blank = Equal (blanks, free)
        columns = Where (is_blank, free, rows)
        shape = Concat <axis = 0> (rows, columns)
        flat = Reshape (x, shape)
        real = Cast <to = 1> (rows)
        halved = Div (real, real)
        root = Sqrt (halved)
        start = Cast <to = 7> (root)
        y = Slice (flat, start, rows)
      })");
  const auto doubled =
      jit([&](const Tensor& x) { return model({x * 2})[0]; }, {.error_on_break = true});
  for (const std::int64_t length : {3, 5, 9, 6}) {
    const Tensor x = randn({2, length, 4});
    EXPECT_TRUE(equal(doubled(x), x.flatten(0, 1).slice(0, 1) * 2));
  }
  EXPECT_LE(doubled.stats().programs, 2);
}

TEST_F(OnnxModule, ChecksAComputedIndexWithNoBreak) {
  const OnnxModel model = imported(kTagger, tagger_weights());
  const auto call = jit([&](const Tensor& x) { return model({argmax(x, 2)})[0]; });
  call(randn({1, 2, 10}));
  EXPECT_EQ(call.stats().breaks, 0);
}

TEST_F(OnnxModule, NamesABadInputOrNode) {
  StateDict weights = tagger_weights();
  weights["weight"] = zeros({31, 8});
  const OnnxModel model = imported(kTagger, weights);
  EXPECT_ERROR(model({}), "OnnxModel: it takes 1 inputs, but is given 0");
  EXPECT_ERROR(model({zeros({1, 1})}), "input 'ids' must be int64, but is float32");
  EXPECT_ERROR(model({tensor({1})}), "input 'ids' must be [-1, -1], but is [1]");
  EXPECT_ERROR(model({tensor({{1}})}), "OnnxModel: the Gemm node for 'features': linear");
}

}  // namespace
}  // namespace weft::io::onnx
