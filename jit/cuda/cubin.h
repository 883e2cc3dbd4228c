#pragma once

#include <span>
#include <string>

namespace weft::cuda {

// Compiles CUDA C++, which may include the device headers, to machine code for sm_<architecture>.
// Needs no GPU. Thread-safe.
std::string compile_to_cubin(const std::string& source, int architecture,
                             std::span<const char* const> extra_options = {});

}  // namespace weft::cuda
