// The ops of shape arithmetic, on host arrays. Whatever these decline is computed on tensors, which
// gives the same values, but reading those back is a break.

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <type_traits>
#include <utility>

#include "frontend/io/onnx/operators/operators.h"
#include "frontend/io/onnx/operators/shape_rules.h"
#include "runtime/types/layout.h"

namespace weft::io::onnx {
namespace {

using OnHost = std::optional<HostArray>;

// A longer array is not part of a shape, and is quicker to compute as a tensor.
constexpr std::int64_t kMaxHostElements = 1024;

const HostArray& array_at(const Call& call, std::size_t input) { return *call.value(input).host(); }

// An array whose length depends on the sizes, such as the positions of a sequence, would be a
// constant of the program for short inputs and computed for long ones. So only one that a shape
// needs is made on the host.
bool may_create(const Call& call, const Shape& shape) {
  return call.step().feeds_host && shape.numel() <= kMaxHostElements;
}

Ints row_major_strides(const Shape& shape) {
  return Layout::row_major(shape.size()).strides(shape).to_vector();
}

HostArray strided(const HostArray& from, const Shape& shape, const Ints& strides,
                  std::int64_t offset = 0) {
  HostArray to{from.dtype, shape};
  for (std::int64_t i = 0; i < shape.numel(); ++i) {
    std::int64_t at = offset;
    std::int64_t rest = i;
    for (std::size_t dim = shape.size(); dim-- > 0; rest /= shape[dim]) {
      at += rest % shape[dim] * strides[dim];
    }
    to.elements.push_back(from.elements[at]);
  }
  return to;
}

HostArray broadcast(const HostArray& from, const Shape& shape) {
  if (from.shape == shape) return from;
  Ints strides = row_major_strides(from.shape);
  for (std::size_t i = 0; i < strides.size(); ++i) strides[i] *= from.shape[i] == 1 ? 0 : 1;
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return strided(from, shape, strides);
}

// All the inputs, broadcast. None if they would be too long.
std::vector<HostArray> broadcast_inputs(const Call& call, std::size_t count) {
  Shape shape;
  for (std::size_t i = 0; i < count; ++i) shape = broadcast_shape(shape, array_at(call, i).shape);
  std::vector<HostArray> arrays;
  if (call.input_count() != count || shape.numel() > kMaxHostElements) return arrays;
  for (std::size_t i = 0; i < count; ++i) arrays.push_back(broadcast(array_at(call, i), shape));
  return arrays;
}

template <Shape (*rule)(const Call&)>
OnHost with_shape(const Call& call) {
  return HostArray{array_at(call, 0).dtype, rule(call), array_at(call, 0).elements};
}

OnHost host_slice(const Call& call) {
  const HostArray& from = array_at(call, 0);
  Shape shape = from.shape;
  Ints strides = row_major_strides(shape);
  std::int64_t offset = 0;
  for (const SliceRange& range : slice_ranges(call)) {
    offset += range.start * strides[range.axis];
    strides[range.axis] *= range.step;
    shape[range.axis] = range.count;
  }
  // Such as the first positions of a table: see may_create().
  if (!call.step().feeds_host && from.shape.size() > 1) return std::nullopt;
  return strided(from, shape, strides, offset);
}

OnHost host_transpose(const Call& call) {
  const HostArray& from = array_at(call, 0);
  const Ints before = row_major_strides(from.shape);
  Shape shape;
  Ints strides;
  for (const std::int64_t axis : permutation(call)) {
    shape.push_back(from.shape[axis]);
    strides.push_back(before[axis]);
  }
  return strided(from, shape, strides);
}

OnHost host_gather(const Call& call) {
  const HostArray& from = array_at(call, 0);
  if (from.shape.size() != 1 || call.axis(0, 1) != 0) return std::nullopt;
  HostArray to{from.dtype, array_at(call, 1).shape};
  for (const std::int64_t index : call.ints(1)) {
    const std::int64_t size = from.shape[0];
    if (index < -size || index >= size) fail("index {} is out of range for size {}", index, size);
    to.elements.push_back(from.elements[index < 0 ? index + size : index]);
  }
  return to;
}

OnHost host_concat(const Call& call) {
  HostArray to{array_at(call, 0).dtype};
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    const HostArray& part = array_at(call, i);
    if (part.shape.size() != 1 || part.dtype != to.dtype) return std::nullopt;
    to.elements.insert(to.elements.end(), part.elements.begin(), part.elements.end());
    if (std::ssize(to.elements) > kMaxHostElements) return std::nullopt;
  }
  call.axis(0, 1);
  to.shape = {to.elements.size()};
  return to;
}

OnHost host_expand(const Call& call) {
  const Shape shape = broadcast_shape(array_at(call, 0).shape, shape_input(call, 1));
  return may_create(call, shape) ? OnHost(broadcast(array_at(call, 0), shape)) : std::nullopt;
}

OnHost host_fill(const Call& call) {
  const Shape shape = shape_input(call, 0);
  return may_create(call, shape) ? OnHost(broadcast(fill_value(call), shape)) : std::nullopt;
}

OnHost host_range(const Call& call) {
  HostArray to{array_at(call, 0).dtype, {range_length(call)}};
  if (is_floating_point(to.dtype) || !may_create(call, to.shape)) return std::nullopt;
  const auto start = static_cast<std::uint64_t>(call.integer(0));
  const auto step = static_cast<std::uint64_t>(call.integer(2));
  for (std::int64_t i = 0; i < to.shape[0]; ++i) {
    to.elements.emplace_back(static_cast<std::int64_t>(start + i * step));
  }
  return to;
}

OnHost converted(HostArray array, DType dtype) {
  array.dtype = dtype;
  for (Number& element : array.elements) element = round_to(dtype, element);
  return array;
}

OnHost host_where(const Call& call) {
  std::vector<HostArray> in = broadcast_inputs(call, 3);
  if (in.empty() || in[1].dtype != in[2].dtype) return std::nullopt;
  for (std::size_t i = 0; i < in[0].elements.size(); ++i) {
    if (as_real(in[0].elements[i]) == 0) in[1].elements[i] = in[2].elements[i];
  }
  return in[1];
}

// Wide enough for the product of two int64, so that the result can wrap around as a tensor's does.
__extension__ using WideInteger = __int128;

// `Function` takes two doubles or two wide integers. It gives another, or a bool.
template <typename Function>
OnHost host_binary(const Call& call) {
  std::vector<HostArray> in = broadcast_inputs(call, 2);
  if (in.empty() || in[0].dtype != in[1].dtype) return std::nullopt;
  for (std::size_t i = 0; i < in[0].elements.size(); ++i) {
    Number& a = in[0].elements[i];
    const Number b = in[1].elements[i];
    if (is_floating_point(in[0].dtype)) {
      a = static_cast<double>(Function()(as_real(a), as_real(b)));
    } else {
      a = static_cast<std::int64_t>(
          Function()(WideInteger{std::get<0>(a)}, WideInteger{std::get<0>(b)}));
    }
  }
  const bool compares = std::is_same_v<std::invoke_result_t<Function, double, double>, bool>;
  return converted(in[0], compares ? DType::Bool : in[0].dtype);
}

template <typename Function>
OnHost host_integer_binary(const Call& call) {
  return is_floating_point(array_at(call, 0).dtype) ? std::nullopt : host_binary<Function>(call);
}

struct Quotient {
  double operator()(double a, double b) const { return a / b; }
  WideInteger operator()(WideInteger a, WideInteger b) const {
    if (b == 0) fail("an integer is divided by zero");
    return a / b;
  }
};

// With the sign of the dividend, or else with that of the divisor.
template <bool truncates>
struct Remainder {
  template <typename T>
  T operator()(T a, T b) const {
    const T rest = a - Quotient()(a, b) * b;
    return !truncates && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
};

// A NaN wins, as in a tensor.
template <typename Order>
struct Extreme {
  template <typename T>
  T operator()(T a, T b) const {
    return Order()(a, b) || std::isnan(static_cast<double>(a)) ? a : b;
  }
};

template <double (*function)(double)>
OnHost host_real_unary(const Call& call) {
  HostArray array = array_at(call, 0);
  for (Number& element : array.elements) {
    // A double would round it.
    if (std::abs(as_real(element)) > 0x1p53 && !is_floating_point(array.dtype)) return std::nullopt;
    element = function(as_real(element));
  }
  return converted(array, array.dtype);
}

OnHost host_product(const Call& call) {
  const HostArray& from = array_at(call, 0);
  if (from.shape.size() != 1 || from.dtype != DType::Int64 || call.flag("noop_with_empty_axes")) {
    return std::nullopt;
  }
  checked_axes(call.ints_of("axes", 1), 1);
  std::uint64_t product = 1;
  for (const std::int64_t factor : call.ints(0)) product *= static_cast<std::uint64_t>(factor);
  HostArray to = host_scalar(DType::Int64, static_cast<std::int64_t>(product));
  if (call.flag("keepdims", true)) to.shape = {1};
  return to;
}

}  // namespace

HostFunction find_host_function(std::string_view op_type) {
  static const std::map<std::string_view, HostFunction> functions = {
      {"Reshape", with_shape<reshaped_shape>},
      {"Squeeze", with_shape<squeezed_shape>},
      {"Unsqueeze", with_shape<unsqueezed_shape>},
      {"Flatten", with_shape<flattened_shape>},
      {"Slice", host_slice},
      {"Transpose", host_transpose},
      {"Gather", host_gather},
      {"Concat", host_concat},
      {"Expand", host_expand},
      {"ConstantOfShape", host_fill},
      {"Range", host_range},
      {"Where", host_where},
      {"ReduceProd", host_product},
      {"Cast",
       [](const Call& c) { return converted(array_at(c, 0), c.dtype("to", DType::Float32)); }},
      {"Add", host_binary<std::plus<>>},
      {"Sub", host_binary<std::minus<>>},
      {"Mul", host_binary<std::multiplies<>>},
      {"Div", host_binary<Quotient>},
      {"Mod",
       [](const Call& c) {
         return c.flag("fmod") ? host_integer_binary<Remainder<true>>(c)
                               : host_integer_binary<Remainder<false>>(c);
       }},
      {"Min", host_binary<Extreme<std::less<>>>},
      {"Max", host_binary<Extreme<std::greater<>>>},
      {"Equal", host_binary<std::equal_to<>>},
      {"Less", host_binary<std::less<>>},
      {"LessOrEqual", host_binary<std::less_equal<>>},
      {"Greater", host_binary<std::greater<>>},
      {"GreaterOrEqual", host_binary<std::greater_equal<>>},
      {"And", host_binary<std::logical_and<>>},
      {"Or", host_binary<std::logical_or<>>},
      {"Not", host_real_unary<[](double x) { return x == 0 ? 1.0 : 0.0; }>},
      {"Neg", host_real_unary<[](double x) { return -x; }>},
      {"Abs", host_real_unary<[](double x) { return std::abs(x); }>},
      {"Floor", host_real_unary<[](double x) { return std::floor(x); }>},
      {"Ceil", host_real_unary<[](double x) { return std::ceil(x); }>},
      {"Sqrt", host_real_unary<[](double x) { return std::sqrt(x); }>},
      {"Reciprocal", host_real_unary<[](double x) { return 1 / x; }>},
  };
  const auto found = functions.find(op_type);
  return found == functions.end() ? nullptr : found->second;
}

}  // namespace weft::io::onnx
