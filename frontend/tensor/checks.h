// Checking the options and arguments that users give.
#pragma once

#include <weft/tensor.h>

#include <string_view>
#include <type_traits>

#include "runtime/base/check.h"

namespace weft::detail {

// Each throws, in the name of `owner`, unless the option `name` is as it says. NaN never is.

inline void check_fraction(std::string_view owner, std::string_view name, double value) {
  if (!(value >= 0 && value <= 1))
    fail("{}: {} must be from 0 to 1, but is {}", owner, name, value);
}

template <typename Number>
void check_at_least(std::string_view owner, std::string_view name, Number value,
                    std::type_identity_t<Number> least) {
  if (!(value >= least)) fail("{}: {} must be at least {}, not {}", owner, name, least, value);
}

// For an op that also takes a quantised weight.
inline void check_has_wide_weight(std::string_view owner, const Tensor& weight) {
  if (weight.defined()) return;
  fail("{}: weight is an undefined tensor; for a layer that is quantised, pass *layer.quantized",
       owner);
}

}  // namespace weft::detail
