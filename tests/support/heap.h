// The heap holds what memory_stats() does not see: tape nodes, traces, keys and cache entries.
#pragma once

#include <malloc.h>

#include <cstddef>

namespace weft::test {

// 0 under a sanitizer, which has a heap of its own.
inline std::size_t heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

}  // namespace weft::test
