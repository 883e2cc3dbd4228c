#include <weft/shape.h>

#include <ostream>
#include <string>

namespace weft {

std::string to_string(const IntegerList& list) {
  std::string text;
  for (const std::int64_t item : list) text += (text.empty() ? "" : ", ") + std::to_string(item);
  return "[" + text + "]";
}

std::ostream& operator<<(std::ostream& out, const IntegerList& list) {
  return out << to_string(list);
}

}  // namespace weft
