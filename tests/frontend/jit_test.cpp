// What only a jitted function has: programs, breaks, reports and limits.
#include <atomic>
#include <latch>
#include <memory>
#include <thread>
#include <tuple>

#include "frontend/tensor/jit_state.h"
#include "jit/executors.h"
#include "tests/frontend/modes.h"
#include "tracer/recording/compiled.h"

namespace weft {
namespace {

#define EXPECT_EXPLAINS(function, text) \
  EXPECT_NE((function).explain().find(text), std::string::npos) << (function).explain()

// Stands between the trace and the compiler for as long as it lives.
class Spy final : public ir::Executor {
 public:
  Spy() { trace::install_executor(*this); }
  ~Spy() override { trace::install_executor(compiler::compiling_executor()); }

  std::shared_ptr<ir::Program> compile(const ir::Graph& graph,
                                       const ir::Signature& signature) override {
    if (broken) fail("the compiler is broken");
    auto program = compiler::compiling_executor().compile(graph, signature);
    if (signature.repeated) {
      ++compiles;
      outputs = graph.outputs().size();
      updates = signature.updates.size();
      last = program;
    }
    return program;
  }

  bool broken = false;
  // Of the programs of jitted functions.
  std::atomic<int> compiles = 0;
  std::size_t outputs = 0;
  std::size_t updates = 0;
  std::weak_ptr<ir::Program> last;
};

Tensor twice(const Tensor& x) { return x * 2; }

struct Scaler {
  float factor;
  Tensor scale(const Tensor& x) const { return x * factor; }
};

TEST(Callables, OfEveryKindAreTaken) {
  const Tensor x = ones({1});
  Scaler scaler{3};
  EXPECT_VALUES(jit(twice)(x), 2);
  EXPECT_VALUES(jit(&twice)(x), 2);
  EXPECT_VALUES(jit(&Scaler::scale)(scaler, x), 3);
  EXPECT_VALUES(jit(&Scaler::scale, &scaler)(x), 3);
  EXPECT_VALUES(jit(std::function(twice))(x), 2);
  EXPECT_VALUES(jit([](const auto&... terms) { return (terms + ...); })(x, 1, x), 3);
  EXPECT_EQ(jit(nn::Linear(1, 4))(x).shape(), Shape{4});
  const auto counter = jit([n = std::make_unique<int>(0)](Tensor y) mutable { return y * ++*n; });
  counter(x);
  EXPECT_VALUES(counter(x), 2);
}

TEST(Callables, TakeAndReturnAnything) {
  const auto f = jit([](std::vector<Tensor>& all, std::unique_ptr<int> k) {
    all.push_back(all.back() * *k);
    return std::tuple(std::string("sum"), all[0] + all[1]);
  });
  std::vector<Tensor> all{ones({1})};
  const auto [label, total] = f(all, std::make_unique<int>(4));
  EXPECT_EQ(label, "sum");
  EXPECT_VALUES(total, 5);
  EXPECT_VALUES(all[1], 4);
  EXPECT_EQ(&jit([&]() -> Tensor& { return all[0]; })(), all.data());
}

TEST(Callables, ANestedCallJoinsTheOuterTrace) {
  const auto inner = jit(twice);
  const auto outer = jit([&](Tensor x) { return inner(inner(x) + 1); });
  EXPECT_VALUES(outer(ones({3})), 6, 6, 6);
  EXPECT_EQ(outer.stats().kernels, 1);
  EXPECT_EQ(inner.stats().programs, 0);
}

class Jit : public test::ModeTest {};

TEST(JitLifetime, TheBodyMayDestroyItsFunction) {
  for (const bool is_traced : {true, false}) {
    const autograd::DetectAnomalyGuard eager(!is_traced);
    std::function<Tensor()> once;
    once = jit([&] {
      Tensor sum = ones({3}).sum();
      once = nullptr;
      return sum;
    });
    EXPECT_EQ(once().item<float>(), 3);
  }
}

TEST_P(Jit, ATrainingStepStoresOnlyWhatOutlivesIt) {
  nn::Linear first(4, 8);
  nn::Linear second(8, 2);
  first.to(device());
  second.to(device());
  optim::SGD sgd({first.weight, first.bias, second.weight, second.bias}, {.momentum = 0.9});
  const auto step = jit([&](Tensor x) {
    sgd.zero_grad();
    const Tensor loss = second(relu(first(x.flatten(1)))).square().mean();
    loss.backward();
    sgd.step();
    return loss;
  });
  const Spy spy;
  Tensor loss;
  std::size_t allocated = 0;
  for (int i = 0; i < 100; ++i) {
    loss = step(randn({3, 2, 2}, here()));
    if (i == 10) allocated = memory_stats(device()).allocated_bytes;
  }
  EXPECT_EQ(memory_stats(device()).allocated_bytes, allocated);
  EXPECT_EQ(spy.compiles, 1);
  EXPECT_EQ(spy.updates, 9);          // Four parameters, their momenta, and the counts of steps.
  EXPECT_EQ(spy.outputs, 9 + 4 + 1);  // Those, the gradients and the loss.
}

TEST_P(Jit, TheBackwardPassOfAJittedForwardIsOneFusedProgram) {
  const Tensor w = leaf({0.5, 1});
  const auto f = jit([](Tensor x) { return (x.sin() * x + x.exp()).sum(); });
  const Spy spy;
  for (int i = 0; i < 3; ++i) {
    w.set_grad({});
    f(w).backward();
  }
  const auto slope = [](double x) { return std::cos(x) * x + std::sin(x) + std::exp(x); };
  EXPECT_VALUES(w.grad(), slope(0.5), slope(1));
  EXPECT_EQ(spy.compiles, 2);
  EXPECT_EQ(f.stats().backward_kernels, 1);
  EXPECT_EXPLAINS(f, "Last backward pass: 1 kernel");
}

TEST_P(Jit, ABadLabelThrowsAndLeavesTheWeights) {
  const Tensor w = leaf({1, 2});
  optim::SGD sgd({w}, {.lr = 1});
  const auto step = jit([&](Tensor labels) {
    sgd.zero_grad();
    const Tensor loss = cross_entropy(w.unsqueeze(0), labels);
    loss.backward();
    sgd.step();
    return loss;
  });
  EXPECT_ERROR(step(tensor({2}, here())).item<float>(), "out of range");
  EXPECT_VALUES(w, 1, 2);
  EXPECT_VALUES(step(tensor({1}, here())), std::log1p(std::exp(-1.0)));
  EXPECT_GT(w[1].item<float>(), 2);
}

TEST_P(Jit, ACheckRunsEvenIfNothingUsesItsOp) {
  const Tensor logits = zeros({1, 2}, here());
  const Tensor labels = tensor({-1}, here());
  const auto f = jit([&] { cross_entropy(logits, labels); });
  EXPECT_ERROR(f(), "out of range");
  EXPECT_EQ(labels.item<int>(), -1);
}

TEST_P(Jit, AFailedCompileChangesNothing) {
  const Tensor w = floats({1, 2});
  Tensor fresh;
  const auto f = jit([&] { fresh = w.add_(1).mul_(2) * 3; });
  Spy spy;
  spy.broken = true;
  EXPECT_ERROR(f(), "the compiler is broken");
  spy.broken = false;
  EXPECT_VALUES(w, 1, 2);
  EXPECT_FALSE(fresh.defined());
  f();
  EXPECT_VALUES(w, 4, 6);
  EXPECT_VALUES(fresh, 12, 18);
}

TEST_P(Jit, ABreakIsReportedWithItsLine) {
  std::uint_least32_t line = 0;
  const auto f = jit([&](Tensor x) {
    line = std::source_location::current().line() + 1;
    return x.sum().item<float>() > 0 ? x * 2 : -x;
  });
  EXPECT_VALUES(f(floats({1})), 2);
  EXPECT_EQ(f.stats().breaks, 1);
  EXPECT_EXPLAINS(f, format_text("break: item at {}:{}", __FILE__, line));
}

TEST_P(Jit, ReadingOrMovingWhatIsComputedIsNoBreak) {
  const Tensor table = tensor({1.F, 2.F, 3.F});
  const auto f = jit(
      [&](Tensor x) {
        const Tensor y = x + 1;
        return y * table[2].item<float>() + table.slice(0, 1).to(device());
      },
      {.error_on_break = true});
  EXPECT_VALUES(f(floats({0, 1})), 5, 9);
  EXPECT_EQ(f.stats().kernels, 1);
}

TEST_P(Jit, SizesThatKeepChangingShareKernels) {
  const auto f = jit([](Tensor x) { return (x * 2 + 1).sum(); }, {.max_programs = 8});
  const std::int64_t before = compiler::kernels_compiled(device());
  for (int length = 1; length <= 200; ++length) {
    const Tensor x = ones({length}, here());
    ASSERT_EQ(f(x).item<float>(), 3.F * length);
    ASSERT_EQ((x * 2 + 1).sum().item<float>(), 3.F * length);
  }
  EXPECT_LE(compiler::kernels_compiled(device()) - before, 30);
  EXPECT_EXPLAINS(f, "varies: input 0: float32[s0]\n  in this call: s0 = 200");
}

TEST_P(Jit, ThreadsShareOneProgram) {
  const Tensor w = leaf({3});
  const auto f = jit([&](Tensor x) { return autograd::grad({(w * w * x).sum()}, {w}).front(); });
  const Spy spy;
  std::latch start(8);
  {
    std::vector<std::jthread> threads;
    for (int t = 0; t < 8; ++t) {
      threads.emplace_back([&, x = floats({static_cast<float>(t)}), t] {
        start.arrive_and_wait();
        for (int i = 0; i < 20; ++i) EXPECT_VALUES(f(x), 6.0 * t);
      });
    }
  }
  EXPECT_EQ(spy.compiles, 1);
  EXPECT_EQ(f.stats().calls, 160);
}

WEFT_JITTED_ON_EACH_DEVICE(Jit);

TEST(Threads, AnotherThreadsPendingTensorIsRefused) {
  const Tensor y = jit([] {
    const NoGradGuard no_grad;
    const Tensor pending = ones({1}) * 2;
    std::jthread([&] {
      EXPECT_TRUE(is_grad_enabled());
      EXPECT_ERROR(pending.item<float>(), "another thread");
      EXPECT_ERROR(pending + 1, "another thread");
      EXPECT_ERROR(pending.zero_(), "another thread");
    }).join();
    return pending;
  })();
  std::jthread([&] { EXPECT_VALUES(y, 2); }).join();
}

TEST(Explain, SaysWhyItLastCompiled) {
  Tensor kept;
  const auto f = jit([&](Tensor x, Scalar k, int mode) {
    const Tensor y = mode == 1 ? x.exp() : x.sin();
    if (mode == 2) kept = y;
    return y * k;
  });
  f(ones({8, 3}), 2.0, 0);
  EXPECT_EXPLAINS(f, "last compiled: it had no program yet");
  EXPECT_EXPLAINS(f, "sin, mul");
  EXPECT_EQ(f.stats().bytes_moved, 2 * 8 * 3 * sizeof(float));
  EXPECT_EQ(detail::last_report(f).launches.size(), 1);
  f(ones({4, 3}), 2.0, 0);
  EXPECT_EXPLAINS(f, "input 0: float32[8, 3] became float32[4, 3]");
  f(ones({8, 3}), 2.0, 1);
  EXPECT_EXPLAINS(f, "op 0: sin became exp");
  f(ones({8, 3}), 2, 1);
  EXPECT_EXPLAINS(f, "number 0: float64 became int64");
  f(ones({4, 3}), 2.0, 2);
  EXPECT_EXPLAINS(f, "other values are still in use afterwards (1 before, 2 now)");
}

TEST(Limits, ABreakCanBeAnError) {
  const auto f = jit([](Tensor x) { return (x + 1).item<float>(); }, {.error_on_break = true});
  EXPECT_ERROR(f(ones({1})), "has to run early for item at " __FILE__);
}

TEST(Limits, AMissCanBeAnError) {
  const auto limited = jit([](Tensor x) { x.add_(1); }, {.max_compiles = 1});
  const auto frozen = jit(twice);
  const Tensor x = ones({3});
  const Tensor first = ones({2});
  limited(first);
  frozen(ones({2}));
  frozen.freeze();
  EXPECT_ERROR(limited(x), "max_compiles is 1");
  EXPECT_ERROR(frozen(x), "input 0: float32[2] became float32[3]");
  EXPECT_VALUES(x, 1, 1, 1);
  EXPECT_VALUES(frozen(ones({2})), 2, 2);
}

TEST(Limits, ProgramsAreBoundedAndGoWithTheirFunction) {
  const Spy spy;
  Tensor result;
  {
    const auto f = jit(twice, {.max_programs = 1});
    f(ones({1}));
    const std::weak_ptr<ir::Program> first = spy.last;
    result = f(ones({2}));
    EXPECT_TRUE(first.expired());
    EXPECT_FALSE(spy.last.expired());
  }
  EXPECT_TRUE(spy.last.expired());
  EXPECT_VALUES(result, 2, 2);
}

TEST(Limits, MustMakeSense) {
  EXPECT_ERROR(jit(twice, {.max_compiles = -1}), "jit: max_compiles must not be negative");
  EXPECT_ERROR(jit(twice, {.max_programs = 0}), "jit: max_programs must be at least 1");
}

TEST(Lifetime, AMovedFromFunctionStillReports) {
  auto first = jit([owned = std::make_unique<int>(3)](const Tensor& x) { return x * *owned; });
  const auto second = std::move(first);
  EXPECT_VALUES(second(ones({1})), 3);
  EXPECT_EQ(first.stats().calls, 1);  // NOLINT(bugprone-use-after-move)
}

TEST(Limits, CachedMemoryCanBeGivenBack) {
  constexpr std::size_t kBytes = 4 << 20;
  const std::size_t before = memory_stats(Device::cpu()).allocated_bytes;
  Tensor big = zeros({kBytes / sizeof(float)});
  const MemoryStats during = memory_stats(Device::cpu());
  EXPECT_GE(during.allocated_bytes, before + kBytes);
  big = {};
  empty_cache();
  const MemoryStats after = memory_stats(Device::cpu());
  EXPECT_EQ(after.allocated_bytes, before);
  EXPECT_LE(after.reserved_bytes + kBytes, during.reserved_bytes);
  EXPECT_GE(after.peak_allocated_bytes, before + kBytes);
}

}  // namespace
}  // namespace weft
