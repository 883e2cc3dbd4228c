#include <tuple>
#include <utility>
#include <vector>

#include "tests/frontend/modes.h"

namespace weft {
namespace {

Tensor inner_product(const Tensor& a, const Tensor& b) { return (a * b).sum(); }
Tensor cubes(const Tensor& x) { return (x * x * x).sum(); }

TEST(Grad, ChoosesArguments) {
  const Tensor a = tensor({1., 2.});
  const Tensor b = tensor({3., 4.});
  const auto f = [](const Tensor& x, double k, const Tensor& y) {
    return inner_product(x * k, y * y);
  };
  EXPECT_VALUES(grad(f)(a, 2, b), 18, 32);
  EXPECT_VALUES(grad<2>(f)(a, 2, b), 12, 32);
  const auto [for_b, for_a] = grad<2, 0>(f)(a, 1, b);
  EXPECT_VALUES(for_a, 9, 16);
  EXPECT_VALUES(for_b, 6, 16);
  // Only the use through the chosen argument counts.
  EXPECT_VALUES(grad(inner_product)(a, a), 1, 2);
}

TEST(Grad, TakesTreesAndGivesZerosForWhatIsUnused) {
  const StateDict weights{{"unused", ones({2})}, {"w", tensor({2.})}};
  const StateDict gradients = grad([](const StateDict& p) { return cubes(p.at("w")); })(weights);
  EXPECT_VALUES(gradients.at("w"), 12);
  EXPECT_VALUES(gradients.at("unused"), 0, 0);

  const std::vector<std::pair<Tensor, int>> scaled{{tensor(2.), 5}, {tensor(3.), 7}};
  const auto f = [](const auto& v) { return v[0].first * v[0].second * v[1].first; };
  EXPECT_VALUES(grad(f)(scaled)[1].first, 10);
}

TEST(Grad, GivesValuesAndAuxiliaryResults) {
  const auto f = [](const Tensor& x) { return std::pair(cubes(x), std::tuple(x * 2, 7)); };
  const auto [gradient, aux] = grad(f)(tensor({2.}));
  EXPECT_VALUES(gradient, 12);
  EXPECT_VALUES(std::get<0>(aux), 4);
  EXPECT_EQ(std::get<1>(aux), 7);

  const auto [value, slope] = jit(value_and_grad(cubes))(tensor({1., 2.}));
  EXPECT_VALUES(value, 9);
  EXPECT_VALUES(slope, 3, 12);
  EXPECT_FALSE(value.requires_grad() || slope.requires_grad() || std::get<0>(aux).requires_grad());
}

TEST(Grad, RefersToAModuleAndLeavesItsGradientsAlone) {
  const nn::Linear layer(2, 1, {.bias = false});
  layer.weight.detach().copy_(tensor({3., 4.}));
  const auto [value, slope] = value_and_grad(layer)(tensor({1., 2.}));
  EXPECT_VALUES(slope, 3, 4);
  EXPECT_FALSE(layer.weight.grad().defined());
  (value + slope.sum()).backward();
  EXPECT_VALUES(layer.weight.grad(), 2, 3);
}

TEST(Grad, KeepsNestedDerivativesApart) {
  const auto outer = [](const Tensor& x) {
    return x * grad([&](const Tensor& y) { return x * y; })(tensor(5.));
  };
  const Tensor slope = grad(outer)(tensor(3.));
  EXPECT_VALUES(slope, 6);
  EXPECT_FALSE(slope.requires_grad());
}

TEST(Vjp, PullsBackManyTimes) {
  const auto f = [](const Tensor& a, const Tensor& b) { return std::tuple(a * b, a.sum(), a > 1); };
  const auto [value, pullback] = vjp(f, tensor({1., 2.}), tensor({3., 4.}));
  EXPECT_VALUES(std::get<0>(value), 3, 8);
  const auto [for_a, for_b] = pullback({tensor({1., 10.}), tensor(100.), Tensor()});
  EXPECT_VALUES(for_a, 103, 140);
  EXPECT_VALUES(for_b, 1, 20);
  EXPECT_VALUES(std::get<1>(pullback({Tensor(), tensor(1.), Tensor()})), 0, 0);
}

TEST(Vjp, APullbackCanBeTransformed) {
  const auto pullback = jit(vjp([](const Tensor& x) { return x * x; }))(tensor({1., 2.})).second;
  const Tensor rows = jit(vmap(pullback))(tensor({{1., 0.}, {1., 10.}}));
  EXPECT_VALUES(rows, 2, 0, 2, 40);
  EXPECT_FALSE(rows.requires_grad());
  EXPECT_VALUES(jvp(pullback, zeros({2}), tensor({5., 7.})).second, 10, 28);
}

TEST(Jvp, TakesSeveralArgumentsAndResults) {
  const auto f = [](const Tensor& a, const Tensor& b) { return std::vector{a * b, a, ones({1})}; };
  const auto [value, tangent] =
      jvp(f, std::tuple(tensor(2.), tensor({3., 4.})), std::tuple(tensor(1.), tensor({10., 0.})));
  EXPECT_VALUES(value[0], 6, 8);
  EXPECT_VALUES(tangent[0], 23, 4);
  EXPECT_VALUES(tangent[1], 1);
  EXPECT_VALUES(tangent[2], 0);
}

TEST(Jvp, IgnoresTheBranchThatIsNotTaken) {
  const auto f = [](const Tensor& x) { return where(x > 0, sqrt(x), x); };
  EXPECT_VALUES(jvp(f, tensor({4., -1., 0.}), ones({3})).second, 0.25, 1, 1);
}

TEST(Jvp, MayReadValuesAndRecordsOneProgram) {
  const auto f = [](const Tensor& x) { return x.item<float>() > 0 ? x * x : -x; };
  EXPECT_VALUES(jvp(f, tensor(3.), tensor(2.)).second, 12);
  const auto step = jit(jvp([](const Tensor& x) { return sin(x) * x; }));
  EXPECT_VALUES(step(ones({2}), tensor({0., 1.})).second, 0, std::cos(1) + std::sin(1));
  EXPECT_EQ(step.stats().kernels, 1);
}

TEST(Jacobian, HasTheResultsDimensionsFirstInEitherMode) {
  const auto f = [](const Tensor& m, const Tensor& v) { return std::pair(matmul(m, v), cubes(v)); };
  const Tensor m = tensor({{1., 2., 3.}, {4., 5., 6.}});
  const Tensor v = tensor({1., 0., -2.});
  for (const JacobianMode mode : {JacobianMode::Reverse, JacobianMode::Forward}) {
    const auto [product, total] = jacobian<0, 1>(f, {.mode = mode})(m, v);
    EXPECT_EQ(std::get<0>(product).shape(), (Shape{2, 2, 3}));
    EXPECT_VALUES(std::get<0>(product), 1, 0, -2, 0, 0, 0, 0, 0, 0, 1, 0, -2);
    EXPECT_VALUES(std::get<1>(product), 1, 2, 3, 4, 5, 6);
    EXPECT_VALUES(std::get<0>(total), 0, 0, 0, 0, 0, 0);
    EXPECT_VALUES(std::get<1>(total), 3, 0, 12);
    EXPECT_FALSE(std::get<1>(total).requires_grad());
    EXPECT_EQ(jacobian(cubes, {.mode = mode})(ones({0})).shape(), Shape{0});
  }
}

TEST(Jacobian, UsesTheFunctionsOwnRandomDraws) {
  Tensor mask;
  const auto f = [&](const Tensor& x) {
    const Tensor y = dropout(x);
    mask = y.detach();
    return y;
  };
  const Tensor blocks = jacobian(f)(ones({16}));
  EXPECT_TRUE(equal(blocks, eye(16) * mask));
}

TEST(Jacobian, OfSeveralResultsOfACheckpoint) {
  const auto both = [](const Tensor& x) { return std::vector{cubes(x + 1), cubes(x * 2)}; };
  const auto blocks = jacobian([&](const Tensor& x) { return checkpoint(both, x); })(ones({1}));
  EXPECT_VALUES(blocks[0], 12);
  EXPECT_VALUES(blocks[1], 24);
}

TEST(Hessian, OfOneAndOfSeveralArguments) {
  const auto f = [](const Tensor& x) { return x[0] * x[0] * x[1] + x[1] * x[1] * x[1]; };
  EXPECT_VALUES(hessian(f)(tensor({2., 3.})), 6, 4, 4, 18);
  EXPECT_VALUES(jit(vmap(hessian(f)))(tensor({{2., 3.}, {1., 0.}})), 6, 4, 4, 18, 0, 2, 2, 0);
  const auto saving = [&](const Tensor& x) { return checkpoint(f, x); };
  EXPECT_VALUES(hessian(saving)(tensor({2., 3.})), 6, 4, 4, 18);

  const auto g = [](const Tensor& a, const Tensor& b) { return inner_product(a * a, b); };
  const auto [by_a, by_b] = hessian<0, 1>(g)(tensor(2.), tensor({3., 4.}));
  EXPECT_VALUES(std::get<0>(by_a), 14);
  EXPECT_VALUES(std::get<1>(by_a), 4, 4);
  EXPECT_VALUES(std::get<1>(by_b), 0, 0, 0, 0);
}

struct Exponential : autograd::Function<Exponential> {
  Tensor forward(const Tensor& x) {
    Tensor y = exp(x);
    save_for_backward({y});
    return y;
  }
  // Twice the true slope, to show that this is what is used.
  Tensor backward(const Tensor& gradient) { return gradient * saved_tensors()[0] * 2; }
};

TEST(Transforms, UseACustomBackwardPass) {
  const auto f = [](const Tensor& x) { return Exponential::apply(x).sum(); };
  EXPECT_VALUES(jvp(f, zeros({2}), tensor({1., 2.})).second, 6);
  EXPECT_VALUES(hessian(f)(zeros({2})), 4, 0, 0, 4);
  EXPECT_VALUES(vmap(grad(f))(zeros({2})), 2, 2);
}

TEST(Transforms, NeverDropACustomBackwardPassOrAHook) {
  const auto custom = [](const Tensor& x) { return Exponential::apply(x); };
  const auto hooked = [](const Tensor& x) {
    Tensor y = x * 2;
    y.register_hook([](const Tensor& gradient) { return gradient * 5; });
    return y;
  };
  EXPECT_VALUES(vmap(grad(hooked))(ones({2})), 10, 10);
  EXPECT_ERROR(jacobian(vmap(custom))(ones({2})), "vmap: cannot differentiate a custom function");
  EXPECT_ERROR(jacobian(vmap(hooked))(ones({2})), "or a hook");
}

TEST(Transforms, NameWhatIsWrong) {
  const auto same = [](const Tensor& x) { return x; };
  EXPECT_ERROR(value_and_grad(same)(ones({2})),
               "value_and_grad: the function must return a scalar");
  EXPECT_ERROR(jacobian(same)(tensor(1)), "jacobian: the argument must be floating-point");
  EXPECT_ERROR(vjp(same, ones({2})).second(ones({3})),
               "vjp: result 0 is float32[2] on cpu, but its cotangent is float32[3]");
  EXPECT_ERROR(jvp(same, ones({2}), ones({})),
               "jvp: primal 0 is float32[2] on cpu, but its tangent");
  EXPECT_ERROR(jvp(inner_product, std::tuple(ones({}), ones({})), ones({})),
               "2 primals, but 1 tangents");
  EXPECT_ERROR(grad([](const Tensor&) { return Tensor(); })(ones({})), "result 0 is an undefined");
}

}  // namespace
}  // namespace weft
