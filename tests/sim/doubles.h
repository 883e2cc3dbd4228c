// The tables that take the place of NVIDIA's libraries.
#pragma once

#include "runtime/cuda/libraries.h"

namespace weft::sim {

cuda::Driver simulated_driver();
// The real NVRTC, but its binaries are in a form that the simulated driver loads.
cuda::Nvrtc simulated_nvrtc();
// The real cuDNN for planning, and a double for running.
cuda::Cudnn simulated_cudnn();
cuda::CublasLt simulated_cublaslt();
// Installs its table itself. It exists only in a build with the CPU back end, which has LAPACK.
void simulate_solvers();
// Installs its table itself. It exists only in a build with NCCL's header.
void simulate_nccl();

}  // namespace weft::sim
