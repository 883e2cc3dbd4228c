#include "tracer/recording/array.h"

#include <tuple>

#include "runtime/base/check.h"

namespace weft::trace {

Array::Array(ir::TensorType type, Device device, Layout layout, const char* reason)
    : type_(std::move(type)),
      device_(device),
      unset_(true),
      storage_{nullptr, std::move(layout)},
      failure_(std::make_exception_ptr(Error(reason))) {}

std::shared_ptr<Array> Array::make_unset(const ir::TensorType& type, Device device, Layout layout,
                                         const char* reason) {
  return std::shared_ptr<Array>(new Array(type, device, std::move(layout), reason));
}

void Array::set_range(const ValueRange& range) const {
  auto made = std::make_unique<const ValueRange>(range);
  const ValueRange* none = nullptr;
  if (range_.compare_exchange_strong(none, made.get())) std::ignore = made.release();
}

void Array::fail_for_lack_of_value() const {
  try {
    std::rethrow_exception(failure_);
  } catch (const std::exception& cause) {
    if (unset_) fail("a tensor ({} on {}) has no value: {}", type_, device_, cause.what());
    fail("a tensor ({} on {}) has no value, because the call that was to compute it failed: {}",
         type_, device_, cause.what());
  }
}

}  // namespace weft::trace
