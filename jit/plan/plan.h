// A compiled program before it becomes machine code: what to launch, in what order, on what memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "jit/loop/loop_ir.h"
#include "kernels/library_call.h"

namespace weft::compiler {

// Where one 64-bit argument comes from.
struct Operand {
  enum class Source : std::uint8_t {
    Immediate,  // `value` itself.
    Arena,      // The arena's address plus `value`, a multiple of kBufferAlignment.
    External,   // The word of the run's binding number `value`: an address or a number.
  };

  Source source = Source::Immediate;
  std::int64_t value = 0;
};

// One launch of a generated kernel. With several instances it works on many independent sets of
// tensors at once; each instance counts its tasks from 0.
struct KernelLaunch {
  struct Instance {
    std::vector<Operand> arguments;  // One for each of the kernel's parameters.
    std::int32_t tasks = 1;          // At least 1.
  };

  std::size_t kernel = 0;  // In Plan::kernels.
  std::vector<Instance> instances;
};

// A call's `b` that depends on one buffer alone, which the program does not write. The CPU keeps
// it, packed, between runs.
struct SteadyWeights {
  std::size_t source = 0;  // In Plan::externals.
  // Makes `b` of the source, in one instance. Without it, `b` is the source.
  std::optional<KernelLaunch> preparation;
  std::size_t bytes = 0;  // Of `b`.
};

struct LibraryLaunch {
  std::shared_ptr<const kernels::LibraryCall> call;
  Operand a;
  Operand b;
  Operand out;
  Operand workspace;
  Operand bias;  // If the problem has one.
  // A kernels::Epilogue, of one instance, and its companions.
  std::optional<KernelLaunch> epilogue;
  std::vector<Operand> companions;
  std::optional<SteadyWeights> steady;
};

struct Step {
  std::variant<KernelLaunch, LibraryLaunch> launch;
  // When set, the step may run beside those after it, once all before it that are not themselves
  // such side steps have finished. It must finish before step `join` starts; `join` may be the
  // number of steps. Side steps run in order among themselves, collectives apart from the others.
  // Running it in line is also right.
  std::optional<std::size_t> join;
};

// How a program uses one of the things that each run binds.
struct External {
  bool is_buffer = false;  // Otherwise a number.
  bool read = false;       // Its contents at the start of the run matter.
  bool written = false;
  std::size_t bytes = 0;
};

struct Plan {
  std::vector<loop::Kernel> kernels;  // Distinct.
  std::vector<Step> steps;
  std::vector<External> externals;
  std::size_t arena_bytes = 0;  // Scratch memory: nothing in it outlasts a run.
  bool repeated = false;        // See ir::Signature.
};

}  // namespace weft::compiler
