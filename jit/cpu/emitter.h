// From the loop IR to LLVM IR.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "jit/cpu/processor.h"
#include "jit/loop/loop_ir.h"

namespace llvm {
class Module;
}

namespace weft::cpu {

// Runs tasks `begin` to `end`, of which there is at least one.
using KernelFunction = void (*)(const std::uint64_t* arguments, std::int32_t begin,
                                std::int32_t end);

enum class Rounding : std::uint8_t {
  Exact,  // Every operation rounds, as the loop IR says.
  Fused,  // A product may join the sum that uses it. Only for kernels inside a library call.
};

// A function's code, which is unloaded when the last copy goes.
using Code = std::shared_ptr<const KernelFunction>;

// Adds `kernel` to `module`, as a KernelFunction named `symbol`.
void emit_kernel(const loop::Kernel& kernel, Rounding rounding, const Processor& processor,
                 std::string_view symbol, llvm::Module& module);

}  // namespace weft::cpu
