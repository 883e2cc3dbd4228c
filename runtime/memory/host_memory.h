#pragma once

#include "runtime/memory/memory.h"

namespace weft {

// The CPU's memory. Large blocks are on huge pages where the system has them.
DeviceMemory& host_memory();

}  // namespace weft
