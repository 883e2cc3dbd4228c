#pragma once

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
};

// `target` is a value of cpu_target(). Throws Error when the host cannot run that code.
Processor find_processor(std::string_view target);

}  // namespace weft::cpu
