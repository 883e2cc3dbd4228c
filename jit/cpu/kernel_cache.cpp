#include "jit/cpu/kernel_cache.h"

#include <exception>

#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {

Code KernelCache::load(const loop::Kernel& kernel) {
  const std::string symbol = kernel.name + "_" + to_string(hash_of(kernel));
  return kernels_.get(symbol, [&] {
    Code function = toolchain_.link(toolchain_.compile(kernel, Rounding::Exact, symbol), symbol);
    ++compiled_;
    return function;
  });
}

std::vector<Code> KernelCache::load(std::span<const loop::Kernel> kernels) {
  std::vector<Code> functions(kernels.size());
  std::vector<std::exception_ptr> errors(kernels.size());
  // Compile times differ widely, so each thread takes the next kernel instead of its own range.
  std::atomic<std::size_t> next = 0;
  parallel_ranges(std::ssize(kernels), [&](std::int64_t /*begin*/, std::int64_t /*end*/) {
    for (std::size_t i = next++; i < kernels.size(); i = next++) {
      try {
        functions[i] = load(kernels[i]);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  return functions;
}

KernelFunction KernelCache::routine(const std::string& name,
                                    const std::function<loop::Kernel()>& build) {
  return *routines_.get(name, [&] {
    return toolchain_.link(toolchain_.compile(build(), Rounding::Fused, name), name);
  });
}

}  // namespace weft::cpu
