// Checking that the numbers given to an op fit the dtype that it works in. Each check gives its
// number back, or throws an error that names the op, the number and the dtype.
#pragma once

#include <weft/tensor.h>

#include <string_view>

#include "runtime/types/number.h"

namespace weft::ops {

[[noreturn]] void refuse_number(std::string_view op, Number value, DType dtype);

// For an op that is right for any number. An integer beyond int64 becomes a real.
Scalar as_any_number(std::string_view op, Scalar value, DType dtype);

// For a number that becomes an element of `dtype`, or a bound on one.
Scalar as_element(std::string_view op, Scalar value, DType dtype);
// The same, for the dtype of `tensor`. An undefined one is left for dispatch to refuse.
Scalar as_element(std::string_view op, Scalar value, const Tensor& tensor);

// A tensor with no dimensions takes the dtype of the others, as a number does. This records a check
// of one that the op narrows. Integers must stay in the range of `dtype`, or, if `wraps`, have no
// more bits. What becomes float16 must stay finite, unless it stays `exact` in float32.
struct Narrowing {
  bool wraps = false;
  bool exact = false;
};
void check_narrowing(std::string_view op, const Tensor& value, DType dtype, Narrowing how = {});

// For an operand of arithmetic whose result is of `dtype`. Beside a half type it stays in float32.
Scalar as_operand(std::string_view op, Scalar value, DType dtype);

// The same, for sums, products and bitwise ops, which come out right on an integer that has
// wrapped. It may then have either sign, so that uint8 can take `+ -1` or `& ~1`, but no more bits
// than the type, and no fraction.
Scalar as_wrapping_operand(std::string_view op, Scalar value, DType dtype);

// The least and the greatest value of a real type that lie in a range.
struct Extremes {
  double least;
  double greatest;
};

// For the range from `low` to `high`, which ascend. Throws if no value is in it, except that a
// range of one point is rounded.
Extremes values_between(std::string_view op, DType dtype, double low, double high,
                        bool includes_high);

}  // namespace weft::ops
