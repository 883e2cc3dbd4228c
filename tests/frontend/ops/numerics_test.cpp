// Numerics and gradients that frameworks are known to get wrong, eager and jitted on each back end.
#include <weft/norms.h>

#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "tests/frontend/ops/support.h"
#include "tests/frontend/ops/table.h"

namespace weft::test {
namespace {

using enum DType;

using Values = std::vector<double>;

class KnownTraps : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (on_cuda() && cuda_device_count() == 0) GTEST_SKIP() << "built without CUDA";
    if (GetParam() == "Interpreter") interpreting_.emplace();
  }

  static bool on_cuda() { return GetParam() == "Cuda"; }
  static Device device() { return on_cuda() ? Device::cuda() : Device::cpu(); }
  static bool is_compiled() { return on_cuda() || (GetParam() == "Cpu" && WEFT_WITH_CPU); }

  static Tensor input(const Values& values, DType dtype = Float32) {
    return tensor(values, {.dtype = dtype, .device = device()});
  }

  // Calls `check` with what `compute` gives eagerly, and then jitted.
  static void in_each_mode(const std::function<Tensors()>& compute,
                           const std::function<void(const Tensors&)>& check) {
    for (const bool jitted : {false, true}) {
      SCOPED_TRACE(jitted ? "jitted" : "eager");
      const Tensors results = jitted ? jit(compute)() : compute();
      for (const Tensor& result : results) EXPECT_EQ(result.device(), device());
      check(results);
    }
  }

  static void expect(const std::function<Tensors()>& compute, const std::vector<Values>& expected,
                     double tolerance = 1e-6) {
    in_each_mode(compute, [&](const Tensors& results) {
      ASSERT_EQ(results.size(), expected.size());
      for (std::size_t i = 0; i < results.size(); ++i) {
        EXPECT_TRUE(has_values(results[i], expected[i], tolerance)) << "result " << i;
      }
    });
  }

 private:
  std::optional<Interpreting> interpreting_;
};

TEST_P(KnownTraps, AnExpandedScalarIsSummedAsOftenAsItShows) {
  const Tensor two = tensor(2.0, {.device = device()});
  expect([&] { return Tensors{two.expand({4, 5}).sum({0})}; }, {{8, 8, 8, 8, 8}}, 0);
}

TEST_P(KnownTraps, AnEmptyTensorSumsToNothingOrToZeros) {
  const Tensor x = ones({2, 0, 3}, {.device = device()});
  in_each_mode([&] { return Tensors{x.sum({0}), x.sum({1})}; },
               [](const Tensors& sums) {
                 EXPECT_EQ(sums[0].shape(), (Shape{0, 3}));
                 EXPECT_EQ(sums[1].shape(), (Shape{2, 3}));
                 EXPECT_TRUE(has_values(sums[1], Values(6), 0));
               });
}

TEST_P(KnownTraps, NanSurvivesAMaximum) {
  expect(
      [] { return Tensors{maximum(input({kNan, 1}), input({0, kNan})), relu(input({kNan, -1}))}; },
      {{kNan, kNan}, {kNan, 0}});
}

TEST_P(KnownTraps, DivisionFloorsAndNeverTraps) {
  constexpr double kLowest = std::numeric_limits<std::int32_t>::min();
  const auto divide = [](const Tensor& a, const Tensor& b) {
    return [=] { return Tensors{floor_divide(a, b), a % b}; };
  };
  expect(divide(input({-9, 9, -9}), input({4, -4, -4})), {{-3, -3, 2}, {3, -3, -1}}, 0);
  expect(divide(input({-9, 9, -9, kLowest}, Int32), input({4, -4, -4, -1}, Int32)),
         {{-3, -3, 2, kLowest}, {3, -3, -1, 0}}, 0);
}

