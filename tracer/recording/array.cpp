#include "tracer/recording/array.h"

#include <tuple>

#include "runtime/base/check.h"

namespace weft::trace {

void Array::set_range(const ValueRange& range) const {
  auto made = std::make_unique<const ValueRange>(range);
  const ValueRange* none = nullptr;
  if (range_.compare_exchange_strong(none, made.get())) std::ignore = made.release();
}

void Array::fail_for_lack_of_value() const {
  try {
    std::rethrow_exception(failure_);
  } catch (const std::exception& cause) {
    fail("a tensor ({} on {}) has no value, because the call that was to compute it failed: {}",
         type_, device_, cause.what());
  }
}

}  // namespace weft::trace
