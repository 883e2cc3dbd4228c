// What all the doubles share: one lock, the record of broken rules, and the thread's context.
#pragma once

#include <cuda.h>

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/base/check.h"
#include "tests/sim/sim.h"

namespace weft::sim {

struct Function;

// Everything in the simulator is read and written under this state's lock.
struct State {
  std::mutex mutex;
  std::vector<std::string> violations;
  Counters counters;
  std::array<int, kDevices> architectures = std::to_array(kArchitectures);
  std::size_t cublaslt_version = 130'100;  // That of CUDA 13.0.
  std::optional<FirstEngineNote::Note> first_engine_note;
  std::set<WrongResults::Library> wrong_libraries;
  // Set during a DryRun: the kernels launched.
  std::optional<std::map<std::string, const Function*>> dry_run;
};
State& state();

// A broken rule, on its way to the entry point that reports it.
struct Violation {
  CUresult status;
  std::string message;
};

template <typename... Args>
[[noreturn]] void violate(CUresult status, fmt::format_string<const Args&...> format,
                          const Args&... args) {
  throw Violation{status, format_text(format, args...)};
}

template <typename... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) violate(CUDA_ERROR_INVALID_VALUE, format, args...);
}

// Keeps the message for take_violations() and prints it.
void report(const std::string& where, const Violation& violation);

// Runs the body of the library function `name` under the lock. A violation becomes the status
// `on_violation`.
template <typename Status, typename Body>
Status library_call(const char* name, Status on_violation, Body body) {
  const std::scoped_lock lock(state().mutex);
  try {
    return body();
  } catch (const Violation& violation) {
    report(name, violation);
    return on_violation;
  }
}

// The device whose context is current on this thread. Having none is a violation.
int current_device();
std::optional<int> current_device_if_any();
void set_current_device(std::optional<int> device);
// `what` belongs to `device`, which must be the current one.
void require_current(int device, const char* what);

// What the library multiplies its results by: 1, unless it has WrongResults.
double error_factor(WrongResults::Library library);

// For work that runs a kernel of cuBLASLt's on `device`: the fault of 13.5 and 13.6.0 on sm_12x.
void require_sound_cublaslt(int device);

}  // namespace weft::sim
