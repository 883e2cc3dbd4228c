// After a call fails, every tensor is as eager code would have left it, and the error is thrown
// once.
#include <weft/data.h>
#include <weft/io.h>

#include <filesystem>
#include <functional>
#include <utility>

#include "tests/frontend/modes.h"

#if WEFT_WITH_CUDA
#include "tests/sim/sim.h"
#endif

namespace weft {
namespace {

constexpr std::int64_t kTooMany = std::int64_t{1} << 50;

class Failures : public test::ModeTest {
 protected:
  static Tensor ids(const std::vector<std::int64_t>& values) { return tensor(values, here()); }

  // Calls `check` with each way of getting labels in a body: as they are, through ops on integers,
  // and through reals, which only the program can check.
  using Labels = std::function<Tensor(const Tensor&)>;
  static void for_each_source(const std::function<void(const Labels&)>& check) {
    const std::pair<const char*, Labels> sources[] = {
        {"given", [](const Tensor& given) { return given; }},
        {"from integers", [](const Tensor& given) { return (given + 1).view({-1}) - 1; }},
        {"from reals", [](const Tensor& given) { return (given * 1.0).to(DType::Int64); }}};
    for (const auto& [name, source] : sources) {
      SCOPED_TRACE(name);
      check(source);
    }
  }

