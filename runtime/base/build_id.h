#pragma once

#include <string>

namespace weft {

// The linker's hash of the shared library or program that holds Weft, in hexadecimal. Empty if it
// was linked without --build-id.
const std::string& build_id();

}  // namespace weft
