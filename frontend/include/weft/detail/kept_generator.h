/// @file
/// A guard for code that must not move the random generator on. It is not for direct use.
#pragma once

#include <weft/random.h>

#pragma GCC visibility push(default)
namespace weft::detail {

/// When it is destroyed, it puts the generator back as it was when it was made.
class KeptGenerator {
 public:
  KeptGenerator() = default;
  ~KeptGenerator() { set_rng_state(state_); }
  KeptGenerator(const KeptGenerator&) = delete;
  KeptGenerator& operator=(const KeptGenerator&) = delete;

 private:
  RngState state_ = get_rng_state();
};

}  // namespace weft::detail
#pragma GCC visibility pop
