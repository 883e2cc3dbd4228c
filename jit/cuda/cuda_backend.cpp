#include <algorithm>
#include <iterator>
#include <utility>

#include "jit/cuda/kernel_cache.h"
#include "jit/cuda/launcher.h"
#include "jit/cuda/runners.h"
#include "jit/plan/backend.h"
#include "kernels/cuda/errata.h"
#include "kernels/cuda/planner.h"
#include "runtime/cuda/per_device.h"
#include "runtime/cuda/switches.h"

namespace weft::compiler {
namespace {

void keep_only_collectives_aside(Plan& plan) {
  for (Step& step : plan.steps) {
    if (!std::holds_alternative<CollectiveLaunch>(step.launch)) step.join.reset();
  }
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(cuda::Context& context)
      : context_(context), planner_(cuda::make_planner(context)), kernels_(context) {}

  Target target() const override { return gpu_target(context_.multiprocessors()); }

  cache::Fields environment() const override {
    cache::Fields fields = kernels_.environment();
    std::ranges::copy(planner_->environment(), std::back_inserter(fields));
    return fields;
  }

  kernels::Planner& planner() override { return *planner_; }

  std::unique_ptr<Runner> load(Plan plan) override {
    if (!cuda::parallel_branch_enabled() ||
        cuda::has_erratum(context_, cuda::Erratum::TensorMemoryIsShared)) {
      keep_only_collectives_aside(plan);
    }
    const bool replay = cuda::is_replayed(plan);
    plan.repeated = replay;
    return (replay ? cuda::graph_runner : cuda::direct_runner)(context_, kernels_, std::move(plan));
  }

  std::int64_t kernels_compiled() const override { return kernels_.kernels_compiled(); }

 private:
  cuda::Context& context_;
  std::unique_ptr<kernels::Planner> planner_;
  cuda::KernelCache kernels_;
};

}  // namespace

Backend& cuda_backend(Device device) {
  return cuda::per_device<CudaBackend>(
      device, [device] { return new CudaBackend(cuda::Context::of(device)); });
}

}  // namespace weft::compiler
