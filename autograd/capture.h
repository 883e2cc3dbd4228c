// Turning a function into a graph, and applying a graph as one op: what a transformation that
// rewrites a function's ops is made of.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <variant>
#include <vector>

#include "autograd/tape.h"
#include "tracer/recording/trace.h"

namespace weft::autograd {

// A function's graph takes its arguments and then `captured`: every other value and number that it
// used, so that none of them goes stale. Its derivative is the one that the tape would have given.
struct CapturedFunction {
  ir::Graph graph;
  std::vector<std::variant<Variable, Number>> captured;
  // Whether it used a derivative of the user's own, which a graph cannot hold.
  bool has_custom_gradient = false;
};

// Records `op`, which is made from `function.graph` and takes the same captured inputs. Needs an
// open scope.
ShortVector<Variable> apply(const ir::Op& op, const CapturedFunction& function,
                            std::span<const Variable> arguments, Device device,
                            const ir::Attributes& attributes = {});

class Capture {
 public:
  using Body = std::function<std::vector<Variable>(std::vector<Variable>)>;

  // Calls `body` on placeholders of the types `parameters`; Trace::capture() says what it may do.
  // It may take gradients of its own.
  static CapturedFunction run(std::span<const ir::TensorType> parameters, Device device,
                              const Body& body);

  // The one that the thread's ops go into, if any.
  static Capture* current();

  // Replaces a value from outside by an input of the graph that belongs to its edge: one array
  // may be used both with and without its history.
  void bring_in(Variable& variable);
  // Keeps the graph's derivative from passing through a value that has no edge.
  void hold_constant(Variable& variable);
  void note_custom_gradient() { has_custom_gradient_ = true; }

 private:
  std::vector<trace::ArrayRef> record(std::span<const ir::TensorType> parameters, const Body& body);

  trace::Trace* trace_ = nullptr;
  Capture* outer_ = nullptr;
  std::map<std::tuple<const trace::Array*, const Node*, std::size_t>, trace::ArrayRef> stand_ins_;
  std::map<const trace::Array*, Variable> originals_;
  bool has_custom_gradient_ = false;
};

}  // namespace weft::autograd
