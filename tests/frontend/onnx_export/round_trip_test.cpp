// Exports that are loaded again and run at other sizes. `./dev parity onnx_export` runs every op's
// in ONNX Runtime.
#include <weft/weft.h>

#include <gmock/gmock.h>
#include <cmath>
#include <functional>

#include "tests/frontend/io/files.h"

namespace weft {
namespace {

using Tensors = std::vector<Tensor>;

class RoundTrip : public FileTest {
 protected:
  // The first shape is the example's.
  template <typename F>
  void expect_same(const F& function, const std::vector<io::DynamicDim>& dims,
                   const std::vector<Shape>& shapes) {
    io::save_onnx(path_, function, {zeros(shapes[0])}, {.dynamic_dims = {dims}});
    const io::OnnxModel model = io::load_onnx(path_);
    const NoGradGuard no_grad;
    for (const Shape& shape : shapes) {
      const Tensor x = randn(shape);
      const Tensors expected = detail::flatten(function(x));
      const Tensors loaded = model({x});
      ASSERT_EQ(loaded.size(), expected.size());
      for (std::size_t i = 0; i < loaded.size(); ++i) {
        SCOPED_TRACE("output " + std::to_string(i) + " for " + to_string(shape));
        ASSERT_EQ(loaded[i].shape(), expected[i].shape());
        ASSERT_EQ(loaded[i].dtype(), expected[i].dtype());
        EXPECT_TRUE(allclose(loaded[i], expected[i], {.rtol = 1e-4, .atol = 1e-5}));
      }
    }
  }

