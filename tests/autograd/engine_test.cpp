#include <thread>

#include "tests/frontend/modes.h"

namespace weft {
namespace {

class Engine : public test::ModeTest {};

TEST_P(Engine, GradientsOfSharedValuesAddUp) {
  const Tensor w = leaf({3});
  const auto f = jit([&] { (w * w * 2).sum().backward(); });
  f();
  const Tensor gradient = w.grad();
  EXPECT_VALUES(gradient, 12);
  f();
  EXPECT_VALUES(gradient, 24);
  EXPECT_FALSE(gradient.requires_grad());
}

TEST_P(Engine, GradientsThatStartOutEqualAreChangedApart) {
  const Tensor a = leaf({1});
  const Tensor seed = floats({5});
  a.backward(seed);
  const Tensor b = leaf({1});
  b.backward(seed);
  jit([&] {
    a.grad().mul_(2);
    b.grad().mul_(3);
  })();
  EXPECT_VALUES(a.grad(), 10);
  EXPECT_VALUES(b.grad(), 15);
  EXPECT_VALUES(seed, 5);
}

TEST_P(Engine, SavedValuesAreFreedUnlessRetained) {
  const Tensor w = leaf({2});
  jit([&] {
    const Tensor y = (w * w).sum();
    y.backward({.retain_graph = true});
    y.backward();
    EXPECT_ERROR(y.backward(), "freed the values that mul saved");
  })();
  EXPECT_VALUES(w.grad(), 8);
}

TEST_P(Engine, AChangeInPlaceCannotCorruptASavedValue) {
  const Tensor w = leaf({1});
  const Tensor x = floats({3});
  const Tensor y = jit([&] {
    const Tensor e = (w * x).exp();
    x.zero_();
    return e.mul_(2).sum();
  })();
  w.detach().fill_(100);
  y.backward();
  EXPECT_VALUES(w.grad(), 6 * std::exp(3.0));
}

TEST_P(Engine, GradientsFollowWritesThroughViews) {
  const Tensor a = leaf({1, 2, 3, 4});
  const Tensor b = leaf({10});
  jit([&] {
    const Tensor x = a * 1;
    const Tensor column = x.view({2, 2}).t()[1];
    x.slice(0, 0, 2).mul_(b);
    x[3].fill_(0);
    (column.sum() + x[2] * 5).backward();
  })();
  EXPECT_VALUES(a.grad(), 0, 10, 5, 0);
  EXPECT_VALUES(b.grad(), 2);
}

TEST_P(Engine, AWriteGivesATensorAHistoryOrCutsItOff) {
  const Tensor w = leaf({2});
  jit([&] {
    const Tensor x = zeros({2}, here());
    x.narrow(0, 1, 1).copy_(w * w);
    EXPECT_TRUE(x.requires_grad());
    x.sum().backward();
    (w * 100).zero_().sum().backward();
  })();
  EXPECT_VALUES(w.grad(), 4);
}

TEST_P(Engine, AKeptViewOfAParameterWorksStepAfterStep) {
  const Tensor w = floats({1, 2}).view({1, 2}).requires_grad_();
  const Tensor second = w.t()[1];
  const auto step = jit([&] {
    w.set_grad({});
    second.square().sum().backward();
    const NoGradGuard no_grad;
    w.sub_(w.grad(), {.alpha = 0.25});
  });
  for (int i = 0; i < 3; ++i) step();
  EXPECT_VALUES(w, 1, 0.25);
  EXPECT_EQ(step.stats().programs, if_jitted(1));
}

TEST_P(Engine, GradGivesChosenGradientsAndStoresNone) {
  const Tensor a = leaf({1, 2});
  const Tensor unused = leaf({1});
  const auto gradients = jit([&] {
    const Tensor view = a.slice(0, 1);
    const Tensor h = view * 3;
    EXPECT_ERROR(autograd::grad({h.sum()}, {unused}, {.retain_graph = true}), "allow_unused");
    return autograd::grad({h * h, a}, {h, view, a, unused},
                          {.grad_outputs = {{}, floats({1, 1})}, .allow_unused = true});
  })();
  EXPECT_VALUES(gradients[0], 12);
  EXPECT_VALUES(gradients[1], 36);
  EXPECT_VALUES(gradients[2], 1, 37);
  EXPECT_FALSE(gradients[3].defined());
  EXPECT_FALSE(a.grad().defined());
}

TEST_P(Engine, CreateGraphGivesHigherDerivatives) {
  const Tensor x = leaf({0.5});
  const Tensor third = jit([&] {
    Tensor y = (x * 2).exp();
    for (int order = 0; order < 3; ++order) y = autograd::grad({y}, {x}, {.create_graph = true})[0];
    (x * x * x).backward({.create_graph = true});
    return y + autograd::grad({x.grad()}, {x})[0];
  })();
  EXPECT_VALUES(third, 8 * std::exp(1.0) + 3);
}

TEST_P(Engine, HooksSeeAndReplaceGradients) {
  const Tensor w = leaf({1});
  Tensor seen;
  Tensor h;
  const HookHandle handle = w.register_hook([](const Tensor& gradient) { return gradient + 100; });
  const auto f = jit([&] {
    w.set_grad({});
    h = w * 2;
    h.retain_grad();
    h.register_hook([&](const Tensor& gradient) { return (seen = gradient) * 10; });
    h.register_hook([](const Tensor&) { return Tensor(); });
    (h + h * 2).sum().backward();
  });
  f();
  EXPECT_VALUES(seen, 3);
  EXPECT_VALUES(h.grad(), 30);
  EXPECT_VALUES(w.grad(), 160);
  handle.remove();
  f();
  EXPECT_VALUES(w.grad(), 60);
}

TEST_P(Engine, RetainGradFollowsAChangeInPlace) {
  const Tensor h = jit([&] {
    Tensor y = leaf({1}) * 2;
    y.retain_grad();
    (y.mul_(5) * 3).sum().backward();
    return y;
  })();
  EXPECT_VALUES(h.grad(), 3);
}

TEST_P(Engine, GradOfAFunctionComposes) {
  const Tensor w = leaf({2});
  const auto cube = [](Tensor x, const Tensor& k) { return (x.pow(3) * k).sum(); };
  EXPECT_VALUES(jit(grad(cube))(floats({2}), floats({1})), 12);
  EXPECT_FALSE(grad(jit(cube))(floats({2}), floats({1})).requires_grad());
  EXPECT_VALUES(grad(jit(grad(grad(cube))))(floats({2}), floats({1})), 6);
  EXPECT_VALUES(grad([&](Tensor) { return w.sum(); })(floats({1, 1})), 0, 0);
  // Only the use through the argument counts, and the result still depends on w.
  const Tensor slope = jit(grad(cube))(w, w);
  EXPECT_VALUES(slope, 24);
  slope.backward();
  EXPECT_VALUES(w.grad(), 36);
}

TEST_P(Engine, NestedGradsKeepTheirArgumentsApart) {
  const auto outer = [](Tensor x) {
    return (x * grad([&](Tensor y) { return (x * y * y).sum(); })(x)).sum();
  };
  EXPECT_VALUES(jit(grad(outer))(floats({2})), 24);  // 2x^3 at 2.
}

struct Exponential : autograd::Function<Exponential> {
  double rate = 0;

