#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "jit/cuda/emitter.h"
#include "runtime/cache/slot.h"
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

  explicit KernelCache(const Context& context);

  // What machine code depends on, beside its kernel.
  const cache::Fields& environment() const { return environment_; }

  // A function for each request. Those that the disk cache lacks too are compiled together, in
  // parallel.
  std::vector<CUfunction> functions(std::span<const Request> requests);

  std::int64_t kernels_compiled() const { return kernels_compiled_; }

 private:
  using Key = std::pair<Hash, Convention>;

  struct Missing;

  // Null on a miss.
  CUfunction load_from_disk(cache::Slot& slot);
  void compile(std::span<Missing> missing);
  // `contents` identifies a CUBIN. A kernel's entry on disk holds that, and no code.
  cache::Slot cubin_slot(const std::string& contents) const;
  CUmodule load_module(const std::string& contents, const std::string& cubin);

  const Context& context_;
  cache::Fields environment_;
  std::mutex mutex_;
  std::map<std::string, CUmodule> modules_;  // By their contents.
  std::map<Key, CUfunction> functions_;
  std::atomic<std::int64_t> kernels_compiled_ = 0;
};

}  // namespace weft::cuda
