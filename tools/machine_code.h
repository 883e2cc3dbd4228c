// Compiling plans' kernels ahead of time, on all threads and past every cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "jit/plan/plan.h"

namespace weft::tools {

struct GpuResources {
  int threads = 0;  // Of a block.
  int registers = 0;
  int spill_bytes = 0;
};

struct CompiledKernel {
  std::string name;
  std::int64_t launches = 0;
  std::string binary;  // The name of the file that holds it.
  std::optional<GpuResources> gpu;
};

struct MachineCode {
  std::vector<CompiledKernel> kernels;
  std::map<std::string, std::string> files;  // Sources and binaries, by name.
};

// Each exists only when its back end is built.
MachineCode compile_for_cpu(std::span<const compiler::Plan> plans);
MachineCode compile_for_gpu(std::span<const compiler::Plan> plans, int architecture);

}  // namespace weft::tools
