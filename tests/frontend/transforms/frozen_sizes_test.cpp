// What the front end and the transformations record must not depend on a size that varies.
#include <cstdint>
#include <functional>

#include "tests/frontend/ops/support.h"

namespace weft::test {
namespace {

// `function` takes a matrix of 4 columns. After two numbers of rows, it must need no more programs:
// not for 1 row, nor for as many as there are columns.
void expect_every_size_once_frozen(const std::function<Tensor(const Tensor&)>& function) {
  manual_seed(0);
  const auto jitted = jit(function);
  for (const std::int64_t rows : {7, 10}) jitted(randn({rows, 4}, {.dtype = DType::Float64}));
  jitted.freeze();
  for (const std::int64_t rows : {1, 4, 2, 33}) {
    SCOPED_TRACE(rows);
    const Tensor x = randn({rows, 4}, {.dtype = DType::Float64});
    const Tensor actual = jitted(x);
    const Interpreting interpreting;
    EXPECT_TRUE(has_values(actual, function(x).to_vector<double>(), 1e-10));
  }
}

Tensor energy(const Tensor& x) { return (softmax(x, -1) * x.sin()).mean(); }

TEST(FrozenSizes, Vmap) {
  expect_every_size_once_frozen([](const Tensor& x) { return vmap(grad(energy))(x); });
}

TEST(FrozenSizes, VmapOverAnotherDimension) {
  expect_every_size_once_frozen([](const Tensor& x) { return vmap(grad(energy))(x.t()); });
}

TEST(FrozenSizes, ForwardAndSecondDerivatives) {
  expect_every_size_once_frozen([](const Tensor& x) {
    const auto [gradient, curvature] = jvp(grad(energy), x, x.cos());
    return gradient + curvature;
  });
}

TEST(FrozenSizes, Checkpoint) {
  expect_every_size_once_frozen([](const Tensor& x) {
    const Tensor leaf = x.detach().requires_grad_();
    return autograd::grad({checkpoint(energy, leaf)}, {leaf})[0];
  });
}

TEST(FrozenSizes, TheGradientOfARowThatBroadcasts) {
  expect_every_size_once_frozen([](const Tensor& x) {
    const auto product = [&](const Tensor& row) { return (row * x * x).sum(); };
    return grad(product)(ones({1, 4}, {.dtype = x.dtype()}));
  });
}

TEST(FrozenSizes, ViewsThatAreSimplerAtASizeOf1) {
  expect_every_size_once_frozen([](const Tensor& x) {
    return cat({x.t().contiguous().flatten().exp(), x.slice(0, 0, {}, 2).flatten().exp()});
  });
}

TEST(FrozenSizes, ASizeThatComesFromData) {
  expect_every_size_once_frozen(
      [](const Tensor& x) { return masked_select(x, x >= x.mean()).square(); });
}

}  // namespace
}  // namespace weft::test
