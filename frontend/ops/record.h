// What the files in this folder use to record an op of the table.
#pragma once

#include <weft/values_and_indices.h>

#include <initializer_list>
#include <utility>
#include <vector>

#include <string>
#include "frontend/tensor/dispatch.h"
#include "tracer/ir/primitives.h"
#include "tracer/ops/common/op_table.h"

namespace weft::ops {

template <ir::OpName Name>
Tensor record(std::initializer_list<dispatch::Operand> operands,
              const ir::Attributes& attributes = {}, Device device = {}) {
  return dispatch::apply(ir::table_op<Name>(), operands, attributes, device);
}

// The same, with one more operand if `last` is defined.
template <ir::OpName Name, typename... Operands>
Tensor record_with_optional(const Tensor& last, const ir::Attributes& attributes,
                            const Operands&... operands) {
  return last.defined() ? record<Name>({operands..., last}, attributes)
                        : record<Name>({operands...}, attributes);
}

template <ir::OpName Name>
std::vector<Tensor> record_all(std::initializer_list<dispatch::Operand> operands,
                               const ir::Attributes& attributes = {}) {
  return dispatch::apply_all(ir::table_op<Name>(), {operands.begin(), operands.size()}, attributes);
}

// What `compute` gives. Outside `jit` too, its ops are one program.
template <typename Compute>
auto fused(const Compute& compute) {
  decltype(compute()) result;
  dispatch::as_one_program([&] { result = compute(); });
  return result;
}

// Fails the run unless all of `ok` is true. An element of `subject` where it is not takes the place
// of "{}" in `message`.
inline void require(const Tensor& ok, const Tensor& subject, std::string message) {
  const Tensor plain = subject.detach();
  const dispatch::Operand operands[] = {ok, plain};
  dispatch::apply_all(ir::primitive_op(ir::Primitive::Check), operands, {std::move(message)});
}

// For an op that gives elements of `input`, and where it found them.
template <ir::OpName Name>
ValuesAndIndices record_with_indices(const Tensor& input, const ir::Attributes& attributes) {
  std::vector<Tensor> results = record_all<Name>({input}, attributes);
  return {std::move(results[0]), std::move(results[1])};
}

// A list of sizes as an attribute.
inline Dims as_dims(const IntegerList& sizes) {
  Dims dims;
  for (const std::int64_t size : sizes) dims.push_back(size);
  return dims;
}

}  // namespace weft::ops
