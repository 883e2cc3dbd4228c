// Reading and writing with an index for each of several dimensions.
//
// The dimensions from the first indexed one to the last are merged, which moves no bytes, and the
// indices become one index into that. So a write costs what it writes.
#include <algorithm>
#include <vector>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

// Positions in a tensor, as take() and put() want them.
struct Merged {
  Value x;
  std::int64_t dim;
  Value index;
};

// `coordinates`, which broadcast, are for the dimensions of `x` from `first` on.
Merged merge(Value x, std::int64_t first, const std::vector<Value>& coordinates) {
  const Extents shape = x.shape();
  const std::size_t end = first + coordinates.size();
  Value index = coordinates.front();
  for (std::size_t i = 1; i < coordinates.size(); ++i) {
    index = index * shape[first + i] + coordinates[i];
  }
  const Extents before = sizes_of(shape, dim_range(0, first));
  const Extents after = sizes_of(shape, dim_range(end, shape.size()));
  const Size size = count_over(shape, dim_range(first, end));
  return {reshape(x, joined(joined(before, {size}), after)), first, index};
}

Extents common_shape(const Call& call, const std::vector<Value>& indices) {
  Extents common;
  for (const Value index : indices) {
    const auto both = broadcast_shapes(common, index.shape());
    if (!both) call.refuse("the indices {} and {} do not broadcast", common, index.shape());
    common = *both;
  }
  return common;
}

// How many of the result's dimensions come before those of the indices. These stand where the
// indexed dimensions did, unless a kept one lies among those. An index with no dimensions is like
// an integer, and has no say.
std::int64_t place_of_indices(const Dims& dims, const std::vector<Value>& indices) {
  std::optional<std::int64_t> place;
  for (std::int64_t i = 0; i < std::ssize(dims); ++i) {
    if (indices[i].type().rank() == 0) continue;
    const std::int64_t kept_before = dims[i] - i;
    if (place && *place != kept_before) return 0;
    place = kept_before;
  }
  return place.value_or(0);
}

struct Selection {
  Merged merged;
  // What take() gives, and the order of its dimensions in the result.
  Extents taken;
  Dims order;
};

// `dims` ascend, and each has an int64 index.
Selection selection_of(const Call& call) {
  const Extents shape = call["input"].shape();
  const Dims& dims = call.get<Dims>("dims");
  const std::vector<Value> indices = call.list("indices");
  const Extents common = common_shape(call, indices);
  const std::int64_t first = dims[0];

  // The merged index has the dimensions of the indices, and then the kept ones that it spans.
  const std::size_t rank = common.size() + (dims.back() - first + 1) - dims.size();
  std::vector<Value> coordinates;
  for (std::size_t dim = first, next = 0; next < dims.size(); ++dim) {
    if (std::cmp_not_equal(dim, dims[next])) {
      const std::size_t axis = common.size() + coordinates.size() - next;
      coordinates.push_back(along(positions(call.builder(), shape[dim]), axis, rank));
      continue;
    }
    const Value index = checked_index(call, broadcast_to(indices[next], common), shape, dims[next],
                                      Negatives::CountFromTheEnd);
    coordinates.push_back(unsqueeze(index, dim_range(common.size(), rank)));
    ++next;
  }
  const Merged merged = merge(call["input"], first, coordinates);
  const Extents taken = with_dim_as(merged.x.shape(), first, merged.index.shape());

  const Dims of_indices = dim_range(first, first + common.size());
  Dims order = joined(other_dims(of_indices, taken.size()), of_indices);
  std::rotate(order.begin() + place_of_indices(dims, indices), order.end() - common.size(),
              order.end());
  return {merged, taken, order};
}

Value index(const Call& call) {
  const Selection selection = selection_of(call);
  const auto& [x, dim, at] = selection.merged;
  return permute(take(x, dim, at), selection.order);
}

// The values, in the input's dtype and broadcast to `shape`. They may have extra leading 1s.
Value values_for(const Call& call, const Extents& shape) {
  const Value values = convert(call["values"], call["input"].dtype());
  const auto both = broadcast_shapes(values.shape(), shape);
  const std::size_t extra = both ? both->size() - shape.size() : 0;
  if (both != joined<Extents>(Shape(std::vector(extra, 1)), shape)) {
    call.refuse("the values {} do not broadcast to what is indexed, {}", values.shape(), shape);
  }
  return reshape(broadcast_to(values, *both), shape);
}

Value index_put(const Call& call) {
  const Value input = call["input"];
  const bool adds = call.get<bool>("accumulate");
  if (call.get<Dims>("dims").empty()) {
    const Value values = values_for(call, input.shape());
    return adds ? input + values : values;
  }
  const auto [merged, taken, order] = selection_of(call);
  const Value updates =
      permute(values_for(call, sizes_of(taken, order)), inverse_permutation(order));
  const Write write = adds ? Write::Add : Write::Replace;
  return reshape(put(merged.x, merged.dim, merged.index, updates, write), input.shape());
}

// The input with a box replaced, which has a start and a step for each dimension from `dim` on,
// and is whole in the others.
Value update_region(const Call& call) {
  const Value update = call["update"];
  const auto first = call.get<std::int64_t>("dim");
  const Dims& steps = call.get<Dims>("steps");
  std::vector<Value> coordinates = call.list("starts");
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Value offsets = positions(call.builder(), update.shape()[first + i]) * steps[i];
    coordinates[i] = along(offsets + coordinates[i], i, steps.size());
  }
  const auto [x, dim, at] = merge(call["input"], first, coordinates);
  return reshape(put(x, dim, at, update, Write::Distinct), call["input"].shape());
}

}  // namespace

void list_advanced_indexing(Table& table) {
  const AttributeSpec dims = attribute<Dims>("dims");
  table.add("index", {"input", {"indices", kVariadic}}, {dims}, index);
  table.add("index_put", {"input", "values", {"indices", kVariadic}},
            {dims, attribute<bool>("accumulate")}, index_put);
  table.add("update_region", {"input", "update", {"starts", kVariadic}},
            {attribute<std::int64_t>("dim"), attribute<Dims>("steps")}, update_region);
}

}  // namespace weft::ir::ops
