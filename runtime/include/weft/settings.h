/// @file
/// Settings of the whole process. One with an environment variable starts from its value.
#pragma once

#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace weft {

/// The threads that CPU kernels use (`WEFT_NUM_THREADS`). By default, `OMP_NUM_THREADS`, or else
/// one for each processor that the process may run on, within its container's quota.
int get_num_threads();
void set_num_threads(int threads);

/// The instructions that generated CPU code may use (`WEFT_CPU_TARGET`): "native", the default, or
/// one of the levels "x86-64", "x86-64-v2", "x86-64-v3" and "x86-64-v4". It applies to code that is
/// compiled afterwards; compiling for a level that the processor lacks throws Error.
std::string cpu_target();
void set_cpu_target(std::string_view name);

/// Whether compiling a jitted function may time algorithms and keep the fastest. Algorithms round
/// differently, so turn this off (`WEFT_TUNE=0`) for results that repeat from process to process.
bool tuning_enabled();
void set_tuning_enabled(bool enabled);

/// "debug", "info", "warning" (the default), "error" or "off" (`WEFT_LOG`).
void set_log_level(std::string_view level);

/// A folder that gets the IR after each compiler pass and each kernel's source (`WEFT_DUMP`).
/// Empty, the default, for none.
std::string dump_directory();
void set_dump_directory(std::string path);

/// When false (`WEFT_JIT=0`), a jitted function runs its ops one at a time.
bool jit_enabled();
void set_jit_enabled(bool enabled);

/// Where a GPU may round float32 operands to TensorFloat-32. The defaults are PyTorch's.
struct Tf32Policy {
  /// In convolutions.
  bool convolution = true;
  /// In matrix products.
  bool matmul = false;

  /// Equal when both fields are.
  friend bool operator==(Tf32Policy, Tf32Policy) = default;
};
/// The policy for ops from now on.
Tf32Policy tf32_policy();
void set_tf32_policy(Tf32Policy policy);

}  // namespace weft
#pragma GCC visibility pop
