#include "tracer/ops/common/math.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "runtime/base/check.h"
#include "tracer/ops/common/deferred_ops.h"
#include "tracer/ops/common/op_table.h"

namespace weft::ir {
namespace {

using enum Primitive;

bool contains(const Dims& dims, std::size_t dim) {
  return std::ranges::find(dims, static_cast<std::int64_t>(dim)) != dims.end();
}

Extents common_shape(const Extents& shape, const Term& term) {
  if (!term.value) return shape;
  const std::optional<Extents> common = broadcast_shapes(shape, term.value.shape());
  if (!common) {
    fail_internal(format_text("cannot broadcast {} with {}", shape, term.value.shape()));
  }
  return *common;
}

// `a` and `b` as Values of one type, whose shape also covers `shape`.
std::pair<Value, Value> align(const Term& a, const Term& b, const Extents& shape = {}) {
  const Value like = a.value ? a.value : b.value;
  WEFT_ASSERT(like);
  const Type type{like.dtype(), common_shape(common_shape(shape, a), b)};
  const auto realize = [&](const Term& term) {
    if (term.value) return broadcast_to(term.value, type.shape);
    return term.size ? constant(like.builder(), *term.size, type)
                     : constant(like.builder(), term.literal, type);
  };
  return {realize(a), realize(b)};
}

Value unary(Primitive primitive, Value x) { return x.builder().apply(primitive, {x}); }

Value binary(Primitive primitive, const Term& a, const Term& b) {
  const auto [left, right] = align(a, b);
  return left.builder().apply(primitive, {left, right});
}

bool are_bool(const Term& a, const Term& b) {
  return (a.value ? a.value : b.value).dtype() == DType::Bool;
}

Value reduce(Primitive primitive, Value x, const Dims& dims) {
  return dims.empty() ? x : x.builder().apply(primitive, {x}, {dims});
}

// A reduction of bools, which unlike its primitive has a value over nothing.
Value reduce_bools(Primitive primitive, Value x, const Dims& dims, std::int64_t identity) {
  const Extents shape = x.shape();
  if (count_over(shape, dims) > 0) return reduce(primitive, convert(x, DType::Bool), dims);
  Extents kept;
  for (const std::int64_t dim : other_dims(dims, shape.size())) kept.push_back(shape[dim]);
  return constant(x.builder(), identity, {DType::Bool, kept});
}

}  // namespace

Value call(const Op& op, std::initializer_list<Value> inputs, Attributes attributes) {
  return inputs.begin()->builder().apply(op, inputs, std::move(attributes)).front();
}

Value constant(Builder& builder, Number value, const Type& type) {
  return builder.apply(Constant, {}, {round_to(type.dtype, value), type.dtype, type.shape});
}

Value quotient_of_sizes(Builder& builder, Size a, Size b, DType dtype) {
  if (a.is_constant() && b.is_constant()) {
    const double quotient = static_cast<double>(a.pinned()) / static_cast<double>(b.pinned());
    return constant(builder, quotient, {dtype, {}});
  }
  return convert(constant(builder, a, {DType::Float64, {}}) / b, dtype);
}

Value full_like(Value x, Number value) { return constant(x.builder(), value, x.type()); }

Value zeros_like(Value x) { return full_like(x, 0); }

Value iota(Builder& builder, std::int64_t dim, const Type& type) {
  return builder.apply(Iota, {}, {dim, type.dtype, type.shape});
}

Value convert(Value x, DType dtype) {
  return x.dtype() == dtype ? x : x.builder().apply(Convert, {x}, {dtype});
}

Value widen(Value x) { return convert(x, compute_type(x.dtype())); }

Value reshape(Value x, const Extents& shape) {
  return same(x.shape(), shape) ? x : x.builder().apply(Reshape, {x}, {shape});
}

Value permute(Value x, const Dims& dims) {
  return dims == dim_range(0, x.type().rank()) ? x : x.builder().apply(Permute, {x}, {dims});
}

Value transpose(Value x, std::int64_t dim0, std::int64_t dim1) {
  Dims dims = dim_range(0, x.type().rank());
  std::swap(dims[dim0], dims[dim1]);
  return permute(x, dims);
}

Value broadcast_to(Value x, const Extents& shape) {
  WEFT_ASSERT(x.type().rank() <= shape.size());
  x = unsqueeze(x, dim_range(0, shape.size() - x.type().rank()));
  return same(x.shape(), shape) ? x : x.builder().apply(Broadcast, {x}, {shape});
}

Value unsqueeze(Value x, const Dims& dims) {
  const Extents from = x.shape();
  Extents to;
  for (std::size_t next = 0; to.size() < from.size() + dims.size();) {
    to.push_back(contains(dims, to.size()) ? 1 : from[next++]);
  }
  return reshape(x, to);
}

Value along(Value vector, std::size_t dim, std::size_t rank) {
  return unsqueeze(vector, other_dims({dim}, rank));
}

std::optional<Extents> broadcast_shapes(const Extents& a, const Extents& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Extents result = a;
  for (std::size_t i = 0; i < b.size(); ++i) {
    Size& size = result[a.size() - b.size() + i];
    const std::optional<Size> both = broadcast_sizes(size, b[i]);
    if (!both) return std::nullopt;
    size = *both;
  }
  return result;
}

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  const std::optional<Extents> both = broadcast_shapes(Extents(a), Extents(b));
  return both ? std::optional(both->pinned()) : std::nullopt;
}

