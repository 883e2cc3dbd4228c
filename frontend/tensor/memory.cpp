#include "runtime/memory/memory.h"
#include "runtime/memory/derived.h"
#include "runtime/memory/reclaimable.h"

#include <malloc.h>
#include <weft/memory.h>

namespace weft {

MemoryStats memory_stats(Device device) {
  const MemoryUse use = memory_of(device).use();
  return {.allocated_bytes = use.allocated,
          .peak_allocated_bytes = use.peak_allocated,
          .reserved_bytes = use.reserved + (device.is_cpu() ? reclaimable_bytes() : 0)};
}

void empty_cache(Device device) {
  clear_reclaimable();
  forget_all_derived();
  memory_of(Device::cpu()).empty_cache();
  if (!device.is_cpu()) memory_of(device).empty_cache();
  // Freed pages stay with the C library until it is asked for them.
  malloc_trim(0);
}

}  // namespace weft
