// Reading the fields of a binary file that may end anywhere.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace weft::io {

using Bytes = std::span<const std::uint8_t>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// As much of the range as there is.
inline Bytes slice(Bytes bytes, std::uint64_t offset, std::uint64_t count = UINT64_MAX) {
  bytes = bytes.subspan(std::min(offset, bytes.size()));
  return bytes.first(std::min(count, bytes.size()));
}

// The unsigned integer of up to 4 bytes at `offset`, or 0 if it passes the end.
inline std::uint32_t number_at(Bytes bytes, std::uint64_t offset, std::size_t size,
                               std::endian order = std::endian::little) {
  const Bytes field = slice(bytes, offset, size);
  if (field.size() < size) return 0;
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < size; ++i) {
    value = value << 8 | field[order == std::endian::big ? i : size - 1 - i];
  }
  return value;
}

}  // namespace weft::io
