#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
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

  // A plan's kernels, compiled on all threads.
  std::vector<KernelFunction> load(std::span<const loop::Kernel> kernels);
  // How many kernels load() has compiled.
  std::int64_t compiled() const { return compiled_; }

  // A part of a generated convolution or matmul, with Rounding::Fused. `name` is an identifier
  // that settles what `build` returns.
  KernelFunction routine(const std::string& name, const std::function<loop::Kernel()>& build);

 private:
  KernelFunction load(const loop::Kernel& kernel);

  Toolchain toolchain_;
  OnceMap<KernelFunction> functions_;  // By symbol.
  std::atomic<std::int64_t> compiled_ = 0;
};

}  // namespace weft::cpu
