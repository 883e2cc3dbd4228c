// A program as launches over numbered tensors, before any has an address.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "jit/fusion/aliasing.h"
#include "jit/loop/lower.h"
#include "jit/passes/call_site.h"
#include "tracer/ir/loop.h"

namespace weft::compiler {

struct KernelWork {
  loop::Nest nest;
  loop::Schedule schedule;
  std::optional<loop::AtomId> split_atom;  // For the first half of a split reduction.
  std::string_view origin;
  std::optional<loop::Merge> merge;  // The second half, if this kernel does that too.
  loop::LoweredNest lowered;         // Set by lower_kernels().
};

// Instances of one kernel.
using KernelInstances = std::vector<KernelWork>;

// See BlockLaunch.
struct BlockWork {
  KernelWork kernel;
  std::map<loop::TensorId, DType> prefetched;
  std::optional<loop::TensorId> consumed;
  // If it has sums.
  std::int64_t workers = 0;
  ir::Size rounds;
};

// See CallLaunch.
struct CallWork {
  struct Feed {
    loop::TensorId tensor = 0;
    DType dtype = DType::Float32;
    loop::TensorId windows = 0;
    std::int64_t cache_bytes = 0;
  };

  CallSite site;
  std::string_view origin;
  std::vector<loop::TensorId> operands;
  std::vector<loop::TensorId> results;
  loop::TensorId workspace = 0;
  std::optional<BlockWork> prologue;
  std::size_t prologue_operand = 0;
  std::optional<BlockWork> epilogue;
  std::vector<KernelWork> preparation;
  std::optional<loop::TensorId> packed;  // See Preparation.
  std::optional<Feed> feed;
  std::optional<loop::TensorId> packing_room;
};

struct ScheduledProgram;

struct LoopWork {
  ir::LoopForm form;
  std::shared_ptr<const ScheduledProgram> body;
  std::string_view origin;
  std::vector<loop::TensorId> operands;
  std::vector<loop::TensorId> results;
  // As in RowSplit.
  std::int64_t parts = 1;
  std::vector<bool> is_divided;
};

struct CollectiveWork {
  dist::Collective collective;
  std::string_view origin;
  loop::TensorId in = 0;
  loop::TensorId out = 0;
};

struct Launch {
  std::variant<KernelInstances, CallWork, LoopWork, CollectiveWork> work;
  // Numbers are in neither.
  std::set<loop::TensorId> reads;
  std::set<loop::TensorId> writes;
  std::optional<std::size_t> join;  // See Step.
};

struct Launches {
  std::vector<Launch> list;
  // The size of each tensor: the graph's values, then scratch. A workspace's is at the sample.
  std::vector<ir::Size> bytes;
};

// A whole program, or the body of a loop.
struct ScheduledProgram {
  LaidOutGraph laid_out;
  Aliases aliases;
  Launches launches;
  std::vector<std::string> refusals;
};

// Gives each kernel its loop IR.
void lower_kernels(Launches& launches);

// Each launch, with its nests and their schedules.
std::string describe_schedules(const Launches& launches);
// Each distinct kernel's loop IR.
std::string describe_loops(const Launches& launches);

}  // namespace weft::compiler
