#include "tracer/ops/common/slices.h"

#include <array>
#include <limits>

namespace weft::ir::ops {
namespace {

Value offset(Builder& builder, Size start) { return constant(builder, start, {DType::Int64, {}}); }

// `index` as the primitives take it: laid along `dim`, and the same across the rest of `x`.
Value spread(Value index, Value x, std::int64_t dim) {
  const Extents shape = with_dim_as(x.shape(), dim, {index.shape().numel()});
  return broadcast_to(along(flatten(index), dim, shape.size()), shape);
}

}  // namespace

Size diagonal_length(Size rows, Size columns, std::int64_t offset) {
  return max(offset < 0 ? min(rows + offset, columns) : min(rows, columns - offset), 0);
}

Value at_least_1d(Value x) { return x.type().rank() == 0 ? flatten(x) : x; }

Value flatten(Value x) { return reshape(x, {x.shape().numel()}); }

Value positions(Builder& builder, Size count) { return iota(builder, 0, {DType::Int64, {count}}); }

DType narrowest_integer(Size largest) {
  if (surely_at_most(largest, std::numeric_limits<std::uint8_t>::max())) return DType::UInt8;
  if (surely_at_most(largest, std::numeric_limits<std::int16_t>::max())) return DType::Int16;
  return largest <= std::numeric_limits<std::int32_t>::max() ? DType::Int32 : DType::Int64;
}

Value heights_in(Builder& builder, Size rows, Size columns) {
  const bool fits = rows + columns < std::numeric_limits<std::int32_t>::max();
  const Type matrix{fits ? DType::Int32 : DType::Int64, {rows, columns}};
  const Value column = iota(builder, 1, matrix);
  return column - iota(builder, 0, matrix);
}

Value slice(Value x, std::int64_t dim, Size start, Size length, std::int64_t step) {
  if (same(x.shape()[dim], length)) return x;
  return x.builder().apply(Primitive::Slice, {x, offset(x.builder(), start)}, {dim, length, step});
}

Value update_slice(Value x, Value update, std::int64_t dim, Size start, std::int64_t step) {
  if (same(x.type(), update.type())) return update;
  return x.builder().apply(Primitive::UpdateSlice, {x, update, offset(x.builder(), start)},
                           {dim, step});
}

// The compiler sees that the slices cover everything, and stores each piece straight in its place.
Value concatenate(std::span<const Value> pieces, std::int64_t dim) {
  Type type = pieces.front().type();
  for (const Value piece : pieces.subspan(1)) type.shape[dim] += piece.shape()[dim];
  Value whole = constant(pieces.front().builder(), 0, type);
  Size start = 0;
  for (const Value piece : pieces) {
    whole = update_slice(whole, piece, dim, start);
    start += piece.shape()[dim];
  }
  return whole;
}

Value take(Value x, std::int64_t dim, Value index) {
  const Value taken = gather(x, spread(index, x, dim), dim);
  return reshape(taken, with_dim_as(x.shape(), dim, index.shape()));
}

Value scatter(Value x, std::int64_t dim, Value index, Value updates, Write write) {
  using enum Primitive;
  constexpr std::array kPrimitives = {Scatter, ScatterAdd, ScatterMax, ScatterProduct,
                                      ScatterDistinct};
  DType wide = x.dtype();
  if (write == Write::Add || write == Write::Product) {
    wide = wide == DType::Bool ? DType::Int64 : compute_type(wide);
  }
  const Value written = x.builder().apply(kPrimitives.at(static_cast<std::size_t>(write)),
                                          {convert(x, wide), index, convert(updates, wide)}, {dim});
  return convert(written, x.dtype());
}

Value put(Value x, std::int64_t dim, Value index, Value updates, Write write) {
  const Value everywhere = spread(index, x, dim);
  return scatter(x, dim, everywhere, reshape(updates, everywhere.shape()), write);
}

Value integers(const Call& call, std::string_view input) {
  const Value given = call[input];
  if (is_floating_point(given.dtype()) || given.dtype() == DType::Bool) {
    call.refuse("{} must hold integers, but is {}", input, given.dtype());
  }
  return convert(given, DType::Int64);
}

Value checked_index(const Call& call, Value index, const Extents& shape, std::int64_t dim,
                    Negatives negatives) {
  const Size size = shape[dim];
  if (size == 0 && index.shape().numel() > 0) {
    call.refuse("dimension {} of input {} has no element to index", dim, shape);
  }
  const bool wraps = negatives == Negatives::CountFromTheEnd;
  const Size least = wraps ? -size : 0;
  const Value from_least = index >= least;
  check(
      from_least & (index < size), index,
      format_text("{}: the index {{}} is out of range for dimension {}, of size {{size}}; it must "
                  "be in [{{size}}, {{size}})",
                  call.name(), dim),
      {size, least, size});
  return wraps ? where(index < 0, index + size, index) : index;
}

}  // namespace weft::ir::ops