Dims dim_range(std::size_t begin, std::size_t end) {
  Dims dims;
  for (std::size_t dim = begin; dim < end; ++dim) dims.push_back(static_cast<std::int64_t>(dim));
  return dims;
}

Dims other_dims(const Dims& dims, std::size_t rank) {
  Dims others;
  for (std::size_t dim = 0; dim < rank; ++dim) {
    if (!contains(dims, dim)) others.push_back(static_cast<std::int64_t>(dim));
  }
  return others;
}

Dims inverse_permutation(const Dims& permutation) {
  Dims result = permutation;
  for (std::size_t i = 0; i < permutation.size(); ++i) {
    result[permutation[i]] = static_cast<std::int64_t>(i);
  }
  return result;
}

Number lowest(DType dtype) {
  if (is_floating_point(dtype)) return -std::numeric_limits<double>::infinity();
  if (dtype == DType::Bool || dtype == DType::UInt8) return 0;
  return std::numeric_limits<std::int64_t>::min() >> (64 - 8 * element_size(dtype));
}

Number highest(DType dtype) {
  if (is_floating_point(dtype)) return std::numeric_limits<double>::infinity();
  return round_to(dtype, ~std::get<std::int64_t>(lowest(dtype)));
}

Value operator-(Value x) { return unary(Neg, x); }
Value operator~(Value x) { return unary(Not, x); }
Value abs(Value x) { return unary(Abs, x); }
Value exp(Value x) { return unary(Exp, x); }
Value exp2(Value x) { return unary(Exp2, x); }
Value expm1(Value x) { return unary(Expm1, x); }
Value log(Value x) { return unary(Log, x); }
Value log2(Value x) { return unary(Log2, x); }
Value log10(Value x) { return unary(Log10, x); }
Value log1p(Value x) { return unary(Log1p, x); }
Value sqrt(Value x) { return unary(Sqrt, x); }
Value sin(Value x) { return unary(Sin, x); }
Value cos(Value x) { return unary(Cos, x); }
Value tan(Value x) { return unary(Tan, x); }
Value asin(Value x) { return unary(Asin, x); }
Value acos(Value x) { return unary(Acos, x); }
Value tanh(Value x) { return unary(Tanh, x); }
Value erf(Value x) { return unary(Erf, x); }
Value erfc(Value x) { return unary(Erfc, x); }
Value floor(Value x) { return unary(Floor, x); }
Value is_nan(Value x) { return ne(x, x); }

