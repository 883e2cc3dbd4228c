// The statements that random programs of changing sizes are made of.
#pragma once

#include <span>

#include "tests/frontend/transforms/sized_programs/scope.h"

namespace weft::test {

// Code as a user would write it, which reads its sizes from its operand. It throws Error for an
// operand that it does not suit.
struct Operation {
  const char* text;
  Tensor (*run)(Scope& s, const Tensor& x);
  // Whether a rounding error in `x` may change its result or gradient by much. It is then for
  // float64 only.
  bool has_kinks = false;
};

// These ignore their operand.
std::span<const Operation> sources();
std::span<const Operation> operations();

}  // namespace weft::test
