// Trying calls on the CPU, and timing them against each other.
#pragma once

#include <memory>

#include "jit/cpu/kernel_cache.h"
#include "kernels/tuning_device.h"

namespace weft::cpu {

// For the processor of `cache`, and the calling thread's team.
std::unique_ptr<kernels::TuningDevice> tuning_device(const KernelCache& cache);

// Trials share their memory until this is called: fresh pages cost more than the calls do.
void release_timing_memory();

}  // namespace weft::cpu
