// A program as launches over numbered tensors, before any has an address.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "jit/loop/lower.h"
#include "kernels/library_call.h"
#include "tracer/ir/executor.h"

namespace weft::compiler {

// Instances of one kernel.
using KernelWork = std::vector<loop::LoweredNest>;

struct LibraryWork {
  std::shared_ptr<const kernels::LibraryCall> call;
  loop::TensorId a = 0;
  loop::TensorId b = 0;
  loop::TensorId out = 0;
  loop::TensorId workspace = 0;
  // See LibraryLaunch.
  std::optional<loop::TensorId> bias;
  KernelWork epilogue;
  std::vector<loop::TensorId> companions;
  bool steady_weights = false;  // As in its problem.
  // See SteadyWeights.
  std::optional<loop::TensorId> source;
  KernelWork preparation;
};

struct Launch {
  std::variant<KernelWork, LibraryWork> work;
  // Numbers are in neither.
  std::set<loop::TensorId> reads;
  std::set<loop::TensorId> writes;
  ir::LaunchReport report;
  std::optional<std::size_t> join;  // See Step.
};

struct Launches {
  std::vector<Launch> list;
  // The size of each tensor: the graph's values, then scratch.
  std::vector<std::size_t> bytes;
};

}  // namespace weft::compiler
