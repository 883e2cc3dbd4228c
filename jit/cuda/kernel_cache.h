#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "jit/cuda/emitter.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// The generated kernels that are loaded on one GPU. They stay loaded. Thread-safe.
class KernelCache {
 public:
  struct Request {
    const loop::Kernel* kernel = nullptr;
    Hash hash;  // Of the kernel.
    Convention convention = Convention::ByValue;
  };

  explicit KernelCache(const Context& context) : context_(context) {}

  // A function for each request. Those that are new are compiled together, in parallel.
  std::vector<CUfunction> functions(std::span<const Request> requests);

  std::int64_t kernels_compiled() const { return kernels_compiled_; }

 private:
  using Key = std::pair<Hash, Convention>;

  void compile(std::span<const Key> keys, std::span<const KernelSource> sources);

  const Context& context_;
  std::mutex mutex_;
  std::map<Key, CUfunction> functions_;
  std::atomic<std::int64_t> kernels_compiled_ = 0;
};

}  // namespace weft::cuda