  // Its gradient is -1 at the label.
  static Tensor loss_of(const Tensor& w, const Tensor& label) {
    return nll_loss(w.view({1, 3}), label);
  }
};

TEST_P(Failures, ABadPartAddsNoGradient) {
  for_each_source([](const Labels& labels) {
    const Tensor w = leaf({0, 0, 0});
    optim::SGD sgd({w}, {.lr = 1});
    const auto accumulate = jit([&](Tensor given) { loss_of(w, labels(given)).backward(); });
    EXPECT_ERROR(accumulate(ids({7})), "the target 7 is out of range; with 3 classes");
    EXPECT_FALSE(w.grad().defined());
    accumulate(ids({1}));
    EXPECT_ERROR(accumulate(ids({-5})), "the target -5 is out of range");
    jit([&] { sgd.step(); })();
    EXPECT_VALUES(w, 0, 1, 0);
    EXPECT_EQ(accumulate.stats().breaks, 0);
  });
}

TEST_P(Failures, AnAssignmentIsTakenBack) {
  for_each_source([](const Labels& labels) {
    const Tensor table = floats({1, 2}).view({2, 1});
    Tensor h = floats({8});
    Tensor previous = floats({5});
    Tensor unset;
    const auto f = jit([&](Tensor given) {
      h = h + 2;
      Tensor next = h * 0.5 + embedding(labels(given), table)[0];
      previous = std::exchange(h, std::move(next));
      unset = h;
    });
    EXPECT_ERROR(f(ids({9})),
                 "the id 9 is out of range for a table of 2 rows; it must be in [0, 2)");
    EXPECT_VALUES(h, 10);
    EXPECT_VALUES(previous, 5);
    EXPECT_FALSE(unset.defined());
    f(ids({1}));
    EXPECT_VALUES(h, 8);
    EXPECT_VALUES(previous, 12);
  });
}

TEST_P(Failures, GoodStepsBeforeABadOneAreKept) {
  for_each_source([](const Labels& labels) {
    const Tensor w = leaf({0, 0, 0});
    optim::SGD sgd({w}, {.lr = 1, .momentum = 0.5});
    Tensor total = floats({0});
    const auto steps = jit([&](Tensor given) {
      for (int i = 0; i < 4; ++i) {
        const Tensor loss = loss_of(w, labels(given.narrow(0, i, 1)));
        sgd.zero_grad();
        loss.backward();
        sgd.step();
        total = total + loss.detach();
      }
    });
    EXPECT_ERROR(steps(ids({0, 0, 1, 3})), "the target 3");
    EXPECT_VALUES(w, 3.25, 1, 0);
    EXPECT_VALUES(w.grad(), 0, -1, 0);
    EXPECT_VALUES(total, -1);
    EXPECT_VALUES(sgd.state_dict().at("step"), 3);
  });
}

TEST_P(Failures, AHandlerInTheBodyRuns) {
  for_each_source([](const Labels& labels) {
    const Tensor w = floats({0, 0, 0});
    int caught = 0;
    const auto f = jit(
        [&](Tensor given) {
          try {
            w.add_(loss_of(w, labels(given)));
          } catch (const Error&) {
            ++caught;
          }
          w.add_(10);
        },
        {.error_on_break = true});
    f(ids({7}));
    EXPECT_VALUES(w, 10, 10, 10);
    f(ids({0}));
    EXPECT_VALUES(w, 10, 10, 10);
    EXPECT_EQ(caught, 1);
  });
}

TEST_P(Failures, AHandlerAroundALaterReadDoesNotRun) {
  for_each_source([](const Labels& labels) {
    const Tensor w = floats({0, 0, 0});
    const auto f = jit([&](Tensor given) {
      const Tensor loss = loss_of(w, labels(given));
      try {
        loss.item<float>();
      } catch (const std::exception&) {
        ADD_FAILURE() << "eager code never comes here";
      }
      try {
        (loss * 2).item<float>();
      } catch (...) {  // NOLINT(bugprone-empty-catch)
      }
      w.add_(1);
    });
    EXPECT_ERROR(f(ids({7})), "the target 7");
    EXPECT_VALUES(w, 0, 0, 0);
  });
}

TEST_P(Failures, AHandlerOfAnotherTypeCostsNoBreak) {
  const auto f = jit([](Tensor p) {
    try {
      return bernoulli(p * 1).sum();
    } catch (const std::out_of_range&) {
      return p;
    }
  });
  EXPECT_VALUES(f(floats({1, 1})), 2);
  EXPECT_EQ(f.stats().breaks, 0);
  EXPECT_ERROR(f(floats({1, 1.5})), "a probability is not from 0 to 1: 1.5");
}

TEST_P(Failures, TheFirstErrorIsThrownAndNoOtherLingers) {
  const auto path = std::filesystem::path(testing::TempDir()) /
                    (std::string("lingering_") + GetParam().name + ".safetensors");
  for_each_source([&](const Labels& labels) {
    const Tensor table = floats({1, 2}).view({2, 1});
    const auto f = jit([&](Tensor given, int width) {
      return matmul(embedding(labels(given), table), ones({width, 1}, here()));
    });
    EXPECT_ERROR(f(ids({5}), 3), "the id 5");
    EXPECT_VALUES(ones({2}, here()) + 1, 2, 2);
    EXPECT_ERROR(f(ids({5}), 3), "the id 5");
    EXPECT_VALUES(f(ids({1}), 1), 2);

    nn::Linear net(1, 1);
    net.to(device());
    EXPECT_ERROR(f(ids({5}), 3), "the id 5");
    io::save_checkpoint(path, {{"model", net}});
    EXPECT_TRUE(std::filesystem::remove(path));
  });
}

TEST_P(Failures, ABatchThatDoesNotFitCanBeFollowedByOneThatDoes) {
  const Tensor w = leaf({1});
  const Tensor calls = floats({0});
  Tensor outputs;
  const auto accumulate = jit([&](std::int64_t batch) {
    calls.add_(1);
    outputs = ones({batch}, here()) * w;
    outputs.sum().backward();
  });
  EXPECT_THROW(accumulate(kTooMany), OutOfMemoryError);
  EXPECT_FALSE(w.grad().defined() || outputs.defined());
  accumulate(8);
  EXPECT_THROW(accumulate(kTooMany), OutOfMemoryError);
  accumulate(8);
  EXPECT_VALUES(w.grad(), 16);
  EXPECT_VALUES(calls, 4);
}

TEST_P(Failures, AHandlerInTheBodySeesALackOfMemory) {
  const auto f = jit([](std::int64_t count) {
    try {
      return ones({count}, here());
    } catch (const OutOfMemoryError&) {
      return zeros({1}, here());
    }
  });
  EXPECT_VALUES(f(kTooMany), 0);
  EXPECT_VALUES(f(2), 1, 1);

  const auto before_the_block = jit([&] {
    const Tensor huge = ones({kTooMany}, here());
    return std::pair(huge, f(kTooMany));
  });
  EXPECT_THROW(before_the_block(), OutOfMemoryError);
}

TEST_P(Failures, DrawsAfterTheFailureAreGivenBack) {
  for_each_source([](const Labels& labels) {
    const auto f = jit([&](Tensor given) {
      const Tensor loss = loss_of(rand({3}, here()), labels(given));
      return loss + rand({5}, here());
    });
    manual_seed(3);
    EXPECT_ERROR(f(ids({3})), "the target 3");
    EXPECT_EQ(get_rng_state(), (RngState{.seed = 3, .offset = 3}));
  });
}

TEST_P(Failures, OtherDevicesStopAtTheSameOp) {
  for_each_source([](const Labels& labels) {
    const Tensor count = zeros({1});
    const auto f = jit([&](Tensor given) {
      count.add_(1);
      const Tensor loss = loss_of(floats({0, 0, 0}), labels(given));
      count.add_(10);
      return loss;
    });
    EXPECT_ERROR(f(ids({3})), "the target 3");
    EXPECT_VALUES(count, 1);
  });
}

TEST_P(Failures, AnOptimizerAndAScalerGoOnAfterAFailedFirstStep) {
  for_each_source([](const Labels& labels) {
    const Tensor w = leaf({0, 0, 0});
    optim::Adam adam({w}, {.lr = 1, .eps = 0.0, .weight_decay = 0});
    optim::GradScaler scaler;
    const auto step = jit([&](Tensor given) {
      adam.zero_grad();
      const Tensor loss = loss_of(w, labels(given)) + w.sum() * 2;
      scaler.scale(loss).backward();
      scaler.unscale_(adam);
      loss.item<float>();
      scaler.step(adam);
      scaler.update();
    });
    EXPECT_ERROR(step(ids({3})), "the target 3");
    step(ids({0}));
    EXPECT_VALUES(w, -1, -1, -1);

    optim::SGD sgd({w}, {.momentum = 0.5});
    const auto plain = jit([&](Tensor given) {
      loss_of(w, labels(given)).backward();
      sgd.step();
    });
    EXPECT_ERROR(plain(ids({3})), "the target 3");
    plain(ids({0}));
    EXPECT_VALUES(sgd.state_dict().at("step"), 1);
  });
}

TEST_P(Failures, WhatAGuardPutsBackStays) {
  struct Guard {
    Tensor& a;
    Tensor& b;
    RngState state = get_rng_state();
    Guard(Tensor& first, Tensor& second) : a(first), b(second) {
      a.requires_grad_(false);
      std::swap(a, b);
      manual_seed(7);
    }
    ~Guard() {
      set_rng_state(state);
      std::swap(a, b);
      a.requires_grad_(true);
    }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
  };
  for_each_source([](const Labels& labels) {
    Tensor w = leaf({1, 1, 1});
    Tensor average = floats({2, 2, 2});
    const auto evaluate = jit([&](Tensor given) {
      const Guard guard(w, average);
      return loss_of(w, labels(given));
    });
    EXPECT_ERROR(evaluate(ids({3})), "the target 3");
    EXPECT_VALUES(w, 1, 1, 1);
    EXPECT_VALUES(average, 2, 2, 2);
    EXPECT_TRUE(w.requires_grad());
    EXPECT_EQ(get_rng_state().seed, 0);
  });
}

TEST_P(Failures, AVectorLosesNoTensor) {
  const Labels late = [](const Tensor& given) { return (given * 1.0).to(DType::Int64); };
  const Tensor x = floats({3});
  std::vector<Tensor> growing{floats({5})};
  std::vector<Tensor> window{floats({0}), floats({1}), floats({2})};
  const auto f = jit([&](Tensor given) {
    growing[0] = growing[0] + loss_of(floats({0, 0, 0}), late(given));
    growing.push_back(x);
    window.erase(window.begin());
    window.push_back(x);
  });
  EXPECT_ERROR(f(ids({3})), "the target 3");
  EXPECT_VALUES(growing[0], 5);
  // The order of a container's elements is C++ state.
  EXPECT_VALUES(cat(window) - if_jitted(1), 0, 1, 2);
}

TEST_P(Failures, AScalarTensorThatDoesNotFitIsRefused) {
  const Tensor bytes = ids({44, 200}).to(DType::UInt8);
  const Tensor halves = floats({1, 2}).to(DType::Float16);
  jit([&] {
    EXPECT_ERROR(clamp(bytes, tensor(0), tensor(256)), "clamp: 256 does not fit uint8");
    EXPECT_ERROR(minimum(bytes, tensor(256)), "256 does not fit");
    EXPECT_ERROR(bytes % tensor(256, here()), "256 does not fit");
    EXPECT_ERROR(bytes.fill_(tensor(300)), "fill_: 300 does not fit");
    EXPECT_ERROR(masked_fill(halves, halves > 1, tensor(-1e9)), "does not fit float16");
  })();
  EXPECT_VALUES(bytes + tensor(-1), 43, 199);
  EXPECT_VALUES(bytes < tensor(256), 1, 1);
  EXPECT_VALUES(halves / tensor(65536.0) * 4096, 0.0625, 0.125);
}

TEST_P(Failures, AnIntegerIsNotDividedByZero) {
  const Tensor x = ids({7, -7});
  const auto all_fail = jit([&](const Tensor& by) {
    EXPECT_ERROR(x % by, "remainder: an integer is divided by 0");
    EXPECT_ERROR(x % (by * 1.0).to(DType::Int32), "divided by 0");
    EXPECT_ERROR(fmod(x, by), "divided by 0");
    EXPECT_ERROR(floor_divide(x, 0), "divided by 0");
    EXPECT_ERROR(div(x, by, {.rounding_mode = RoundingMode::Trunc}), "divided by 0");
  });
  all_fail(ids({2, 0}));
  EXPECT_VALUES(jit([&] { return x % ids({2, -2}); })(), 1, -1);
  EXPECT_TRUE(isinf(x / 0).all().item<bool>());
  EXPECT_EQ((x.narrow(0, 0, 0) % 0).numel(), 0);
}

WEFT_IN_EVERY_MODE(Failures);

class Refusals : public Failures {};

TEST_P(Refusals, LeaveEverythingAsItWas) {
  const Tensor w = leaf({1});
  const Tensor calls = floats({0});
  Tensor total = floats({0});
  const auto f = jit([&](Tensor x) {
    calls.add_(1);
    total = total + x.sum();
    w.set_grad({});
    (w * x).sum().backward();
  });
  f(floats({1, 2}));
  f.freeze();
  EXPECT_ERROR(f(floats({1, 2, 3})), "frozen");
  EXPECT_VALUES(total, 3);
  EXPECT_VALUES(w.grad(), 3);
  f(floats({4, 5}));
  EXPECT_VALUES(total, 12);
  EXPECT_VALUES(calls, 2);
}

TEST_P(Refusals, DoNotStopWhatCameBeforeAnError) {
  const Tensor calls = floats({0});
  const auto f = jit([&](Tensor label) { return loss_of(calls.add_(1).expand({3}), label); });
  f(ids({0}));
  f.freeze();
  EXPECT_ERROR(f(ids({3})), "the target 3");
  EXPECT_VALUES(calls, 2);
}

TEST_P(Refusals, NeverDependOnTheLabels) {
  const auto f = jit([](Tensor given) { return loss_of(floats({1, 2, 3}), given * 2 - given); });
  EXPECT_VALUES(f(ids({0})), -1);
  f.freeze();
  EXPECT_VALUES(f(ids({2})), -3);
  EXPECT_TRUE(isnan(f(ids({-100}))).item<bool>());
}

TEST_P(Refusals, ATensorThatEagerCodeNeverMadeSaysWhy) {
  std::vector<Tensor> kept;
  const auto f = jit([&] { kept.push_back(ones({1}, here())); });
  f.freeze();
  EXPECT_ERROR(f(), "frozen");
  EXPECT_ERROR(kept.at(0) + 1, "has no value, because the call that was to compute it failed");
}

TEST_P(Refusals, KeepingOldValuesStoresNothingMore) {
  const Tensor w = leaf({1, 2});
  Tensor member = floats({1, 1});
  const auto advance = [&](Tensor& h) {
    for (int i = 0; i < 8; ++i) h = tanh(h * w);
    h.sum().backward();
    h = h.detach();
    w.set_grad({});
  };
  const auto rebinding = jit([&] { advance(member); });
  const auto local = jit([&] {
    Tensor h = member;
    advance(h);
    return h;
  });
  rebinding();
  local();
  EXPECT_EQ(rebinding.stats().bytes_moved, local.stats().bytes_moved);
}

WEFT_JITTED_ON_EACH_DEVICE(Refusals);

TEST(LateChecks, KeepBoundedMemoryInALoop) {
  constexpr std::size_t kRowBytes = 1 << 20;
  const Tensor table = ones({2, kRowBytes / sizeof(float)});
  const auto next_row = [&](const Tensor& h) {
    return embedding(h.sum().clamp(0, 1).to(DType::Int64), table);
  };
  Tensor member = table[0].clone();
  const auto outer = jit([&] {
    for (int i = 0; i < 100; ++i) member = member * 0 + next_row(member);
  });
  const auto local = jit([&] {
    Tensor h = member;
    for (int i = 0; i < 20; ++i) h = h * 0 + next_row(h);
    return h.sum().item<float>();
  });
  outer();
  local();
  EXPECT_LE(outer.stats().peak_bytes, 40 * kRowBytes);
  EXPECT_LE(local.stats().peak_bytes, 4 * kRowBytes);
}

#if WEFT_WITH_CUDA
TEST(ChecksOnAGpu, NeedNoWaitForLabelsOfAKnownRange) {
  if (!sim::simulated()) GTEST_SKIP() << "needs the simulated device";
  const TensorOptions there{.device = Device::cuda()};
  const Tensor table = ones({6, 3}, there);
  const auto loss_of = jit([&](Tensor labels, std::int64_t start, std::int64_t ignored) {
    const Tensor rows = embedding(arange(4, there) + start, table);
    return cross_entropy(rows, labels.view({-1}), {.ignore_index = ignored});
  });
  data::DataLoader loader(data::TensorDataset({tensor({0, 1, 2, 255})}),
                          {.batch_size = 4, .device = there.device.value()});
  const sim::Counters before = sim::counters();
  loss_of(tensor({0, 2, -100, 1}, there), 0, -100);
  loss_of(tensor({0, 2, 1, 1}).to(Device::cuda()), 2, -100);
  loss_of(randint(0, 3, {4}, there), 1, -100);
  for (const data::Batch& batch : loader) loss_of(batch[0], 0, 255);
  EXPECT_EQ((sim::counters() - before).downloads, 0);
  EXPECT_ERROR(loss_of(randint(0, 3, {4}, there), 3, -100), "the id 6 is out of range");
}
#endif

}  // namespace
}  // namespace weft
