// Every order of the transformations, on a polynomial whose coefficients say what to expect.
#include <functional>
#include <string>
#include <vector>

#include "tests/frontend/ops/support.h"

namespace weft::test {
namespace {

using Function = std::function<Tensor(const Tensor&)>;
using Coefficients = std::vector<double>;  // From the constant term up.

// A function of a scalar, twice over.
struct Polynomial {
  std::string name;
  Function function;
  Coefficients coefficients;
};

double value_at(const Coefficients& coefficients, double x) {
  double value = 0;
  for (auto c = coefficients.rbegin(); c != coefficients.rend(); ++c) value = value * x + *c;
  return value;
}

// x^power * p'(x).
Coefficients slope_times(const Coefficients& p, std::size_t power) {
  Coefficients result(power);
  for (std::size_t i = 1; i < p.size(); ++i) result.push_back(static_cast<double>(i) * p[i]);
  return result;
}

// p(x) + 3 p(-x / 2).
Coefficients mixed(Coefficients p) {
  for (std::size_t i = 0; i < p.size(); ++i) p[i] *= 1 + 3 * std::pow(-0.5, i);
  return p;
}

// Each transformation, made to give a function of a scalar again. Cotangents, tangents and batches
// depend on x, so the next transformation has to pass through them too.
std::vector<Polynomial> transformed(const Polynomial& p) {
  const Function f = p.function;
  const auto named = [&](const char* name) { return name + ("(" + p.name + ")"); };
  const auto mapped = [f](const Tensor& x) {
    const TensorOptions like{.dtype = x.dtype(), .device = x.device()};
    return (vmap(f)(x * tensor({1.0, -0.5}, like)) * tensor({1.0, 3.0}, like)).sum();
  };
  return {
      {named("jit"), jit(f), p.coefficients},
      {named("grad"), grad(f), slope_times(p.coefficients, 0)},
      {named("vjp"), [f](const Tensor& x) { return vjp(f)(x).second(x); },
       slope_times(p.coefficients, 1)},
      {named("jvp"), [f](const Tensor& x) { return jvp(f)(x, x * x).second; },
       slope_times(p.coefficients, 2)},
      {named("vmap"), mapped, mixed(p.coefficients)},
  };
}

// Returns how many compositions it has checked.
int expect_compositions(const Polynomial& p, int depth, Device device) {
  if (depth > 0) {
    int count = 0;
    for (const Polynomial& next : transformed(p)) {
      count += expect_compositions(next, depth - 1, device);
    }
    return count;
  }
  const Tensor y = p.function(tensor(1.25, {.dtype = DType::Float64, .device = device}));
  EXPECT_TRUE(has_values(y, {value_at(p.coefficients, 1.25)}, 1e-12)) << p.name;
  EXPECT_FALSE(y.requires_grad()) << p.name;
  return 1;
}

Polynomial quintic() {
  return {"f",
          [](const Tensor& x) { return (x * x * 0.5 - 2) * x * x * x + x; },
          {0, 1, 0, -2, 0, 0.5}};
}

TEST(Composition, EveryPair) { EXPECT_EQ(expect_compositions(quintic(), 2, Device::cpu()), 25); }

TEST(Composition, EveryTriple) {
  const Interpreting interpreting;
  EXPECT_EQ(expect_compositions(quintic(), 3, Device::cpu()), 125);
}

TEST(Composition, EveryPairPassesGradientsToACapturedLeaf) {
  const Interpreting interpreting;
  const Tensor scale = tensor(2.0, {.dtype = DType::Float64, .requires_grad = true});
  Polynomial scaled = quintic();
  scaled.function = [&](const Tensor& x) { return quintic().function(x) * scale; };
  for (const Polynomial& inner : transformed(scaled)) {
    for (const Polynomial& p : transformed(inner)) {
      scale.set_grad({});
      p.function(tensor(1.25, {.dtype = DType::Float64})).backward();
      EXPECT_TRUE(has_values(scale.grad(), {value_at(p.coefficients, 1.25)}, 1e-12)) << p.name;
    }
  }
}

TEST(Composition, EveryPairWithGradientsOff) {
  const Interpreting interpreting;
  const NoGradGuard no_grad;
  EXPECT_EQ(expect_compositions(quintic(), 2, Device::cpu()), 25);
}

TEST(Composition, EveryPairAroundAndWithinACheckpoint) {
  const Interpreting interpreting;
  const auto checkpointed = [](Polynomial p) {
    p.name = "checkpoint(" + p.name + ")";
    p.function = [f = p.function](const Tensor& x) { return checkpoint(f, x); };
    return p;
  };
  expect_compositions(checkpointed(quintic()), 2, Device::cpu());
  for (const Polynomial& inner : transformed(quintic())) {
    for (const Polynomial& p : transformed(inner)) {
      expect_compositions(checkpointed(p), 1, Device::cpu());
    }
  }
}

// One program, since each compile for a GPU has a large fixed cost.
TEST(Composition, EveryPairOnCuda) {
  if (cuda_device_count() == 0) GTEST_SKIP() << "built without CUDA";
  std::vector<Polynomial> pairs;
  for (const Polynomial& inner : transformed(quintic())) {
    for (const Polynomial& p : transformed(inner)) pairs.push_back(p);
  }
  const Tensor x = tensor(1.25, {.dtype = DType::Float64, .device = Device::cuda()});
  std::vector<Tensor> results;
  jit([&] {
    for (const Polynomial& p : pairs) results.push_back(p.function(x));
  })();
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    EXPECT_TRUE(has_values(results[i], {value_at(pairs[i].coefficients, 1.25)}, 1e-12))
        << pairs[i].name;
  }
}

}  // namespace
}  // namespace weft::test
