// Matrix products.
#include "tracer/ops/linear.h"

namespace weft::ir::ops {
namespace {

Shape leading(const Shape& shape, std::size_t dropped) {
  Shape result;
  for (std::size_t dim = 0; dim + dropped < shape.size(); ++dim) result.push_back(shape[dim]);
  return result;
}

Shape followed_by(Shape shape, const Shape& more) {
  for (const std::int64_t size : more) shape.push_back(size);
  return shape;
}

// [rows..., k] x [k, n] as one product, with no batch.
Value times_matrix(Value a, Value matrix) {
  const Shape rows = leading(a.shape(), 1);
  const Value product = matmul(reshape(a, {rows.numel(), a.shape().back()}), matrix);
  return reshape(product, followed_by(rows, {matrix.shape().back()}));
}

Value batched_product(const Call& call, Value a, Value b) {
  const Shape a_shape = a.shape();
  const Shape b_shape = b.shape();
  const auto batch = broadcast_shapes(leading(a_shape, 2), leading(b_shape, 2));
  if (!batch) {
    call.refuse("the batch dimensions of {} and {} do not broadcast", a_shape, b_shape);
  }
  const std::int64_t inner = a_shape.back();
  a = broadcast_to(a, followed_by(*batch, {a_shape[a_shape.size() - 2], inner}));
  return matmul(a, broadcast_to(b, followed_by(*batch, {inner, b_shape.back()})));
}

Value matmul_op(const Call& call) {
  expect_dtype_of_input(call, "other");
  const Value a = call["input"];
  const Value b = call["other"];
  const Shape a_shape = a.shape();
  const Shape b_shape = b.shape();
  if (a_shape.empty() || b_shape.empty()) {
    call.refuse("both operands need a dimension, but their shapes are {} and {}", a_shape, b_shape);
  }
  const std::int64_t rows = b_shape[b_shape.size() == 1 ? 0 : b_shape.size() - 2];
  if (a_shape.back() != rows) {
    call.refuse(
        "cannot multiply {} by {}: the first has {} columns, so the second needs {} rows, not {}",
        a_shape, b_shape, a_shape.back(), a_shape.back(), rows);
  }
  if (b_shape.size() == 1) return reshape(times_matrix(a, unsqueeze(b, {1})), leading(a_shape, 1));
  if (b_shape.size() == 2) return times_matrix(a, b);
  if (a_shape.size() > 1) return batched_product(call, a, b);
  return reshape(batched_product(call, unsqueeze(a, {0}), b),
                 followed_by(leading(b_shape, 2), {b_shape.back()}));
}

Value linear(const Call& call) {
  expect_dtype_of_input(call, "weight");
  const Shape x = call["input"].shape();
  const Shape w = call["weight"].shape();
  if (w.size() != 2) call.refuse("weight must be [out_features, in_features], but is {}", w);
  if (x.empty() || x.back() != w[1]) {
    call.refuse("input is {}, but weight {} expects {} features in its last dimension", x, w, w[1]);
  }
  return biased(call, times_matrix(call["input"], transpose(call["weight"], 0, 1)), x.size() - 1);
}

}  // namespace

void expect_dtype_of_input(const Call& call, const char* name) {
  const DType dtype = call["input"].dtype();
  if (dtype == DType::Bool) call.refuse("input must be a number, but is bool");
  if (const Value value = call[name]; value && value.dtype() != dtype) {
    call.refuse("input is {}, but {} is {}; convert one of them with to()", dtype, name,
                value.dtype());
  }
}

Value biased(const Call& call, Value y, std::size_t dim) {
  const Value bias = call["bias"];
  if (!bias) return y;
  expect_dtype_of_input(call, "bias");
  if (const Shape expected{y.shape()[dim]}; bias.shape() != expected) {
    call.refuse("bias is {}, but weight {} expects {}", bias.shape(), call["weight"].shape(),
                expected);
  }
  return y + along(bias, dim, y.type().rank());
}

void list_linear(Table& table) {
  table.add("matmul", {"input", "other"}, {}, matmul_op);
  table.add("linear", {"input", "weight", {"bias", kOptional}}, {}, linear);
}

}  // namespace weft::ir::ops
