// The functions that generated code calls.
#pragma once

#include <span>
#include <string_view>

#include "jit/loop/loop_ir.h"

namespace weft::cpu {

struct Symbol {
  const char* name;
  void (*address)();
};

// All that a kernel's object code may refer to. The linker looks nowhere else, so what the host
// program exports, or hides, makes no difference.
std::span<const Symbol> library_symbols();

// The name of the function that computes `opcode` on one whole register of float32 or float64.
std::string_view vector_function(loop::Opcode opcode, DType dtype, int vector_bytes);

}  // namespace weft::cpu
