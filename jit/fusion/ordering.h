// From a graph to the kernels and library calls that compute it, in the order that they run.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "jit/fusion/aliasing.h"
#include "jit/loop/nest.h"
#include "jit/plan/backend.h"

namespace weft::compiler {

struct FusedOp {
  // A nest's tensors are the values that name memory (Aliases::memory), and the number inputs.
  std::variant<loop::Nest, const ir::Node*> work;
  // The op that it is named after when it only moves data.
  std::string_view origin;
  // The values of its stages, and those that it reads from memory. It inlines what lies between.
  std::vector<ir::ValueId> computes;
  std::vector<ir::ValueId> reads;
  // Only planning sets these. The product that comes first, with the nest as its epilogue;
  const ir::Node* product = nullptr;
  // and the tensor that the nest adds to each row, if the library does that in its place.
  std::optional<loop::TensorId> bias;
};

// The tensors that an op touches, with repeats.
std::vector<loop::TensorId> reads_of(const FusedOp& op, const Aliases& aliases);
std::vector<loop::TensorId> writes_of(const FusedOp& op);

// What reports call a launch of it.
std::string kind_of(const loop::Nest& nest);
std::string kind_of(const ir::Node& library_call);

struct FusedProgram {
  Aliases aliases;
  std::vector<FusedOp> ops;
  std::vector<std::string> refusals;
};

// Every update is written in place, after the last read of the old value. Where no order allows
// that, as in a swap, the new value is stored apart and copied in afterwards.
FusedProgram fuse(const LaidOutGraph& laid_out, const ir::Signature& signature,
                  const Target& target);

}  // namespace weft::compiler
