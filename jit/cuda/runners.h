#pragma once

#include <memory>

#include "jit/cuda/kernel_cache.h"
#include "jit/plan/backend.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// Queues the steps one after another, with scratch memory that it holds only meanwhile.
std::unique_ptr<compiler::Runner> direct_runner(Context& context, KernelCache& cache,
                                                compiler::Plan plan);

// Keeps its memory, runs side steps on a parallel branch, and from the second run on replays a CUDA
// Graph. Steps that cannot be captured run between parts of that.
std::unique_ptr<compiler::Runner> graph_runner(Context& context, KernelCache& cache,
                                               compiler::Plan plan);

}  // namespace weft::cuda
