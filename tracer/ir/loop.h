// The Loop primitive, taken apart and put together.
#pragma once

#include <span>
#include <vector>

#include "tracer/ir/builder.h"

namespace weft::ir {

// A Loop's attributes, but for its body.
struct LoopForm {
  Size steps;
  std::size_t carries = 0;
  std::size_t sequences = 0;
  bool reverse = false;

  // Of an operand, or an input of the body.
  bool is_carry(std::size_t i) const { return i < carries; }
  bool is_constant(std::size_t i) const { return i >= carries + sequences; }
  bool is_sequence(std::size_t i) const { return !is_carry(i) && !is_constant(i); }
};

LoopForm form_of(const Node& loop);

// That of one such value for each step.
Type stacked(const Type& type, Size steps);
// The inverse.
Type unstacked(const Type& type);

std::vector<Value> apply_loop(Builder& builder, const LoopForm& form,
                              std::span<const Value> operands, Graph body);
// The node, with another body.
std::vector<Value> apply_with_body(Builder& builder, const Node& loop,
                                   std::span<const Value> operands, Graph body);

}  // namespace weft::ir
