// Numbers from text, whatever the locale.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>
#include <system_error>

namespace weft {

// Nothing unless all of `text` is one number that fits a T. An integer may be given its base.
template <typename T, typename... Base>
std::optional<T> parse_number(std::string_view text, Base... base) {
  T value{};
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value, base...);
  return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(value) : std::nullopt;
}

// Reads "1048576", "1024K", "1M" or "2G", in powers of 1024. An Error starts with `setting`.
std::int64_t parse_byte_count(std::string_view setting, std::string_view text);

}  // namespace weft
