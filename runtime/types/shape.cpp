#include <fmt/ranges.h>
#include <weft/shape.h>

#include <ostream>

namespace weft {

std::string to_string(const IntegerList& list) {
  return fmt::format("[{}]", fmt::join(list.begin(), list.end(), ", "));
}

std::ostream& operator<<(std::ostream& out, const IntegerList& list) {
  return out << to_string(list);
}

}  // namespace weft
