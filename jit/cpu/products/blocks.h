// Cutting work, and a workspace, into pieces.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime/base/arithmetic.h"
#include "runtime/memory/memory.h"

namespace weft::cpu {

// The bits of a bfloat16.
using Half = std::uint16_t;

inline constexpr std::int64_t kFloatBytes = sizeof(float);
inline constexpr std::int64_t kLineFloats = 16;

// The multiple of `unit` that cuts `extent` most evenly into blocks of at most about `limit`.
constexpr std::int64_t even_block(std::int64_t extent, std::int64_t limit, std::int64_t unit) {
  return round_up(divide_up(extent, divide_up(extent, std::max(limit / unit, {1}) * unit)), unit);
}

struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  // At most `count` of this range, from `first` on.
  Range block(std::int64_t first, std::int64_t count) const {
    return {first, std::min(end, first + count)};
  }
  // One of `parts` nearly equal pieces, cut at multiples of `unit` from the beginning.
  Range part(std::int64_t index, std::int64_t parts, std::int64_t unit = 1) const {
    const std::int64_t units = divide_up(size(), unit);
    return {std::min(end, begin + units * index / parts * unit),
            std::min(end, begin + units * (index + 1) / parts * unit)};
  }

  friend bool operator==(const Range&, const Range&) = default;
};

// Lays arrays of floats out one after another.
class WorkspaceLayout {
 public:
  // `copies` arrays of equal size.
  struct Region {
    std::int64_t offset = 0;
    std::int64_t stride = 0;

    float* in(void* workspace, std::int64_t copy = 0) const {
      return static_cast<float*>(workspace) + offset + copy * stride;
    }
  };

  Region add(std::int64_t floats, std::int64_t copies = 1) {
    const Region region{floats_, round_up(floats, kBufferAlignment / kFloatBytes)};
    floats_ += region.stride * copies;
    return region;
  }

  std::size_t bytes() const { return static_cast<std::size_t>(floats_ * kFloatBytes); }

 private:
  std::int64_t floats_ = 0;
};

// The offset, in elements, that leads from `base` to `to`, which may be in another array.
template <typename Element>
std::int64_t offset_to(const Element* base, const void* to) {
  return (reinterpret_cast<std::intptr_t>(to) - reinterpret_cast<std::intptr_t>(base)) /
         static_cast<std::int64_t>(sizeof(Element));
}

}  // namespace weft::cpu
