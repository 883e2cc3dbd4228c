#pragma once

#include "runtime/check.h"

namespace weft::ops {

inline void expect_fraction(const char* op, const char* name, double value) {
  if (!(value >= 0 && value <= 1)) fail("{}: {} must be from 0 to 1, but is {}", op, name, value);
}

}  // namespace weft::ops
