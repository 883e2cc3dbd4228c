// The means to compare training on two devices.
#pragma once

#include <weft/weft.h>

#include "tests/jit/cuda/device_test.h"
#include "tests/support/trainer.h"

namespace weft::test {

// Sets a setting for as long as it lives.
template <auto get, auto set>
class ScopedSetting {
 public:
  using Value = decltype(get());

  explicit ScopedSetting(Value value) : previous_(get()) { set(value); }
  ~ScopedSetting() { set(previous_); }
  ScopedSetting(const ScopedSetting&) = delete;
  ScopedSetting& operator=(const ScopedSetting&) = delete;

 private:
  Value previous_;
};
using ScopedTf32 = ScopedSetting<tf32_policy, set_tf32_policy>;
using ScopedTuning = ScopedSetting<tuning_enabled, set_tuning_enabled>;

inline constexpr Tf32Policy kStrictFloat32{.convolution = false, .matmul = false};

// Its first matmul is needed last, and so runs on the parallel branch.
inline auto matmuls_side_by_side() {
  return jit([](const Tensor& x, const Tensor& y) {
    const Tensor aside = matmul(x, x);
    return matmul(aside, matmul(matmul(matmul(y, y), y), y));
  });
}

inline double relative_error(const Tensor& actual, const Tensor& expected) {
  return relative_error(actual.to_vector<double>(), expected.to_vector<double>());
}

}  // namespace weft::test
