#pragma once

#include <cstdint>

#include "tracer/ops/common/math.h"

namespace weft::ir::ops {

// Two ops that a back end may take as calls. Each works on the lines along dimension 1 of a tensor
// [outer, length, inner] that is not empty, and gives int64 indices along that dimension.
//
//   ranked_indices(x) {first, count, descending}   as sorted_indices() below, from place `first` on
//   running_best_indices(x) {descending}           where the least element so far is, or with
//                                                  `descending` the greatest. The last of equal
//                                                  ones counts, and NaN beats any number.

enum class Order : std::uint8_t { Ascending, Descending };

// The int64 indices along `dim` of the first `count` elements of `x` in that order. Equal elements
// keep theirs, and NaN is above infinity.
Value sorted_indices(Value x, std::int64_t dim, Size count, Order order);

// Where each of `values` goes in the ascending last dimension of `sequence`, as int64: before the
// elements that equal it, or with `right` after them. Their other sizes are equal.
Value insertion_points(Value sequence, Value values, bool right);

}  // namespace weft::ir::ops
