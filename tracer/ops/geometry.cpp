// Cross products and distances between points.
#include <array>
#include <cmath>
#include <limits>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/matrices.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

// For points with more coordinates, a product is faster than the differences, even in float64.
constexpr std::int64_t kMaxDirectCoordinates = 16;

Value cross(const Call& call) {
  const Value given = call.numeric("input");
  const Value other = call.typed_like("input", "other");
  const std::int64_t dim = call.wrap_dim(call.get<std::int64_t>("dim"), given.type().rank());
  if (given.type().rank() != other.type().rank() || given.type().rank() == 0 ||
      given.shape()[dim] != 3 || other.shape()[dim] != 3) {
    call.refuse("input {} and other {} must have as many dimensions, and size 3 in dimension {}",
                given.shape(), other.shape(), dim);
  }
  call.expect_broadcastable();
  const Value a = widen(given);
  const Value b = widen(other);
  const auto term = [&](int i, int j) {
    const Value left = slice(a, dim, i % 3, 1);
    return left * slice(b, dim, j % 3, 1);
  };
  std::array<Value, 3> components;
  for (int i = 0; i < 3; ++i) {
    const Value plus = term(i + 1, i + 2);
    components[i] = convert(plus - term(i + 2, i + 1), given.dtype());
  }
  return concatenate(components, dim);
}

// From |a|² + |b|² - 2 a·b. That cancels half the digits, so it is done in float64.
Value distances_by_product(Value a, Value b) {
  const std::int64_t last = std::ssize(a.shape()) - 1;
  a = convert(a, DType::Float64);
  b = convert(b, DType::Float64);
  const Value products = matmul(a, transposed(b));
  const Value own = unsqueeze(sum(a * a, {last}), {last});
  const Value both = own + unsqueeze(sum(b * b, {last}), {last - 1});
  const Value is_far = eq(both, std::numeric_limits<double>::infinity());
  const Value squares = where(is_far, both, both - products * 2);
  const Value coincide = where(is_far, 0, both * 0x1p-47) >= squares;
  return where(coincide, 0, sqrt(convert(where(coincide, 1, squares), DType::Float32)));
}

Value cdist(const Call& call) {
  const DType dtype = call.real("x1").dtype();
  const Extents first = call["x1"].shape();
  const Extents second = call.typed_like("x1", "x2").shape();
  const double p = call.get<double>("p");
  if (!(p >= 0)) call.refuse("p must not be negative, but is {}", p);
  const auto leading = [](const Extents& shape) {
    return sizes_between(shape, 0, shape.size() - 2);
  };
  const auto batch = first.size() < 2 || second.size() < 2 || first.back() != second.back()
                         ? std::nullopt
                         : broadcast_shapes(leading(first), leading(second));
  if (!batch) {
    call.refuse("x1 {} and x2 {} must be rows of one length, in batches that broadcast", first,
                second);
  }
  const auto points = [&](const char* name, const Extents& shape) {
    return broadcast_to(widen(call[name]), joined(*batch, {shape[shape.size() - 2], shape.back()}));
  };
  const Value a = points("x1", first);
  const Value b = points("x2", second);
  if (p == 2 && dtype != DType::Float64 && first.back() > kMaxDirectCoordinates) {
    return convert(distances_by_product(a, b), dtype);
  }
  const Value down = unsqueeze(a, {batch->size() + 1});
  const Value differences = down - unsqueeze(b, {batch->size()});
  if (first.back() == 0) return convert(sum(differences, {batch->size() + 2}), dtype);
  if (p == 0 || p == 1 || p == 2 || std::isinf(p)) {
    return convert(ir::call(table_op<"norm">(), {differences}, {Dims{-1}, false, p}), dtype);
  }
  const Value power = constant(call.builder(), p, {DType::Float64, {}});
  return convert(ir::call(table_op<"power_norm">(), {differences, power}, {Dims{-1}, false}),
                 dtype);
}

}  // namespace

void list_geometry(Table& table) {
  table.add("cross", {"input", "other"}, {attribute<std::int64_t>("dim")}, cross);
  table.add("cdist", {"x1", "x2"}, {attribute<double>("p")}, cdist);
}

}  // namespace weft::ir::ops
