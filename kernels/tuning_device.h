// What planning and autotuning need of a device.
#pragma once

#include <weft/device.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "kernels/call.h"
#include "runtime/cache/entry.h"

namespace weft::kernels {

// Thread-safe.
class TuningDevice {
 public:
  virtual ~TuningDevice() = default;

  virtual Device device() const = 0;
  // What a choice depends on, beside its problem: the hardware and the libraries' versions.
  virtual cache::Fields environment() const = 0;
  // The number of threads that the caller's plans are made for.
  virtual int threads() const { return 1; }

  // Calls `plan`, under whatever conditions the device's libraries need.
  virtual CallRef planning(const std::function<CallRef()>& plan) { return plan(); }

  // Memory in which to try calls, aligned as a buffer is. A thread holds one block at a time.
  // Throws OutOfMemoryError.
  virtual std::shared_ptr<std::byte> scratch(std::size_t bytes) = 0;

  // Runs the call to its end. False if the device refuses it.
  virtual bool run(const Call& call, const Arguments& arguments) = 0;

  // The seconds that each call takes, or infinity for one that could not be timed. Empty if the
  // timings say nothing. `arguments.packed`, if set, has room for each call's packing, and may be
  // overwritten.
  virtual std::vector<double> time(std::span<const CallRef> calls, const Arguments& arguments) = 0;
  // The share of a timing that may be noise. A candidate overrules the cost model only when it wins
  // by more.
  virtual double noise() const { return 0; }
};

}  // namespace weft::kernels
