#pragma once

#include <memory>

#include "kernels/tuning_device.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// Tries calls on the GPU's private stream, and times them inside graphs.
std::unique_ptr<kernels::TuningDevice> tuning_device(Context& context);

}  // namespace weft::cuda
