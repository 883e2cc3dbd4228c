#pragma once

#include <weft/error.h>

#include <cstddef>

#include "runtime/memory/memory.h"

namespace weft::cuda {

// Throws Error, saying why, when the device cannot be used.
DeviceMemory& gpu_memory(Device device);
// Host memory that `device` copies from at full speed. Emptying the device's cache empties its too.
DeviceMemory& pinned_memory(Device device);

// Memory of the current context, straight from the driver; null when there is not enough.
void* allocate_uncached(std::size_t bytes);

// The driver and the libraries take memory for themselves, which the cache of freed blocks may be
// holding. So if `action` finds too little, this empties the cache and calls it once more.
template <typename Action>
auto with_room(Device device, const Action& action) {
  try {
    return action();
  } catch (const OutOfMemoryError&) {
    gpu_memory(device).empty_cache();
  }
  return action();
}

}  // namespace weft::cuda
