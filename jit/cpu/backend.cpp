#include "jit/plan/backend.h"

#include <weft/settings.h>

#include <cstdint>
#include <string>

#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/products/choice.h"
#include "jit/cpu/products/timing.h"
#include "jit/cpu/runner.h"
#include "runtime/base/check.h"
#include "runtime/base/once_cache.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/memory/reclaimable.h"

namespace weft::cpu {
namespace {

using SharedCall = std::shared_ptr<const kernels::LibraryCall>;
using Calls = OnceCache<std::string, SharedCall>;

// Measured for the generated GEMM. oneDNN's machine code is counted apart.
constexpr std::size_t kPlanBytes = 2048;

class CpuBackend final : public compiler::Backend {
 public:
  explicit CpuBackend(std::string_view target) : kernels_(find_processor(target)) {}

  compiler::Target target() const override {
    const Processor& processor = kernels_.processor();
    return {.vector_bytes = processor.vector_bytes, .cache_bytes = processor.l3_bytes};
  }

  cache::Fields environment() const override { return algorithm_environment(kernels_); }

  SharedCall plan_convolution(const kernels::ConvolutionProblem& problem, bool tune) override {
    return plan(problem, tune);
  }
  SharedCall plan_matmul(const kernels::MatmulProblem& problem, bool tune) override {
    return plan(problem, tune);
  }

  std::unique_ptr<compiler::Runner> load(compiler::Plan plan) override {
    release_timing_memory();
    return make_runner(plan, kernels_.load(plan.kernels));
  }

  std::int64_t kernels_compiled() const override { return kernels_.compiled(); }

 private:
  template <typename Problem>
  SharedCall plan(const Problem& problem, bool tune) {
    tune = tune && tuning_enabled();
    const std::string key = format_text("{} threads={}", to_string(problem), team_size());
    return (tune ? timed_ : modelled_).get(key, [&] {
      return choose_algorithm(problem, tune, kernels_);
    });
  }

  KernelCache kernels_;
  // Another timing might choose otherwise, so empty_cache() leaves these.
  Calls timed_{kernels::kRememberedPlans};
  Calls& modelled_ = make_reclaimable_cache<Calls>(kernels::kRememberedPlans, kPlanBytes);
};

}  // namespace
}  // namespace weft::cpu

weft::compiler::Backend& weft::compiler::cpu_backend() {
  // One for each target. Never destroyed: programs with static storage hold their code.
  static auto* const backends = new OnceCache<std::string, std::shared_ptr<Backend>>(SIZE_MAX);
  const std::string target = cpu_target();
  return *backends->get(target, [&] { return std::make_shared<cpu::CpuBackend>(target); });
}
