// A program as the kernels, calls and collectives that compute it, in the order that they run.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "jit/fusion/aliasing.h"
#include "jit/loop/nest.h"

namespace weft::compiler {

// Has a node, a nest, or both: a call and its epilogue. Tensors are the values that name memory
// (Aliases::memory), and the number inputs.
struct FusedOp {
  const ir::Node* node = nullptr;  // A call, a loop or a collective.
  std::optional<CallSite> site;    // For a call.
  std::optional<loop::Nest> nest;
  // The op that it is named after when it only moves data.
  std::string_view origin;
  // The values of its stages, and those that it reads from memory. It inlines what lies between.
  std::vector<ir::ValueId> computes;
  std::vector<ir::ValueId> reads;

  // Planning sets the rest. The kernels that make the call's constant operand, and run only when
  // that is not kept.
  std::vector<FusedOp> preparation;
  // Whether nothing but the call's epilogue needs its first result.
  bool result_is_consumed = false;
  // The kernel that makes one of the call's operands, block by block as the call reads it.
  struct Prologue {
    loop::Nest nest;
    std::size_t operand = 0;
  };
  std::optional<Prologue> prologue;
  // The earlier calls of a chain that this call ends. Each hands one tensor to the next.
  std::vector<FusedOp> feeders;
  // Neighbours with the same number are independent, and share a launch for each of the hashes,
  // which are those of their generic kernels.
  std::size_t bundle = 0;
  std::vector<Hash> shared_kernels;
  // Of two neighbouring loops that run side by side.
  enum class Pairing : std::uint8_t { None, First, Second };
  Pairing pairing = Pairing::None;

  bool is_loop() const { return node != nullptr && node->is(ir::Primitive::Loop); }
  bool is_collective() const { return node != nullptr && !site && !is_loop(); }
};

// The tensors that an op touches, with repeats. Those of its preparation come last.
std::vector<loop::TensorId> reads_of(const FusedOp& op, const Aliases& aliases);
std::vector<loop::TensorId> writes_of(const FusedOp& op);
bool overlap(const std::vector<loop::TensorId>& some, const std::vector<loop::TensorId>& others);

// The tensors that one or more ops touch, with repeats.
struct Footprint {
  std::vector<loop::TensorId> reads;
  std::vector<loop::TensorId> writes;

  void add(const Footprint& other);
  // Whether it writes a tensor that `other` reads or writes.
  bool clobbers(const Footprint& other) const;
  // Whether either clobbers the other, so that the two can neither swap places nor run at once.
  bool conflicts_with(const Footprint& other) const;
};

Footprint footprint_of(const FusedOp& op, const Aliases& aliases);

// The tensors in which the graph's outputs are stored.
std::set<loop::TensorId> output_tensors(const ir::Graph& graph, const Aliases& aliases);

// The one tensor that a feeder hands on.
loop::TensorId fed_by(const FusedOp& feeder);

// What reports call a launch of it.
std::string kind_of(const loop::Nest& nest);
std::string kind_of(const CallSite& site);
std::string kind_of(const FusedOp& op);

struct FusedProgram {
  Aliases aliases;
  std::vector<FusedOp> ops;
  std::vector<std::string> refusals;
};

// For each tensor, the positions of the ops that read it.
using Readers = std::vector<std::vector<std::size_t>>;
Readers find_readers(const FusedProgram& program);

std::string to_string(const FusedProgram& program);

}  // namespace weft::compiler
