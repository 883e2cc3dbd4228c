// Runs the calls of a chain together: see compiler::Feed.
#pragma once

#include <span>

#include "jit/cpu/toolchain.h"
#include "jit/plan/frame.h"
#include "kernels/call.h"

namespace weft::cpu {

struct ChainLink {
  const compiler::CallLaunch* launch = nullptr;
  const kernels::Call* call = nullptr;
  KernelFunction epilogue = nullptr;
  kernels::Arguments arguments;  // Without block kernels.
};

// Otherwise, at these sizes, the calls must run one after another. It needs no arguments.
bool can_run_together(std::span<const ChainLink> links, const compiler::Frame& frame);

// No link has a prologue, or an epilogue with sums.
void run_together(std::span<const ChainLink> links, const compiler::Frame& frame);

}  // namespace weft::cpu
