// Views, copies and conversions, as pure functions. What aliases what is the tensor's business.
#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

Value identity(const Call& call) { return call["input"]; }

Value to(const Call& call) { return convert(call["input"], call.get<DType>("dtype")); }

Value expand(const Call& call) {
  const Value x = call["input"];
  const Extents shape = call.get<Extents>("shape");
  if (broadcast_shapes(x.shape(), shape) != shape) {
    call.refuse("{} cannot be broadcast to {}", x.shape(), shape);
  }
  return broadcast_to(x, shape);
}

Value copy(const Call& call) { return convert(expand(call), call.get<DType>("dtype")); }

Value reshape_op(const Call& call) { return reshape(call["input"], call.get<Extents>("shape")); }

Value permute_op(const Call& call) { return permute(call["input"], call.get<Dims>("dims")); }

Value transpose_op(const Call& call) {
  const Value x = call["input"];
  const std::int64_t dim0 = call.wrap_dim(call.get<std::int64_t>("dim0"), x.type().rank());
  const std::int64_t dim1 = call.wrap_dim(call.get<std::int64_t>("dim1"), x.type().rank());
  return dim0 == dim1 ? x : transpose(x, dim0, dim1);
}

Value slice_op(const Call& call) {
  return call.builder().apply(
      Primitive::Slice, {call["input"], call["start"]},
      {call.get<std::int64_t>("dim"), call.get<Size>("length"), call.get<std::int64_t>("step")});
}

Value select(const Call& call) {
  const std::int64_t dim = call.get<std::int64_t>("dim");
  const Value row = call.builder().apply(Primitive::Slice, {call["input"], call["index"]},
                                         {dim, std::int64_t{1}, std::int64_t{1}});
  return reshape(row, with_dim_as(row.shape(), dim, {}));
}

Value update_slice_op(const Call& call) {
  return call.builder().apply(Primitive::UpdateSlice,
                              {call["input"], call["update"], call["start"]},
                              {call.get<std::int64_t>("dim"), call.get<std::int64_t>("step")});
}

// The sum of pieces that are each padded with zeros to `shape`. One with a dimension less is a row.
// Their starts follow them, one for each of `steps`. With none, they tile `dim` in their order.
Value sum_of_slices(const Call& call) {
  const auto dim = call.get<std::int64_t>("dim");
  const auto& steps = call.get<Dims>("steps");
  const Extents shape = call.get<Extents>("shape");
  const std::vector<Value> operands = call.list("operands");
  const std::span starts = std::span(operands).last(steps.size());
  std::vector<Value> pieces;
  for (const Value piece : std::span(operands).first(operands.size() - starts.size())) {
    pieces.push_back(piece.type().rank() < shape.size() ? unsqueeze(piece, {dim}) : piece);
  }
  if (starts.empty()) return concatenate(pieces, dim);

  const Value zeros = constant(call.builder(), 0, {pieces[0].dtype(), shape});
  if (pieces.size() == 1) {
    return call.builder().apply(Primitive::UpdateSlice, {zeros, pieces[0], starts[0]},
                                {dim, steps[0]});
  }
  std::vector<Value> indices;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    indices.push_back(positions(call.builder(), pieces[i].shape()[dim]) * steps[i] + starts[i]);
  }
  return put(zeros, dim, concatenate(indices, 0), concatenate(pieces, dim), Write::Add);
}

// A diagonal is a slice of its matrix, once that is laid flat in the last dimension.
struct Diagonal {
  Dims order;
  Extents moved;
  Extents flat;
  std::int64_t dim;
  Size start;
  Size length;
  Size step;

  // The step of a slice cannot vary, so a diagonal whose step does is gathered from these.
  Value indices(Builder& builder) const { return positions(builder, length) * step + start; }
};

Diagonal find_diagonal(const Call& call) {
  const Extents shape = call["input"].shape();
  const auto dim1 = call.get<std::int64_t>("dim1");
  const auto dim2 = call.get<std::int64_t>("dim2");
  const Size rows = shape[dim1];
  const Size columns = shape[dim2];
  const auto offset = call.get<std::int64_t>("offset");
  const Dims batch = other_dims({dim1, dim2}, shape.size());
  const Dims order = joined(batch, {dim1, dim2});
  return {.order = order,
          .moved = sizes_of(shape, order),
          .flat = joined(sizes_of(shape, batch), {rows * columns}),
          .dim = std::ssize(batch),
          .start = offset < 0 ? -max(offset, -rows) * columns : min(offset, columns),
          .length = diagonal_length(rows, columns, offset),
          .step = columns + 1};
}

