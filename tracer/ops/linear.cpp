// Matrix products and convolutions.
#include "tracer/ops/common/definition.h"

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

void expect_dtype_of_input(const Call& call, const char* name) {
  const DType dtype = call["input"].dtype();
  if (dtype == DType::Bool) call.refuse("input must be a number, but is bool");
  if (const Value value = call[name]; value && value.dtype() != dtype) {
    call.refuse("input is {}, but {} is {}; convert one of them with to()", dtype, name,
                value.dtype());
  }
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

// Adds the optional bias along dimension `dim`.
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

void expect_channels(const Call& call, const Shape& x, const Shape& w, std::int64_t groups) {
  if (groups < 1 || w[0] % groups != 0) {
    call.refuse("groups={} must be positive and divide the {} filters of weight {}", groups, w[0],
                w);
  }
  if (x[1] != w[1] * groups) {
    call.refuse("input has {} channels, but weight {} with groups={} expects {}", x[1], w, groups,
                w[1] * groups);
  }
}

Value convolution(const Call& call, std::size_t rank) {
  const Value input = call.real("input");
  expect_dtype_of_input(call, "weight");
  const Shape w = call["weight"].shape();
  if (w.size() != rank + 2) call.refuse("weight must have {} dimensions, but is {}", rank + 2, w);
  const bool batched = input.type().rank() == rank + 2;
  if (!batched && input.type().rank() != rank + 1) {
    call.refuse("input must have {} dimensions, or {} without a batch, but is {}", rank + 2,
                rank + 1, input.shape());
  }
  const Value x = batched ? input : unsqueeze(input, {0});
  const auto groups = call.get<std::int64_t>("groups");
  expect_channels(call, x.shape(), w, groups);

  const Dims stride = call.sizes("stride", rank, 1);
  const Dims padding = call.sizes("padding", rank, 0);
  const Dims dilation = call.sizes("dilation", rank, 1);
  for (std::size_t i = 0; i < rank; ++i) {
    if (w[i + 2] < 1 || dilation[i] * (w[i + 2] - 1) >= x.shape()[i + 2] + 2 * padding[i]) {
      call.refuse("the kernel of weight {} with dilation {} does not fit input {} with padding {}",
                  w, dilation, input.shape(), padding);
    }
  }
  const Value y = biased(call,
                         call.builder().apply(Primitive::Convolution, {x, call["weight"]},
                                              {stride, padding, dilation, groups}),
                         1);
  if (batched) return y;
  const Shape shape = y.shape();
  return reshape(y, std::vector(shape.begin() + 1, shape.end()));
}

}  // namespace

void list_linear(Table& table) {
  const ArgTuple affine = {"input", "weight", {"bias", kOptional}};
  table.add("matmul", {"input", "other"}, {}, matmul_op);
  table.add("linear", affine, {}, linear);
  for (std::size_t rank = 1; rank <= kMaxSpatialRank; ++rank) {
    table.add(format_text("conv{}d", rank), affine,
              {attribute<Dims>("stride"), attribute<Dims>("padding"), attribute<Dims>("dilation"),
               attribute<std::int64_t>("groups")},
              [rank](const Call& call) { return convolution(call, rank); });
  }
}

}  // namespace weft::ir::ops
