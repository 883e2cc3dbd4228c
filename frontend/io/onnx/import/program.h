// An imported graph in the form that is run: each name is a slot, and each op type a function.
#pragma once

#include <weft/device.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/io/onnx/import/value.h"
#include "frontend/io/onnx/model.h"

namespace weft::io::onnx {

struct Operator;
struct Step;
class Definitions;

// Where a value is kept during a call. A subgraph has slots among those of the graph around it.
using Slot = int;
constexpr Slot kNoSlot = -1;

struct Block {
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Step> steps;
  // What the file says of each output, for a loop that never runs its body.
  std::vector<ValueInfo> declared_outputs;
};

struct Step {
  // Without its subgraphs, which are `bodies`.
  Node node;
  // Null for an op that is run by ONNX's definition of it.
  const Operator* op = nullptr;
  std::shared_ptr<Definitions> definitions;
  // An output that nothing reads has no slot.
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  // What no later step reads.
  std::vector<Slot> released;
  // Whether a result goes into a shape, an axis or the like, and so should stay on the host.
  bool feeds_host = false;
  std::map<std::string, Block, std::less<>> bodies;
};

// A weight's part in the module.
enum class Role : std::uint8_t {
  Parameter,
  Buffer,
  // A constant of the graph that is too large for the host. It moves with the module, and is not
  // in its state.
  Constant,
};

struct Weight {
  std::string name;
  Slot slot = kNoSlot;
  Role role = Role::Parameter;
  Tensor value;
  // Set for a matrix that only products and lookups read, all the same way round. It is true if
  // they take it as [in, out].
  std::optional<bool> transposed;
};

struct Program {
  std::int64_t opset = 0;
  Block block;
  // A value for each slot. Those of the host's constants are set.
  Values slots;
};

// The state of one call.
struct Frame {
  std::int64_t opset = 0;
  Values slots;
  // Where tensors are made.
  Device device;
  bool training = false;
};

// Errors name the node.
Values run_block(const Block& block, Values inputs, Frame& frame);

}  // namespace weft::io::onnx
