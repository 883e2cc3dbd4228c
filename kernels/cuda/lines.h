// The calls for kernels::kGpuLineOps.
#pragma once

#include "kernels/call.h"
#include "kernels/cuda/device/calls/arguments.h"
#include "kernels/problem.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/handles.h"

namespace weft::cuda {

// Null for lines of 2^32 elements or more.
kernels::CallRef plan_ranking(Context& context, const kernels::Problem& problem);
kernels::CallRef plan_running_totals(Context& context, const kernels::Problem& problem);

inline args::Lines lines_of(const kernels::Strided& tensor, const void* first) {
  return {device_address(first), tensor.strides[0], tensor.strides[1], tensor.strides[2]};
}

}  // namespace weft::cuda
