#pragma once

#include <gmock/gmock.h>
#include <weft/weft.h>

#include <vector>

#include "tests/support/errors.h"

namespace weft {

inline void expect_values(const Tensor& actual, const std::vector<double>& expected) {
  EXPECT_THAT(actual.to_vector<double>(),
              ::testing::Pointwise(::testing::DoubleNear(1e-5), expected));
}

}  // namespace weft
