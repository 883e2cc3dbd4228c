// How the IR's text spells numbers, strings and names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::ir {

// A NaN with any other fraction than the usual one is written with it.
inline constexpr std::uint64_t kFractionBits = (std::uint64_t{1} << 52) - 1;
inline constexpr std::uint64_t kUsualNanFraction = std::uint64_t{1} << 51;

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

inline bool is_word_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' || c == '.' ||
         c == '+' || c == '-';
}

// The shortest text that reads back with the same bits, and never as an integer.
std::string real_text(double real);
// In quotes, and all printable ASCII.
std::string string_text(std::string_view text);
// As it is, if it is one word, and otherwise quoted.
std::string name_text(std::string_view name);

}  // namespace weft::ir