TEST_P(KnownTraps, AResultOfOver2To31ElementsIsRightAtItsEnd) {
  if (!is_compiled()) GTEST_SKIP() << "too large to interpret";
  if (on_cuda() && cuda_is_simulated() && !wants_every_variant()) {
    GTEST_SKIP() << "takes minutes to simulate; WEFT_TEST_ALL_VARIANTS=1 runs it";
  }
  constexpr int kRows = (1 << 16) + 1;
  constexpr int kColumns = 1 << 15;
  Values rows(kRows, 1);
  Values columns(kColumns, 2);
  rows.back() = 10;
  columns.back() = 20;
  const Tensor column = input(rows, Int8).unsqueeze(1);
  const Tensor row = input(columns, Int8);
  in_each_mode([&] { return Tensors{column + row}; },
               [](const Tensors& sum) {
                 EXPECT_GT(sum[0].numel(), std::int64_t{1} << 31);
                 EXPECT_TRUE(has_values(sum[0].slice(0, -2).slice(1, -2), {3, 21, 12, 30}, 0));
               });
}

TEST_P(KnownTraps, AVarianceFarFromZeroDoesNotCancel) {
  const Tensor x = input({4095.25, 4095.75, 4096.25, 4096.75});
  const double step = 0.25 / std::sqrt(0.3125);
  expect(
      [&] { return Tensors{x.var({}, {.correction = 0}), layer_norm(x, 4, {}, {}, {.eps = 0})}; },
      {{0.3125}, {-3 * step, -step, step, 3 * step}});
}

TEST_P(KnownTraps, ALongMeanKeepsCounting) {
  if (!is_compiled()) GTEST_SKIP() << "too large to interpret";
  const Tensor many = ones({1 << 25, 2}).to(device());
  expect([&] { return Tensors{many.mean({0})}; }, {{1, 1}}, 0);
}

TEST_P(KnownTraps, AScalarKeepsEveryBit) {
  for (const double c : {double{std::nextafter(1.F, 2.F)}, kNan, -kInf}) {
    expect([&] { return Tensors{input({1}) * c}; }, {{c}}, 0);
  }
}

TEST_P(KnownTraps, APowerOfZeroHasFiniteGradients) {
  const Tensor a = input({0, 3}).requires_grad_();
  const Tensor b = input({2, 2}).requires_grad_();
  expect([&] { return autograd::grad({pow(a, b)}, {a, b}, {.grad_outputs = {input({1, 1})}}); },
         {{0, 6}, {0, 9 * std::log(3.0)}});
}

TEST_P(KnownTraps, SmoothingLeavesAnIgnoredTargetOut) {
  const Tensor logits = tensor({{0.0, 0.0}, {0.0, 10.0}}, {.device = device()}).requires_grad_();
  const auto loss_and_gradient = [&] {
    const Tensor loss = cross_entropy(logits, input({0, -100}, Int64), {.label_smoothing = 0.1});
    return Tensors{loss, autograd::grad({loss}, {logits})[0]};
  };
  expect(loss_and_gradient, {{std::log(2.0)}, {-0.45, 0.45, 0, 0}});
}

TEST_P(KnownTraps, AParameterOfTwoLayersGetsBothGradientsAndOneStep) {
  const auto step = [] {
    const auto layer = [] { return nn::Linear(1, 1, {.bias = false}); };
    nn::Sequential net(layer(), layer());
    const nn::Parameter w(tensor({{3.0}}, {.device = device()}));
    net.at<nn::Linear>(0).weight = net.at<nn::Linear>(1).weight = w;
    optim::SGD optimizer(net.parameters(), {.lr = 0.1});
    net(input({2})).backward(input({1}));
    optimizer.step();
    return Tensors{w.grad(), w};
  };
  expect(step, {{12}, {1.8}});
}

INSTANTIATE_TEST_SUITE_P(, KnownTraps, ::testing::Values("Interpreter", "Cpu", "Cuda"),
                         [](const auto& where) { return where.param; });

}  // namespace
}  // namespace weft::test
