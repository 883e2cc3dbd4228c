// The tape: a graph of the ops that have run, with what their backward passes need.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <cstdint>
#include <optional>
#include "autograd/claim.h"
#include "runtime/base/call_stack.h"
#include "runtime/base/recycling.h"
#include "tracer/ir/op.h"
#include "tracer/recording/array.h"
#include "tracer/recording/function.h"

namespace weft::autograd {

class Node;

// Where a gradient goes: to one output of a node. Empty for a value that needs none.
struct Edge {
  std::shared_ptr<Node> node;
  std::size_t output = 0;

  explicit operator bool() const { return node != nullptr; }
  friend bool operator==(const Edge&, const Edge&) = default;
};

// A value with its history. An absent gradient has no value.
struct Variable {
  trace::ArrayRef value;
  Edge edge = {};

  explicit operator bool() const { return value != nullptr; }
};

// Sees the gradient of one output of a node before the node does.
struct Hook {
  std::size_t output;
  // Returns the gradient to go on with.
  std::function<Variable(Variable)> call;
  // One that stores the gradient runs after the others, and only in a pass that accumulates.
  bool stores = false;
};

// What a node is given in a backward pass.
struct BackwardCall {
  const std::shared_ptr<Node>& self;
  // One for each output; at least one is present.
  std::vector<Variable> gradients;
  // For each next edge, whether the pass has a use for its gradient.
  const std::vector<bool>& wanted;
  bool create_graph;
};

// Where a view lies in its source, if it is a slice of that or one of its rows.
struct SlicePlace {
  Shape whole;
  std::int64_t dim = 0;
  std::int64_t start = 0;
  std::int64_t step = 1;
  std::uint64_t serial = 0;  // Rises with each such view that a thread makes.
};

class Node {
 public:
  Node(std::vector<Edge> next, std::size_t output_count);
  // Takes a chain of any length apart without recursion.
  virtual ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  virtual std::string_view op_type_name() const = 0;
  // A gradient, or none, for each next edge.
  virtual std::vector<Variable> backward(BackwardCall call) = 0;
  // Not null for such a view. Then the engine may assemble the source's gradient itself.
  virtual const SlicePlace* slice() const { return nullptr; }
  // Drops what was saved for backward().
  virtual void release() {}
  // What guards the tensor that backward() changes, if it changes one.
  virtual Claim* claim() { return nullptr; }

  // One for each input.
  const std::vector<Edge>& next() const { return next_; }
  std::size_t output_count() const { return output_count_; }

  std::vector<std::shared_ptr<Hook>> hooks;
  // The jitted function in whose call this was recorded, until a backward pass releases it.
  std::shared_ptr<trace::Function> jitted_in;
  // Taken only while anomalies are being detected.
  CallStack made_at;

 private:
  std::vector<Edge> next_;
  std::size_t output_count_;
};

// Whether the calling thread is in anomaly mode.
bool detecting_anomalies();
void detect_anomalies(bool enabled);

// The inputs of an op.
class Inputs {
 public:
  Inputs() = default;
  explicit Inputs(std::size_t count) { operands_.reserve(count); }

  Inputs& add(Variable variable);
  Inputs& add(Number number);
  bool need_gradients() const { return !edges_.empty(); }

 private:
  friend ShortVector<Variable> apply(const ir::Op&, Inputs, const ir::Attributes&, Device);

  ShortVector<trace::Operand> operands_;
  std::vector<Edge> edges_;  // Up to the last input that has one.
};

// Records `op` in the thread's open scope and, if an input has an edge, on the tape.
ShortVector<Variable> apply(const ir::Op& op, Inputs inputs, const ir::Attributes& attributes,
                            Device device);

// The same for an op with one result and `x` as its only input.
Variable apply(const ir::Op& op, Variable x, const ir::Attributes& attributes = {});

// Puts an op on the tape without recording it. It takes a value of `type` and then `numbers`, and
// its backward pass must need only those numbers, as that of a view does.
Edge tape_view(const ir::Op& op, const ir::Attributes& attributes, const ir::TensorType& type,
               Edge edge, std::span<const Number> numbers, std::optional<SlicePlace> slice = {});

// These open a scope if there is none.
Variable add_gradients(Variable a, Variable b);
Variable filled(const ir::TensorType& type, Device device, std::int64_t value);

// Calls `visit` once for each node that `roots` lead to, until it returns false.
void for_each_node(std::span<const Edge> roots, const std::function<bool(const Node&)>& visit);

}  // namespace weft::autograd
