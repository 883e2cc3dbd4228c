// Reading and writing along one dimension, at indices that are data.
#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

std::int64_t indexed_dim(const Call& call) {
  return call.wrap_dim(call.get<std::int64_t>("dim"), call["input"].type().rank());
}

// The leading part of `x`, the input `name`, that has the index's sizes along `dims`.
Value crop(const Call& call, const char* name, Value x, const Extents& index, const Dims& dims) {
  x = at_least_1d(x);
  const Extents shape = x.shape();
  if (shape.size() != index.size()) {
    call.refuse("index {} must have as many dimensions as {} {}", index, name, shape);
  }
  for (const std::int64_t dim : dims) {
    if (index[dim] > shape[dim]) {
      call.refuse("index {} is larger than {} {} in dimension {}", index, name, shape, dim);
    }
    x = slice(x, dim, 0, index[dim]);
  }
  return x;
}

// `x` with its leading part replaced; the sizes agree before dimension `dim`.
Value paste(Value x, Value part, std::int64_t dim = 0) {
  if (dim == std::ssize(x.shape()) || same(x.shape(), part.shape())) return part;
  return update_slice(x, paste(slice(x, dim, 0, part.shape()[dim]), part, dim + 1), dim, 0);
}

// As the primitives take them.
struct Operands {
  std::int64_t dim;
  Value x;
  Value index;
};

// For an op with an index for each element.
Operands element_operands(const Call& call) {
  const Value index = at_least_1d(integers(call, "index"));
  const std::int64_t dim = indexed_dim(call);
  const Value input = at_least_1d(call["input"]);
  const Value x = crop(call, "input", input, index.shape(), other_dims({dim}, index.type().rank()));
  return {dim, x, checked_index(call, index, input.shape(), dim)};
}

Value gather_op(const Call& call) {
  const auto [dim, x, index] = element_operands(call);
  return reshape(gather(x, index, dim), call["index"].shape());
}

// `reduce` is "sum", "prod", "mean", "amax" or "amin". `put_in` scatters into its first operand.
template <typename PutIn>
Value reduce_into(const Call& call, Value x, Value updates, const PutIn& put_in) {
  const auto& reduce = call.get<std::string>("reduce");
  const bool include_self = call.get<bool>("include_self");
  const auto combine = [&](Value into, Value terms, Write write, Number neutral) {
    if (!include_self) into = put_in(into, full_like(terms, neutral), Write::Replace);
    return put_in(into, terms, write);
  };
  if (reduce == "sum") return combine(x, updates, Write::Add, 0);
  if (reduce == "prod") return combine(x, updates, Write::Product, 1);
  if (reduce == "amax") return combine(x, updates, Write::Max, lowest(x.dtype()));
  const bool is_real = is_floating_point(x.dtype());
  if (reduce == "amin") {
    const auto mirror = [&](Value value) { return is_real ? -value : ~value; };
    const Value mirrored = mirror(x);
    return mirror(combine(mirrored, mirror(updates), Write::Max, lowest(x.dtype())));
  }
  if (x.dtype() == DType::Bool) call.refuse("bools have no mean");
  const Value hits =
      put_in(constant(call.builder(), 0, {DType::Int64, x.shape()}),
             constant(call.builder(), 1, {DType::Int64, updates.shape()}), Write::Add);
  const DType wide = is_real ? compute_type(x.dtype()) : DType::Int64;
  const Value own = convert(include_self ? x : where(eq(hits, 0), x, 0), wide);
  const Value total = put_in(own, convert(updates, wide), Write::Add);
  const Value count = convert(include_self ? hits + 1 : maximum(hits, 1), wide);
  if (is_real) return convert(total / count, x.dtype());
  const Value rounded_up = convert(total % count < 0, wide);
  return convert(total / count - rounded_up, x.dtype());
}

// With no `How`, the attributes say how.
template <Write... How>
Value scatter_op(const Call& call) {
  const Value input = call["input"];
  const Value given = call.typed_like("input", "src");
  const auto [dim, x, index] = element_operands(call);
  const Value src = crop(call, "src", given, index.shape(), dim_range(0, index.type().rank()));
  const auto put_in = [&](Value into, Value terms, Write write) {
    return scatter(into, dim, index, terms, write);
  };
  Value written;
  if constexpr (sizeof...(How) == 0) {
    written = reduce_into(call, x, src, put_in);
  } else {
    written = put_in(x, src, How...);
  }
  // The index nearly always covers the input. That is worth a guard, since the gradient of a paste
  // that turns out to do nothing still adds zeros.
  const Extents whole = at_least_1d(input).shape();
  const bool covers = written.shape().sample() == whole.sample() && written.shape() == whole;
  return reshape(covers ? written : paste(at_least_1d(input), written), input.shape());
}

Value take_along_dim(const Call& call) {
  const Value x = call["input"];
  const Value given = integers(call, "indices");
  if (x.type().rank() == 0 || x.type().rank() != given.type().rank()) {
    call.refuse("input {} and indices {} must have as many dimensions, at least one", x.shape(),
                given.shape());
  }
  const std::int64_t dim = indexed_dim(call);
  const auto others =
      broadcast_shapes(with_dim_as(x.shape(), dim, {1}), with_dim_as(given.shape(), dim, {1}));
  if (!others) {
    call.refuse("input {} and indices {} must broadcast, apart from dimension {}", x.shape(),
                given.shape(), dim);
  }
  const auto spread = [&](Value value) {
    return broadcast_to(value, with_dim_as(*others, dim, {value.shape()[dim]}));
  };
  const Value index = checked_index(call, given, x.shape(), dim, Negatives::CountFromTheEnd);
  return gather(spread(x), spread(index), dim);
}

