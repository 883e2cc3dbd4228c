#include <gmock/gmock.h>

#include <cmath>
#include <cstring>

#include "frontend/tensor/dispatch.h"
#include "tests/frontend/nn/expect.h"

namespace weft {
namespace {

using Names = std::vector<std::string>;

template <typename Pairs>
Names names_of(const Pairs& pairs) {
  Names names;
  for (const auto& [name, value] : pairs) names.push_back(name);
  return names;
}

struct Scale : nn::Module {
  nn::Parameter gain{ones({2})};
  nn::Buffer calls = zeros({}, {.dtype = DType::Int64});
  WEFT_MEMBERS(gain, calls)

  Tensor operator()(const Tensor& x) const { return x * gain; }
};

struct Affine : Scale {
  nn::Parameter shift{zeros({2})};
  WEFT_MEMBERS_WITH_BASE(Scale, shift)
};

struct Nest : nn::Module {
  Scale first;
  std::vector<Scale> list = std::vector<Scale>(2);
  std::optional<Scale> absent;
  std::unique_ptr<Scale> owned = std::make_unique<Affine>();
  nn::Parameter unset;
  std::vector<nn::Parameter> own{nn::Parameter(ones({1}))};
  WEFT_MEMBERS(first, list, absent, owned, unset, own)
};

static_assert(!std::is_copy_constructible_v<Nest> && !std::is_copy_constructible_v<nn::Linear>);
static_assert(std::is_nothrow_move_constructible_v<nn::Linear>);
static_assert(std::is_move_assignable_v<models::ResNet>);

TEST(Module, NamesMembersInPyTorchsOrder) {
  const Nest nest;
  EXPECT_EQ(names_of(nest.named_parameters()), (Names{"own.0", "first.gain", "list.0.gain",
                                                      "list.1.gain", "owned.gain", "owned.shift"}));
  EXPECT_EQ(names_of(nest.named_buffers()),
            (Names{"first.calls", "list.0.calls", "list.1.calls", "owned.calls"}));
  EXPECT_TRUE(nest.parameters()[1].is_same(nest.first.gain));
  EXPECT_TRUE(nest.buffers()[0].is_same(nest.first.calls));
}

TEST(Module, ListsItsModulesAndItsChildren) {
  struct Twice : nn::Module {
    Nest nest;
    std::shared_ptr<Scale> shared = std::make_shared<Scale>();
    std::shared_ptr<Scale> again = shared;
    WEFT_MEMBERS(nest, shared, again)
  } root;
  EXPECT_EQ(names_of(root.named_modules()), (Names{"", "nest", "nest.first", "nest.list.0",
                                                   "nest.list.1", "nest.owned", "shared"}));
  EXPECT_EQ(names_of(std::as_const(root).named_children()), (Names{"nest", "shared"}));
  EXPECT_EQ(root.children(), (std::vector<nn::Module*>{&root.nest, root.shared.get()}));
  EXPECT_EQ(std::as_const(root).modules()[2], &root.nest.first);
  EXPECT_TRUE(root.nest.first.children().empty());
}

TEST(Module, AppliesAFunctionToChildrenFirst) {
  nn::Sequential net(nn::Sequential(nn::Linear(1, 2), nn::ReLU()), nn::Dropout());
  std::vector<nn::Module*> order;
  net.apply([&](nn::Module& module) {
    order.push_back(&module);
    if (auto* linear = dynamic_cast<nn::Linear*>(&module)) nn::init::ones_(linear->bias);
    if (auto* dropout = dynamic_cast<nn::Dropout*>(&module)) dropout->eval();
  });
  auto& inner = net.at<nn::Sequential>(0);
  EXPECT_EQ(order,
            (std::vector<nn::Module*>{&inner.at(0), &inner.at(1), &inner, &net.at(1), &net}));
  expect_values(net(zeros({1})), {1, 1});
}

TEST(Layers, PadAndShuffleImages) {
  const Tensor image = tensor({1.F, 2.F, 3.F, 4.F}).reshape({1, 1, 2, 2});
  expect_values(nn::ZeroPad2d(1)(image), {0, 0, 0, 0, 0, 1, 2, 0, 0, 3, 4, 0, 0, 0, 0, 0});
  expect_values(nn::ReflectionPad2d({1, 0, 0, 0})(image), {2, 1, 2, 4, 3, 4});
  expect_values(nn::ReplicationPad2d({0, 1, 0, 0})(image), {1, 2, 2, 3, 4, 4});
  expect_values(nn::CircularPad2d({0, 0, 1, 0})(image), {3, 4, 1, 2, 3, 4});
  const Tensor channels = nn::PixelUnshuffle(2)(image);
  EXPECT_EQ(channels.shape(), (Shape{1, 4, 1, 1}));
  EXPECT_TRUE(equal(nn::PixelShuffle(2)(channels), image));
}

TEST(Layers, RefuseANullActivation) {
  EXPECT_ERROR(nn::TransformerEncoderLayer(2, 1, {.dim_feedforward = 1, .activation = nullptr}),
               "TransformerEncoderLayer: the activation is null");
}

TEST(Module, ATiedParameterIsListedOnceAndSavedUnderEachName) {
  Nest nest;
  nest.list[1].gain = nest.first.gain;
  EXPECT_EQ(nest.parameters().size(), 5);
  EXPECT_EQ(nest.state_dict().size(), 10);
  nest.to(DType::Float64);
  EXPECT_TRUE(nest.list[1].gain.is_same(nest.first.gain));
}

TEST(Module, TwoViewsOfOneTensorAreNotTied) {
  struct Halves : nn::Module {
    explicit Halves(const Tensor& whole)
        : low(whole.narrow(0, 0, 2)), high(whole.narrow(0, 2, 2)), also_low(low) {}
    nn::Buffer low;
    nn::Buffer high;
    nn::Buffer also_low;
    WEFT_MEMBERS(low, high, also_low)
  };
  const Tensor whole = zeros({4});
  Halves halves(whole);
  EXPECT_ERROR(halves.load_state_dict({{"low", ones({2})}}), "missing: high");
  halves.load_state_dict({{"low", ones({2})}, {"high", full({2}, 2.0)}});
  expect_values(whole, {1, 1, 2, 2});
}

TEST(Module, AParameterIsANewLeaf) {
  const Tensor source = ones({4}).requires_grad_() * 2;
  const nn::Parameter parameter(source.reshape({2, 2}));
  EXPECT_TRUE(parameter.is_leaf() && parameter.requires_grad());
  parameter.detach().zero_();
  expect_values(source, {2, 2, 2, 2});
}

TEST(Module, StateDictFollowsUpdatesAndLoadingKeepsTheTensors) {
  Scale scale;
  const StateDict live = scale.state_dict();
  EXPECT_FALSE(live.at("gain").requires_grad());
  scale.load_state_dict({{"gain", tensor({3, 4})}, {"calls", tensor(7)}});
  expect_values(live.at("gain"), {3, 4});
  EXPECT_EQ(scale.gain.dtype(), DType::Float32);
  EXPECT_TRUE(scale.gain.is_leaf() && scale.gain.requires_grad());
  EXPECT_EQ(scale.calls.item<int>(), 7);
}

TEST(Module, AFailedLoadListsEveryProblemAndChangesNothing) {
  Affine affine;
  const StateDict state{{"gain", full({2}, 5.0)}, {"shift", ones({3})}, {"x", {}}, {"y", {}}};
  EXPECT_ERROR(affine.load_state_dict(state),
               "shift is [3], but should be [2]\n  missing: calls\n  unexpected: x, y");
  EXPECT_ERROR(affine.load_state_dict(state, {.strict = false}), "shift is [3]");
  expect_values(affine.gain, {1, 1});
}

TEST(Module, AFailedLoadListsSeveralOfAKindInChildren) {
  Nest nest;
  const StateDict state{{"first.gain", ones({})},
                        {"list.0.gain", zeros({2})},
                        {"list.1.gain", ones({2, 1})},
                        {"own.0", zeros({1})}};
  EXPECT_ERROR(nest.load_state_dict(state),
               "first.gain is [], but should be [2]\n"
               "  list.1.gain is [2, 1], but should be [2]\n"
               "  missing: first.calls, list.0.calls, list.1.calls, owned.calls, owned.gain, "
               "owned.shift");
  expect_values(nest.list[0].gain, {1, 1});
  expect_values(nest.own[0], {1});
}

TEST(Module, ALoadWithAWrongPrefixGivesAFewNamesAndThePrefix) {
  struct Wrapper : nn::Module {
    std::vector<Affine> model = std::vector<Affine>(300);
    WEFT_MEMBERS(model)
  } net;
  const auto error_for = [&](const std::string& prefix, const Shape& shape = {}) {
    StateDict state;
    for (const auto& [name, value] : net.state_dict()) {
      state[prefix + name.substr(std::strlen("model."))] = shape.empty() ? value : zeros(shape);
    }
    try {
      net.load_state_dict(state);
    } catch (const Error& error) {
      EXPECT_LT(std::strlen(error.what()), 600U);
      return std::string(error.what());
    }
    return std::string();
  };
  using ::testing::HasSubstr;
  EXPECT_THAT(error_for("module.model."),
              AllOf(HasSubstr("missing: model.0.calls, "), HasSubstr(" and 895 more"),
                    HasSubstr("900 of the state's names would fit without the prefix 'module.'")));
  EXPECT_THAT(error_for("a._orig_mod.model."), HasSubstr("without the prefix 'a._orig_mod.'"));
  EXPECT_THAT(error_for(""), HasSubstr("with the prefix 'model.'"));
  EXPECT_THAT(error_for("submodel."), HasSubstr("with the prefix 'model.' for 'submodel.'"));
  EXPECT_THAT(error_for("model.", {7}), HasSubstr("and 892 more of another shape"));

  testing::internal::CaptureStderr();
  net.load_state_dict({{"0.gain", ones({2})}}, {.strict = false});
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("nothing was loaded"));
}

TEST(Module, ALaxLoadReturnsTheUnpairedNames) {
  Affine affine;
  const nn::IncompatibleKeys keys =
      affine.load_state_dict({{"gain", full({2}, 5.0)}, {"x", ones({})}}, {.strict = false});
  EXPECT_EQ(keys.missing_keys, (Names{"calls", "shift"}));
  EXPECT_EQ(keys.unexpected_keys, Names{"x"});
  expect_values(affine.gain, {5, 5});
}

TEST(Module, ToConvertsFloatingPointTensorsAndGradientsInPlace) {
  Scale scale;
  const Tensor held = scale.gain;
  scale(tensor({2, 3})).sum().backward();
  scale.to(DType::Float64);
  EXPECT_EQ(held.dtype(), DType::Float64);
  EXPECT_EQ(held.grad().dtype(), DType::Float64);
  expect_values(held.grad(), {2, 3});
  EXPECT_EQ(scale.calls.dtype(), DType::Int64);
  EXPECT_ERROR(scale.to(DType::Int32), "floating-point one, not int32");
  EXPECT_THROW(scale.to(Device::cuda(cuda_device_count())), Error);
  EXPECT_TRUE(held.device().is_cpu());
}

TEST(Module, ModesReachEveryChild) {
  Nest nest;
  nest.eval();
  EXPECT_FALSE(nest.is_training() || nest.list[1].is_training() || nest.owned->is_training());
  nest.train();
  EXPECT_TRUE(nest.list[1].is_training());
  nest.first(ones({2})).sum().backward();
  nest.zero_grad();
  EXPECT_FALSE(nest.first.gain.grad().defined());
  nest.requires_grad_(false);
  EXPECT_FALSE(nest.list[0].gain.requires_grad());
}

TEST(Layers, LinearAndConvStartUniformWithinTheirFanIn) {
  manual_seed(0);
  const nn::Linear linear(100, 300);
  const nn::Conv2d conv(20, 300, {2, 5}, {.groups = 2});
  EXPECT_EQ(conv.weight.shape(), (Shape{300, 10, 2, 5}));
  for (const Tensor& values : {linear.weight, linear.bias, conv.weight, conv.bias}) {
    EXPECT_LE(values.abs().amax().item<float>(), 0.1F);
    EXPECT_NEAR(values.std().item<double>(), 0.1 / std::sqrt(3), 0.005);
  }
  EXPECT_FALSE(nn::Linear(1, 1, {.bias = false}).bias.defined());
}

TEST(Layers, ConvWeightsStayChannelsLast) {
  nn::Conv2d conv(2, 2, 3);
  EXPECT_EQ(dispatch::layout_of(conv.weight), Layout::channels_last(4));
  conv.load_state_dict({{"weight", ones({2, 2, 3, 3})}, {"bias", tensor({0, 1})}});
  conv.to(DType::Float64);
  optim::SGD optimizer(conv.parameters(), {.lr = 1, .momentum = 0.9});
  const Tensor output = conv(ones({1, 2, 3, 3}, {.dtype = DType::Float64}));
  expect_values(output, {18, 19});
  output.sum().backward();
  optimizer.step();
  EXPECT_EQ(dispatch::layout_of(conv.weight), Layout::channels_last(4));
}

TEST(Layers, BatchNormTracksStatisticsOnlyInTraining) {
  nn::BatchNorm1d norm(1, {.eps = 1e-12, .momentum = 0.5});
  const Tensor x = tensor({{1.0}, {5.0}});
  expect_values(norm(x), {-1, 1});
  norm.eval();
  expect_values(norm(x), {-0.5 / std::sqrt(4.5), 3.5 / std::sqrt(4.5)});
  expect_values(norm.running_mean, {1.5});
  expect_values(norm.running_var, {4.5});
  EXPECT_EQ(norm.num_batches_tracked.item<int>(), 1);

  StateDict old = norm.state_dict();
  old.erase("num_batches_tracked");
  EXPECT_TRUE(nn::BatchNorm1d(1).load_state_dict(old).missing_keys.empty());

  nn::BatchNorm1d bare(1, {.affine = false, .track_running_stats = false});
  bare.eval();
  EXPECT_TRUE(bare.state_dict().empty());
  expect_values(bare(x), {-1, 1});
}

TEST(Layers, AJittedDropoutFollowsTheMode) {
  nn::Dropout drop(0.75);
  auto call = jit(drop);
  EXPECT_EQ(call(ones({100})).amax().item<float>(), 4);
  drop.eval();
  EXPECT_TRUE(equal(call(ones({100})), ones({100})));
}

TEST(Layers, SequentialAppliesAndNamesItsLayers) {
  nn::Sequential net(nn::ReLU(), nn::MaxPool2d({1, 2}), nn::AdaptiveAvgPool2d(1));
  net.append(Scale());
  expect_values(net(tensor({-3.0, -1.0, 2.0, 6.0}).reshape({1, 1, 1, 4})), {3, 3});
  EXPECT_EQ(names_of(net.state_dict()), (Names{"3.calls", "3.gain"}));
  EXPECT_TRUE(net.at<Scale>(3).gain.is_same(net.parameters()[0]));
  EXPECT_ERROR(net.at<Scale>(0), "layer 0 is not of the type");
  EXPECT_ERROR(net.at(4), "no layer 4 among 4");
}

TEST(Layers, BadArgumentsAreNamed) {
  EXPECT_ERROR(nn::Linear(-1, 2), "in_features must be at least 0, not -1");
  EXPECT_ERROR(nn::Conv2d(4, 6, 3, {.groups = 4}), "groups=4 must divide");
  EXPECT_ERROR(nn::Conv2d(4, 4, 3, {.groups = 0}), "groups must be at least 1");
  EXPECT_ERROR(nn::Conv2d(4, 4, {3, 3, 3}), "kernel_size");
  EXPECT_ERROR(nn::Dropout(1.5), "from 0 to 1, but is 1.5");
  EXPECT_ERROR(nn::BatchNorm2d(2)(ones({2, 2})), "must be [N, C, H, W], not [2, 2]");
  const nn::BatchNorm1d norm(2);
  EXPECT_ERROR(norm(ones({2, 3})), "batch_norm");
  EXPECT_EQ(norm.num_batches_tracked.item<int>(), 0);
}

std::int64_t count_elements(const nn::Module& module) {
  std::int64_t count = 0;
  for (const Tensor& parameter : module.parameters()) count += parameter.numel();
  return count;
}

TEST(Models, ResNet50HasTorchvisionsTensors) {
  const models::ResNet net = models::resnet50();
  const StateDict state = net.state_dict();
  EXPECT_EQ(count_elements(net), 25'557'032);
  EXPECT_EQ(state.size(), 320);
  EXPECT_EQ(state.at("layer4.0.downsample.0.weight").shape(), (Shape{2048, 1024, 1, 1}));
  EXPECT_EQ(state.at("layer3.5.bn3.running_var").shape(), Shape{1024});
  EXPECT_EQ(net.layer2.at<models::Bottleneck>(0).conv2.options.stride, Sizes(2));
  EXPECT_NEAR(state.at("layer1.0.conv3.weight").std().item<double>(), std::sqrt(2.0 / 256), 2e-3);
}

TEST(Models, ResNet18TakesANewHead) {
  models::ResNet net = models::resnet18({.zero_init_residual = true});
  EXPECT_EQ(count_elements(net), 11'689'512);
  EXPECT_FALSE(net.layer1.at<models::BasicBlock>(0).downsample);
  EXPECT_EQ(net.state_dict().at("layer4.1.bn2.weight").abs().sum().item<float>(), 0);
  net.fc = nn::Linear(512, 10);
  EXPECT_EQ(net.state_dict().at("fc.weight").shape(), (Shape{10, 512}));
  EXPECT_EQ(jit(net)(randn({2, 3, 16, 16})).shape(), (Shape{2, 10}));
}

}  // namespace
}  // namespace weft