  std::string op_type_name() const override { return "exponential"; }
  Tensor forward(const Tensor& x, double r) {
    rate = r;
    Tensor y = exp(x * rate);
    save_for_backward({y});
    return y;
  }
  Tensor backward(const Tensor& gradient) { return gradient * saved_tensors()[0] * rate; }
};

TEST_P(Engine, ACustomFunctionHasDerivativesOfAnyOrder) {
  const auto f = [](Tensor x) { return Exponential::apply(x, 2.0).sum(); };
  EXPECT_VALUES(jit(grad(f))(floats({1})), 2 * std::exp(2.0));
  EXPECT_VALUES(jit(grad(grad(f)))(floats({1})), 4 * std::exp(2.0));
  EXPECT_EQ(Exponential::apply(leaf({1}), 1.0).grad_fn().op_type_name(), "exponential");
  EXPECT_FALSE(Exponential::apply(floats({1}), 1.0).requires_grad());
}

// Its gradients are wrong on purpose, to show that they are the ones used.
struct Pair : autograd::Function<Pair> {
  std::vector<Tensor> forward(const Tensor& a, const Tensor& b) {
    Tensor sign = a / abs(a);
    mark_non_differentiable(sign);
    return {a, a + b, sign};
  }
  std::vector<Tensor> backward(const std::vector<Tensor>& gradients) {
    EXPECT_FALSE(needs_input_grad(1));
    return {gradients[0] * 100 + gradients[1] * 7, {}};
  }
};

TEST_P(Engine, ACustomFunctionMayHaveSeveralResults) {
  const Tensor a = leaf({1});
  jit([&] {
    const std::vector<Tensor> results = Pair::apply(a, floats({2}));
    EXPECT_FALSE(results[2].requires_grad());
    results[1].sum().backward();
  })();
  EXPECT_VALUES(a.grad(), 7);
  EXPECT_TRUE(a.is_leaf());
}

struct Total : autograd::Function<Total> {
  Tensor forward(const std::vector<nn::Parameter>& terms, const char* /*label*/,
                 const std::optional<Tensor>& extra) {
    return terms[0] + extra.value();
  }
  std::vector<Tensor> backward(const Tensor& gradient) { return {gradient * 2, gradient * 3}; }
};

TEST_P(Engine, ACustomFunctionFindsTensorsInAnyContainer) {
  const std::vector terms{nn::Parameter(floats({1}))};
  const Tensor extra = leaf({1});
  jit([&] { Total::apply(terms, "label", std::optional(extra)).backward(); })();
  EXPECT_VALUES(terms[0].grad(), 2);
  EXPECT_VALUES(extra.grad(), 3);
}

TEST_P(Engine, CheckpointRunsAgainAndGivesTheSameGradients) {
  const Tensor w = randn({16}, here()).requires_grad_();
  const Tensor x = randn({16}, here()).requires_grad_();
  int runs = 0;
  const auto inner = [&](const Tensor& h, double p) {
    ++runs;
    return dropout((h * w).tanh(), p).sin();
  };
  const auto gradients = jit([&](bool checkpointed) {
    manual_seed(1);
    const auto outer = [&](const Tensor& h) {
      return dropout(checkpointed ? checkpoint(inner, h * h, 0.25) : inner(h * h, 0.25)).exp();
    };
    const Tensor y = (checkpointed ? checkpoint(outer, x) : outer(x)) * rand({16}, here());
    const Tensor slope = autograd::grad({y.sum()}, {x}, {.create_graph = true})[0];
    return autograd::grad({slope.square().sum()}, {w, x});
  });
  const std::vector<Tensor> expected = gradients(false);
  const RngState state = get_rng_state();
  const std::vector<Tensor> actual = gradients(true);
  EXPECT_TRUE(allclose(actual[0], expected[0], {.rtol = 1e-4, .atol = 1e-5}));
  EXPECT_TRUE(allclose(actual[1], expected[1], {.rtol = 1e-4, .atol = 1e-5}));
  EXPECT_GT(runs, 2);
  EXPECT_EQ(get_rng_state(), state);
}

WEFT_IN_EVERY_MODE(Engine);

TEST(Checkpoint, KeepsOnlyItsArguments) {
  const Tensor x = ones({1024}).requires_grad_();
  const std::size_t before = memory_stats(Device::cpu()).allocated_bytes;
  const Tensor y = checkpoint([](const Tensor& h) { return h.sin().sin().sin().sin(); }, x);
  EXPECT_EQ(memory_stats(Device::cpu()).allocated_bytes - before, 1024 * sizeof(float));
}

TEST(Checkpoint, KeepsTheValuesOfTensorsInContainers) {
  const Tensor x = ones({}).requires_grad_();
  const Tensor h = x * 1;
  const auto square = [](const auto& items, const char* /*label*/) { return items[0] * items[0]; };
  const auto product = [](const auto& both) { return std::get<0>(both) * std::get<1>(both); };
  const Tensor y =
      checkpoint(square, std::vector{h}, "label") + checkpoint(product, std::tuple(h, 3));
  h.mul_(5);
  y.backward();
  EXPECT_VALUES(x.grad(), 2 + 3);
}

TEST(Checkpoint, LowersThePeakOfAJittedStep) {
  const Tensor w = (randn({16, 16}) / 4).requires_grad_();
  const auto block = [&](Tensor h) {
    for (int i = 0; i < 5; ++i) h = matmul(h, w).tanh();
    return h;
  };
  const auto step = jit([&](Tensor h, bool checkpointed) {
    for (int i = 0; i < 5; ++i) h = checkpointed ? checkpoint(block, h) : block(h);
    return autograd::grad({h.sum()}, {w})[0];
  });
  const Tensor x = randn({256, 16});
  const Tensor expected = step(x, false);
  const std::size_t plain_peak = step.stats().peak_bytes;
  EXPECT_TRUE(allclose(step(x, true), expected, {.rtol = 1e-4, .atol = 1e-5}));
  EXPECT_LT(step.stats().peak_bytes, plain_peak * 2 / 3);
}

TEST(Checkpoint, RefusesAFunctionThatChanges) {
  bool second = false;
  const auto fickle = [&](const Tensor& h) { return std::exchange(second, true) ? h : h.sin(); };
  EXPECT_ERROR(checkpoint(fickle, ones({1}).requires_grad_()).backward(), "other ops");
}

TEST(History, AViewFollowsItsLeafToAnotherDType) {
  nn::Linear layer(1, 1);
  const Tensor row = layer.weight[0];
  layer.to(DType::Float64);
  (row * 3).backward();
  EXPECT_VALUES(layer.weight.grad(), 3);
}

struct Doubling : autograd::Function<Doubling> {
  Tensor forward(const Tensor& x) { return x.mul_(2); }
  Tensor backward(const Tensor& gradient) { return gradient * 2; }
};

struct Square : autograd::Function<Square> {
  bool on_host = false;

