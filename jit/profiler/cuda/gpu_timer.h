// Times launches with a pair of CUDA events each. The events are read later, so that the host still
// runs ahead of the GPU.
#pragma once

#include <functional>

#include "jit/profiler/session.h"

namespace weft::profiler::detail {

// `launch` queues work on the work stream of the activity's GPU, whose context is current.
void time_on_gpu(const Activity& activity, const std::function<void()>& launch);

// Waits for the launches so far, and tells the sessions that were active when each was queued.
void collect_gpu_times();

}  // namespace weft::profiler::detail