Value diagonal(const Call& call) {
  const Diagonal line = find_diagonal(call);
  const Value flat = reshape(permute(call["input"], line.order), line.flat);
  if (!line.step.is_constant()) return take(flat, line.dim, line.indices(call.builder()));
  return slice(flat, line.dim, line.start, line.length, line.step.pinned());
}

Value update_diagonal(const Call& call) {
  const Diagonal line = find_diagonal(call);
  const Value flat = reshape(permute(call["input"], line.order), line.flat);
  const Value update = call["update"];
  const Value written =
      line.step.is_constant()
          ? update_slice(flat, update, line.dim, line.start, line.step.pinned())
          : put(flat, line.dim, line.indices(call.builder()), update, Write::Distinct);
  return permute(reshape(written, line.moved), inverse_permutation(line.order));
}

Value windows(const Call& call) {
  const Value x = call["input"];
  const auto dim = call.get<std::int64_t>("dim");
  const auto size = call.get<std::int64_t>("size");
  const auto step = call.get<std::int64_t>("step");
  const Size count = (x.shape()[dim] - size) / step + 1;
  return x.builder().apply(
      Primitive::Unfold, {x},
      {Dims{dim}, Dims{size}, Dims{step}, Dims{1}, Dims{0}, Extents{count}, Number(0.0)});
}

// The windows do not overlap, and `size` is at most `step`.
Value update_windows(const Call& call) {
  const Value x = call["input"];
  const Value update = call["update"];
  if (update.shape().numel() == 0) return x;
  const auto dim = call.get<std::int64_t>("dim");
  const auto size = call.get<std::int64_t>("size");
  const auto step = call.get<std::int64_t>("step");
  const std::size_t rank = x.type().rank();
  const Size count = update.shape()[dim];
  const Dims order = joined(joined(dim_range(0, dim + 1), {rank}), dim_range(dim + 1, rank));
  const Value cells = reshape(permute(update, order), with_dim_as(x.shape(), dim, {count * size}));

  const Value at = positions(call.builder(), x.shape()[dim]);
  const Value window = at / step;
  const Value cell = at % step;
  const Value covered = along((window < count) & (cell < size), dim, rank);
  return where(covered, take(cells, dim, window * size + cell), x);
}

Value with_layout(const Call& call) {
  return call.builder().apply(Primitive::WithLayout, {call["input"]}, {call.get<Dims>("order")});
}

}  // namespace

void list_views(Table& table) {
  const auto integer = attribute<std::int64_t>;
  const AttributeSpec dtype = attribute<DType>("dtype");
  const AttributeSpec shape = size_attribute<Shape>("shape");

  table.add("clone", {"input"}, {}, identity);
  table.add("stop_gradient", {"input"}, {}, identity);
  table.add("to", {"input"}, {dtype}, to);
  table.add("copy", {"input"}, {dtype, shape}, copy);
  table.add("expand", {"input"}, {shape}, expand);
  table.add("reshape", {"input"}, {shape}, reshape_op);
  table.add("permute", {"input"}, {attribute<Dims>("dims")}, permute_op);
  table.add("transpose", {"input"}, {integer("dim0"), integer("dim1")}, transpose_op);
  table.add("slice", {"input", "start"},
            {integer("dim"), size_attribute<std::int64_t>("length"), integer("step")}, slice_op);
  table.add("select", {"input", "index"}, {integer("dim")}, select);
  table.add("update_slice", {"input", "update", "start"}, {integer("dim"), integer("step")},
            update_slice_op);
  table.add("sum_of_slices", {{"operands", kVariadic}},
            {integer("dim"), shape, attribute<Dims>("steps")}, sum_of_slices);
  const std::vector line{integer("offset"), integer("dim1"), integer("dim2")};
  table.add("diagonal", {"input"}, line, diagonal);
  table.add("update_diagonal", {"input", "update"}, line, update_diagonal);
  const std::vector window{integer("dim"), integer("size"), integer("step")};
  table.add("windows", {"input"}, window, windows);
  table.add("update_windows", {"input", "update"}, window, update_windows);
  table.add("with_layout", {"input"}, {attribute<Dims>("order")}, with_layout);
}

}  // namespace weft::ir::ops