Value operator+(Term a, Term b) { return binary(are_bool(a, b) ? Or : Add, a, b); }
Value operator-(Term a, Term b) { return binary(Sub, a, b); }
Value operator*(Term a, Term b) { return binary(are_bool(a, b) ? And : Mul, a, b); }
Value operator/(Term a, Term b) { return binary(Div, a, b); }
Value operator%(Term a, Term b) { return binary(Rem, a, b); }
Value operator&(Term a, Term b) { return binary(And, a, b); }
Value operator|(Term a, Term b) { return binary(Or, a, b); }
Value operator^(Term a, Term b) { return binary(Xor, a, b); }
Value operator<<(Term a, Term b) { return binary(ShiftLeft, a, b); }
Value operator>>(Term a, Term b) { return binary(ShiftRight, a, b); }
Value operator<(Term a, Term b) { return binary(Less, a, b); }
Value operator<=(Term a, Term b) { return binary(LessEqual, a, b); }
Value operator>(Term a, Term b) { return binary(Less, b, a); }
Value operator>=(Term a, Term b) { return binary(LessEqual, b, a); }
Value eq(Term a, Term b) { return binary(Equal, a, b); }
Value ne(Term a, Term b) { return binary(NotEqual, a, b); }
Value pow(Term a, Term b) { return binary(Pow, a, b); }
Value atan2(Term a, Term b) { return binary(Atan2, a, b); }
Value hypot(Term a, Term b) { return binary(Hypot, a, b); }
Value copysign(Term a, Term b) { return binary(CopySign, a, b); }
Value maximum(Term a, Term b) { return binary(Maximum, a, b); }
Value minimum(Term a, Term b) { return binary(Minimum, a, b); }

Value where(Value condition, Term a, Term b) {
  const auto [then, otherwise] = align(a, b, condition.shape());
  return then.builder().apply(Select, {broadcast_to(condition, then.shape()), then, otherwise});
}

Value sum(Value x, const Dims& dims) { return reduce(ReduceSum, x, dims); }
Value prod(Value x, const Dims& dims) { return reduce(ReduceProduct, x, dims); }
Value amax(Value x, const Dims& dims) { return reduce(ReduceMax, x, dims); }
Value amin(Value x, const Dims& dims) { return reduce(ReduceMin, x, dims); }
Value all(Value x, const Dims& dims) { return reduce_bools(ReduceMin, x, dims, 1); }
Value any(Value x, const Dims& dims) { return reduce_bools(ReduceMax, x, dims, 0); }

Value sum_to(Value x, const Extents& shape) {
  Extents padded = Shape(std::vector(x.type().rank() - shape.size(), 1));
  for (const Size size : shape) padded.push_back(size);
  return reshape(sum_over_broadcast(x, padded), shape);
}

MeanAndVariance moments(Value x, const Dims& dims) {
  if (dims.empty()) return moments(unsqueeze(x, {0}), {0});
  const std::vector<Value> results = x.builder().apply(primitive_op(Moments), {&x, 1}, {dims});
  return {results[0], results[1]};
}

Value gather(Value x, Value index, std::int64_t dim) {
  return x.builder().apply(Gather, {x, index}, {dim});
}

Value cumulative_sum(Value x, std::int64_t dim) {
  return x.builder().apply(CumulativeSum, {x}, {dim});
}

Value matmul(Value a, Value b) { return a.builder().apply(Matmul, {a, b}); }

Value stop_gradient(Value x) { return call(table_op<"stop_gradient">(), {x}); }

void check(Value ok, Value subject, std::string message, const Extents& sizes) {
  check_with_sizes(std::array{ok, subject}, std::move(message), sizes);
}

void check(Value ok, std::string message, const Extents& sizes) {
  check_with_sizes({&ok, 1}, std::move(message), sizes);
}

}  // namespace weft::ir
