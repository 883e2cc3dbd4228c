// Which kernels a set of plans needs, and how often it launches each.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "jit/plan/plan.h"

namespace weft::tools {

struct KernelUse {
  const loop::Kernel* kernel = nullptr;  // In one of the plans.
  int variant = 0;
  std::int64_t launches = 0;
};

// For a back end that compiles one kernel in several ways: the way that a launch needs.
using VariantOf =
    std::function<int(const compiler::KernelLaunch&, const compiler::Plan&, bool in_loop)>;

// Each kernel and variant once, in the order of first use. That includes the kernels that prepare a
// library call's weights, and its epilogue.
std::vector<KernelUse> kernel_uses(std::span<const compiler::Plan> plans,
                                   const VariantOf& variant_of = {});

}  // namespace weft::tools
