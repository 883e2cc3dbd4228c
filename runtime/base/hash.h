// 128-bit content hashes, wide enough to stand for what they hash.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace weft {

struct Hash {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  friend auto operator<=>(const Hash&, const Hash&) = default;
};

Hash hash_bytes(const void* data, std::size_t size);
inline Hash hash_text(std::string_view text) { return hash_bytes(text.data(), text.size()); }

// 32 hexadecimal digits.
std::string to_string(Hash hash);

}  // namespace weft

template <>
struct std::hash<weft::Hash> {
  std::size_t operator()(const weft::Hash& value) const noexcept { return value.low; }
};
