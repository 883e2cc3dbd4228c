// Scaled dot-product attention. Scores are float32 beside half operands: a score of 128 in bfloat16
// could be off by a half, which changes its weight by 65%.
#include "tracer/ops/attention.h"

#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/matrices.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// The size of a dimension that is counted from the end: 1 is the last. It is 1 if there is none.
Size from_end(Value x, std::size_t back) {
  return back > x.type().rank() ? 1 : x.shape()[x.type().rank() - back];
}

Extents batch_of(Value x) { return sizes_between(x.shape(), 0, x.type().rank() - 2); }

// [..., heads, rows, columns] with another number of heads, and rows to match.
Value regroup(Value x, Size heads, Size rows) {
  Extents shape = x.shape();
  shape[shape.size() - 3] = heads;
  shape[shape.size() - 2] = rows;
  return reshape(x, shape);
}

Value times(Value a, Value b) { return ir::call(table_op<"matmul">(), {a, b}); }

// `a` times `b`, each head of which serves `group` of a's. The heads of a group become the rows of
// one product, so keys and values are never repeated in memory.
Value product_by_groups(Value a, Value b, Size group) {
  if (group.is(1)) return times(a, b);
  const Size rows = from_end(a, 2);
  return regroup(times(regroup(a, from_end(b, 3), rows * group), b), from_end(a, 3), rows);
}

// What every form of the op is given.
struct Attention {
  Value query;
  Value key;
  Value value;
  Value scale;
  Value mask;                  // May be null.
  std::vector<Value> dropout;  // Its three numbers, or none.
  bool is_causal;
  // How many heads of the query share each of the key, and each of the value.
  Size key_group;
  Size value_group;

  bool adds_mask() const { return mask && mask.dtype() != DType::Bool; }

  Value scores() const {
    Value scores = product_by_groups(widen(query), transposed(widen(key)), key_group) * scale;
    return adds_mask() ? hidden(scores + convert(mask, scores.dtype()), kMasked)
                       : hidden(scores, kMasked);
  }

  // `x`, which has an element for each score, with `filler` where the query may not see the key.
  Value hidden(Value x, double filler) const {
    if (mask && !adds_mask()) x = where(mask, x, filler);
    if (!is_causal) return x;
    const Type square{DType::Int32, {from_end(x, 2), from_end(x, 1)}};
    const Value row = iota(x.builder(), 0, square);
    return where(iota(x.builder(), 1, square) <= row, x, filler);
  }

  Value dropped(Value x) const {
    if (dropout.empty()) return x;
    return ir::call(table_op<"dropout">(), {x, dropout[0], dropout[1], dropout[2]});
  }

  Value mixed_values(Value weights) const {
    return product_by_groups(weights, widen(value), value_group);
  }
};

// The operands that attend and attend_backward share.
Attention attention_of(const Call& call) {
  const Value query = call["query"];
  const Size group = from_end(query, 3) / from_end(call["key"], 3);
  const std::vector<Value> rest = call.list("rest");
  const bool masked = call.get<bool>("masked");
  const auto numbers = std::span(rest).subspan(masked ? 1 : 0, call.get<bool>("dropout") ? 3 : 0);
  return {.query = query,
          .key = call["key"],
          .value = call["value"],
          .scale = call["scale"],
          .mask = masked ? rest[0] : Value(),
          .dropout = {numbers.begin(), numbers.end()},
          .is_causal = call.get<bool>("is_causal"),
          .key_group = group,
          .value_group = group};
}

Value each_key(Value per_row) { return unsqueeze(per_row, {3}); }

std::vector<Value> attend(const Call& call) {
  const Attention attention = attention_of(call);
  const Value scores = attention.scores();
  const Value highest = stop_gradient(amax(scores, {3}));
  const Value sees_nothing = eq(highest, kMasked);
  const Value peak = where(sees_nothing, 0, highest);
  const Value weights = exp(scores - each_key(peak));
  const Value total = where(sees_nothing, 1, sum(weights, {3}));
  const Value exact = attention.mixed_values(attention.dropped(weights * each_key(1 / total)));
  const DType dtype = attention.query.dtype();
  std::vector results{convert(exact, dtype),
                      attention.adds_mask() ? log(total) : peak + log(total)};
  if (attention.adds_mask()) results.push_back(peak);
  if (is_half(dtype)) results.push_back(convert(stop_gradient(exact - widen(results[0])), dtype));
  return results;
}

std::vector<Value> attend_backward(const Call& call) {
  const Attention attention = attention_of(call);
  const std::vector<Value> rest = call.list("rest");
  const auto results = std::span(rest).subspan((attention.mask ? 1 : 0) + attention.dropout.size());
  const Value gradient = widen(call["gradient"]);
  const Size group = attention.key_group;

  Value scores = attention.scores();
  if (attention.adds_mask()) scores = scores - each_key(results[2]);
  const Value weights = exp(scores - each_key(results[1]));
  const Value of_weights =
      attention.dropped(product_by_groups(gradient, transposed(widen(attention.value)), group));
  const Value mean = sum(weights * of_weights, {3});
  const Value of_scores =
      attention.hidden(weights * (of_weights - each_key(mean)), 0) * attention.scale;

  // Over the queries of all the heads that share a key.
  const auto summed = [&](Value a, Value b) {
    const Size heads = from_end(attention.key, 3);
    const Size rows = from_end(a, 2) * group;
    return times(transposed(regroup(a, heads, rows)), regroup(b, heads, rows));
  };
  std::vector gradients{product_by_groups(of_scores, widen(attention.key), group),
                        summed(of_scores, widen(attention.query)),
                        summed(attention.dropped(weights), gradient)};
  for (Value& each : gradients) each = convert(each, attention.query.dtype());
  return gradients;
}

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

