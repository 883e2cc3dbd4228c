#pragma once

#include <gtest/gtest.h>
#include <weft/weft.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "jit/executors.h"
#include "tracer/recording/compiled.h"

namespace weft::test {

// Runs ops on the reference interpreter until it goes out of scope.
class Interpreting {
 public:
  Interpreting() { trace::install_executor(compiler::interpreting_executor()); }
  ~Interpreting() {
    trace::install_executor(previous_ ? *previous_ : compiler::compiling_executor());
  }
  Interpreting(const Interpreting&) = delete;
  Interpreting& operator=(const Interpreting&) = delete;

 private:
  ir::Executor* previous_ = trace::installed_executor();
};

// `tolerance` is relative, and absolute below 1. NaN matches NaN.
inline ::testing::AssertionResult has_values(const Tensor& tensor,
                                             const std::vector<double>& expected,
                                             double tolerance = 1e-6) {
  const std::vector<double> actual = tensor.to_vector<double>();
  const auto matches = [&](double a, double b) {
    if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
    return std::abs(a - b) <= tolerance * std::max(std::abs(b), 1.0);
  };
  if (std::ranges::equal(actual, expected, matches)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "got " << ::testing::PrintToString(actual)
                                       << ", expected " << ::testing::PrintToString(expected);
}

}  // namespace weft::test
