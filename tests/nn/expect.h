#pragma once

#include <gmock/gmock.h>
#include <weft/weft.h>

#include <string>
#include <vector>

namespace weft {

inline void expect_values(const Tensor& actual, const std::vector<double>& expected) {
  EXPECT_THAT(actual.to_vector<double>(),
              ::testing::Pointwise(::testing::DoubleNear(1e-5), expected));
}

template <typename Body>
void expect_error(const Body& body, const std::string& cause) {
  EXPECT_THAT(body, ::testing::ThrowsMessage<Error>(::testing::HasSubstr(cause)));
}

}  // namespace weft
