// Arithmetic on Values, so that composites and derivative rules read like formulas:
//
//   where(x > 20, x, log1p(exp(x)))
//
// Shapes broadcast as in NumPy. Dtypes never promote: the Values of an expression have one dtype,
// and a literal takes it. Dimensions are never negative.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include "tracer/ir/builder.h"

namespace weft::ir {

// A Value, or a literal: a number or a Size.
struct Term {
  Term(Value held) : value(held) {}
  template <std::integral T>
  Term(T number) : literal(static_cast<std::int64_t>(number)) {}
  Term(double number) : literal(number) {}
  Term(Size number) : size(number) {}

  Value value;
  Number literal;
  std::optional<Size> size;
};

// Applies a composite, and returns its first result.
Value call(const Op& op, std::initializer_list<Value> inputs, Attributes attributes = {});

Value constant(Builder& builder, Number value, const Type& type);
// A template, so that a plain number is no candidate.
template <std::same_as<Size> T>
Value constant(Builder& builder, T value, const Type& type) {
  return builder.apply(Primitive::Constant, {}, {value, type.dtype, type.shape});
}
// A scalar: `a` / `b`, divided in float64 and then rounded.
Value quotient_of_sizes(Builder& builder, Size a, Size b, DType dtype);
Value full_like(Value x, Number value);
Value zeros_like(Value x);
Value iota(Builder& builder, std::int64_t dim, const Type& type);

// Conversions and views. Each returns `x` itself when there is surely nothing to do.
Value convert(Value x, DType dtype);
// In the type that arithmetic on it is done in: float32 for a half type.
Value widen(Value x);
Value reshape(Value x, const Extents& shape);
Value permute(Value x, const Dims& dims);
Value transpose(Value x, std::int64_t dim0, std::int64_t dim1);
// Adds leading dimensions if needed.
Value broadcast_to(Value x, const Extents& shape);
// Inserts dimensions of size 1, so that they stand at the ascending `dims` of the result.
Value unsqueeze(Value x, const Dims& dims);
// A vector, reshaped to broadcast along dimension `dim` of a value of the given rank.
Value along(Value vector, std::size_t dim, std::size_t rank);

// None when the shapes do not broadcast.
std::optional<Extents> broadcast_shapes(const Extents& a, const Extents& b);
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);
// begin, ..., end - 1.
Dims dim_range(std::size_t begin, std::size_t end);
// The dimensions below `rank` that are not in `dims`.
Dims other_dims(const Dims& dims, std::size_t rank);
Dims inverse_permutation(const Dims& permutation);
// The product of the sizes of `dims`.
template <typename List>
List::value_type count_over(const List& shape, const Dims& dims) {
  typename List::value_type count = 1;
  for (const std::int64_t dim : dims) count *= shape[dim];
  return count;
}

// The lowest and highest values of a dtype: infinite for the reals.
Number lowest(DType dtype);
Number highest(DType dtype);

Value operator-(Value x);
Value operator~(Value x);
Value abs(Value x);
Value exp(Value x);
Value exp2(Value x);
Value expm1(Value x);
Value log(Value x);
Value log2(Value x);
Value log10(Value x);
Value log1p(Value x);
Value sqrt(Value x);
Value sin(Value x);
Value cos(Value x);
Value tan(Value x);
Value asin(Value x);
Value acos(Value x);
Value tanh(Value x);
Value erf(Value x);
Value erfc(Value x);
Value floor(Value x);
Value is_nan(Value x);

// At least one operand is a Value. On bool, + is "or" and * is "and".
Value operator+(Term a, Term b);
Value operator-(Term a, Term b);
Value operator*(Term a, Term b);
Value operator/(Term a, Term b);
Value operator%(Term a, Term b);
Value operator&(Term a, Term b);
Value operator|(Term a, Term b);
Value operator^(Term a, Term b);
Value operator<<(Term a, Term b);
Value operator>>(Term a, Term b);
Value operator<(Term a, Term b);
Value operator<=(Term a, Term b);
Value operator>(Term a, Term b);
Value operator>=(Term a, Term b);
// Not operators, which C++20 requires to return bool if it is to reverse them.
Value eq(Term a, Term b);
Value ne(Term a, Term b);
Value pow(Term a, Term b);
Value atan2(Term a, Term b);
Value hypot(Term a, Term b);
Value copysign(Term a, Term b);
Value maximum(Term a, Term b);
Value minimum(Term a, Term b);
// At least one of `a` and `b` is a Value.
Value where(Value condition, Term a, Term b);

// Reductions drop the ascending `dims`; over none they return `x`.
Value sum(Value x, const Dims& dims);
Value prod(Value x, const Dims& dims);
Value amax(Value x, const Dims& dims);
Value amin(Value x, const Dims& dims);
Value all(Value x, const Dims& dims);
Value any(Value x, const Dims& dims);
// The adjoint of broadcast_to().
Value sum_to(Value x, const Extents& shape);

struct MeanAndVariance {
  Value mean;
  Value variance;  // Divided by n.
};
MeanAndVariance moments(Value x, const Dims& dims);

// The Gather primitive, which clamps an index.
Value gather(Value x, Value index, std::int64_t dim);
Value cumulative_sum(Value x, std::int64_t dim);

// Operands have equal batch dimensions.
Value matmul(Value a, Value b);

// `x`, as a constant to the differentiating pass.
Value stop_gradient(Value x);

// Fails the run with `message` unless all of `ok` is true. It has "{size}" for each of `sizes`.
void check(Value ok, std::string message, const Extents& sizes = {});
// The same, where `ok` says which elements of `subject` are good. The message has "{}" for a bad
// one.
void check(Value ok, Value subject, std::string message, const Extents& sizes = {});

}  // namespace weft::ir
