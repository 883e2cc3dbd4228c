#include <weft/nn/upsample.h>

#include <cstddef>

#include "tests/frontend/ops/spatial/support.h"

namespace weft::test {
namespace {

using enum InterpolationMode;

using Interpolate = SpatialTest;
WEFT_IN_EVERY_MODE(Interpolate);

TEST_P(Interpolate, AScaleFactorPlacesTheResultsUnlessItIsRecomputed) {
  const Tensor x = signal({0, 1, 2}).unsqueeze(0);
  InterpolateOptions options{.scale_factor = 0.8, .mode = Linear};
  EXPECT_VALUES(run(nn::Upsample(options), x), 0.125, 1.375);
  options.recompute_scale_factor = true;
  EXPECT_VALUES(run(nn::Upsample(options), x), 0.25, 1.75);
}

TEST_P(Interpolate, BytesAreRoundedAndNeverWrap) {
  const Tensor edge = floats({0, 255}).reshape({1, 1, 1, 2}).to(DType::UInt8);
  EXPECT_VALUES(run(nn::Upsample({.size = {1, 4}, .mode = Bicubic}), edge), 0, 58, 197, 255);
}

using ResizingCost = SpatialTest;
WEFT_JITTED_ON_EACH_DEVICE(ResizingCost);

TEST_P(ResizingCost, MemoryDoesNotGrowWithTheInput) {
  for (const InterpolationMode mode : {Nearest, Bilinear, Bicubic}) {
    const auto shrink = jit(nn::Upsample({.size = 9, .mode = mode}));
    shrink(ones({1, 2, 64, 64}, here()));
    const std::size_t bytes = shrink.stats().peak_bytes;
    shrink(ones({1, 2, 256, 256}, here()));
    EXPECT_EQ(shrink.stats().peak_bytes, bytes) << shrink.explain();
  }
}

TEST_P(ResizingCost, DoublingIsOneKernelEachWay) {
  const Tensor x = ones({1, 2, 8, 8}, here()).requires_grad_();
  const auto twice = jit(nn::Upsample({.scale_factor = 2}));
  twice(x).backward(ones({1, 2, 16, 16}, here()));
  EXPECT_EQ(twice.stats().kernels, 1);
  EXPECT_EQ(twice.stats().backward_kernels, 1);
  EXPECT_VALUES(x.grad().mean(), 4);
}

}  // namespace
}  // namespace weft::test
