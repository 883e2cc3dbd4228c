// The ways in which a statement of a random program fails, and in which that is caught.
#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <functional>
#include <string>

#include "tests/frontend/transforms/programs/statements.h"

namespace weft::test {

enum class IndexSource : std::uint8_t { Given, FromIntegers, FromReals };
inline constexpr std::int64_t kIndexSources = 3;

// An index of one element, which is out of range unless `value` is `good`.
struct SomeIndex {
  std::int64_t good;
  std::int64_t value;
  IndexSource source;

  // One that comes from reals depends on `indexed`, so only its program can know it.
  Tensor tensor(const Tensor& indexed) const;
  std::string text(const std::string& indexed) const;
};

Step shape_error();
Step lack_of_memory();
// These two break the trace first, since a program that is not compiled fails at its first op.
Step refused_compile();
Step failed_compile(bool caught);

// Runs `work`, and fails unless it throws an Error that contains `error`, or nothing if that is
// empty. Any other exception passes through.
void expect_error(const std::string& error, const std::function<void()>& work);

// `step` in a try block of its own, whose handler must run exactly if the step fails.
Step with_handler(Step step);
// `step`, as one that comes after a failure.
Step in_vain(Step step);

}  // namespace weft::test
