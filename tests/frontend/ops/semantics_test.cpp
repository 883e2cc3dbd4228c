// The corners that one sample for each op does not reach.
#include <functional>
#include <limits>

#include "frontend/ops/sgd_update.h"
#include "tests/frontend/ops/samples.h"
#include "tests/frontend/ops/support.h"

namespace weft::test {
namespace {

using enum DType;

// Where input() and filled() put their tensors.
Device input_device;

template <typename T>
Tensor input(std::initializer_list<T> values, DType dtype = Float32) {
  return tensor(values, {.dtype = dtype, .device = input_device});
}

Tensor filled(const Shape& shape, double value) {
  return full(shape, value, {.device = input_device});
}

// Eager, jitted, interpreted, and jitted on CUDA. `compute` makes its own inputs.
void expect_everywhere(const std::function<Tensor()>& compute, const std::vector<double>& expected,
                       double tolerance = 1e-6,
                       std::source_location at = std::source_location::current()) {
  const ::testing::ScopedTrace where(at.file_name(), static_cast<int>(at.line()), "here");
  EXPECT_TRUE(has_values(compute(), expected, tolerance)) << "eager";
  EXPECT_TRUE(has_values(jit(compute)(), expected, tolerance)) << "jitted";
  if (cuda_device_count() > 0) {
    input_device = Device::cuda();
    const Tensor result = jit(compute)();
    input_device = Device::cpu();
    EXPECT_TRUE(result.device().is_cuda());
    EXPECT_TRUE(has_values(result, expected, tolerance)) << "on CUDA";
  }
  const Interpreting interpreting;
  EXPECT_TRUE(has_values(compute(), expected, tolerance)) << "interpreted";
}

#define EXPECT_EVERYWHERE(expression, ...) \
  expect_everywhere([&] { return expression; }, __VA_ARGS__)

// Of the sum of `function(x)`.
Tensor gradient(const Tensor& x, const std::function<Tensor(Tensor)>& function) {
  return grad([&](const Tensor& at) { return function(at).sum(); })(x);
}

TEST(Promotion, FollowsPyTorch) {
  const auto vector = [](DType dtype) { return ones({1}, {.dtype = dtype}); };
  const auto scalar = [](DType dtype) { return ones({}, {.dtype = dtype}); };
  EXPECT_EQ((vector(Int32) + 1).dtype(), Int32);
  EXPECT_EQ((vector(Int32) + 1.0).dtype(), Float32);
  EXPECT_EQ((vector(Bool) + 1).dtype(), Int64);
  EXPECT_EQ((vector(Bool) + true).dtype(), Bool);
  EXPECT_EQ((vector(Float16) * 0.1).dtype(), Float16);
  EXPECT_EQ((vector(UInt8) + vector(Int8)).dtype(), Int16);
  EXPECT_EQ((vector(Int64) + vector(Float16)).dtype(), Float16);
  EXPECT_EQ((vector(Float16) + vector(BFloat16)).dtype(), Float32);
  EXPECT_EQ((vector(Float32) + scalar(Float64)).dtype(), Float32);
  EXPECT_EQ((vector(Int8) + scalar(Float64)).dtype(), Float64);
  EXPECT_EQ((scalar(Int8) + scalar(Int32)).dtype(), Int32);
  EXPECT_EQ((vector(Int64) / vector(Int64)).dtype(), Float32);
  EXPECT_EQ(exp(vector(Int64)).dtype(), Float32);
  EXPECT_EQ(where(vector(Bool), 1, 0.5).dtype(), Float32);
  EXPECT_EQ(vector(Int8).sum({}, {.dtype = Int16}).dtype(), Int16);
}

TEST(Promotion, AGradientHasItsInputsType) {
  const Tensor x = tensor({1.0, 2.0}, {.dtype = Float16});
  const Tensor slope =
      gradient(x, [](const Tensor& v) { return v * tensor({3.0}, {.dtype = Float64}); });
  EXPECT_EQ(slope.dtype(), Float16);
  EXPECT_TRUE(has_values(slope, {3, 3}));
}

TEST(Promotion, ANumberIsNotRoundedToAHalfType) {
  EXPECT_EVERYWHERE(input({0x1p-10}, Float16) * 0x1p20, {1024}, 0);
}

TEST(Autocast, LowersProductsAndRaisesLosses) {
  const Tensor weight = ones({2, 2}).requires_grad_();
  Tensor loss;
  {
    const AutocastGuard autocast(BFloat16);
    const Tensor y = linear(ones({1, 2}), weight, zeros({2}));
    EXPECT_EQ(y.dtype(), BFloat16);
    EXPECT_EQ(relu(y).dtype(), BFloat16);
    EXPECT_EQ(softmax(y, 1).dtype(), Float32);
    EXPECT_EQ(matmul(weight.to(Float64), weight.to(Float64)).dtype(), Float64);
    EXPECT_EQ(batch_norm(y, zeros({2}), ones({2}), ones({2}), zeros({2})).dtype(), BFloat16);
    loss = cross_entropy(y, tensor({0}));
  }
  EXPECT_EQ(loss.dtype(), Float32);
  loss.backward();
  EXPECT_EQ(weight.grad().dtype(), Float32);
  EXPECT_TRUE(has_values(weight.grad(), {-0.5, -0.5, 0.5, 0.5}));
}

TEST(Numerics, ReductionsOfTooFewElements) {
  EXPECT_EVERYWHERE(filled({0}, 1).mean(), {kNan});
  EXPECT_EVERYWHERE(filled({1}, 1).var(), {kNan});
  EXPECT_EVERYWHERE(softmax(filled({2, 0}, 1), 1), {});
}

TEST(Numerics, NanPropagates) {
  EXPECT_EVERYWHERE(minimum(input({kNan, 1.0}), input({0.0, kNan})), {kNan, kNan});
  EXPECT_EVERYWHERE(clamp(input({kNan, 5.0}), 0, 1), {kNan, 1});
  EXPECT_EVERYWHERE(input({1.0, kNan, 2.0}).amax(), {kNan});
}

TEST(Numerics, DivisionByANumberFloorsAndNeverTraps) {
  const auto lowest = [&] { return input({std::numeric_limits<std::int32_t>::min()}, Int32); };
  EXPECT_EVERYWHERE(floor_divide(lowest(), -1), {-0x1p31}, 0);
  EXPECT_EVERYWHERE(lowest() % -1, {0});
  EXPECT_EVERYWHERE(floor_divide(input({1.0}, Float64), 0.1), {9});
  EXPECT_EVERYWHERE(floor_divide(input({1.0, -1.0, 0.0}), 0), {kInf, -kInf, kNan});
}

TEST(Numerics, AFlooredZeroHasTheSignOfTheRatio) {
  EXPECT_EVERYWHERE(signbit(floor_divide(input({-0.5, 0.5, -0.0, 0.0}), input({-2, 2, 2, -2}))),
                    {0, 0, 1, 1});
}

TEST(Numerics, LargeOffsetsDoNotCancel) {
  EXPECT_EVERYWHERE(softmax(input({1e4, 1e4, -kInf}), 0), {0.5, 0.5, 0});
  EXPECT_EVERYWHERE(cross_entropy(input({1e6, 1e6, -kInf}).unsqueeze(0), input({0}, Int64)),
                    {std::log(2.0)});
}

TEST(Gradients, AtCornersAndTies) {
  const auto a = [&] { return input({0.0, 3.0}); };
  const auto b = [&] { return input({2.0, 2.0}); };
  EXPECT_EVERYWHERE(gradient(a(), [](const Tensor& x) { return pow(x, 0); }), {0, 0});
  EXPECT_EVERYWHERE(gradient(a(), [](const Tensor& x) { return relu(x); }), {0, 1});
  EXPECT_EVERYWHERE(gradient(a(), [](const Tensor& x) { return abs(x); }), {0, 1});
  EXPECT_EVERYWHERE(gradient(a(), [](const Tensor& x) { return clamp(x, 0, 3); }), {1, 1});
  EXPECT_EVERYWHERE(gradient(a(), [](const Tensor& x) { return maximum(x, 0); }), {0.5, 1});
  EXPECT_EVERYWHERE(gradient(b(), [](const Tensor& x) { return x.amax(); }), {0.5, 0.5});
  EXPECT_EVERYWHERE(gradient(b(), [](const Tensor& x) { return x.std(); }), {0, 0});
  EXPECT_EVERYWHERE(gradient(input({-200.0, 200.0}), [](const Tensor& x) { return sigmoid(x); }),
                    {0, 0});
}

TEST(BatchNorm, MovesItsRunningStatisticsOnlyInTraining) {
  const Tensor x = tensor({{1.0}, {5.0}}).requires_grad_();
  const Tensor mean = ones({1});
  const Tensor variance = full({1}, 4.0);
  const auto apply = jit([&](bool training) {
    return batch_norm(x, mean, variance, {}, {},
                      {.training = training, .momentum = 0.25, .eps = 0});
  });
  EXPECT_TRUE(has_values(apply(false), {0, 2}));
  EXPECT_TRUE(has_values(apply(true), {-1, 1}));
  EXPECT_TRUE(has_values(mean, {1.5}));
  EXPECT_TRUE(has_values(variance, {5}));  // Towards the unbiased 8.
  EXPECT_FALSE(mean.requires_grad() || variance.requires_grad());
}

TEST(BatchNorm, AnEmptyBatchChangesNothing) {
  const Tensor mean = ones({1});
  const auto normalize = [&](const Tensor& weight) {
    return batch_norm(ones({0, 1}), mean, ones({1}), weight, {}, {.training = true});
  };
  EXPECT_TRUE(has_values(gradient(ones({1}), normalize), {0}));
  EXPECT_TRUE(has_values(mean, {1}));
}

// Each bound is five standard errors.
TEST(Random, DrawsHaveTheirDistributions) {
  constexpr int kCount = 40'000;
  manual_seed(1);
  const Tensor uniform = rand({kCount});
  EXPECT_NEAR(uniform.mean().item<double>(), 0.5, 0.0073);
  EXPECT_NEAR(uniform.var().item<double>(), 1.0 / 12, 0.0019);
  const Tensor normal = randn({kCount});
  EXPECT_NEAR(normal.mean().item<double>(), 0, 0.025);
  EXPECT_NEAR(normal.var().item<double>(), 1, 0.036);
  EXPECT_NEAR(pow(normal, 4).mean().item<double>(), 3, 0.25);
  const Tensor dice = randint(-2, 4, {kCount});
  EXPECT_EQ(dice.amin().item<int>(), -2);
  EXPECT_EQ(dice.amax().item<int>(), 3);
  EXPECT_NEAR(dropout(ones({kCount}), 0.2).mean().item<double>(), 1, 0.0125);
  EXPECT_LT(rand({kCount}, {.dtype = BFloat16}).amax().item<double>(), 1);
}

TEST(Random, DropoutsGradientUsesTheSameMask) {
  const Tensor x = ones({64}).requires_grad_();
  const Tensor y = dropout(x);
  y.sum().backward();
  EXPECT_TRUE(equal(x.grad(), y));
  EXPECT_FALSE(equal(dropout(x), y));
}

TEST(SgdUpdate, FollowsPyTorch) {
  const Tensor weight = tensor({4.0}).requires_grad_();
  const Tensor buffer = tensor({2.0});
  ops::sgd_update(weight, tensor({1.0}), buffer,
                  {.lr = 0.5, .momentum = 0.25, .dampening = 0.25, .weight_decay = 0.25});
  EXPECT_TRUE(has_values(buffer, {2}));  // 0.25 * 2 + 0.75 * (1 + 0.25 * 4)
  EXPECT_TRUE(has_values(weight, {3}));
  ops::sgd_update(weight, tensor({1.0}), {}, {.lr = 0.5, .maximize = true});
  EXPECT_TRUE(has_values(weight, {3.5}));
}

}  // namespace
}  // namespace weft::test
