#include <sys/syscall.h>
#include <unistd.h>
#include <weft/profiler.h>

#include <atomic>

#include "jit/executors.h"
#include "jit/stored_program.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/base/progress.h"

namespace weft::compiler {
namespace {

// LLVM and oneDNN make statics at first use, so at exit those are destroyed before a user's older
// ones, whose destructors may still run ops. The main thread's thread_locals go before them all.
std::atomic<bool> exiting = false;

struct ExitWatch {
  ExitWatch() = default;
  ExitWatch(const ExitWatch&) = delete;
  ExitWatch& operator=(const ExitWatch&) = delete;
  ~ExitWatch() { exiting = true; }
};

// Any other thread that loads this library may end long before the process does.
[[maybe_unused]] const bool kWatchingForExit = []() noexcept {
  if (syscall(SYS_gettid) != getpid()) return false;
  thread_local const ExitWatch watch;
  return true;
}();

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
  bool takes_symbols(Device device) const override {
    return !exiting && backend_of(device) != nullptr;
  }

  std::shared_ptr<ir::Program> compile(const ir::Graph& graph,
                                       const ir::Signature& signature) override {
    if (exiting) {
      log_warning(
          "the process is exiting, so a new program runs in the slow reference interpreter");
      return interpreting_executor().compile(graph, signature);
    }
    Backend* backend = backend_of(signature.device);
    if (backend == nullptr) return interpreting_executor().compile(graph, signature);
    const profiler::RecordFunction range("compile");
    const Progress progress;
    return find_or_compile(graph, signature, *backend);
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
