#include "tracer/ops/common/deferred_ops.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "tracer/ops/common/math.h"

namespace weft::ir {
namespace {

Value sum_where_broadcast(Value x, const Extents& shape) {
  const Extents from = x.shape();
  Dims dims;
  for (std::size_t dim = 0; dim < from.size(); ++dim) {
    if (same(from[dim], shape[dim])) continue;
    // A sum is right for a size of 1 too, so only a size that is kept has to be guarded.
    const bool is_kept = !shape[dim].is(1) && from[dim].sample() == shape[dim].sample();
    WEFT_ASSERT(shape[dim] == (is_kept ? from[dim] : 1));
    if (!is_kept) dims.push_back(static_cast<std::int64_t>(dim));
  }
  return reshape(sum(x, dims), shape);
}

void apply_check(std::span<const Value> operands, std::string message, const Extents& sizes) {
  constexpr std::string_view kPlace = "{size}";
  for (const Size size : sizes) {
    message.replace(message.find(kPlace), kPlace.size(), to_string(size));
  }
  operands[0].builder().apply(primitive_op(Primitive::Check), operands, {std::move(message)});
}

}  // namespace

// Neither op is ever destroyed: the destructor of a user's static may still run an op.
const Op& sum_over_broadcast_op() {
  static const auto* const op =
      new Op{.op_type_name = "sum_over_broadcast",
             .inputs = {"x"},
             .outputs = {"result"},
             .attributes = {size_attribute<Shape>("shape")},
             .infer =
                 [](std::span<const Type> inputs, const Attributes& attributes) {
                   return std::vector{Type{inputs[0].dtype, as_extents(attributes[0])}};
                 },
             .define =
                 [](Builder&, std::span<const Value> inputs, const Attributes& attributes) {
                   return std::vector{sum_where_broadcast(inputs[0], as_extents(attributes[0]))};
                 }};
  return *op;
}

const Op& check_with_sizes_op() {
  static const auto* const op = new Op{
      .op_type_name = "check_with_sizes",
      .inputs = primitive_op(Primitive::Check).inputs,
      .attributes = {attribute<std::string>("message"), size_attribute<Dims>("sizes")},
      .infer = primitive_op(Primitive::Check).infer,
      .define =
          [](Builder&, std::span<const Value> inputs, const Attributes& attributes) {
            apply_check(inputs, std::get<std::string>(attributes[0]), as_extents(attributes[1]));
            return std::vector<Value>();
          },
      .has_checks = true};
  return *op;
}

Value sum_over_broadcast(Value x, const Extents& shape) {
  const Extents from = x.shape();
  if (same(from, shape)) return x;
  if (std::ranges::none_of(from, is_deferred)) return sum_where_broadcast(x, shape);
  return call(sum_over_broadcast_op(), {x}, {shape});
}

void check_with_sizes(std::span<const Value> operands, std::string message, const Extents& sizes) {
  if (std::ranges::none_of(sizes, is_deferred)) {
    return apply_check(operands, std::move(message), sizes);
  }
  operands[0].builder().apply(check_with_sizes_op(), operands, {std::move(message), sizes});
}

}  // namespace weft::ir
