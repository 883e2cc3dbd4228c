// The loop IR as CUDA C++.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "jit/loop/loop_ir.h"

namespace weft::cuda {

// How a kernel's entry point gets its arguments.
enum class Convention : std::uint8_t {
  ByValue,    // (arguments...)
  Record,     // (const Word* record): a word for each argument, in device memory.
  Bounded,    // The same, and one more word for the number of tasks. Blocks past that do nothing.
  Instances,  // (const Word* records, const Assignment* blocks): a record for each instance, and
              // for each block its instance and its task, as two int32.
};

struct KernelSource {
  std::string entry;  // The entry point's name: the kernel's, then a hash and the convention.
  std::string text;   // Needs the device headers; see program_source().
};

// Whether the kernel may be started while the one before it still runs, and then waits for it.
//
// Loads through the read-only cache are outside PTX's memory model, and so may move above that
// wait. Such a kernel therefore has plain loads only. Those cannot pass an earlier store, so a
// kernel that loads an input after a store keeps its read-only loads, and does not start early.
bool may_start_early(const loop::Kernel& kernel);

KernelSource emit_kernel(const loop::Kernel& kernel, Convention convention);

// A translation unit that holds the kernels, which are distinct.
std::string program_source(std::span<const KernelSource> kernels);

}  // namespace weft::cuda
