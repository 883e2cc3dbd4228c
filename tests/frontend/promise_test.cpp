// jit(f) does what f does: each test runs eagerly and jitted, and expects the same values.
#include <stdexcept>

#include "tests/frontend/modes.h"

namespace weft {
namespace {

class Promise : public test::ModeTest {};

TEST_P(Promise, ACapturedNumberIsNeverStale) {
  float c = 3;
  const auto f = jit([&](Tensor x) { return x * c; });
  EXPECT_VALUES(f(floats({2})), 6);
  c = 5;
  EXPECT_VALUES(f(floats({2})), 10);
  EXPECT_EQ(f.stats().programs, if_jitted(1));
}

TEST_P(Promise, NumbersThatHappenToBeEqualStayApart) {
  const auto f = jit([](Tensor x, double a, double b) { return x * a + b; });
  EXPECT_VALUES(f(floats({2}), 1, 1), 3);
  EXPECT_VALUES(f(floats({2}), 3, 0), 6);
  EXPECT_EQ(f.stats().programs, if_jitted(1));
}

struct Total : nn::Module {
  nn::Buffer b{zeros({1})};
  WEFT_MEMBERS(b)

  Tensor operator()(const Tensor& x) const { return b.add_(x).clone(); }
};

TEST_P(Promise, AReplacedOrLoadedMemberIsSeen) {
  Total total;
  total.to(device());
  const auto f = jit(total);
  EXPECT_VALUES(f(floats({4})), 4);
  total.b = nn::Buffer(zeros({1}, here()));
  EXPECT_VALUES(f(floats({1})), 1);
  total.load_state_dict(Total().state_dict());
  EXPECT_VALUES(f(floats({1})), 1);
  EXPECT_EQ(f.stats().programs, if_jitted(1));
}

TEST_P(Promise, AScalarTensorIsAnInputWhereverItLives) {
  const auto f = jit([](Tensor x, Tensor s) { return x * s; });
  for (int k = 1; k <= 4; ++k) {
    EXPECT_VALUES(f(floats({3}), full({}, k)), 3.0 * k);
    EXPECT_VALUES(f(floats({3}), full({}, k, here())), 3.0 * k);
  }
  EXPECT_EQ(f.stats().programs, if_jitted(1));
}

TEST_P(Promise, DrawsDifferAndASeedRepeatsThem) {
  const auto f = jit([] { return dropout(ones({64}, here()), 0.5); });
  manual_seed(7);
  const auto a = f().to_vector<float>();
  const auto b = f().to_vector<float>();
  manual_seed(7);
  EXPECT_NE(a, b);
  EXPECT_EQ(f().to_vector<float>(), a);
  EXPECT_EQ(dropout(ones({64}), 0.5).to_vector<float>(), b);
  EXPECT_EQ(f.stats().programs, if_jitted(1));
}

TEST_P(Promise, EachCallFollowsTheModulesMode) {
  nn::BatchNorm2d norm(1, {.eps = 0.0, .momentum = 1.0});
  norm.to(device());
  const auto f = jit(norm);
  const auto batch = [](float a, float b) { return floats({a, b}).view({2, 1, 1, 1}); };
  EXPECT_VALUES(f(batch(0, 4)), -1, 1);
  norm.eval();
  EXPECT_VALUES(f(batch(2, 10)), 0, std::sqrt(8.0));
  norm.train();
  EXPECT_VALUES(f(batch(2, 10)), -1, 1);
}

TEST_P(Promise, ResultsBelongToTheCaller) {
  const auto f = jit([](Tensor x) { return x * 2; });
  for (int call = 0; call < 51; ++call) {
    const Tensor a = f(floats({1}));
    EXPECT_VALUES(f(floats({5})), 10);
    EXPECT_VALUES(a, 2);
  }
}

TEST_P(Promise, ArgumentsMayOrMayNotBeTheSameTensor) {
  const auto f = jit([](Tensor a, Tensor b) { return a - 2 * b; });
  const Tensor t = floats({1});
  EXPECT_VALUES(f(t, t), -1);
  EXPECT_VALUES(f(floats({7}), floats({2})), 3);
}

TEST_P(Promise, ArgumentsMayOverlap) {
  const auto f = jit([](Tensor a, Tensor b) {
    a += 10;
    return a + b;
  });
  const Tensor z = floats({1, 2, 3});
  EXPECT_VALUES(f(z.slice(0, 0, 2), z.slice(0, 1, 3)), 23, 15);
  EXPECT_VALUES(z, 11, 12, 3);
}

TEST_P(Promise, GradientsFollowTheModeAndTheFrozenParameters) {
  const Tensor w = leaf({2});
  const Tensor v = leaf({3});
  const auto f = jit([&](Tensor x) { return (x * w * v).sum(); });
  {
    const NoGradGuard no_grad;
    EXPECT_FALSE(f(floats({5})).requires_grad());
  }
  f(floats({5})).backward();
  EXPECT_VALUES(w.grad(), 15);
  EXPECT_VALUES(v.grad(), 10);
  w.requires_grad_(false);
  f(floats({5})).backward();
  EXPECT_VALUES(w.grad(), 15);
  EXPECT_VALUES(v.grad(), 20);
}

TEST_P(Promise, AScheduleCompilesNothingNew) {
  const Tensor w = leaf({0});
  optim::SGD sgd({w});
  const auto step = jit([&] {
    sgd.zero_grad();
    w.sum().backward();
    sgd.step();
  });
  for (int t = 1; t <= 10; ++t) {
    sgd.set_lr(std::ldexp(1.0, -t));
    step();
  }
  EXPECT_EQ(w.item<double>(), -1023.0 / 1024);
  EXPECT_EQ(step.stats().programs, if_jitted(1));
}

TEST_P(Promise, AMovingSliceCompilesNothingNew) {
  const Tensor log = zeros({4}, here());
  const Tensor data = floats({1, 2, 3, 4, 5});
  const auto f = jit([&](int i) { log[i].copy_(data.narrow(0, i, 2).sum()); });
  for (int i = 0; i < 4; ++i) f(i);
  EXPECT_VALUES(log, 3, 5, 7, 9);
  EXPECT_EQ(f.stats().programs, if_jitted(1));
}

TEST_P(Promise, TheKindOfANumberDecidesTheType) {
  const auto f = jit([](Tensor x, Scalar k) { return x + k; });
  const Tensor x = tensor({2}, {.dtype = DType::Int32, .device = device()});
  EXPECT_EQ(f(x, 1).dtype(), DType::Int32);
  EXPECT_EQ(f(x, 1.0).dtype(), DType::Float32);
  EXPECT_VALUES(f(x, 1.0), 3);
}

TEST_P(Promise, WhatIsKeptIsComputed) {
  Tensor u;
  const auto f = jit([&](Tensor x, bool keep) {
    const Tensor doubled = x * 2;
    if (keep) u = doubled;
    return doubled + 1;
  });
  EXPECT_VALUES(f(floats({1}), false), 3);
  EXPECT_VALUES(f(floats({2}), true), 5);
  EXPECT_VALUES(u, 4);
}

TEST_P(Promise, ControlFlowMayDependOnValues) {
  const auto halvings = jit([](Tensor x) {
    int count = 0;
    for (; x.item<float>() > 1; ++count) x.div_(2);
    return count;
  });
  EXPECT_EQ(halvings(floats({8})), 3);
  EXPECT_EQ(halvings(floats({32})), 5);
  EXPECT_EQ(halvings.stats().breaks, if_jitted(5));
  EXPECT_EQ(halvings.stats().programs, if_jitted(1));
}

TEST_P(Promise, WorkBeforeAnExceptionIsDone) {
  const Tensor x = floats({1});
  Tensor kept;
  const auto f = jit([&] {
    kept = x.add_(1) * 3;
    EXPECT_ERROR(matmul(x, ones({2}, here())), "matmul");
    throw std::out_of_range("stop");
  });
  EXPECT_THROW(f(), std::out_of_range);
  EXPECT_VALUES(x, 2);
  EXPECT_VALUES(kept, 6);
}

TEST_P(Promise, TensorsOnSeveralDevicesWorkTogether) {
  const Tensor w = tensor({1.F, 2.F}).requires_grad_();
  const Tensor count = zeros({1});
  const auto f = jit([&] {
    count.add_(1);
    const Tensor loss = (w * 2).to(device()).square().sum();
    loss.backward();
    return loss;
  });
  EXPECT_VALUES(f(), 20);
  EXPECT_VALUES(w.grad(), 8, 16);
  EXPECT_EQ(w.grad().device(), Device::cpu());
  EXPECT_VALUES(count, 1);
  if (device().is_cuda()) {
    EXPECT_ERROR(count + floats({1}), "input is on cpu, but other is on cuda:0");
  }
}

WEFT_IN_EVERY_MODE(Promise);

}  // namespace
}  // namespace weft
