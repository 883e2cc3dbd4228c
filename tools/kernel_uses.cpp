#include "tools/kernel_uses.h"

#include <cstddef>
#include <map>
#include <utility>
#include <variant>

#include "runtime/base/hash.h"

namespace weft::tools {

std::vector<KernelUse> kernel_uses(std::span<const compiler::Plan> plans,
                                   const VariantOf& variant_of) {
  std::vector<KernelUse> uses;
  std::map<std::pair<Hash, int>, std::size_t> positions;
  for (const compiler::Plan& plan : plans) {
    const std::vector<const compiler::Step*> steps = all_steps(plan);
    for (std::size_t i = 0; i < steps.size(); ++i) {
      for (const compiler::KernelLaunch* launch : kernel_launches_of(*steps[i])) {
        const loop::Kernel& kernel = plan.kernels[launch->kernel];
        const int variant = variant_of ? variant_of(*launch, plan, i >= plan.steps.size()) : 0;
        const auto [position, is_new] =
            positions.emplace(std::pair(hash_of(kernel), variant), uses.size());
        if (is_new) uses.push_back({&kernel, variant});
        ++uses[position->second].launches;
      }
    }
  }
  return uses;
}

}  // namespace weft::tools
