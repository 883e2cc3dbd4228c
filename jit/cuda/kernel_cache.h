#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "jit/cuda/emitter.h"
#include "runtime/base/once_cache.h"
#include "runtime/cache/slot.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// A loaded kernel. Those that were compiled together are unloaded when none of them is held any
// longer, which waits for the GPU's queued work.
using Function = std::shared_ptr<std::remove_pointer_t<CUfunction>>;

// The generated kernels of one GPU: those that programs hold, and the most recently asked for. The
// rest come from the disk cache, or are compiled. Thread-safe.
class KernelCache {
 public:
  struct Request {
    const loop::Kernel* kernel = nullptr;
    Hash hash;  // Of the kernel.
    Convention convention = Convention::ByValue;
  };

  // A ResNet-50 step has some 150 kernels.
  explicit KernelCache(Context& context, std::size_t capacity = 4096);

  // What machine code depends on, beside its kernel.
  const cache::Fields& environment() const { return environment_; }

  // A function for each request. Those that the disk cache lacks too are compiled together, in
  // parallel.
  std::vector<Function> functions(std::span<const Request> requests);

  std::int64_t kernels_compiled() const { return kernels_compiled_; }

 private:
  using Key = std::pair<Hash, Convention>;

  class LoadedModule;
  struct Missing;

  // Null on a miss.
  Function load_from_disk(cache::Slot& slot);
  void compile(std::span<Missing> missing);
  // `contents` identifies a CUBIN. A kernel's entry on disk holds that, and no code.
  cache::Slot cubin_slot(const std::string& contents) const;
  std::shared_ptr<LoadedModule> load_module(const std::string& contents, const std::string& cubin);

  Context& context_;
  cache::Fields environment_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<LoadedModule>> modules_;  // By their contents.
  std::map<Key, Function::weak_type> functions_;
  OnceCache<CUfunction, Function> recent_;
  std::atomic<std::int64_t> kernels_compiled_ = 0;
};

}  // namespace weft::cuda
