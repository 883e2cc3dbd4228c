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
  kernels::Arguments arguments;  // Without block kernels.
  KernelFunction epilogue = nullptr;
};

// Returns false, having done nothing, if at these sizes the calls must run one after another. No
// link has a prologue, or an epilogue with sums.
bool run_chain(std::span<const ChainLink> links, const compiler::Frame& frame);

}  // namespace weft::cpu
