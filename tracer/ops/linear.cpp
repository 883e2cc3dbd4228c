// Matrix products.
#include "tracer/ops/linear.h"

#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

Extents leading(const Extents& shape, std::size_t dropped) {
  return sizes_of(shape, dim_range(0, shape.size() - dropped));
}

// [rows..., k] x [k, n] as one product, with no batch.
Value times_matrix(Value a, Value matrix) {
  const Extents rows = leading(a.shape(), 1);
  const Value product = matmul(reshape(a, {rows.numel(), a.shape().back()}), matrix);
  return reshape(product, joined(rows, {matrix.shape().back()}));
}

Value batched_product(const Call& call, Value a, Value b) {
  const Extents a_shape = a.shape();
  const Extents b_shape = b.shape();
  const auto batch = broadcast_shapes(leading(a_shape, 2), leading(b_shape, 2));
  if (!batch) {
    call.refuse("the batch dimensions of {} and {} do not broadcast", a_shape, b_shape);
  }
  const Size inner = a_shape.back();
  a = broadcast_to(a, joined(*batch, {a_shape[a_shape.size() - 2], inner}));
  return matmul(a, broadcast_to(b, joined(*batch, {inner, b_shape.back()})));
}

Value matmul_op(const Call& call) {
  const Value a = call.numeric("input");
  const Value b = call.typed_like("input", "other");
  const Extents a_shape = a.shape();
  const Extents b_shape = b.shape();
  if (a_shape.empty() || b_shape.empty()) {
    call.refuse("both operands need a dimension, but their shapes are {} and {}", a_shape, b_shape);
  }
  const Size rows = b_shape[b_shape.size() == 1 ? 0 : b_shape.size() - 2];
  if (a_shape.back() != rows) {
    call.refuse(
        "cannot multiply {} by {}: the first has {} columns, so the second needs {} rows, not {}",
        a_shape, b_shape, a_shape.back(), a_shape.back(), rows);
  }
  if (b_shape.size() == 1) return reshape(times_matrix(a, unsqueeze(b, {1})), leading(a_shape, 1));
  if (b_shape.size() == 2) return times_matrix(a, b);
  if (a_shape.size() > 1) return batched_product(call, a, b);
  return reshape(batched_product(call, unsqueeze(a, {0}), b),
                 joined(leading(b_shape, 2), {b_shape.back()}));
}

Value linear(const Call& call) {
  const Extents x = call.numeric("input").shape();
  const Extents w = call.typed_like("input", "weight").shape();
  if (w.size() != 2) call.refuse("weight must be [out_features, in_features], but is {}", w);
  if (x.empty() || x.back() != w[1]) {
    call.refuse("input is {}, but weight {} expects {} features in its last dimension", x, w, w[1]);
  }
  const Value rows = factor(call, "input");
  return biased(call, times_matrix(rows, transpose(factor(call, "weight"), 0, 1)), x.size() - 1);
}

}  // namespace

Value factor(const Call& call, std::string_view input) {
  return call["bias"] ? widen(call[input]) : call[input];
}

Value biased(const Call& call, Value y, std::size_t dim) {
  if (!call["bias"]) return y;
  const Value bias = call.typed_like("input", "bias");
  if (const Extents expected{y.shape()[dim]}; bias.shape() != expected) {
    call.refuse("bias is {}, but weight {} expects {}", bias.shape(), call["weight"].shape(),
                expected);
  }
  return convert(y + along(widen(bias), dim, y.type().rank()), bias.dtype());
}

void list_linear(Table& table) {
  table.add("matmul", {"input", "other"}, {}, matmul_op);
  table.add("linear", {"input", "weight", {"bias", kOptional}}, {}, linear);
}

}  // namespace weft::ir::ops
