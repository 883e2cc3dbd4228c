#pragma once

#include <memory>

#include "kernels/planner.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// A planner for one GPU, which claims matmuls for cuBLASLt and convolutions for cuDNN.
std::unique_ptr<kernels::Planner> make_planner(Context& context);

}  // namespace weft::cuda
