// A compiled program before it becomes machine code: what to launch, in what order, on what memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "jit/loop/loop_ir.h"
#include "kernels/problem.h"
#include "runtime/dist/collective.h"
#include "tracer/ir/sizes/formulas.h"

namespace weft::compiler {

// Where one 64-bit word comes from.
struct Operand {
  enum class Source : std::uint8_t {
    Immediate,  // `value` itself.
    Size,       // Result number `value` of SizeRules::formulas.
    Arena,      // The address of block number `value`, a multiple of kBufferAlignment.
    External,   // The word of the run's binding number `value`: an address or a number.
  };

  Source source = Source::Immediate;
  std::int64_t value = 0;

  friend bool operator==(const Operand&, const Operand&) = default;
};

// One launch of a generated kernel. With several instances it works on many independent sets of
// tensors at once; each instance counts its tasks from 0.
struct KernelLaunch {
  struct Instance {
    std::vector<Operand> arguments;  // One for each of the kernel's parameters.
    // At least 1. Immediate, unless it is the only instance.
    Operand tasks = {.value = 1};
  };

  std::size_t kernel = 0;  // In Plan::kernels.
  std::vector<Instance> instances;
  // There are several, but with no more work than one task of a CPU, so they wake no other thread.
  bool is_light = false;
};

// The address at which a call's operand starts. Distances count bytes.
struct CallOperand {
  // Adds `stride` times `number`, clamped to [0, last].
  struct Shift {
    Operand number;
    Operand last;
    Operand stride;
  };

  Operand buffer;
  Operand offset;
  std::vector<Shift> shifts;
};

// A small program that makes a call's constant operand, and ends by packing it for the call. Its
// result is kept for as long as its sources stay as they are. While none is kept, the kernels run
// before the call, and the call packs as it goes.
struct Preparation {
  std::size_t operand = 0;
  // Equal for preparations that make the same of the same sources.
  Hash recipe;
  std::vector<std::size_t> sources;  // In Plan::externals. The first is a buffer.
  std::vector<KernelLaunch> kernels;
  // Of the buffer that those write. 0 if there are none.
  std::size_t bytes = 0;
  // Only in the body of a loop, where it has no recipe, sources or bytes. It then runs in the first
  // step, and this block keeps the packing.
  std::optional<Operand> packed;
};

// A kernels::BlockKernel. With a call that cannot run it, it runs before or after that.
struct BlockLaunch {
  struct Stream {
    Operand tensor;
    std::int64_t element_bytes = 0;
  };
  // Each worker adds to its own `rounds` slots of partial results, which start as zeros.
  struct Sums {
    std::int64_t workers = 1;
    Operand rounds;
    std::vector<Operand> arrays;
    std::vector<Operand> bytes;  // Of each.
  };

  // A worker goes on to its next slot after this many rows, which bounds the rounding error.
  static constexpr std::int64_t kRoundRows = 1024;

  KernelLaunch kernel;  // Of one instance, whose first arguments are loop::BlockArguments.
  Operand elements;
  std::optional<Operand> row_length;  // Unless the nest has only one axis.
  std::vector<Stream> prefetched;
  std::optional<Sums> sums;
  // The argument that is the call's result, if the kernel consumes that.
  std::optional<std::size_t> consumed;
};

inline constexpr std::size_t kLongestChain = 8;

// What a call of a chain hands to the next step, which takes it as its first operand. The calls may
// run together, band by band, with only a window of that tensor in memory. Running them in line is
// also right.
struct Feed {
  struct Tensor {
    Operand block;
    std::int64_t element_bytes = 0;
  };

  // What the call's epilogue writes, and nothing else; or with no epilogue, its result.
  Tensor handed;
  Tensor result;
  // The same for all calls of the chain. The tensors' own blocks serve only for running in line.
  Operand windows;
  Operand windows_bytes;
  std::int64_t cache_bytes = 0;  // A core's.
};

struct CallLaunch {
  std::size_t problem = 0;  // In SizeRules::problems.
  std::vector<CallOperand> operands;
  std::vector<Operand> results;
  Operand workspace;
  std::optional<BlockLaunch> prologue;
  std::size_t prologue_operand = 0;
  std::optional<BlockLaunch> epilogue;
  std::optional<Preparation> preparation;
  std::optional<Feed> feed;
  // In a chain: room for a packing that is not kept, and that each band would make again.
  std::optional<Operand> packing_room;
};

struct CollectiveLaunch {
  dist::Collective collective;
  Operand in;
  Operand out;
};

// Runs a body again and again. The body's externals are the loop's bindings: the carries, which it
// overwrites, and then all else. Its blocks, sizes and problems are the plan's.
struct LoopLaunch {
  struct Carry {
    Operand initial;
    Operand bytes;
  };
  // At step i of part p it is `start` + i * `stride` + p * `part_stride`.
  struct Binding {
    Operand start;
    Operand stride;
    Operand part_stride;
  };

  std::size_t body = 0;  // In Plan::bodies.
  Operand steps;
  bool reverse = false;
  // Each runs all the steps on rows of its own, and may do so beside the others. Only on the CPU
  // are there several.
  std::int64_t parts = 1;
  std::vector<Carry> carries;
  std::vector<Binding> bindings;
};

struct Step {
  std::variant<KernelLaunch, CallLaunch, LoopLaunch, CollectiveLaunch> launch;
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
  Operand bytes;
};

// A part of the arena, which is scratch memory: nothing in it outlasts a run.
struct Block {
  Operand bytes;
  // If set, it is instead as large as the workspace of that problem's call.
  std::optional<std::size_t> workspace_of;
  // Or as its packing.
  std::optional<std::size_t> packing_of;
  // One for each part of its loop.
  std::size_t copies = 1;
  // It starts after the ends of these earlier blocks.
  std::vector<std::uint32_t> below;
};

// All of a plan that depends on the values of its symbols.
struct SizeRules {
  // Their guards say which values the plan serves.
  ir::Formulas formulas;
  // Distinct. Each size, stride and integer attribute is the number of a result of `formulas`.
  std::vector<kernels::Problem> problems;
  std::vector<Block> blocks;
  bool vary = false;  // Whether there are any symbols.
};

struct Plan {
  std::vector<loop::Kernel> kernels;  // Distinct.
  std::vector<Step> steps;
  std::vector<External> externals;
  SizeRules sizes;
  bool repeated = false;                       // See ir::Signature.
  std::vector<std::vector<Step>> bodies = {};  // Of its loops, at any depth.
};

// Its own, and then those of its bodies.
std::vector<const Step*> all_steps(const Plan& plan);

// Those of a step: itself, or a call's preparation, prologue and epilogue.
std::vector<const KernelLaunch*> kernel_launches_of(const Step& step);

// A line for each step and each block.
std::string to_string(const Plan& plan);

}  // namespace weft::compiler
