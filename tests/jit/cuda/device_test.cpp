#include "tests/jit/cuda/device_test.h"

#include <cmath>
#include <limits>
#include <string>
#include <vector>

namespace weft::test {

testing::AssertionResult violated(std::string_view text) {
  const std::vector<std::string> violations = sim::take_violations();
  if (violations.empty()) return testing::AssertionFailure() << "no rule was broken";
  if (violations.front().find(text) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the violation is: " << violations.front();
}

double relative_error(std::span<const double> actual, std::span<const double> expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size()) return kInfinity;
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    difference += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    size += expected[i] * expected[i];
  }
  if (std::isnan(difference)) return kInfinity;
  return difference == 0 ? 0 : std::sqrt(difference / size);
}

}  // namespace weft::test
