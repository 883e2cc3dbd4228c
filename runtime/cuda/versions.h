// The versions of NVIDIA's libraries as they are loaded. Each throws Error when its library cannot
// be, and marks one that a test has replaced.
#pragma once

#include <string>

namespace weft::cuda {

// The newest CUDA that the driver supports.
std::string driver_version();
std::string nvrtc_version();
std::string cudnn_version();
std::string cublaslt_version();

}  // namespace weft::cuda
