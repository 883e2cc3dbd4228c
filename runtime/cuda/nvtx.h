// Ranges that Nsight Systems shows. They need no GPU, and do nothing unless a tool is attached.
#pragma once

#include <string_view>

namespace weft::cuda {

void push_nvtx_range(std::string_view name);
// Ends the calling thread's innermost one.
void pop_nvtx_range();

}  // namespace weft::cuda
