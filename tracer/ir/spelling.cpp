#include "tracer/ir/spelling.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/base/check.h"

namespace weft::ir {

std::string real_text(double real) {
  std::string text = format_text("{}", real);
  const std::uint64_t fraction = std::bit_cast<std::uint64_t>(real) & kFractionBits;
  if (std::isnan(real) && fraction != kUsualNanFraction) text += format_text(".{:x}", fraction);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

std::string string_text(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      out += {'\\', c};
    } else if (c == '\n') {
      out += "\\n";
    } else if (c >= ' ' && c <= '~') {
      out += c;
    } else {
      out += format_text("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return out + '"';
}

std::string name_text(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, is_word_letter) ? std::string(name)
                                                                    : string_text(name);
}

}  // namespace weft::ir
