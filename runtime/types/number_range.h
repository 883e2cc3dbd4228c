// Which numbers a dtype can hold.
#pragma once

#include "runtime/types/number.h"

namespace weft {

// Not bool.
constexpr bool is_integer(DType dtype) { return !is_floating_point(dtype) && dtype != DType::Bool; }

// Whether converting `value` does no worse than round it, or drop its fraction. So a finite number
// does not become infinite, and an integer does not wrap. Any number is true or false as a bool.
bool fits(DType dtype, Number value);

// The rest take a real type.

// The neighbour above or below `value`, which is one of the type's own and not NaN.
double next_up(DType dtype, double value);
double next_down(DType dtype, double value);

double largest_finite(DType dtype);

}  // namespace weft
