#include "kernels/cuda/recorded_call.h"

#include <algorithm>
#include <array>

namespace weft::cuda {

std::int64_t RecordedCall::blocks() const {
  return std::ranges::max(grids_, {}, &KernelGrid::blocks).blocks;
}

void RecordedCall::run(const kernels::Arguments& arguments) const {
  std::vector<std::uint64_t> words;
  write_record(arguments, words);
  CUdeviceptr no_record = 0;
  std::array<void*, 2> parameters = {words.data(), &no_record};
  for (const KernelGrid& grid : grids_) {
    launch_kernel(grid, parameters.data(), static_cast<CUstream>(arguments.stream));
  }
}

void RecordedCall::run_from(CUdeviceptr record, std::int64_t bound, CUstream stream,
                            EarlyStart early) const {
  std::array<std::uint64_t, kMaxWords> unused{};
  std::array<void*, 2> parameters = {unused.data(), &record};
  for (KernelGrid grid : grids_) {
    if (bound != 0) grid.blocks = bound;
    launch_kernel(grid, parameters.data(), stream, early);
  }
}

}  // namespace weft::cuda
