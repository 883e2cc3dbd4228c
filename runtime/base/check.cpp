#include "runtime/base/check.h"

#include <fmt/format.h>

namespace weft {

std::string vformat_text(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

void fail_internal(std::string_view what, std::source_location at) {
  throw InternalError(
      format_text("internal error in Weft, at {}:{}: {}", at.file_name(), at.line(), what));
}

}  // namespace weft
