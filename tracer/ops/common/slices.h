// Cutting, joining and indexing Values along a dimension, for the definitions of composites.
// Dimensions are never negative, and nothing here checks a user's arguments unless it says so.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {

// Two shapes, or lists of dimensions, end to end.
template <typename List>
List joined(List first, const std::type_identity_t<List>& second) {
  for (const auto entry : second) first.push_back(entry);
  return first;
}
// The sizes of `dims`, in that order.
template <typename List>
List sizes_of(const List& shape, const Dims& dims) {
  List sizes;
  for (const std::int64_t dim : dims) sizes.push_back(shape[dim]);
  return sizes;
}
// The sizes of the dimensions begin, ..., end - 1.
template <typename List>
List sizes_between(const List& shape, std::size_t begin, std::size_t end) {
  return sizes_of(shape, dim_range(begin, end));
}
// `shape` with any number of sizes in the place of dimension `dim`.
template <typename List>
List with_dim_as(const List& shape, std::int64_t dim, const std::type_identity_t<List>& sizes) {
  return joined(joined(sizes_between(shape, 0, dim), sizes),
                sizes_between(shape, dim + 1, shape.size()));
}
// How many elements lie on the diagonal `offset` places above the main one.
Size diagonal_length(Size rows, Size columns, std::int64_t offset);

Value at_least_1d(Value x);
Value flatten(Value x);
// 0, ..., count - 1, as int64.
Value positions(Builder& builder, Size count);
// The narrowest integer type that holds 0 to `largest`.
DType narrowest_integer(Size largest);
// For each element of a matrix, how far above the main diagonal it lies, as int32 where that fits.
Value heights_in(Builder& builder, Size rows, Size columns);

Value slice(Value x, std::int64_t dim, Size start, Size length, std::int64_t step = 1);
// `x` with that slice replaced.
Value update_slice(Value x, Value update, std::int64_t dim, Size start, std::int64_t step = 1);
// At least one piece. They differ only in the size of `dim`.
Value concatenate(std::span<const Value> pieces, std::int64_t dim);

// The slices of `x` at each int64 `index`, whose dimensions take the place of `dim`. An index
// outside `x` is clamped.
Value take(Value x, std::int64_t dim, Value index);

// With Distinct, no line of the index has a position twice.
enum class Write : std::uint8_t { Replace, Add, Max, Product, Distinct };

// One of the Scatter primitives, for any dtype. Half types are added and multiplied in float32.
Value scatter(Value x, std::int64_t dim, Value index, Value updates, Write write);
// The counterpart of take(): writes `updates`, of the shape that take() gives, to those slices.
Value put(Value x, std::int64_t dim, Value index, Value updates, Write write);

// The input with this name as int64. Refuses one that does not hold integers.
Value integers(const Call& call, std::string_view input);

enum class Negatives : std::uint8_t { AreOutOfRange, CountFromTheEnd };

// An int64 `index` into dimension `dim` of `shape`, from the front. One out of range fails the run.
Value checked_index(const Call& call, Value index, const Extents& shape, std::int64_t dim,
                    Negatives negatives = Negatives::AreOutOfRange);

}  // namespace weft::ir::ops
