// Judging a hard variant, for which no fixed tolerance is fair.
#pragma once

#include <gtest/gtest.h>

#include "tests/frontend/ops/variants.h"

namespace weft::test {

// Whether the results and gradients are as near to those in float64 as can be asked: within a few
// roundings of their type, and a multiple of what rounding the inputs to float32 would change. So a
// half type passes only if it is computed in float32.
::testing::AssertionResult is_near_float64(const Variant& variant, const Outcome& outcome);

}  // namespace weft::test
