#include "jit/plan/backend.h"

#include <weft/settings.h>

#include <cstdint>
#include <string>

#include "jit/cpu/attention/calls.h"
#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/linalg/calls.h"
#include "jit/cpu/products/choice.h"
#include "jit/cpu/products/timing.h"
#include "jit/cpu/runner.h"
#include "jit/cpu/sorting/calls.h"
#include "kernels/host_function.h"
#include "kernels/planner.h"
#include "runtime/base/once_cache.h"

namespace weft::cpu {
namespace {

class CpuBackend final : public compiler::Backend {
 public:
  explicit CpuBackend(std::string_view target)
      : kernels_(find_processor(target)), planner_(tuning_device(kernels_)) {
    claim_products(planner_, kernels_);
    claim_attention(planner_, kernels_);
    claim_sorting(planner_);
    claim_linalg(planner_);
    planner_.claim(kernels::host_function_kind());
  }

  compiler::Target target() const override {
    const Processor& processor = kernels_.processor();
    return compiler::host_target(processor.vector_bytes, processor.l3_bytes, processor.l2_bytes);
  }

  cache::Fields environment() const override { return planner_.environment(); }
  kernels::Planner& planner() override { return planner_; }

  std::unique_ptr<compiler::Runner> load(compiler::Plan plan) override {
    release_timing_memory();
    std::vector<Code> functions = kernels_.load(plan.kernels);
    return make_runner(std::move(plan), std::move(functions));
  }

  std::int64_t kernels_compiled() const override { return kernels_.compiled(); }

 private:
  KernelCache kernels_;
  kernels::Planner planner_;
};

}  // namespace
}  // namespace weft::cpu

weft::compiler::Backend& weft::compiler::cpu_backend() {
  // One for each target. Never destroyed: programs with static storage hold their code.
  static auto* const backends = new OnceCache<std::string, std::shared_ptr<Backend>>(SIZE_MAX);
  const std::string target = cpu_target();
  return *backends->get(target, [&] { return std::make_shared<cpu::CpuBackend>(target); });
}
