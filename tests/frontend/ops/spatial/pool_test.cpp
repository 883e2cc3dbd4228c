#include <cmath>
#include <cstdint>
#include <limits>

#include "tests/frontend/ops/spatial/support.h"

namespace weft::test {
namespace {

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

class Pools : public SpatialTest {
 protected:
  template <typename Pool>
  static ValuesAndIndices with_indices(const Pool& pool, const Tensor& input) {
    return run([&](const Tensor& x) { return pool.with_indices(x); }, input);
  }
};
WEFT_IN_EVERY_MODE(Pools);

TEST_P(Pools, CeilModeDropsAWindowThatStartsInThePadding) {
  const nn::MaxPool1d padded(2, {.stride = 2, .padding = 1, .ceil_mode = true});
  const nn::MaxPool1d sparse(1, {.stride = 2, .ceil_mode = true});
  EXPECT_VALUES(run(padded, signal({1, 2, 3, 4, 5, 6, 7})), 1, 3, 5, 7);
  EXPECT_VALUES(run(sparse, signal({1, 2, 3, 4})), 1, 3);
}

TEST_P(Pools, AnAverageNeverCountsWhatCeilModeAdds) {
  const nn::AvgPool1d pool(3, {.stride = 3, .ceil_mode = true});
  EXPECT_VALUES(run(pool, signal({2, 4, 6, 8})), 4, 8);
  EXPECT_VALUES(gradient(pool, signal({2, 4, 6, 8})), 1.0 / 3, 1.0 / 3, 1.0 / 3, 1);
}

TEST_P(Pools, NanWinsAndATieGoesToTheFirst) {
  const nn::MaxPool1d pool(2);
  const Tensor x = signal({1, kNan, -kInf, -kInf});
  const auto [values, indices] = with_indices(pool, x);
  EXPECT_TRUE(std::isnan(values.to_vector<float>().at(0)));
  EXPECT_EQ(values.to_vector<float>().at(1), -kInf);
  EXPECT_VALUES(indices, 1, 2);
  EXPECT_VALUES(gradient(pool, x), 0, 1, 1, 0);
}

TEST_P(Pools, TheLastOfSeveralNansWins) {
  const Tensor x = signal({kNan, kInf, kNan, 1, 2});
  EXPECT_VALUES(with_indices(nn::MaxPool1d(4), x).indices, 2);
  EXPECT_VALUES(with_indices(nn::AdaptiveMaxPool1d(3), x).indices, 0, 2, 4);
}

TEST_P(Pools, SamePaddingNeverWinsOrCounts) {
  const Tensor x = floats({-2, -4, -6, -8}).unsqueeze(1);
  const nn::TfPoolLayerOptions same{.strides = 2, .padding = Padding::Same};
  EXPECT_VALUES(run(nn::TfAvgPool1d(3, same), x), -4, -7);
  EXPECT_VALUES(run(nn::TfMaxPool1d(3, same), x), -2, -6);
  EXPECT_VALUES(run(nn::TfMaxPool1d(3, same), x.to(DType::Int8)), -2, -6);
  const nn::MaxPool1d padded(2, {.padding = 1});
  EXPECT_VALUES(with_indices(padded, signal({-kInf, -kInf})).indices, 0, 1);
}

TEST_P(Pools, OnlyPyTorchsAverageCountsPadding) {
  const Tensor x = signal({1, 2, 3});
  const nn::TfAvgPool1d same(
      3, {.strides = 1, .padding = Padding::Same, .data_format = DataFormat::ChannelsFirst});
  EXPECT_VALUES(run(nn::AvgPool1d(3, {.stride = 1, .padding = 1}), x), 1, 2, 5.0 / 3);
  EXPECT_VALUES(run(same, x), 1.5, 2, 2.5);
}

TEST_P(Pools, AWindowWhollyInThePaddingTakesNoGradient) {
  const nn::MaxPool1d pool(2, {.padding = 1, .dilation = 3});
  const auto [values, indices] = with_indices(pool, signal({1, 2}));
  EXPECT_EQ(values.item<float>(), -kInf);
  EXPECT_VALUES(indices, 2);
  EXPECT_VALUES(gradient(pool, signal({1, 2})), 0, 0);
}

TEST_P(Pools, APositionPastAByteKeepsItsGradient) {
  const Tensor ramp = arange(300.0, here()).reshape({1, 300});
  EXPECT_VALUES(gradient(nn::MaxPool1d(300), ramp).argmax(), 299);
}

TEST_P(Pools, UnpoolGivesEachUseOfAnIndexItsGradient) {
  const nn::MaxPool1d pool(2, {.stride = 1});
  const nn::MaxUnpool1d unpool(2, {.stride = 1});
  const auto there_and_back = [&](const Tensor& x) {
    const auto [values, indices] = pool.with_indices(x);
    return unpool(values, indices, x.shape());
  };
  EXPECT_VALUES(run(there_and_back, signal({1, 5, 2, 3})), 0, 5, 0, 3);
  EXPECT_VALUES(gradient(there_and_back, signal({1, 5, 2, 3})), 0, 2, 0, 1);
}

TEST_P(Pools, UnpoolToAnEmptyOutputIgnoresItsIndices) {
  const Tensor indices = zeros({1, 1}, {.dtype = DType::Int64, .device = device()});
  const auto unpool = [&](const Tensor& x) {
    return nn::MaxUnpool1d(2, {.padding = 1})(x, indices);
  };
  EXPECT_EQ(run(unpool, signal({1})).shape(), Shape({1, 0}));
  EXPECT_VALUES(gradient(unpool, signal({1})), 0);
}

TEST_P(Pools, UnpoolRefusesAnIndexOutsideItsOutput) {
  const Tensor indices = tensor(std::vector<std::int64_t>{2}, here()).unsqueeze(0);
  const auto unpool = [&](const Tensor& x) { return nn::MaxUnpool1d(2)(x, indices); };
  EXPECT_ERROR(run(unpool, signal({1})).to_vector<float>(), "is out of range for an output");
}

using PoolCost = SpatialTest;
WEFT_JITTED_ON_EACH_DEVICE(PoolCost);

TEST_P(PoolCost, AMaximumAndItsPositionAreOneKernel) {
  const Tensor x = ones({2, 4, 16, 16}, here()).requires_grad_();
  const auto pool = jit(nn::MaxPool2d(3, {.stride = 2, .padding = 1}));
  const Tensor y = pool(x);
  EXPECT_EQ(pool.stats().kernels, 1) << pool.explain();
  EXPECT_EQ(pool.stats().peak_bytes, y.numel() * (sizeof(float) + 1)) << pool.explain();
}

}  // namespace
}  // namespace weft::test
