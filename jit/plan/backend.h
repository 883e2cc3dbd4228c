// What a device gives the compiler: its description, the ops that it claims, and a way to run a
// Plan.
#pragma once

#include <weft/device.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "jit/loop/target.h"
#include "jit/plan/sizing.h"
#include "runtime/cache/entry.h"
#include "runtime/memory/memory.h"

namespace weft::compiler {

// One of Plan::externals, for one run.
struct Binding {
  std::uint64_t word = 0;    // An address, an int64, or the bits of a double.
  std::uint64_t serial = 0;  // For a buffer, Buffer::serial().
  const Buffer* buffer = nullptr;
};

// Must call `launch`, which runs step number `step`. On a GPU it queues it on the work stream.
using StepWrapper = std::function<void(std::size_t step, const std::function<void()>& launch)>;

// A Plan as machine code.
class Runner {
 public:
  virtual ~Runner() = default;

  // Finds the arena and runs the steps; on a GPU, queues them. Allocates all that it needs before
  // the first step. With `wrapper`, the steps go through it, one after another. Thread-safe.
  virtual void run(std::span<const Binding> bindings, const Sizing& sizing,
                   const StepWrapper* wrapper = nullptr) = 0;

  // Whether runs are faster when a result comes back in the buffer that it had before.
  virtual bool prefers_fixed_addresses() const { return false; }
};

// Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Target target() const = 0;
  // What the back end adds to a program's key in the disk cache: the hardware, the libraries'
  // versions, and the settings that it heeds.
  virtual cache::Fields environment() const { return {}; }

  // Knows the ops that the back end claims, and plans their calls.
  virtual kernels::Planner& planner() = 0;

  // Compiles those of the plan's kernels that it finds neither in memory nor on disk.
  virtual std::unique_ptr<Runner> load(Plan plan) = 0;

  // How many kernels load() has compiled so far.
  virtual std::int64_t kernels_compiled() const = 0;
};

// Each exists only when its back end is built, and lives as long as the process.
Backend& cpu_backend();
// Throws Error, saying why, when the device cannot be used.
Backend& cuda_backend(Device device);

}  // namespace weft::compiler
