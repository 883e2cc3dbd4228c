#include "runtime/base/wording.h"

#include <array>

#include "runtime/base/check.h"

namespace weft {

std::string in_units(std::size_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return format_text("{:.{}f} {}", amount, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string counted(std::int64_t count, std::string_view noun) {
  return format_text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string listed(std::span<const std::string> items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

std::string some_of(std::span<const std::string> items) {
  constexpr std::size_t kAllShownUpTo = 10;
  constexpr std::size_t kShown = 5;
  if (items.size() <= kAllShownUpTo) return listed(items);
  return format_text("{} and {} more", listed(items.first(kShown)), items.size() - kShown);
}

std::string dot_string(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    if (c == '\n') {
      result += "\\n";
    } else if (c == '&') {
      result += "&amp;";
    } else {
      result += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return result + '"';
}

}  // namespace weft
