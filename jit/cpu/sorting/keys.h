// Elements of any dtype as unsigned integers that have their order.
#pragma once

#include <weft/dtype.h>

#include <cstdint>
#include <span>

namespace weft::cpu {

struct KeyOrder {
  DType dtype;
  bool descending;
  bool nan_is_lowest;  // Or else highest, before `descending` turns the order round.
};

// Reads elements that are `stride` apart. Both zeros have one key, and so do all NaNs. Keys have 8
// bytes for elements that do, and 4 for the rest.
void make_keys(const KeyOrder& order, const void* elements, std::int64_t stride,
               std::span<std::uint32_t> keys);
void make_keys(const KeyOrder& order, const void* elements, std::int64_t stride,
               std::span<std::uint64_t> keys);

}  // namespace weft::cpu
