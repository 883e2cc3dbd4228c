#pragma once

#include <string_view>

namespace weft::ir {

// A copy of `name` that is never freed, as a node's origin must be. Equal names share one.
std::string_view lasting_origin(std::string_view name);

}  // namespace weft::ir
