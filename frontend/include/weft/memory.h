/// @file
/// How much memory Weft holds.
#pragma once

#include <weft/device.h>

#include <cstddef>

#pragma GCC visibility push(default)
namespace weft {

/// Weft's own use of a device's memory.
struct MemoryStats {
  /// In use by tensors and programs.
  std::size_t allocated_bytes = 0;
  /// The most that has been in use at once.
  std::size_t peak_allocated_bytes = 0;
  /// Taken from the system: what is in use, and freed blocks that are kept for reuse. On the CPU,
  /// also an estimate of the programs and plans that are kept for eager ops.
  std::size_t reserved_bytes = 0;
};

/// Those of one device.
MemoryStats memory_stats(Device device = best_device());

/// Gives the freed blocks that are kept for reuse back to the system, on the CPU and on `device`,
/// and drops what is kept for eager ops. A jitted function's programs and its own working memory go
/// when the function does.
void empty_cache(Device device = best_device());

}  // namespace weft
#pragma GCC visibility pop
