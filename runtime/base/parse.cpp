#include "runtime/base/parse.h"

#include <limits>

#include "runtime/base/check.h"

namespace weft {

std::int64_t parse_byte_count(std::string_view setting, std::string_view text) {
  const std::size_t suffix = text.empty() ? text.npos : std::string_view("KMG").find(text.back());
  const std::size_t shift = suffix == text.npos ? 0 : 10 * (suffix + 1);
  const std::string_view digits = text.substr(0, text.size() - (shift == 0 ? 0 : 1));
  const std::int64_t count = parse_number<std::int64_t>(digits).value_or(-1);
  if (count < 0 || count > std::numeric_limits<std::int64_t>::max() >> shift) {
    fail("{}: expected a number of bytes, such as 1000000, 500M or 2G, but got {:?}", setting,
         text);
  }
  return count << shift;
}

}  // namespace weft
