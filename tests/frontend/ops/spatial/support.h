#pragma once

#include <gtest/gtest.h>
#include <weft/weft.h>

#include <vector>

#include "tests/frontend/modes.h"

namespace weft::test {

class SpatialTest : public ModeTest {
 protected:
  // [1, length]: one channel, no batch.
  static Tensor signal(const std::vector<float>& values) { return floats(values).unsqueeze(0); }

  // In the test's mode.
  template <typename Function>
  static auto run(const Function& function, const Tensor& input) {
    return jit([&] { return function(input); })();
  }

  // Of the sum of the result.
  template <typename Function>
  static Tensor gradient(const Function& function, const Tensor& input) {
    const Tensor x = input.detach().requires_grad_();
    jit([&] { function(x).sum().backward(); })();
    return x.grad();
  }
};

}  // namespace weft::test
