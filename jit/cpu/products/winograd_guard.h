// Holds each output of Winograd's method to the accuracy of its own window.
//
// The transforms mix every pixel of a patch with every tap of a filter, so an output's rounding
// error is in proportion to the *gross size* of its tile,
//
//   the sum over channels of (the sum of |x| over the patch) * (the sum of |w| over the taps),
//
// while the direct method's is in proportion to the sum of |x * w| over the output's own terms. A
// result is accepted when its gross size is finite, and at most a set multiple of a lower bound on
// those terms. Any other is computed again, directly. Forward and in the data gradient, one bound
// serves all the outputs of a tile and a filter: their *floor*,
//
//   the sum over channels of (the least sum of |x| over a window) * (the least |w| of a tap).
//
// Both sums are matrix products like the transformed ones, and are computed as two more of those.
#pragma once

#include <cstdint>

#include "jit/cpu/products/winograd_transform.h"

namespace weft::cpu::winograd {

// What a lower bound is multiplied by, before it is compared with a gross size as the transforms
// scale it. The gross size of uniform data is 36 times its terms. In ResNet-50, trained or not, it
// is typically 2^9 times the floor, and over 2^12 times for under 0.1% of the tiles and filters.
// bfloat16 can allow more, as its larger tiles need, since its own rounding hides more.
constexpr float allowance(DType dtype) {
  return (dtype == DType::BFloat16 ? 0x1p15F : 0x1p12F) * kGrossScale * kGrossScale;
}

// A bit for each of `count` filters whose tile is not accepted. `count` is a multiple of 4, up
// to 64.
std::uint64_t find_rejected(const float* gross, const float* floor, std::int64_t count,
                            DType dtype);

// The direct method for one filter over one tile.
class DirectTile {
 public:
  // Stands in a patch for a pixel outside the image. Its terms are left out.
  static constexpr std::int64_t kOutside = -1;

  DirectTile(std::int64_t tile_side, KernelCache& cache, DType dtype);

  // `filter` is [tap][channel], and `channels` is a whole number of vectors.
  template <typename Element>
  void run(const Element* from, const Offsets& patch, const Element* filter, std::int64_t channels,
           Element* to, const Offsets& pixels) const;

 private:
  KernelFunction function_;
  std::int64_t tile_side_;
};

}  // namespace weft::cpu::winograd
