#pragma once

#include <string_view>

namespace weft::ir {

// A copy of `name` that is never freed, as a node's origin must be. Equal names share one.
std::string_view lasting_origin(std::string_view name);

// Whether it names the backward op of a derivative, as "linear_backward" does.
inline bool is_backward(std::string_view origin) { return origin.ends_with("_backward"); }

}  // namespace weft::ir
