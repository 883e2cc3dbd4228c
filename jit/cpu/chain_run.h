// Runs the calls of a chain together: see compiler::Feed.
#pragma once

#include <functional>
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

// Calls `prepare`, which must set the arguments of the links, and then runs them. Returns false,
// with neither done, if at these sizes the calls must run one after another. No link may have a
// prologue, or an epilogue with sums.
bool try_run_together(std::span<const ChainLink> links, const compiler::Frame& frame,
                      const std::function<void()>& prepare);

}  // namespace weft::cpu
