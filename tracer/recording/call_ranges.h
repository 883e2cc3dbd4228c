// Range analysis of one call, from templates, so that a new size does not expand its op again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/types/value_range.h"
#include "tracer/ir/graph_template.h"
#include "tracer/ir/result_types.h"

namespace weft::trace {

// Bounds on the results of `call`, from those on its operands, which have the types `types`.
std::vector<ValueRange> result_ranges(const ir::Op& op, std::span<const ir::TensorType> types,
                                      const ir::InferredCall& call,
                                      std::span<const ValueRange> operands);

// The checks of a call, without the rest of its op.
class CallChecks {
 public:
  CallChecks(const ir::Op& op, std::span<const ir::TensorType> types, const ir::InferredCall& call);

  std::uint32_t count() const { return template_->count; }
  // The positions of the call's operands that they look at, their subjects.
  const std::vector<std::size_t>& operands() const { return template_->operands; }

  // Whether these bounds on the subjects prove that they pass.
  bool must_pass(std::span<const ValueRange> subjects) const;

  // A call that takes the subjects, and runs them.
  const ir::Op& op() const { return *template_->op; }
  ir::Attributes attributes() const { return {ir::Extents(sizes_).pinned()}; }

 private:
  struct Template {
    std::uint32_t count;
    std::vector<std::size_t> operands;
    ir::OpRef op;
    ir::GraphTemplate primitives;

    std::size_t bytes() const { return 2 * primitives.bytes(); }
  };

  static Template extract(const ir::Graph& graph, const ir::Symbols& symbols);

  std::shared_ptr<const Template> template_;
  std::vector<ir::Size> sizes_;
};

}  // namespace weft::trace
