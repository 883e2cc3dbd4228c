// Cutting work, and a workspace, into pieces.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "runtime/base/arithmetic.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/memory/memory.h"

namespace weft::cpu {

// The bits of a float16 or a bfloat16.
using Half = std::uint16_t;

inline constexpr std::int64_t kFloatBytes = sizeof(float);
inline constexpr std::int64_t kLineBytes = 64;
inline constexpr std::int64_t kLineFloats = kLineBytes / kFloatBytes;

// Times, in float32 multiply-adds, of which a core with AVX-512 does 32 a cycle. Bringing an
// element from memory takes about half a cycle that is not hidden, and waking the pool about 2 us.
inline constexpr double kElementCost = 16;
inline constexpr double kWakeCost = 200'000;

// How many of `threads` to share work among, so that each has more to do than it takes to wake.
constexpr std::int64_t workers_for(double cost, std::int64_t threads) {
  return static_cast<std::int64_t>(std::clamp(cost / kWakeCost, 1.0, static_cast<double>(threads)));
}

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

// Calls `body` on a part of `items` for each thread that a pass over their `elements` is worth
// waking.
template <typename Body>
void share_pass(std::int64_t items, std::int64_t elements, const Body& body) {
  const std::int64_t workers =
      workers_for(kElementCost * static_cast<double>(elements), team_size());
  parallel_ranges(workers, [&](std::int64_t begin, std::int64_t end) {
    body(Range{items * begin / workers, items * end / workers});
  });
}

// `items` counts through a table that has `row_length` of them in each row. Calls
// `visit(row, columns)` on its pieces, each within one row and at most `longest`.
template <typename Visit>
void for_each_piece(Range items, std::int64_t row_length, std::int64_t longest,
                    const Visit& visit) {
  while (!items.empty()) {
    const Range columns =
        Range{0, row_length}.block(items.begin % row_length, std::min(longest, items.size()));
    visit(items.begin / row_length, columns);
    items.begin += columns.size();
  }
}

// Lays arrays out one after another.
class WorkspaceLayout {
 public:
  // `copies` arrays of equal size, counted in floats.
  struct Region {
    std::int64_t offset = 0;
    std::int64_t stride = 0;

    float* in(void* workspace, std::int64_t copy = 0) const {
      return static_cast<float*>(workspace) + offset + copy * stride;
    }
    std::byte* bytes_in(void* workspace, std::int64_t copy = 0) const {
      return reinterpret_cast<std::byte*>(in(workspace, copy));
    }
    std::int64_t stride_bytes() const { return stride * kFloatBytes; }
  };

  Region add(std::int64_t floats, std::int64_t copies = 1) {
    const Region region{floats_, round_up(floats, kBufferAlignment / kFloatBytes)};
    floats_ += region.stride * copies;
    return region;
  }

  Region add_bytes(std::int64_t bytes, std::int64_t copies = 1) {
    return add(divide_up(bytes, kFloatBytes), copies);
  }

  std::size_t bytes() const { return static_cast<std::size_t>(floats_ * kFloatBytes); }

 private:
  std::int64_t floats_ = 0;
};

// An address that need not lie in any array, and from which only offsets that lead into one are
// used.
inline void* shifted(const void* address, std::int64_t bytes) {
  return std::bit_cast<void*>(std::bit_cast<std::intptr_t>(address) + bytes);
}

// The offset, in elements, that leads from `base` to `to`, which may be in another array.
inline std::int64_t offset_to(const void* base, const void* to, std::int64_t element_bytes) {
  return (reinterpret_cast<std::intptr_t>(to) - reinterpret_cast<std::intptr_t>(base)) /
         element_bytes;
}
template <typename Element>
std::int64_t offset_to(const Element* base, const void* to) {
  return offset_to(base, to, sizeof(Element));
}

}  // namespace weft::cpu
