#include "tests/sim/state.h"

#include <cstdio>

namespace weft::sim {
namespace {

thread_local std::optional<int> context_device;

}  // namespace

State& state() {
  // Never destroyed, like all the simulator's state: static tensors free their memory at exit.
  static auto* const instance = new State;
  return *instance;
}

void report(const std::string& where, const Violation& violation) {
  const std::string message = format_text("{}: {}", where, violation.message);
  std::fprintf(stderr, "simulated device: %s\n", message.c_str());
  state().violations.push_back(message);
}

int current_device() {
  if (!context_device) violate(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  return *context_device;
}

std::optional<int> current_device_if_any() { return context_device; }

void set_current_device(std::optional<int> device) { context_device = device; }

void require_current(int device, const char* what) {
  if (device == current_device()) return;
  violate(CUDA_ERROR_INVALID_HANDLE, "{} belongs to device {}, but device {}'s context is current",
          what, device, current_device());
}

double error_factor(WrongResults::Library library) {
  return state().wrong_libraries.contains(library) ? 1.1 : 1;
}

void require_sound_cublaslt(int device) {
  const std::size_t version = state().cublaslt_version;
  if (state().architectures.at(device) / 10 == 12 && version >= 130'500 && version < 130'601) {
    violate(CUDA_ERROR_ILLEGAL_ADDRESS, "this cuBLASLt accesses memory illegally on sm_12x");
  }
}

}  // namespace weft::sim
