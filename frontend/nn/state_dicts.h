// What the things with a state_dict() share.
#pragma once

#include <weft/module.h>
#include <weft/state_dict.h>

#include <string>
#include <string_view>
#include <vector>

namespace weft::detail {

// A float64 scalar, which holds `value` exactly.
Tensor real_entry(double value);

// How a state differs from the names and shapes that were expected.
struct Misfits {
  // A sentence for each entry of another shape.
  std::vector<std::string> misshapen;
  // Both are sorted.
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;

  // A few of each kind, and the prefix that explains them if one does, as lines that follow an
  // error's first. Empty if there are none.
  std::string text() const;
  std::string misshapen_text() const;
};

Misfits compare_entries(const StateDict& state, const StateDict& expected);

// The names that `state` and a module's `own` tensors do not share. Throws, in the name of `owner`,
// if a shape differs, or if there are any such names and it is `strict`.
nn::IncompatibleKeys pair_with_module(std::string_view owner, const StateDict& state,
                                      const StateDict& own, bool strict);

// Throws, in the name of `owner`, unless `state` has exactly the names and shapes of `expected`.
void check_entries(std::string_view owner, const StateDict& state, const StateDict& expected);

// Throws, likewise, unless the entry `name` holds only integers that a count can be.
void check_count(std::string_view owner, const StateDict& state, const std::string& name);

// The entries whose names start with `prefix`, without it.
StateDict entries_under(const StateDict& whole, const std::string& prefix);

}  // namespace weft::detail
