#include "jit/compiled_program.h"
#include "jit/executors.h"
#include "runtime/check.h"

namespace weft::compiler {
namespace {

// Null for the CPU in a build without its back end.
Backend* backend_of(Device device) {
  if (device.is_cpu()) {
#if WEFT_WITH_CPU
    return &cpu_backend();
#else
    return nullptr;
#endif
  }
#if WEFT_WITH_CUDA
  return &cuda_backend(device);
#else
  fail("{} is not available: this build of Weft has no CUDA back end", device);
#endif
}

class CompilingExecutor final : public ir::Executor {
 public:
  std::shared_ptr<ir::Program> compile(const ir::Graph& graph,
                                       const ir::Signature& signature) override {
    Backend* backend = backend_of(signature.device);
    if (backend == nullptr) return interpreting_executor().compile(graph, signature);
    return load_program(plan_program(graph, signature, *backend), signature.device, *backend);
  }
};

}  // namespace

ir::Executor& compiling_executor() {
  static auto* const executor = new CompilingExecutor;
  return *executor;
}

std::int64_t kernels_compiled(Device device) {
  const Backend* backend = backend_of(device);
  return backend == nullptr ? 0 : backend->kernels_compiled();
}

}  // namespace weft::compiler
