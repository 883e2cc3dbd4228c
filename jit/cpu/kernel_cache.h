#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "jit/cpu/once_map.h"
#include "jit/cpu/toolchain.h"

namespace weft::cpu {

// Machine code for kernels, each compiled once. Thread-safe.
class KernelCache {
 public:
  explicit KernelCache(Processor processor) : toolchain_(std::move(processor)) {}

  const Processor& processor() const { return toolchain_.processor(); }

  KernelFunction get(const loop::Kernel& kernel, Rounding rounding);
  // Compiles on all threads.
  std::vector<KernelFunction> get(std::span<const loop::Kernel> kernels, Rounding rounding);

  // How many kernels have been compiled, not counting those inside library calls.
  std::int64_t compiled() const { return compiled_; }

 private:
  Toolchain toolchain_;
  OnceMap<KernelFunction> functions_;  // By symbol.
  std::atomic<std::int64_t> compiled_ = 0;
};

}  // namespace weft::cpu
