#include "jit/cpu/kernel_cache.h"

#include <weft/cache.h>

#include <exception>
#include <utility>

#include "jit/plan/kernel_name.h"
#include "runtime/base/check.h"
#include "runtime/base/progress.h"
#include "runtime/cache/slot.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

// SLEEF has no field: an object only names its functions, which are linked afresh.
cache::Fields describe(const Processor& processor) {
  std::string features;
  for (const std::string& feature : processor.features) features += feature + ' ';
  return {{"target", processor.name}, {"features", features}, {"llvm", llvm_version()}};
}

void compile_on_all_threads(std::size_t count, const std::function<void(std::size_t)>& compile) {
  std::vector<std::exception_ptr> errors(count);
  // Compile times differ widely, so each thread takes the next kernel instead of its own range.
  std::atomic<std::size_t> next = 0;
  parallel_ranges(std::ssize(errors), [&](std::int64_t /*begin*/, std::int64_t /*end*/) {
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        Progress::report(format_text("compiling kernel {} of {}", i + 1, count));
        compile(i);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace

KernelFunction RoutineFamily::prepare(std::size_t variant) {
  if ((*this)[variant] == nullptr) functions_[variant] = load_(variant);
  return (*this)[variant];
}

void RoutineFamily::expect_any() {
  // A program that multiplies only this often does not wait for variants that it never runs.
  constexpr std::int64_t kFewPlans = 3;
  if (varying_plans_++ != kFewPlans) return;
  compile_on_all_threads(functions_.size(), [&](std::size_t variant) { prepare(variant); });
}

KernelCache::KernelCache(Processor processor, std::size_t capacity)
    : toolchain_(std::move(processor)),
      environment_(describe(toolchain_.processor())),
      kernels_(capacity) {}

Code KernelCache::find_or_compile(const std::string& symbol, Rounding rounding,
                                  const std::function<loop::Kernel()>& build) {
  const bool exact = rounding == Rounding::Exact;
  cache::Slot slot(cache::Kind::Kernel,
                   {{"kernel", symbol}, {"rounding", exact ? "exact" : "fused"}}, environment_);
  if (const auto entry = slot.find()) return toolchain_.link(entry->data, symbol);

  const loop::Kernel kernel = build();
  const bool keep = cache_enabled();
  std::string source;
  std::string object = toolchain_.compile(kernel, rounding, symbol, keep ? &source : nullptr);
  Code code = toolchain_.link(object, symbol);
  if (keep) slot.store(std::move(object), {{"loop ir", to_string(kernel)}, {"source", source}});
  if (exact) ++compiled_;
  return code;
}

Code KernelCache::load(const loop::Kernel& kernel) {
  const std::string symbol = compiler::unique_name(kernel);
  return kernels_.get(
      symbol, [&] { return find_or_compile(symbol, Rounding::Exact, [&] { return kernel; }); });
}

std::vector<Code> KernelCache::load(std::span<const loop::Kernel> kernels) {
  std::vector<Code> functions(kernels.size());
  compile_on_all_threads(kernels.size(), [&](std::size_t i) { functions[i] = load(kernels[i]); });
  return functions;
}

KernelFunction KernelCache::routine(const std::string& name,
                                    const std::function<loop::Kernel()>& build) {
  return *routines_.get(name, [&] { return find_or_compile(name, Rounding::Fused, build); });
}

}  // namespace weft::cpu
