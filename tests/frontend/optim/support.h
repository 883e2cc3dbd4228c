// What the tests of training share.
#pragma once

#include <gtest/gtest.h>
#include <weft/weft.h>

#include <cstdint>
#include <vector>

#include "tests/frontend/modes.h"

namespace weft::test {

// The values now, on the host.
inline StateDict snapshot(const StateDict& state) {
  StateDict copy;
  for (const auto& [name, held] : state) {
    copy[name] = tensor(held.to_vector<double>()).reshape(held.shape());
  }
  return copy;
}

inline testing::AssertionResult same_state(const StateDict& actual, const StateDict& expected) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the names differ";
  for (const auto& [name, held] : expected) {
    if (!actual.contains(name) || actual.at(name).to_vector<double>() != held.to_vector<double>()) {
      return testing::AssertionFailure() << name << " differs";
    }
  }
  return testing::AssertionSuccess();
}

// Leaves of many shapes, odd and single ones too, each with a gradient of ones.
inline std::vector<Tensor> many_parameters(std::int64_t count, Device device) {
  std::vector<Tensor> parameters;
  for (std::int64_t i = 1; i <= count; ++i) {
    const Shape shape = i % 9 == 0 ? Shape{1} : i % 2 == 0 ? Shape{i, 4} : Shape{i + 2};
    const std::vector<float> values(shape.numel(), 1);
    const auto made = [&] {
      return from_host(values.data(), shape, DType::Float32, {.device = device});
    };
    parameters.push_back(made().requires_grad_());
    parameters.back().set_grad(made());
  }
  return parameters;
}

}  // namespace weft::test
