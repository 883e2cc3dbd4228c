// What cuDNN says of an engine, and whether Weft may use it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cuda/cudnn_descriptor.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

struct Engine {
  std::int64_t index = 0;
  std::vector<cudnnBackendNumericalNote_t> notes;
  bool calls_cublaslt = false;
  bool compiles = false;  // It makes a kernel for each plan, with NVRTC.
};

Engine engine_of(const Descriptor& configuration);

// Whether each result is as accurate as its own terms and their type allow. cuDNN has no switch for
// TF32, so `strict_float32` means passing over its tensor-core engines.
bool keeps_precision(const Engine& engine, bool strict_float32);

// Whether an erratum rules it out on this GPU.
bool is_faulty(const Engine& engine, const Context& context);

bool is_marked_nondeterministic(const Engine& engine);

// Whether the same operands always give the same bits, in a graph of these operations.
bool is_deterministic(const Engine& engine, const Context& context,
                      std::span<const cudnnBackendDescriptorType_t> operations);

}  // namespace weft::cuda
