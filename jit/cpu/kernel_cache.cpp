#include "jit/cpu/kernel_cache.h"

#include <exception>
#include <string>

#include "runtime/check.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {

KernelFunction KernelCache::get(const loop::Kernel& kernel, Rounding rounding) {
  const bool exact = rounding == Rounding::Exact;
  const std::string symbol =
      format_text("{}_{}{}", kernel.name, to_string(hash_of(kernel)), exact ? "" : "_fused");
  return functions_.get(symbol, [&] {
    const std::string object = toolchain_.compile(kernel, rounding, symbol);
    const KernelFunction function = toolchain_.link(object, symbol);
    if (exact) ++compiled_;
    return function;
  });
}

std::vector<KernelFunction> KernelCache::get(std::span<const loop::Kernel> kernels,
                                             Rounding rounding) {
  std::vector<KernelFunction> functions(kernels.size());
  std::vector<std::exception_ptr> errors(kernels.size());
  // Compile times differ widely, so each thread takes the next kernel instead of its own range.
  std::atomic<std::size_t> next = 0;
  parallel_ranges(std::ssize(kernels), [&](std::int64_t /*begin*/, std::int64_t /*end*/) {
    for (std::size_t i = next++; i < kernels.size(); i = next++) {
      try {
        functions[i] = get(kernels[i], rounding);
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

}  // namespace weft::cpu