// The batch of a product with the operand `name`, whose other factor has the batch `batch`.
Extents batch_with(const Call& call, const Extents& batch, const char* name) {
  const bool has_groups = call.get<bool>("enable_gqa");
  Extents shared = batch_of(call[name]);
  if (has_groups) shared[shared.size() - 1] = 1;
  if (const std::optional<Extents> both = broadcast_shapes(batch, shared)) return *both;
  const bool are_groups = !has_groups && batch.back() > shared.back() && shared.back() > 1 &&
                          batch.back() % shared.back() == 0;
  call.refuse("the batch dimensions of query {} and {} {} do not broadcast{}",
              call["query"].shape(), name, call[name].shape(),
              are_groups ? "; for groups of query heads to share a head, set enable_gqa" : "");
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

void check_mask(const Call& call, Value mask, const Extents& scores) {
  if (broadcast_shapes(scores, mask.shape()) != scores) {
    call.refuse("attn_mask {} does not broadcast to the scores {}", mask.shape(), scores);
  }
  const DType dtype = call["query"].dtype();
  if (mask.dtype() != DType::Bool && mask.dtype() != dtype && mask.dtype() != DType::Float32) {
    call.refuse("attn_mask must be bool, float32 or {} like query, but is {}", dtype, mask.dtype());
  }
}

// `x` as [the product of `outer`, heads, rows, columns], where its own `outer` may broadcast.
Value with_one_batch(Value x, const Extents& outer, Size heads) {
  const Extents inner{heads, from_end(x, 2), from_end(x, 1)};
  return reshape(broadcast_to(x, joined(outer, inner)), joined(Extents{outer.numel()}, inner));
}

// The output, by the op that a back end may take. The scores and the output have this `batch`.
Value attend_in_one_op(const Attention& attention, const Extents& batch) {
  const Extents outer = sizes_between(batch, 0, std::max<std::size_t>(batch.size(), 1) - 1);
  const Size heads = batch.empty() ? 1 : batch.back();
  const Size shared_heads =
      broadcast_sizes(from_end(attention.key, 3), from_end(attention.value, 3)).value();
  std::vector operands{with_one_batch(attention.query, outer, heads),
                       with_one_batch(attention.key, outer, shared_heads),
                       with_one_batch(attention.value, outer, shared_heads), attention.scale};
  if (const Value mask = attention.mask) {
    const std::size_t rank = std::max<std::size_t>(mask.type().rank(), 3);
    const bool is_shared = sizes_between(mask.shape(), 0, rank - 3).numel().is(1);
    const Extents inner{1, from_end(mask, 3), from_end(mask, 2), from_end(mask, 1)};
    operands.push_back(is_shared ? reshape(mask, inner) : with_one_batch(mask, outer, inner[1]));
  }
  operands.insert(operands.end(), attention.dropout.begin(), attention.dropout.end());
  const Attributes attributes{static_cast<bool>(attention.mask), !attention.dropout.empty(),
                              attention.is_causal};
  const Value output =
      operands[kQuery].builder().apply(table_op<"attend">(), operands, attributes).front();
  return reshape(output, joined(batch, {from_end(output, 2), from_end(output, 1)}));
}

std::vector<Value> scaled_dot_product_attention(const Call& call) {
  check_operands(call);
  const Value query = call["query"];
  Attention attention{.query = query,
                      .key = call["key"],
                      .value = call["value"],
                      .scale = convert(call["scale"], compute_type(query.dtype())),
                      .mask = call["attn_mask"],
                      .is_causal = call.get<bool>("is_causal"),
                      .key_group = group_size(call, "key"),
                      .value_group = group_size(call, "value")};
  if (call.get<bool>("dropout"))
    attention.dropout = {call["dropout_p"], call["seed"], call["offset"]};
  const Extents batch = batch_with(call, batch_of(query), "key");
  const Extents scores = joined(batch, {from_end(query, 2), from_end(attention.key, 2)});
  if (attention.mask) check_mask(call, attention.mask, scores);
  const Extents output_batch = batch_with(call, batch, "value");

  const bool need_weights = call.get<bool>("need_weights");
  const bool is_empty =
      scores.has_zero() || query.shape().has_zero() || attention.value.shape().has_zero();
  // Dropout draws for each score, so a batch of values that share their scores needs those stored.
  if (!need_weights && !is_empty && attention.key_group == attention.value_group &&
      (attention.dropout.empty() || output_batch == batch)) {
    return {attend_in_one_op(attention, output_batch)};
  }
  const Value weights = attention.dropped(
      ir::call(table_op<"safe_softmax">(), {attention.scores()}, {std::int64_t{-1}}));
  const Value output = convert(attention.mixed_values(weights), query.dtype());
  if (!need_weights) return {output};
  return {output, convert(weights, query.dtype())};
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
      scaled_dot_product_attention);

  const std::vector attributes{attribute<bool>("masked"), attribute<bool>("dropout"),
                               attribute<bool>("is_causal")};
  table.add("attend", {"query", "key", "value", "scale", {"rest", kVariadic}},
            {"output", "logsumexp", {"rest", kVariadic}}, attributes, attend);
  table.make_last_claimable();
  table.add("attend_backward", {"query", "key", "value", "scale", {"rest", kVariadic}, "gradient"},
            {"query", "key", "value"}, attributes, attend_backward);
  table.make_last_claimable();
}

}  // namespace weft::ir::ops
