// Scaled dot-product attention. Scores and weights are float32 beside half operands: a score of 128
// in bfloat16 could be off by a half, which changes its weight by 65%.
#include <limits>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// The size of a dimension that is counted from the end: 1 is the last.
Size from_end(Value x, std::size_t back) { return x.shape()[x.type().rank() - back]; }

Extents batch_of(Value x) { return sizes_between(x.shape(), 0, x.type().rank() - 2); }

// How many query heads share each head of the operand `name`.
Size group_size(const Call& call, const char* name) {
  if (!call.get<bool>("enable_gqa")) return 1;
  const Value query = call["query"];
  const Value shared = call[name];
  if (query.type().rank() < 3 || shared.type().rank() < 3 || from_end(shared, 3) == 0 ||
      from_end(query, 3) % from_end(shared, 3) != 0) {
    call.refuse("with enable_gqa, the heads of {} {} must divide those of query {}", name,
                shared.shape(), query.shape());
  }
  return max(from_end(query, 3) / from_end(shared, 3), 1);
}

// [..., heads, rows, columns] with another number of heads, and rows to match.
Value regroup(Value x, Size heads, Size rows) {
  Extents shape = x.shape();
  shape[shape.size() - 3] = heads;
  shape[shape.size() - 2] = rows;
  return reshape(x, shape);
}

// `a` times `b`, which is the operand `name` or its transpose. The heads of a group become the rows
// of one product, so keys and values are never repeated in memory.
Value product_by_heads(const Call& call, Value a, Value b, const char* name) {
  const Size group = group_size(call, name);
  const Size rows = from_end(a, 2);
  if (!group.is(1)) a = regroup(a, from_end(b, 3), rows * group);
  if (!broadcast_shapes(batch_of(a), batch_of(b))) {
    const bool are_groups = !call.get<bool>("enable_gqa") && a.type().rank() > 2 &&
                            b.type().rank() > 2 && from_end(a, 3) > from_end(b, 3) &&
                            from_end(b, 3) > 1 && from_end(a, 3) % from_end(b, 3) == 0;
    call.refuse("the batch dimensions of query {} and {} {} do not broadcast{}",
                call["query"].shape(), name, call[name].shape(),
                are_groups ? "; for groups of query heads to share a head, set enable_gqa" : "");
  }
  const Value product = ir::call(table_op<"matmul">(), {a, b});
  return group.is(1) ? product : regroup(product, from_end(call["query"], 3), rows);
}

void check_operands(const Call& call) {
  const Value query = call.real("query");
  for (const char* name : {"query", "key", "value"}) {
    if (call.typed_like("query", name).type().rank() < 2) {
      call.refuse("{} must be [..., length, features], but is {}", name, call[name].shape());
    }
  }
  const Value key = call["key"];
  if (from_end(query, 1) != from_end(key, 1)) {
    call.refuse("query {} and key {} must have the same features", query.shape(), key.shape());
  }
  if (from_end(key, 2) != from_end(call["value"], 2)) {
    call.refuse("key {} and value {} must have the same length", key.shape(),
                call["value"].shape());
  }
}

Value scaled_scores(const Call& call) {
  const Value query = widen(call["query"]);
  const auto last = static_cast<std::int64_t>(call["key"].type().rank()) - 1;
  const Value keys = transpose(widen(call["key"]), last - 1, last);
  const Value scale = convert(call["scale"], query.dtype());
  return product_by_heads(call, query, keys, "key") * scale;
}

Value masked(const Call& call, Value scores) {
  const Extents shape = scores.shape();
  if (const Value mask = call["attn_mask"]) {
    if (broadcast_shapes(shape, mask.shape()) != shape) {
      call.refuse("attn_mask {} does not broadcast to the scores {}", mask.shape(), shape);
    }
    const DType dtype = call["query"].dtype();
    if (mask.dtype() != DType::Bool && mask.dtype() != dtype && mask.dtype() != DType::Float32) {
      call.refuse("attn_mask must be bool, float32 or {} like query, but is {}", dtype,
                  mask.dtype());
    }
    scores = mask.dtype() == DType::Bool ? where(mask, scores, kMasked)
                                         : scores + convert(mask, scores.dtype());
  }
  if (!call.get<bool>("is_causal")) return scores;
  const Type square{DType::Int32, {from_end(scores, 2), from_end(scores, 1)}};
  const Value row = iota(call.builder(), 0, square);
  return where(iota(call.builder(), 1, square) <= row, scores, kMasked);
}

std::vector<Value> attention(const Call& call) {
  check_operands(call);
  const DType dtype = call["query"].dtype();
  Value weights =
      ir::call(table_op<"safe_softmax">(), {masked(call, scaled_scores(call))}, {std::int64_t{-1}});
  if (call.get<bool>("dropout")) {
    weights =
        ir::call(table_op<"dropout">(), {weights, call["dropout_p"], call["seed"], call["offset"]});
  }
  const Value output =
      convert(product_by_heads(call, weights, widen(call["value"]), "value"), dtype);
  // The backward pass would save a result, where it can draw the dropout again.
  if (!call.get<bool>("need_weights")) return {output};
  return {output, convert(weights, dtype)};
}

}  // namespace

void list_attention(Table& table) {
  // Without `dropout`, its three numbers are unused.
  table.add(
      "scaled_dot_product_attention",
      {"query", "key", "value", "scale", "dropout_p", "seed", "offset", {"attn_mask", kOptional}},
      {"output", {"weights", kOptional}},
      {attribute<bool>("dropout"), attribute<bool>("is_causal"), attribute<bool>("enable_gqa"),
       attribute<bool>("need_weights")},
      attention);
}

}  // namespace weft::ir::ops
