// What is particular to vmap. The op table's test compares each batching rule with a loop.
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "tests/frontend/modes.h"

namespace weft {
namespace {

using std::nullopt;

Tensor dot_product(const Tensor& a, const Tensor& b) { return (a * b).sum(); }
Tensor grid() { return tensor({{1., 2., 3.}, {4., 5., 6.}}); }

TEST(Vmap, MapsTheDimensionsThatItIsGiven) {
  EXPECT_VALUES(vmap(dot_product)(grid(), grid()), 14, 77);
  EXPECT_VALUES(vmap(dot_product, {.in_dims = -1})(grid(), grid()), 17, 29, 45);
  EXPECT_VALUES(vmap(dot_product, {.in_dims = {1, nullopt}})(grid(), tensor({1., 10.})), 41, 52,
                63);
  const Tensor columns = vmap([](const Tensor& row) { return -row; }, {.out_dims = -1})(grid());
  EXPECT_EQ(columns.shape(), (Shape{3, 2}));
  EXPECT_VALUES(columns, -1, -4, -2, -5, -3, -6);

  const auto outer = vmap(vmap(dot_product, {.in_dims = {nullopt, 0}}), {.in_dims = {0, nullopt}});
  EXPECT_VALUES(outer(tensor({1., 2.}), tensor({3., 4., 5.})), 3, 4, 5, 6, 8, 10);
}

TEST(Vmap, TakesTreesAndPassesOnTheRest) {
  const auto f = [](const std::vector<Tensor>& x, std::unique_ptr<int> k, const Tensor& absent) {
    EXPECT_EQ(x[0].shape(), Shape{3});
    return std::tuple(x[0].sum() * x[1], ones({1}) * *k, ones({1}), absent);
  };
  const auto [products, repeated, shared, absent] = vmap(f, {.out_dims = {0, 0, nullopt, 0}})(
      std::vector{grid(), tensor({1., 2.})}, std::make_unique<int>(7), Tensor());
  EXPECT_VALUES(products, 6, 30);
  EXPECT_VALUES(repeated, 7, 7);
  EXPECT_EQ(shared.shape(), Shape{1});
  EXPECT_FALSE(absent.defined());
}

TEST(Vmap, RunsTheBodyOnceAndIsOneKernel) {
  int calls = 0;
  double scale = 1;
  const auto f = jit(vmap([&](const Tensor& row) {
    ++calls;
    return relu(row * scale - 2).sum();
  }));
  EXPECT_VALUES(f(grid()), 1, 9);
  scale = 2;
  EXPECT_VALUES(f(grid()), 6, 24);
  EXPECT_EQ(calls, 2);
  EXPECT_EQ(f.stats().programs, 1);
  EXPECT_EQ(f.stats().kernels, 1);
}

TEST(Vmap, GivesEachExamplesGradientOfAModule) {
  manual_seed(0);
  const nn::Sequential net(nn::Conv2d(2, 4, 3, {.groups = 2}), nn::ReLU(), nn::MaxPool2d(2));
  const Tensor images = randn({3, 2, 4, 4});
  const Tensor labels = tensor({0, 3, 1});
  const auto gradients = [&](const Tensor& image, const Tensor& label) {
    return autograd::grad({cross_entropy(net(image).flatten(), label)}, net.parameters());
  };
  const std::vector<Tensor> batched = jit(vmap(gradients))(images, labels);
  for (int example = 0; example < 3; ++example) {
    const std::vector<Tensor> alone = jit(gradients)(images[example], labels[example]);
    for (std::size_t i = 0; i < alone.size(); ++i) {
      EXPECT_TRUE(allclose(batched[i][example], alone[i], {.atol = 1e-6}));
    }
  }
  EXPECT_ERROR(vmap(gradients)(images, tensor({0, 4, 1}))[0].to_vector<float>(), "cross_entropy");
}

TEST(Vmap, KeepsDerivativesAsTheyAre) {
  const Tensor x = tensor({0., -200., 2.}).requires_grad_();
  const auto f = [](const Tensor& a) { return relu(a) + a * a.detach() + sigmoid(a - 200); };
  vmap(f)(x).sum().backward();
  EXPECT_VALUES(x.grad(), 0, -200, 3);
}

TEST(Vmap, LetsTheBodyChangeItsOwnTensors) {
  const auto f = [](const Tensor& row) {
    const Tensor y = zeros({2});
    y[1].add_(row[2]);
    return y;
  };
  EXPECT_VALUES(vmap(f)(grid()), 0, 3, 0, 6);
}

TEST(Vmap, TakesAnEmptyBatch) {
  const nn::Linear layer(3, 2);
  const Tensor y = vmap(layer)(ones({0, 3}));
  EXPECT_EQ(y.shape(), (Shape{0, 2}));
  y.sum().backward();
  EXPECT_VALUES(layer.bias.grad(), 0, 0);
  const auto convolve = [](const Tensor& x, const Tensor& w) { return conv1d(x, w); };
  EXPECT_EQ(vmap(convolve)(ones({0, 1, 4}), ones({0, 2, 1, 2})).shape(), (Shape{0, 2, 3}));
}

Tensor noise(const Tensor& /*x*/) { return rand({4}); }

TEST(Vmap, DrawsAsItIsTold) {
  manual_seed(3);
  const Tensor stream = rand({28});
  const auto next_is = [&](std::int64_t start) {
    return equal(rand({4}), stream.narrow(0, start, 4));
  };
  const auto different = [](auto f) { return vmap(f, {.randomness = Randomness::Different}); };
  const auto same = [](auto f) { return vmap(f, {.randomness = Randomness::Same}); };

  manual_seed(3);
  EXPECT_ERROR(vmap(noise)(grid()), "vmap: the function draws random numbers");
  EXPECT_TRUE(equal(same(noise)(grid()), stream.narrow(0, 0, 4).expand({2, 4})));
  EXPECT_TRUE(next_is(4));

  manual_seed(3);
  EXPECT_TRUE(
      equal(jit(different(different(noise)))(grid()), stream.narrow(0, 0, 24).view({2, 3, 4})));
  EXPECT_TRUE(next_is(24));

  manual_seed(3);
  EXPECT_TRUE(equal(different(same(noise))(grid()),
                    stream.narrow(0, 0, 8).view({2, 1, 4}).expand({2, 3, 4})));
  EXPECT_TRUE(next_is(8));
}

TEST(Vmap, ABackwardPassSeesTheDrawOfItsForwardPass) {
  manual_seed(0);
  const VmapOptions different{.randomness = Randomness::Different};
  const auto drop = [](const Tensor& x) { return dropout(x); };
  const auto both = [&](const Tensor& x) { return jvp(drop, x, x); };
  const auto [masks, slopes] = vmap(both, different)(ones({2, 32}));
  EXPECT_TRUE(equal(masks, slopes));
  EXPECT_FALSE(equal(masks[0], masks[1]));

  const auto [mask, pullback] = vjp(drop, ones({32}));
  EXPECT_TRUE(equal(vmap(pullback, different)(ones({2, 32})), mask.expand({2, 32})));
}

TEST(Vmap, NamesWhatDoesNotFit) {
  const Tensor x = grid();
  EXPECT_ERROR(vmap(dot_product)(x, ones({3})),
               "argument 0 has 2 examples on cpu, but argument 1 has 3");
  EXPECT_ERROR(vmap(dot_product)(x, ones({})), "argument 1 is float32[], which has no dimension 0");
  EXPECT_ERROR(vmap(dot_product, {.in_dims = {0, 0, 0}})(x, x),
               "in_dims has 3 entries, but there are 2");
  EXPECT_ERROR(vmap(dot_product, {.in_dims = {nullopt}})(x, x), "no tensor is mapped over");
  EXPECT_ERROR(vmap(dot_product, {.out_dims = 1})(x, x), "out_dims: dimension 1 is out of range");
  EXPECT_ERROR(vmap(dot_product, {.out_dims = {nullopt}})(x, x),
               "result 0 differs from example to example");
}

TEST(Vmap, RefusesWhatCannotBeMappedAndChangesNothing) {
  const Tensor x = grid();
  const Tensor total = zeros({3});
  const Tensor w = ones({3}).requires_grad_();
  const auto run = [&](const std::function<Tensor(const Tensor&)>& f) { return vmap(f)(x); };
  EXPECT_ERROR(run([](const Tensor& a) { return a * a[0].item<float>(); }), "vmap_test.cpp");
  EXPECT_ERROR(run([&](const Tensor& a) { return total.add_(a); }), "only its own results");
  EXPECT_ERROR(run([](const Tensor& a) { return a[0].mul_(2); }), "changes argument 0 in place");
  const auto train = [&](const Tensor& a) {
    dot_product(a, w).backward();
    return a;
  };
  EXPECT_ERROR(run(train), "backward: under vmap");
  EXPECT_VALUES(total, 0, 0, 0);
  EXPECT_VALUES(x, 1, 2, 3, 4, 5, 6);
  EXPECT_FALSE(w.grad().defined());

  const autograd::DetectAnomalyGuard anomalies;
  EXPECT_VALUES(run([&](const Tensor& a) { return a.sum() + total[0].item<float>(); }), 6, 15);
}

}  // namespace
}  // namespace weft
