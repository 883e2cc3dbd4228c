// Finds the nodes after a product that a library can compute with it. See kernels::Tail.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "kernels/call_kind.h"
#include "tracer/ir/graph.h"

namespace weft::compiler {

struct FoundTail {
  kernels::Tail parts;
  const ir::Node* last = nullptr;  // Its result has the dtype of the bias.
  ir::ValueId bias = 0;
  ir::ValueId residual = 0;
  std::vector<std::string_view> origins;
};

class TailFinder {
 public:
  explicit TailFinder(const ir::Graph& graph);

  // Those that `kind` declares, longest first. Nothing else reads a value inside one.
  // Two products that are vectors may each have the other as its bias.
  std::vector<FoundTail> tails_of(const ir::Node& product, const kernels::CallKind& kind) const;

  // The one node that reads `value`, if it is of that primitive and `value` is no output.
  const ir::Node* sole_user(ir::ValueId value, ir::Primitive primitive) const;

  // The vector that `node` combines `value` with, if that runs along dimension `dim`.
  std::optional<ir::ValueId> vector_beside(const ir::Node& node, ir::ValueId value,
                                           std::size_t dim) const;

 private:
  std::optional<FoundTail> biased(const ir::Node& product) const;
  // Extends a tail by the sum that follows it, if one does.
  bool add_residual(FoundTail& tail) const;

  const ir::Graph& graph_;
  std::vector<const ir::Node*> sole_users_;
};

}  // namespace weft::compiler