  Tensor forward(const Tensor& x, bool host) {
    on_host = host;
    save_for_backward({x * 2});
    return x * x;
  }
  Tensor backward(const Tensor& gradient) {
    const Tensor product = gradient * saved_tensors()[0];
    return on_host ? tensor(product.item<float>(), {.device = product.device()}) : product;
  }
};

TEST_P(Engine, ACustomFunctionGivesNoWrongDerivative) {
  const Tensor h = leaf({3}) * 1;
  EXPECT_ERROR(jit([&] { Doubling::apply(h); })(), "changed its tensor 0 in place");
  EXPECT_VALUES(h, 3);

  const Tensor x = full({}, 3.0, here());
  const auto square = [](const Tensor& v) { return Square::apply(v, false); };
  const auto square_on_host = [](const Tensor& v) { return Square::apply(v, true); };
  EXPECT_VALUES(jit(grad(square))(x), 6);
  EXPECT_VALUES(jit(grad(square_on_host))(x), 6);
  EXPECT_VALUES(jvp(square, x, x).second, 18);
  EXPECT_ERROR(jit(grad(grad(square)))(x), "neither an argument nor a result");
  EXPECT_ERROR(jvp(square_on_host, x, x), "outside Weft's ops");
}

struct Misshapen : autograd::Function<Misshapen> {
  Tensor forward(const Tensor& x) { return x.sum(); }
  Tensor backward(const Tensor& gradient) { return gradient; }
};

TEST(Mistakes, AreNamed) {
  const Tensor w = ones({2}).requires_grad_();
  EXPECT_ERROR(ones({1}).backward(), "does not require a gradient");
  EXPECT_ERROR((w * 2).backward(), "not a scalar");
  EXPECT_ERROR((w * 2).backward(ones({3})), "its gradient is float32[3]");
  EXPECT_ERROR(w.add_(1), "a leaf that requires a gradient");
  EXPECT_ERROR(w[0].add_(1), "a view of a leaf");
  EXPECT_ERROR((w * 2).requires_grad_(false), "detach()");
  EXPECT_ERROR(w.set_grad(ones({3})), "the gradient is float32[3]");
  EXPECT_ERROR(ones({1}).retain_grad(), "does not require");
  EXPECT_ERROR(w.grad_fn().op_type_name(), "empty");
  EXPECT_ERROR(grad([](Tensor x) { return x; })(w), "must return a scalar");
  EXPECT_ERROR(Misshapen::apply(w).backward(), "a gradient of shape []");
  w.register_hook([](const Tensor& gradient) { return gradient.sum(); });
  EXPECT_ERROR(w.sum().backward(), "hook: the gradient is float32[]");
}

TEST(History, CanBeWalkedAndDrawn) {
  const Tensor w = ones({2}).requires_grad_();
  const Tensor product = ones({2}) * w;
  const Tensor y = product[0];
  EXPECT_EQ(y.grad_fn().op_type_name(), "select");
  EXPECT_EQ(y.grad_fn().next_functions()[0], product.grad_fn());
  const std::vector<GradFn> next = product.grad_fn().next_functions();
  ASSERT_EQ(next.size(), 2);
  EXPECT_FALSE(next[0]);
  EXPECT_EQ(next[1].op_type_name(), "accumulate_grad");
  EXPECT_FALSE(y.detach().grad_fn());
  EXPECT_EQ(autograd::to_dot({product}),
            "digraph tape {\n"
            "  node [shape=box];\n"
            "  tensor0 [label=\"float32[2]\", shape=ellipse];\n"
            "  op0 -> tensor0;\n"
            "  op0 [label=\"mul\"];\n"
            "  op1 -> op0;\n"
            "  op1 [label=\"accumulate_grad\"];\n"
            "}\n");
}

TEST(History, BackwardGraphsAreCachedByOpAndType) {
  const Tensor x = ones({13, 1, 7}).requires_grad_();
  empty_cache();
  const autograd::BackwardCacheStats before = autograd::backward_cache_stats();
  x.cos().cos().cos();
  const autograd::BackwardCacheStats after = autograd::backward_cache_stats();
  EXPECT_EQ(after.misses - before.misses, 1);
  EXPECT_EQ(after.hits - before.hits, 2);
}

TEST(History, ThreadsMayAccumulateIntoOneLeaf) {
  const Tensor w = ones({1}).requires_grad_();
  {
    std::vector<std::jthread> threads;
    for (int t = 0; t < 4; ++t) {
      threads.emplace_back([&] {
        for (int i = 0; i < 50; ++i) (w * 2).backward();
      });
    }
  }
  EXPECT_VALUES(w.grad(), 400);
}

Tensor long_chain(Tensor x) {
  for (int i = 0; i < 50'000; ++i) x = -(x + 1);
  return x;
}

TEST(LongChain, IsDifferentiatedAndFreedEagerly) {
  const Tensor x = full({}, 3.0).requires_grad_();
  const Tensor y = long_chain(x);
  y.backward();
  EXPECT_VALUES(y, 3);
  EXPECT_VALUES(x.grad(), 1);
}

TEST(LongChain, IsSplitByJit) {
  const auto slope = jit(grad(long_chain));
  EXPECT_VALUES(slope(full({}, 3.0)), 1);
  EXPECT_GT(slope.stats().breaks, 0);
}

}  // namespace
}  // namespace weft
