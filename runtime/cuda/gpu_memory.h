#pragma once

#include <cstddef>

#include "runtime/memory.h"

namespace weft::cuda {

// Throws Error, saying why, when the device cannot be used.
DeviceMemory& gpu_memory(Device device);

// Memory of the current context, straight from the driver; null when there is not enough.
void* allocate_uncached(std::size_t bytes);

}  // namespace weft::cuda
