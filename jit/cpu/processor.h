#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::cpu {

// The processor that code is generated for: the host, or a lesser one that the host can stand for.
struct Processor {
  std::string name;                   // As LLVM knows it.
  std::vector<std::string> features;  // Likewise, sorted: "+avx2", "-avx512f".
  int vector_bytes = 16;
  int vector_registers = 16;
  bool converts_float16 = false;
  // In pairs, in the widest vectors. Not set where AMX, which oneDNN uses, is far faster.
  bool multiplies_bfloat16 = false;
  std::int64_t l1_bytes = 32 << 10;  // One core's data caches.
  std::int64_t l2_bytes = 512 << 10;
  std::int64_t l3_bytes = 0;  // Shared. 0 if there is none.

  int float_lanes() const { return vector_bytes / static_cast<int>(sizeof(float)); }
};

// `target` is a value of cpu_target(). Throws Error when the host cannot run that code.
Processor find_processor(std::string_view target);

}  // namespace weft::cpu