// For an op with an index for each slice.
Operands slice_operands(const Call& call, Negatives negatives = Negatives::AreOutOfRange) {
  const Value index = integers(call, "index");
  if (index.type().rank() > 1) call.refuse("index must be a vector, but is {}", index.shape());
  const std::int64_t dim = indexed_dim(call);
  const Value x = at_least_1d(call["input"]);
  return {dim, x, checked_index(call, flatten(index), x.shape(), dim, negatives)};
}

Value index_select(const Call& call) {
  const auto [dim, x, index] = slice_operands(call);
  if (call["input"].type().rank() > 0) return take(x, dim, index);
  if (index.shape().numel() != 1) {
    call.refuse("a scalar takes one index, but index is {}", index.shape());
  }
  return call["input"];
}

// With no `write`, the attributes say how.
Value write_slices(const Call& call, Value source, std::optional<Write> write) {
  const auto [dim, x, index] = slice_operands(call);
  const Extents expected = with_dim_as(x.shape(), dim, index.shape());
  if (at_least_1d(source).shape() != expected) {
    call.refuse("source must be {} for input {} and index {} along dimension {}, but is {}",
                expected, call["input"].shape(), index.shape(), dim, source.shape());
  }
  const auto put_in = [&](Value into, Value terms, Write how) {
    return put(into, dim, index, terms, how);
  };
  return reshape(write ? put_in(x, source, *write) : reduce_into(call, x, source, put_in),
                 call["input"].shape());
}

Value index_copy(const Call& call) {
  return write_slices(call, call.typed_like("input", "source"), Write::Replace);
}

Value index_reduce(const Call& call) {
  return write_slices(call, call.typed_like("input", "source"), std::nullopt);
}

Value index_add(const Call& call) {
  const Value source = widen(call.typed_like("input", "source"));
  return write_slices(call, source * convert(call["alpha"], source.dtype()), Write::Add);
}

Value index_fill(const Call& call) {
  const Value value = call["value"];
  if (value.type().rank() != 0) call.refuse("value must be a scalar, but is {}", value.shape());
  const auto [dim, x, index] = slice_operands(call, Negatives::CountFromTheEnd);
  const Value updates =
      broadcast_to(convert(value, x.dtype()), with_dim_as(x.shape(), dim, index.shape()));
  return reshape(put(x, dim, index, updates, Write::Replace), call["input"].shape());
}

// The gradient is a scatter into zeros: one pass over the table, and then the rows that were read.
Value embedding(const Call& call) {
  const Value weight = call["weight"];
  if (weight.type().rank() != 2) call.refuse("weight must be a matrix, but is {}", weight.shape());
  const Value ids = integers(call, "input");
  const Size count = weight.shape()[0];
  if (count == 0 && ids.shape().numel() > 0) call.refuse("weight {} has no rows", weight.shape());
  check(
      (ids >= 0) & (ids < count), ids,
      "embedding: the id {} is out of range for a table of {size} rows; it must be in [0, {size})",
      {count, count});
  const Value rows = take(weight, 0, ids);
  const Value padding = call["padding_idx"];
  if (!padding) return rows;
  return where(unsqueeze(eq(ids, padding), {ids.type().rank()}), stop_gradient(rows), rows);
}

Value one_hot(const Call& call) {
  const Value labels = integers(call, "input");
  const Size classes = call.get<Size>("num_classes");
  if (classes < 1) call.refuse("num_classes must be positive, but is {}", classes);
  check((labels >= 0) & (labels < classes), labels,
        "one_hot: the label {} is out of range for {size} classes; it must be in [0, {size})",
        {classes, classes});
  const Value each = positions(call.builder(), classes);
  return convert(eq(unsqueeze(labels, {labels.type().rank()}), each), DType::Int64);
}

}  // namespace

void list_indexing(Table& table) {
  const AttributeSpec dim = attribute<std::int64_t>("dim");
  table.add("gather", {"input", "index"}, {dim}, gather_op);
  table.add("scatter", {"input", "index", "src"}, {dim}, scatter_op<Write::Replace>);
  table.add("scatter_add", {"input", "index", "src"}, {dim}, scatter_op<Write::Add>);
  const std::vector reducing{dim, attribute<std::string>("reduce"),
                             attribute<bool>("include_self")};
  table.add("scatter_reduce", {"input", "index", "src"}, reducing, scatter_op<>);
  table.add("index_reduce", {"input", "index", "source"}, reducing, index_reduce);
  table.add("take_along_dim", {"input", "indices"}, {dim}, take_along_dim);
  table.add("index_select", {"input", "index"}, {dim}, index_select);
  table.add("index_copy", {"input", "index", "source"}, {dim}, index_copy);
  table.add("index_add", {"input", "index", "source", "alpha"}, {dim}, index_add);
  table.add("index_fill", {"input", "index", "value"}, {dim}, index_fill);
  table.add("embedding", {"input", "weight", {"padding_idx", kOptional}}, {}, embedding);
  table.add("one_hot", {"input"}, {size_attribute<std::int64_t>("num_classes")}, one_hot);
}

}  // namespace weft::ir::ops
