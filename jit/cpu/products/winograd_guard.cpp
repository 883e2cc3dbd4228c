#include "jit/cpu/products/winograd_guard.h"

#include <xmmintrin.h>

#include <array>
#include <vector>

#include "jit/cpu/products/routine_builder.h"
#include "runtime/base/check.h"

namespace weft::cpu::winograd {
namespace {

using loop::Id;

// The kernel keeps a vector of sums for each output of a square of this side, in registers.
constexpr std::int64_t kSide = kSmallestTile;
constexpr std::int64_t kPatchSide = patch_side(kSide);

loop::Kernel write_direct_kernel(const std::string& name, int lanes, DType dtype) {
  RoutineBuilder code(name);
  const int from = code.input(dtype, "from");
  const int patch = code.table("patch");
  const int filter = code.input(dtype, "filter");
  const Id channels = code.number("channels");
  const int to = code.output(dtype, "to");
  const auto load = [&](int array, Id offset) {
    return code.convert(code.load(array, offset, lanes, {}), DType::Float32);
  };

  std::vector<Id> sums(kSide * kSide);
  for (Id& sum : sums) sum = code.variable(code.zeros(DType::Float32, lanes));
  code.loop(code.index(0), channels, code.index(lanes), 0, [&](Id channel) {
    std::array<Id, kTaps> weights{};
    for (std::int64_t tap = 0; tap < kTaps; ++tap)
      weights[tap] = load(filter, code.add(code.mul(channels, code.index(tap)), channel));
    for (std::int64_t pixel = 0; pixel < kPatchSide * kPatchSide; ++pixel) {
      const Id offset = code.load(patch, code.index(pixel), 1, {});
      code.when(code.less(code.index(DirectTile::kOutside), offset), [&] {
        const Id x = load(from, code.add(offset, channel));
        for (std::int64_t tap = 0; tap < kTaps; ++tap) {
          const std::int64_t row = pixel / kPatchSide - tap / kWindow;
          const std::int64_t column = pixel % kPatchSide - tap % kWindow;
          if (row < 0 || row >= kSide || column < 0 || column >= kSide) continue;
          const Id sum = sums[row * kSide + column];
          code.assign(sum, code.add(code.read(sum), code.mul(x, weights[tap])));
        }
      });
    }
  });
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
    // Routines round to bfloat16 only in whole vectors.
    const Id sum = code.convert(code.splat(code.sum_of_lanes(code.read(sums[i])), lanes), dtype);
    code.store(to, code.index(i), code.extract(sum, 0, 1), {});
  }
  return std::move(code).finish();
}

}  // namespace

std::uint64_t find_rejected(const float* gross, const float* floor, std::int64_t count,
                            DType dtype) {
  const __m128 factor = _mm_set1_ps(allowance(dtype));
  std::uint64_t rejected = 0;
  for (std::int64_t i = 0; i < count; i += 4) {
    // An infinite gross size leaves minus infinity, or NaN.
    const __m128 margin = _mm_loadu_ps(floor + i) * factor - _mm_loadu_ps(gross + i);
    rejected |= static_cast<std::uint64_t>(_mm_movemask_ps(_mm_cmpnge_ps(margin, _mm_setzero_ps())))
                << i;
  }
  return rejected;
}

DirectTile::DirectTile(std::int64_t tile_side, KernelCache& cache, DType dtype)
    : tile_side_(tile_side) {
  const std::string name = format_text("winograd_direct_{}", dtype);
  function_ = cache.routine(
      name, [&] { return write_direct_kernel(name, cache.processor().float_lanes(), dtype); });
}

template <typename Element>
void DirectTile::run(const Element* from, const Offsets& patch, const Element* filter,
                     std::int64_t channels, Element* to, const Offsets& pixels) const {
  std::array<std::int64_t, kPatchSide * kPatchSide> part{};
  std::array<Element, kSide * kSide> sums{};
  // A larger tile is covered by squares that overlap at its far edges.
  for (std::int64_t next_top = 0; next_top < tile_side_; next_top += kSide) {
    for (std::int64_t next_left = 0; next_left < tile_side_; next_left += kSide) {
      const std::int64_t top = std::min(next_top, tile_side_ - kSide);
      const std::int64_t left = std::min(next_left, tile_side_ - kSide);
      for (std::int64_t row = 0; row < kPatchSide; ++row) {
        std::copy_n(&patch[(top + row) * patch_side(tile_side_) + left], kPatchSide,
                    &part[row * kPatchSide]);
      }
      call_routine(function_, 1, from, part.data(), filter, channels, sums.data());
      for (std::int64_t i = 0; i < kSide * kSide; ++i) {
        const std::int64_t pixel = pixels[(top + i / kSide) * tile_side_ + left + i % kSide];
        if (pixel != kOutside) to[pixel] = sums[i];
      }
    }
  }
}

template void DirectTile::run(const float*, const Offsets&, const float*, std::int64_t, float*,
                              const Offsets&) const;
template void DirectTile::run(const Half*, const Offsets&, const Half*, std::int64_t, Half*,
                              const Offsets&) const;

}  // namespace weft::cpu::winograd
