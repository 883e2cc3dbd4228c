#pragma once

#include <string>

#include "jit/loop/loop_ir.h"

namespace weft::compiler {

// An identifier that settles a kernel's code: what the disk cache knows it by.
inline std::string unique_name(const loop::Kernel& kernel) {
  return kernel.name + "_" + to_string(hash_of(kernel));
}

}  // namespace weft::compiler
