#include "runtime/cuda/switches.h"

#include "runtime/base/environment.h"

namespace weft::cuda {

bool early_start_enabled() { return environment_switch("WEFT_CUDA_EARLY_START", true); }

bool parallel_branch_enabled() { return environment_switch("WEFT_CUDA_PARALLEL_BRANCH", true); }

}  // namespace weft::cuda
