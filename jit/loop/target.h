// What the shared passes know of a device.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/memory/memory.h"

namespace weft::compiler {

struct Target {
  // Whether a task is a block of threads. Only schedules ask.
  bool gpu = false;
  int vector_bytes = 16;         // The widest register on the CPU; the widest access on a GPU.
  int multiprocessors = 0;       // GPU only. CPU schedules never depend on the number of threads.
  std::int64_t cache_bytes = 0;  // CPU only: the last level's, if it is known.
  // CPU only: the cache that a core has to itself. With 0, no loop is split among threads.
  std::int64_t core_cache_bytes = 0;
  // What its kernels and calls assume of a tensor's address, beyond an element's alignment.
  std::int64_t tensor_alignment = 1;
  // Its products are several times slower unless rows start at multiples of this many bytes. With 0
  // they do not mind.
  std::int64_t product_alignment = 0;
  // Whether it can pick each lane of a vector from a few registers, by numbers known at run time.
  bool permutes_lanes = false;
  // Whether its float32 products may round their operands to TF32, where the policy allows.
  bool has_tf32 = false;
  // Whether writing a result over a dead operand is faster than writing it to fresh memory.
  bool writes_in_place = false;
  // Whether a call can run beside the launches that follow it.
  bool has_side_stream = false;
  // Whether its runner keeps what a Preparation makes.
  bool keeps_preparations = false;
  // How many bytes it could move in the time that a launch costs, where that is many.
  std::size_t launch_bytes = 0;
  // A step that would keep more elements than this for the calls of its backward pass makes what it
  // can of them again. With 0 none does. In bytes, autocast could cost memory by staying under it.
  std::int64_t most_saved_elements = 0;
};

inline Target gpu_target(int multiprocessors) {
  return {.gpu = true,
          .multiprocessors = multiprocessors,
          .tensor_alignment = kBufferAlignment,
          .product_alignment = 16,
          .has_tf32 = true,
          .has_side_stream = true,
          // An H100 moves this much in 2 us, which is an estimate of what a launch costs it.
          .launch_bytes = std::size_t{6} << 20};
}

inline Target host_target(int vector_bytes, std::int64_t cache_bytes,
                          std::int64_t core_cache_bytes = 0) {
  return {.vector_bytes = vector_bytes,
          .cache_bytes = cache_bytes,
          .core_cache_bytes = core_cache_bytes,
          .permutes_lanes = vector_bytes == 64,
          .writes_in_place = true,
          .keeps_preparations = true,
          // ResNet-50 at a batch of 16 then needs 29% less memory, and 3% more time.
          .most_saved_elements = std::int64_t{128} << 20};
}

}  // namespace weft::compiler
