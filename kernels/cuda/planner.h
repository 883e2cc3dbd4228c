#pragma once

#include <memory>

#include "kernels/planner.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// A planner for one GPU, which claims matmuls, convolutions, attention and quantised products.
std::unique_ptr<kernels::Planner> make_planner(Context& context);

}  // namespace weft::cuda
