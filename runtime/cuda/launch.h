#pragma once

#include <cstdint>

#include "runtime/cuda/libraries.h"

namespace weft::cuda {

// Whether a kernel may be started before the previous step of its stream has ended. It then waits
// for that step itself, having hidden the cost of its own start.
enum class EarlyStart : std::uint8_t { No, Yes };

struct KernelGrid {
  CUfunction function = nullptr;
  std::int64_t blocks = 0;
  unsigned threads = 0;
};

// `parameters` has the address of each of the kernel's. The context is current.
void launch_kernel(const KernelGrid& grid, void** parameters, CUstream stream,
                   EarlyStart early = EarlyStart::No);

}  // namespace weft::cuda
