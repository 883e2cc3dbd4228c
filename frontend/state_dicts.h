// What the things with a state_dict() share.
#pragma once

#include <weft/state_dict.h>

#include <string>
#include <string_view>

namespace weft::detail {

// A float64 scalar, which holds `value` exactly.
Tensor real_entry(double value);

// Throws, in the name of `owner`, unless `state` has exactly the names and shapes of `expected`.
// The error lists every difference.
void check_entries(std::string_view owner, const StateDict& state, const StateDict& expected);

// Adds each of `part` to `whole`, with `prefix` in front of its name.
void add_with_prefix(StateDict& whole, const std::string& prefix, const StateDict& part);

// The entries whose names start with `prefix`, without it.
StateDict entries_under(const StateDict& whole, const std::string& prefix);

}  // namespace weft::detail