  std::filesystem::path path_ = folder_ / "net.onnx";
};

TEST_F(RoundTrip, OfAConvolutionalNet) {
  nn::Sequential net(nn::Conv2d(2, 4, 3, {.stride = 2, .padding = 1}), nn::BatchNorm2d(4),
                     nn::GELU(), nn::MaxPool2d(2), nn::GroupNorm(2, 4),
                     nn::ConvTranspose2d(4, 2, 3, {.stride = 2}), nn::AdaptiveAvgPool2d(3),
                     nn::Flatten(), nn::Linear(18, 5));
  net(randn({2, 2, 9, 9}));
  net.eval();
  expect_same(net, {0, 2, 3}, {{1, 2, 16, 16}, {3, 2, 21, 10}});
}

TEST_F(RoundTrip, OfAttentionWithPositions) {
  const Tensor positions = randn({20, 8});
  const nn::LayerNorm norm(8);
  const auto block = [&](const Tensor& x) {
    const Tensor heads = norm(x + positions.narrow(0, 0, x.size(1)))
                             .reshape({x.size(0), x.size(1), 2, 4})
                             .transpose(1, 2);
    const Tensor mixed = scaled_dot_product_attention(heads, heads, heads, {.is_causal = true});
    return mixed.transpose(1, 2).flatten(2).select(1, -1);
  };
  expect_same(block, {0, 1}, {{2, 20, 8}, {3, 5, 8}, {1, 1, 8}});
}

TEST_F(RoundTrip, OfRecurrentLayers) {
  expect_same(nn::LSTM(3, 4, {.bidirectional = true}), {0, 1}, {{5, 2, 3}, {9, 1, 3}});
}

TEST_F(RoundTrip, OfNumbersThatComeFromSizes) {
  const auto function = [](const Tensor& x) {
    const std::int64_t n = x.size(0);
    const std::int64_t m = x.size(1);
    const Tensor numbers =
        tensor({n * m, 2 * n - 1, n + m, n / 3, n % 4, (8 - n % 8) % 8, n * 3 / 2,
                std::min<std::int64_t>(n, 50), std::max<std::int64_t>(n, 7)});
    return Tensors{numbers,           x / std::sqrt(m), x * (1.0 / n),
                   x.slice(0, n / 2), arange(n + 1),    x.reshape({m, n})};
  };
  expect_same(function, {0, 1}, {{6, 6}, {1, 2}, {61, 3}});
}

TEST_F(RoundTrip, OfABodyWithAShortcutForOneRow) {
  const auto function = [](const Tensor& x) {
    const Tensor rows = x.slice(0, 1).clone();
    return rows.size(0) == 1 ? rows : rows.flip({0});
  };
  expect_same(function, {0}, {{6, 3}, {2, 3}, {9, 3}});
}

TEST_F(RoundTrip, OfAClampFarFromTheExample) {
  const auto function = [](const Tensor& x) { return x * std::min<std::int64_t>(x.size(0), 2000); };
  expect_same(function, {0}, {{4, 3}, {2500, 3}});
}

TEST_F(RoundTrip, OfABranchAtALargeSizeThatChangesNoResult) {
  const auto function = [](const Tensor& x) { return x.size(0) == 1024 ? x + x : x * 2; };
  expect_same(function, {0}, {{4, 3}, {1024, 3}});
}

TEST_F(RoundTrip, OfAWriteThroughNestedViews) {
  const auto function = [](const Tensor& x) {
    Tensor y = x * 2;
    y.select(1, 1).narrow(0, 1, 1).fill_(7);
    return y;
  };
  expect_same(function, {0}, {{4, 3}, {2, 3}, {5000, 3}});
}

TEST_F(RoundTrip, IsRefusedWhereASizeOfOneOrEqualSizesChangeTheResult) {
  const auto expect_refused = [&](const std::function<Tensor(const Tensor&)>& function,
                                  const std::string& where) {
    EXPECT_THAT(
        [&] { io::save_onnx(path_, function, {zeros({4, 9})}, {.dynamic_dims = {{0, 1}}}); },
        testing::ThrowsMessage<Error>(testing::HasSubstr(where)));
    EXPECT_FALSE(std::filesystem::exists(path_));
  };
  expect_refused([](const Tensor& x) { return x.size(0) == 1 ? x * 2 : x - x.mean({0}); },
                 "input_dim0 = 1");
  expect_refused([](const Tensor& x) { return x * (x.size(1) == 1 ? 7 : 2); }, "input_dim1 = 1");
  expect_refused([](const Tensor& x) { return x.size(0) == x.size(1) ? tril(x) : x.clone(); },
                 "other ops");
  expect_refused([](const Tensor& x) { return (x * 2).squeeze(); }, "input_dim0 = 1");
}

TEST_F(RoundTrip, OfPrimitives) {
  const auto function = [](const Tensor& x) {
    const Tensor order = argsort(x, 1);
    const Tensor written = x.clone();
    written.slice(1, 0, 4, 2).zero_();
    return Tensors{x.gather(1, order),
                   zeros_like(x).scatter_add(1, order % 2, x),
                   written,
                   cumsum(x, 0),
                   cumprod(x, 0),
                   x.var({1}),
                   roll(x, -1, 0),
                   x.unfold(1, 3, 2),
                   atan2(x, x.flip({0})),
                   log1p(x.abs()),
                   expm1(x),
                   order >> 1,
                   tril(x)};
  };
  expect_same(function, {0}, {{3, 5}, {7, 5}});
}

TEST_F(RoundTrip, OfAnImportThatHasBeenTrained) {
  io::save_onnx(path_, nn::Linear(4, 3), {ones({2, 4})},
                {.input_names = {"x"}, .dynamic_dims = {{0}}});
  const io::OnnxModel model = io::load_onnx(path_);
  optim::SGD optimizer(model.parameters(), {.lr = 0.1});
  model({ones({5, 4})})[0].sum().backward();
  optimizer.step();

  io::save_onnx(path_, model, {ones({2, 4})}, {.dynamic_dims = {{0}}});
  const io::OnnxModel again = io::load_onnx(path_);
  EXPECT_THAT(again.input_names(), testing::ElementsAre("x"));
  for (const char* name : {"weight", "bias"}) {
    EXPECT_TRUE(equal(again.state_dict().at(name), model.state_dict().at(name)));
  }
  const Tensor x = randn({7, 4});
  EXPECT_TRUE(allclose(again({x})[0], model({x})[0], {.atol = 1e-5}));
}

}  // namespace
}  // namespace weft
