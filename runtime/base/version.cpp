#include <weft/version.h>

namespace weft {

std::string version() {
  return std::to_string(WEFT_VERSION_MAJOR) + '.' + std::to_string(WEFT_VERSION_MINOR) + '.' +
         std::to_string(WEFT_VERSION_PATCH);
}

}  // namespace weft
