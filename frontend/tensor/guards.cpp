#include <weft/guards.h>

#include <utility>

#include "runtime/base/check.h"
#include "runtime/types/number.h"

namespace weft {
namespace {

thread_local bool grad_enabled = true;
thread_local std::optional<DType> autocast_to;

}  // namespace

bool is_grad_enabled() { return grad_enabled; }

GradModeGuard::GradModeGuard(bool enabled) : previous_(std::exchange(grad_enabled, enabled)) {}

GradModeGuard::~GradModeGuard() { grad_enabled = previous_; }

std::optional<DType> autocast_dtype() { return autocast_to; }

AutocastGuard::AutocastGuard(std::optional<DType> dtype) : previous_(autocast_to) {
  if (dtype && !is_half(*dtype)) {
    fail("AutocastGuard: expected float16 or bfloat16, but got {}", *dtype);
  }
  autocast_to = dtype;
}

AutocastGuard::~AutocastGuard() { autocast_to = previous_; }

}  // namespace weft
