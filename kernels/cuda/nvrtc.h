// Compiling device code. Nothing here needs a GPU, and all of it is thread-safe.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "kernels/cuda/device_headers.h"
#include "runtime/cache/entry.h"

namespace weft::cuda {

// Whether a product and a sum may become one fused multiply-add.
enum class Contraction : std::uint8_t { Off, On };

// Whose fault it is if a source does not compile.
enum class Author : std::uint8_t { Weft, User };

struct Compilation {
  std::string cubin;
  std::string log;  // With what ptxas says of each kernel.
};

// Compiles CUDA C++, which may include `headers`, to machine code for sm_<architecture>.
Compilation compile_source(const std::string& source, std::span<const DeviceHeader> headers,
                           int architecture, Contraction contraction, Author author = Author::Weft);

// What machine code depends on, beside its source.
cache::Fields code_environment(int architecture);

}  // namespace weft::cuda
