// The primitives that pick elements along a dimension, or put them back. In the IR they clamp or
// ignore an index that is out of range, where ONNX's ops would fail.
#include <algorithm>
#include <utility>

#include "frontend/io/onnx_export/nodes.h"
#include "runtime/base/check.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft::io::exporting {
namespace {

using ir::Primitive;

std::string clamped(GraphWriter& out, const std::string& index, ir::Size most) {
  return out.op("Min", {out.op("Max", {index, out.scalar_size(0)}), out.scalar_size(most)});
}

// Sends each index outside [0, size) to a spare element at `size`.
std::string or_spare(GraphWriter& out, const std::string& index, ir::Size size) {
  const std::string spare = out.scalar_size(size);
  const std::string is_negative = out.op("Less", {index, out.scalar_size(0)});
  return out.op("Where", {is_negative, spare, out.op("Min", {index, spare})});
}

std::string with_spare(GraphWriter& out, const std::string& x, std::int64_t dim,
                       const std::string& fill) {
  return out.op("Pad", {x, out.sizes({0, 1}), fill, out.sizes({dim})});
}

// A vector of indices, laid along `dim` of `shape`.
std::string spread_index(GraphWriter& out, const std::string& index, std::int64_t dim,
                         const ir::Extents& shape) {
  ir::Extents stored{shape[dim]};
  while (stored.size() < shape.size() - dim) stored.push_back(1);
  return out.dense({out.reshape(index, stored), {DType::Int64, shape}, stored});
}

// Those of a slice that has been clamped to fit, each as a vector of one element.
struct SliceBounds {
  std::string start;
  std::string end;
};

SliceBounds bounds_of(const NodeCall& call, ir::Size length) {
  GraphWriter& out = call.out;
  const Written& start = call.operands.back();
  const ir::Size span = (length - 1) * call.get<std::int64_t>("step") + 1;
  const ir::Size last = call[0].type.shape[call.get<std::int64_t>("dim")] - span;
  // One that fits in the trace is taken as it is, since the op that made it checks that.
  if (start.size && start.size->sample() >= 0 && start.size->sample() <= last.sample()) {
    return {out.sizes({*start.size}), out.sizes({*start.size + span})};
  }
  const std::string first = out.reshape(clamped(out, start.name, last), {1});
  return {first, out.op("Add", {first, out.sizes({span})})};
}

Written write_slice(const NodeCall& call) {
  GraphWriter& out = call.out;
  const auto dim = call.get<std::int64_t>("dim");
  const auto [start, end] = bounds_of(call, call.type().shape[dim]);
  return call.result(out.op("Slice", {out.dense(call[0]), start, end, out.sizes({dim}),
                                      out.sizes({call.get<std::int64_t>("step")})}));
}

Written write_update_slice(const NodeCall& call) {
  GraphWriter& out = call.out;
  const auto dim = call.get<std::int64_t>("dim");
  const auto step = call.get<std::int64_t>("step");
  const ir::Extents& shape = call[1].type.shape;
  if (shape.numel().is(0)) return call[0];
  const auto [start, end] = bounds_of(call, shape[dim]);
  const std::string x = out.dense(call[0]);
  const std::string update = out.dense(call[1]);
  if (step == 1) {
    const std::string axes = out.sizes({dim});
    const std::string before = out.op("Slice", {x, out.sizes({0}), start, axes});
    const std::string after = out.op("Slice", {x, end, out.sizes({INT64_MAX}), axes});
    return call.result(out.op("Concat", {before, update, after}, {{"axis", dim}}));
  }
  const std::string index =
      out.op("Add", {out.op("Mul", {out.range(shape[dim]), out.scalar_size(step)}), start});
  return call.result(out.op("ScatterElements", {x, spread_index(out, index, dim, shape), update},
                            {{"axis", dim}}));
}

Written write_gather(const NodeCall& call) {
  GraphWriter& out = call.out;
  const auto dim = call.get<std::int64_t>("dim");
  Written index = call[1];
  index.name = clamped(out, index.name, call[0].type.shape[dim] - 1);
  index.number = std::nullopt;
  // An index that varies only along `dim` picks whole slices.
  const ir::Size count = index.type.shape[dim];
  const auto at = dim + std::ssize(index.stored) - std::ssize(index.type.shape);
  if (at >= 0 && same(index.stored[at], count) && same(index.stored.numel(), count)) {
    return call.result(
        out.op("Gather", {out.dense(call[0]), out.reshape(index.name, {count})}, {{"axis", dim}}));
  }
  return call.result(
      out.op("GatherElements", {out.dense(call[0]), out.dense(index)}, {{"axis", dim}}));
}

Written write_scatter(const NodeCall& call) {
  GraphWriter& out = call.out;
  if (call[1].type.shape.numel().is(0)) return call[0];
  const auto dim = call.get<std::int64_t>("dim");
  const ir::Size size = call.type().shape[dim];
  const DType dtype = working_type(compute_type(call.type().dtype));
  const Primitive combiner = ir::combiner_of(call.node.primitive());
  const std::string reduction = combiner == Primitive::Add       ? "add"
                                : combiner == Primitive::Mul     ? "mul"
                                : combiner == Primitive::Maximum ? "max"
                                                                 : "none";
  const Names inputs = {
      with_spare(out, out.dense(call[0], dtype), dim, ""),
      out.dense({or_spare(out, call[1].name, size), call[1].type, call[1].stored}),
      out.dense(call[2], dtype)};
  const std::string written =
      out.op("ScatterElements", inputs, {{"axis", dim}, {"reduction", reduction}});
  return call.result(out.slice(written, dim, 0, size), dtype);
}

// The element that each cell of each window reads along the node's dimension `j`: [count, window].
std::string window_cells(const NodeCall& call, std::size_t j, ir::Size count, ir::Size window,
                         ir::Size size) {
  GraphWriter& out = call.out;
  const auto scaled = [&](ir::Size length, const char* factor) {
    return out.op("Mul", {out.range(length), out.scalar_size(call.get<ir::Extents>(factor)[j])});
  };
  const std::string starts = out.op(
      "Sub", {scaled(count, "stride"), out.scalar_size(call.get<ir::Extents>("padding")[j])});
  return or_spare(out, out.op("Add", {out.reshape(starts, {count, 1}), scaled(window, "dilation")}),
                  size);
}

// The order of an Unfold's dimensions in which each window's cells follow its dimension.
Dims interleaved(const Dims& dims, std::size_t rank) {
  Dims order;
  for (std::int64_t dim = 0; std::cmp_less(dim, rank); ++dim) {
    order.push_back(dim);
    const auto* found = std::ranges::find(dims, dim);
    if (found != dims.end())
      order.push_back(static_cast<std::int64_t>(rank) + (found - dims.begin()));
  }
  return order;
}

Written write_unfold(const NodeCall& call) {
  GraphWriter& out = call.out;
  const Dims& dims = call.get<Dims>("dims");
  const ir::Extents& shape = call[0].type.shape;
  if (shape.numel().is(0)) return out.filled(call.type(), call.get<Number>("fill"));
  const DType dtype = working_type(call.type().dtype);
  const std::string fill = out.cast(out.filled(call.type(), call.get<Number>("fill")), dtype);
  std::string x = out.dense(call[0], dtype);
  for (std::size_t j = dims.size(); j-- > 0;) {
    const std::string cells = window_cells(call, j, call.type().shape[dims[j]],
                                           call.type().shape[shape.size() + j], shape[dims[j]]);
    x = out.op("Gather", {with_spare(out, x, dims[j], fill), cells}, {{"axis", dims[j]}});
  }
  const Dims order = ir::inverse_permutation(interleaved(dims, shape.size()));
  return call.result(out.op("Transpose", {x}, {{"perm", order.to_vector()}}), dtype);
}

Written write_fold(const NodeCall& call) {
  GraphWriter& out = call.out;
  const ir::Extents& cells = call[0].type.shape;
  if (cells.numel().is(0)) return out.filled(call.type(), 0.0);
  const Dims& dims = call.get<Dims>("dims");
  const std::size_t rank = call.type().rank();
  const DType dtype = working_type(compute_type(call.type().dtype));
  ir::Extents shape = ir::ops::sizes_between(cells, 0, rank);
  for (std::size_t j = 0; j < dims.size(); ++j) shape[dims[j]] *= cells[rank + j];
  const Integers order = interleaved(dims, rank).to_vector();
  std::string x =
      out.reshape(out.op("Transpose", {out.dense(call[0], dtype)}, {{"perm", order}}), shape);
  for (std::size_t j = 0; j < dims.size(); ++j) {
    const std::int64_t dim = dims[j];
    const ir::Size size = call.type().shape[dim];
    const std::string index =
        spread_index(out, window_cells(call, j, cells[dim], cells[rank + j], size), dim, shape);
    shape[dim] = size + 1;
    const Names inputs = {out.dense(out.filled({dtype, shape}, 0.0)), index, x};
    x = out.slice(out.op("ScatterElements", inputs, {{"axis", dim}, {"reduction", "add"}}), dim, 0,
                  size);
    shape[dim] = size;
  }
  return call.result(x, dtype);
}

}  // namespace

Written write_indexing(const NodeCall& call) {
  using enum Primitive;
  if (call.type().shape.numel().is(0)) return call.out.filled(call.type(), 0.0);
  switch (call.node.primitive()) {
    case Slice: return write_slice(call);
    case UpdateSlice: return write_update_slice(call);
    case Gather: return write_gather(call);
    case Unfold: return write_unfold(call);
    case Fold: return write_fold(call);
    default: WEFT_ASSERT(ir::is_scatter(call.node.primitive())); return write_scatter(call);
  }
}

}  // namespace weft::io::exporting
