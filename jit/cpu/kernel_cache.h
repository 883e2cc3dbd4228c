#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "jit/cpu/toolchain.h"
#include "runtime/base/once_cache.h"
#include "runtime/cache/entry.h"

namespace weft::cpu {

// The variants of a routine, found by position, and each loaded when a plan first needs it.
// Thread-safe.
class RoutineFamily {
 public:
  // `load` gives null for a position that has no variant.
  RoutineFamily(std::size_t size, std::function<KernelFunction(std::size_t)> load)
      : functions_(size), load_(std::move(load)) {}

  KernelFunction prepare(std::size_t variant);
  // For the plan of a size that varies. After a few of those, all variants are loaded together, so
  // that no later size waits for the compiler.
  void expect_any();

  // One that has been prepared.
  KernelFunction operator[](std::size_t variant) const {
    return functions_[variant].load(std::memory_order_acquire);
  }

 private:
  std::vector<std::atomic<KernelFunction>> functions_;
  std::function<KernelFunction(std::size_t)> load_;
  std::atomic<std::int64_t> varying_plans_ = 0;
};

// Machine code for kernels: those that programs hold, and the most recently loaded. The rest
// come from the disk cache, or are compiled. Thread-safe.
class KernelCache {
 public:
  // A ResNet-50 step has some 150 kernels, of a page or two each.
  explicit KernelCache(Processor processor, std::size_t capacity = 4096);

  const Processor& processor() const { return toolchain_.processor(); }
  // What machine code depends on, beside its kernel.
  const cache::Fields& environment() const { return environment_; }

  // A plan's kernels, compiled on all threads.
  std::vector<Code> load(std::span<const loop::Kernel> kernels);
  // How many kernels load() has compiled.
  std::int64_t compiled() const { return compiled_; }

  // A part of a generated convolution or matmul, with Rounding::Fused. `name` is an identifier
  // that settles what `build` returns. There are few, and they stay loaded.
  KernelFunction routine(const std::string& name, const std::function<loop::Kernel()>& build);
  // `name` settles the other arguments, which are RoutineFamily's.
  template <typename Load>
  RoutineFamily& family(const std::string& name, std::size_t size, const Load& load) {
    return *families_.get(name, [&] { return std::make_shared<RoutineFamily>(size, load); });
  }
  // How many routines are loaded.
  std::size_t routines() const { return routines_.size(); }

 private:
  Code load(const loop::Kernel& kernel);
  Code find_or_compile(const std::string& symbol, Rounding rounding,
                       const std::function<loop::Kernel()>& build);

  Toolchain toolchain_;
  cache::Fields environment_;
  OnceCache<std::string, Code> kernels_;  // By symbol.
  OnceCache<std::string, Code> routines_{SIZE_MAX};
  OnceCache<std::string, std::shared_ptr<RoutineFamily>> families_{SIZE_MAX};
  std::atomic<std::int64_t> compiled_ = 0;
};

}  // namespace weft::cpu
