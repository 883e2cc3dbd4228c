// Amounts and lists, as reports word them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace weft {

// "1.5 KiB".
std::string in_units(std::size_t bytes);
// "1 kernel", "2 kernels".
std::string counted(std::int64_t count, std::string_view noun);
// "add, relu".
std::string listed(std::span<const std::string> items);
// The same, but of a long list only the start: "a, b, c and 97 more".
std::string some_of(std::span<const std::string> items);
// In quotes, as a label that Graphviz shows as it is.
std::string dot_string(std::string_view text);

}  // namespace weft
