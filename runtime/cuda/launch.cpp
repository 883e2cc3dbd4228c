#include "runtime/cuda/launch.h"

#include <limits>

#include "runtime/base/check.h"

namespace weft::cuda {

void launch_kernel(const KernelGrid& grid, void** parameters, CUstream stream, EarlyStart early) {
  WEFT_ASSERT(grid.blocks <= std::numeric_limits<std::int32_t>::max());
  CUlaunchAttribute start_early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  start_early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(grid.blocks),
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = grid.threads,
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .hStream = stream,
                              .attrs = early == EarlyStart::Yes ? &start_early : nullptr,
                              .numAttrs = early == EarlyStart::Yes ? 1U : 0U};
  check(driver().cuLaunchKernelEx(&config, grid.function, parameters, nullptr), "launch a kernel");
}

}  // namespace weft::cuda
