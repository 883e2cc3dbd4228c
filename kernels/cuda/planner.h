#pragma once

#include <memory>

#include "kernels/planner.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// A planner for one GPU, which claims every op that this folder has calls for.
std::unique_ptr<kernels::Planner> make_planner(Context& context);

}  // namespace weft::cuda
