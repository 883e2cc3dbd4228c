// Reading and writing at indices that are data.
#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {
namespace {

Value at_least_1d(Value x) { return x.type().rank() == 0 ? unsqueeze(x, {0}) : x; }

Value origin(Builder& builder) { return constant(builder, 0, {DType::Int64, {}}); }

Value first(Value x, std::int64_t dim, std::int64_t length) {
  if (x.shape()[dim] == length) return x;
  return x.builder().apply(Primitive::Slice, {x, origin(x.builder())},
                           {dim, length, std::int64_t{1}});
}

// The leading part of the input `name` that has the index's sizes along `dims`.
Value crop(const Call& call, const char* name, const Shape& index, const Dims& dims) {
  Value x = at_least_1d(call[name]);
  const Shape shape = x.shape();
  if (shape.size() != index.size()) {
    call.refuse("index {} must have as many dimensions as {} {}", index, name, shape);
  }
  for (const std::int64_t dim : dims) {
    if (index[dim] > shape[dim]) {
      call.refuse("index {} is larger than {} {} in dimension {}", index, name, shape, dim);
    }
    x = first(x, dim, index[dim]);
  }
  return x;
}

// `x` with its leading part replaced; the sizes agree before dimension `dim`.
Value paste(Value x, Value part, std::int64_t dim = 0) {
  if (x.shape() == part.shape()) return part;
  const Value slab = paste(first(x, dim, part.shape()[dim]), part, dim + 1);
  if (x.shape() == slab.shape()) return slab;
  return x.builder().apply(Primitive::UpdateSlice, {x, slab, origin(x.builder())},
                           {dim, std::int64_t{1}});
}

// As the primitives take them.
struct Operands {
  std::int64_t dim;
  Value x;
  Value index;
};

Operands checked_operands(const Call& call) {
  const Value given = at_least_1d(call["index"]);
  if (is_floating_point(given.dtype()) || given.dtype() == DType::Bool) {
    call.refuse("index must hold integers, but is {}", given.dtype());
  }
  const Value index = convert(given, DType::Int64);
  const std::size_t rank = call["input"].type().rank();
  const std::int64_t dim = call.wrap_dim(call.get<std::int64_t>("dim"), rank);
  const Value x = crop(call, "input", index.shape(), other_dims({dim}, index.type().rank()));
  const std::int64_t size = x.shape()[dim];
  if (size == 0 && index.shape().numel() > 0) {
    call.refuse("dimension {} of input {} has no element to index", dim, call["input"].shape());
  }
  check((index >= 0) & (index < size),
        format_text("{}: an index is out of range for dimension {}, of size {}", call.name(), dim,
                    size));
  return {dim, x, index};
}

Value gather(const Call& call) {
  const auto [dim, x, index] = checked_operands(call);
  return reshape(x.builder().apply(Primitive::Gather, {x, index}, {dim}), call["index"].shape());
}

template <Primitive Write>
Value scatter(const Call& call) {
  const Value input = call["input"];
  if (call["src"].dtype() != input.dtype()) {
    call.refuse("input is {}, but src is {}; convert one of them with to()", input.dtype(),
                call["src"].dtype());
  }
  const auto [dim, x, index] = checked_operands(call);
  const Value src = crop(call, "src", index.shape(), dim_range(0, index.type().rank()));
  // Sums are rounded once, and bools add as numbers.
  DType dtype = input.dtype();
  if (Write == Primitive::ScatterAdd)
    dtype = dtype == DType::Bool ? DType::Int64 : compute_type(dtype);
  const Value written =
      x.builder().apply(Write, {convert(x, dtype), index, convert(src, dtype)}, {dim});
  return reshape(paste(at_least_1d(input), convert(written, input.dtype())), input.shape());
}

}  // namespace

void list_indexing(Table& table) {
  const AttributeSpec dim = attribute<std::int64_t>("dim");
  table.add("gather", {"input", "index"}, {dim}, gather);
  table.add("scatter", {"input", "index", "src"}, {dim}, scatter<Primitive::Scatter>);
  table.add("scatter_add", {"input", "index", "src"}, {dim}, scatter<Primitive::ScatterAdd>);
}

}  // namespace weft::ir::ops
