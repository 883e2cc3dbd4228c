// The ops that read or write at positions which a tensor gives.
#include <weft/indexing.h>
#include <weft/manipulation.h>
#include <weft/ops.h>
#include <weft/sorting.h>
#include <weft/statistics.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "frontend/io/onnx/operators/operators.h"

namespace weft::io::onnx {
namespace {

// Negative ones count from the end.
Tensor positions_in(const Tensor& indices, std::int64_t size) {
  const Tensor wide = indices.to(DType::Int64);
  return where(wide < 0, wide + size, wide);
}

Results gather_slices(const Call& call) {
  const Shape shape = call.value(0).shape();
  const std::int64_t axis = call.axis(0, shape.size());
  const HostArray* known = call.value(1).host();
  if (known != nullptr && known->shape.empty()) return call[0].select(axis, call.integer(1));
  const Tensor indices = positions_in(call[1], shape[axis]);
  if (axis == 0 && shape.size() == 2 && is_floating_point(call.value(0).dtype())) {
    const QuantizedMatrix* table = call.value(0).quantized();
    return table != nullptr ? embedding(indices, *table->weight) : embedding(indices, call[0]);
  }
  Ints sizes = shape.to_vector();
  const Shape inner = indices.shape();
  sizes.insert(sizes.erase(sizes.begin() + axis), inner.begin(), inner.end());
  return index_select(call[0], axis, indices.flatten()).reshape(sizes);
}

Results gather_elements(const Call& call) {
  const Tensor x = call[0];
  const std::int64_t axis = call.axis(0, x.dim());
  return gather(x, axis, positions_in(call[1], x.size(axis)));
}

// A tensor as a list of the slices that tuples of coordinates pick.
struct Rows {
  // [rows, ...].
  Tensor data;
  // The row of each tuple, in the tuples' own shape.
  Tensor index;
};

// The first `batch` dimensions of `x` and of `tuples` go together.
Rows rows_for(const Call& call, const Tensor& x, const Tensor& tuples, std::int64_t batch) {
  const std::int64_t length = tuples.size(-1);
  if (batch < 0 || batch >= tuples.dim() || batch + length > x.dim()) {
    fail("the indices {} do not fit {}, with {} batch dimensions", tuples.shape(), x.shape(),
         batch);
  }
  const Ints sizes = x.shape().to_vector();
  Ints outer = tuples.shape().to_vector();
  outer.pop_back();
  Ints leading(outer.size(), 1);
  std::copy_n(sizes.begin(), batch, leading.begin());
  std::int64_t rows = Shape(leading).numel();
  Tensor index = arange(rows, call.options()).reshape(leading).expand(outer);
  for (std::int64_t i = 0; i < length; ++i) {
    const std::int64_t size = sizes[batch + i];
    const Tensor position = positions_in(tuples.select(-1, i), size);
    // One that is out of range must not land in the next row.
    index = where((index >= 0) & (position >= 0) & (position < size), index * size + position, -1);
    rows *= size;
  }
  Ints shape(sizes.begin() + batch + length, sizes.end());
  shape.insert(shape.begin(), rows);
  return {x.reshape(shape), index};
}

Results gather_tuples(const Call& call) {
  const auto [data, index] = rows_for(call, call[0], call[1], call.integer("batch_dims", 0));
  Shape shape = index.shape();
  for (std::int64_t i = 1; i < data.dim(); ++i) shape.push_back(data.size(i));
  return index_select(data, 0, index.flatten()).reshape(shape);
}

// Nothing if updates replace what is there.
std::optional<Reduce> scatter_reduction(const Call& call) {
  const std::string_view name =
      call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "add") return Reduce::Sum;
  if (name == "mul") return Reduce::Prod;
  if (name == "max") return Reduce::Amax;
  if (name == "min") return Reduce::Amin;
  return name == "mean" ? std::optional(Reduce::Mean) : std::nullopt;
}

Results scatter_elements(const Call& call) {
  const Tensor x = call[0];
  const std::int64_t axis = call.axis(0, x.dim());
  const Tensor index = positions_in(call[1], x.size(axis));
  const std::optional<Reduce> reduce = scatter_reduction(call);
  return reduce ? scatter_reduce(x, axis, index, call[2], *reduce)
                : scatter(x, axis, index, call[2]);
}

Results scatter_tuples(const Call& call) {
  const auto [data, index] = rows_for(call, call[0], call[1], 0);
  Shape shape = data.shape();
  shape[0] = index.numel();
  const Tensor updates = call[2].reshape(shape);
  const std::optional<Reduce> reduce = scatter_reduction(call);
  const Tensor result = !reduce ? index_copy(data, 0, index.flatten(), updates)
                        : reduce == Reduce::Sum
                            ? index_add(data, 0, index.flatten(), updates)
                            : index_reduce(data, 0, index.flatten(), updates, *reduce);
  return result.reshape(call.value(0).shape());
}

// A vector of positions, along `axis` of a tensor of that rank.
Tensor along_axis(const Tensor& positions, std::int64_t axis, std::int64_t rank) {
  Ints shape(rank, 1);
  shape[axis] = positions.numel();
  return positions.reshape(shape);
}

Results scatter_into_cache(const Call& call) {
  const Tensor cache = call[0];
  const Tensor update = call[1];
  const std::int64_t axis = call.axis(-2, cache.dim());
  Tensor index = along_axis(arange(update.size(axis), call.options()), axis, cache.dim());
  if (call.has(2)) index = index + along_axis(call[2], 0, cache.dim());
  if (call.choice("mode", {"linear", "circular"}) == "circular") index = index % cache.size(axis);
  return scatter(cache, axis, index.expand(update.shape()), update);
}

Results reverse_sequences(const Call& call) {
  const Tensor x = call[0];
  const std::int64_t time = checked_axis(call.integer("time_axis", 0), x.dim());
  const std::int64_t batch = checked_axis(call.integer("batch_axis", 1), x.dim());
  const Tensor steps = along_axis(arange(x.size(time), call.options()), time, x.dim());
  const Tensor lengths = along_axis(call[1], batch, x.dim());
  return gather(x, time, where(steps < lengths, lengths - 1 - steps, steps).expand(x.shape()));
}

Results compress(const Call& call) {
  const Tensor x = call.has_attribute("axis") ? call[0] : call[0].flatten();
  return index_select(x, call.axis(0, x.dim()), nonzero(call[1]).flatten());
}

Results top_k(const Call& call) {
  const std::int64_t k = call.has(1) ? call.integer(1) : call.integer("k");
  const auto [values, indices] =
      topk(call[0], k, call.integer("axis", -1), {.largest = call.flag("largest", true)});
  return Values{values, indices};
}

Results unique_slices(const Call& call) {
  const Tensor x = call.has_attribute("axis") ? call[0] : call[0].flatten();
  const std::int64_t axis = call.axis(0, x.dim());
  const auto [values, inverse, counts] = x.dim() == 1 ? unique(x) : unique(x, axis);
  const Tensor firsts = scatter_reduce(full_like(counts, x.size(axis)), 0, inverse,
                                       arange(x.size(axis), call.options()), Reduce::Amin);
  if (call.flag("sorted", true)) return Values{values, firsts, inverse, counts};
  const Tensor order = argsort(firsts);
  return Values{index_select(values, axis, order), gather(firsts, 0, order),
                gather(argsort(order), 0, inverse), gather(counts, 0, order)};
}

}  // namespace

Operators index_operators() {
  return {
      {"Gather", gather_slices},
      {"GatherElements", gather_elements},
      {"GatherND", gather_tuples},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_tuples},
      {"TensorScatter", scatter_into_cache},
      {"ReverseSequence", reverse_sequences},
      {"Compress", compress},
      {"NonZero", [](const Call& c) { return nonzero(c[0]).t(); }},
      {"TopK", top_k, {1}},
      {"Unique", unique_slices},
  };
}

}  // namespace weft::io::onnx
