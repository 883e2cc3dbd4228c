#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "jit/cpu/toolchain.h"
#include "runtime/base/once_cache.h"
#include "runtime/cache/entry.h"

namespace weft::cpu {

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

 private:
  Code load(const loop::Kernel& kernel);
  Code find_or_compile(const std::string& symbol, Rounding rounding,
                       const std::function<loop::Kernel()>& build);

  Toolchain toolchain_;
  cache::Fields environment_;
  OnceCache<std::string, Code> kernels_;  // By symbol.
  OnceCache<std::string, Code> routines_{SIZE_MAX};
  std::atomic<std::int64_t> compiled_ = 0;
};

}  // namespace weft::cpu
