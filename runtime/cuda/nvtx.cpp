#include "runtime/cuda/nvtx.h"

#include <nvtx3/nvToolsExt.h>

#include <string>

namespace weft::cuda {

void push_nvtx_range(std::string_view name) { nvtxRangePushA(std::string(name).c_str()); }

void pop_nvtx_range() { nvtxRangePop(); }

}  // namespace weft::cuda
