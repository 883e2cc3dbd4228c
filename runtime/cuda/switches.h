// Switches for the two ways in which a replayed program overlaps its steps. Neither changes a
// result, so turning one off shows what it gains, or whether it is the cause of a fault. Each is
// read when a program is loaded.
#pragma once

namespace weft::cuda {

// WEFT_CUDA_EARLY_START
bool early_start_enabled();
// WEFT_CUDA_PARALLEL_BRANCH
bool parallel_branch_enabled();

}  // namespace weft::cuda
