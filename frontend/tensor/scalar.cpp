#include <weft/scalar.h>

#include <string>

#include "runtime/base/check.h"

namespace weft {

void Scalar::refuse(bool real, bool is_signed, std::size_t bytes) const {
  std::string number = format_text("{}", real_);
  if (!is_floating_point()) {
    number =
        real_ < 0 ? std::to_string(integer_) : std::to_string(static_cast<std::uint64_t>(integer_));
  }
  const char* const integer = is_signed ? "int" : "uint";
  fail("Scalar::to: {} does not fit {}{}", number, real ? "float" : integer, 8 * bytes);
}

}  // namespace weft
