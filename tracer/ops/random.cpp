// Random draws. Each element takes one counter of the generator, from `offset` on.
#include <cmath>
#include <limits>
#include <numbers>

#include "runtime/types/number_range.h"
#include "tracer/ops/common/slices.h"
#include "tracer/ops/creation.h"
#include "tracer/ops/sorting.h"

namespace weft::ir::ops {
namespace {

Value random_bits(const Call& call, const Extents& shape) {
  return call.builder().apply(Primitive::RandomBits, {call["seed"], call["offset"]}, {shape});
}

int significand_bits(DType dtype) {
  switch (dtype) {
    case DType::BFloat16: return 8;
    case DType::Float16: return 11;
    case DType::Float32: return 24;
    default: return 53;
  }
}

// In [0, 1), from the top `count` bits.
Value unit_interval(Value bits, int count, DType dtype) {
  // Vector units convert 32-bit integers to reals much faster than 64-bit ones.
  const Value integer = convert(bits >> (64 - count), count < 32 ? DType::Int32 : DType::Int64);
  return convert(integer, dtype) * std::ldexp(1.0, -count);
}

// With no more bits than `dtype` holds, so that rounding cannot reach 1.
Value uniform(Value bits, DType dtype) {
  return convert(unit_interval(bits, significand_bits(dtype), compute_type(dtype)), dtype);
}

Type real_type(const Call& call) {
  Type type = requested_type(call);
  if (!is_floating_point(type.dtype)) {
    call.refuse("the dtype must be floating-point, but is {}", type.dtype);
  }
  return type;
}

Value rand(const Call& call) {
  const Type type = real_type(call);
  return uniform(random_bits(call, type.shape), type.dtype);
}

// Box and Muller's transform of the two halves of a draw.
Value standard_normal(Value bits, DType wide) {
  // The half step keeps the logarithm finite.
  const Value radius = sqrt(-2 * log(unit_interval(bits, 31, wide) + 0x1p-32));
  const Value turns = convert(convert(bits, DType::Int32), wide) * 0x1p-32;
  return radius * cos(turns * (2 * std::numbers::pi));
}

Value randn(const Call& call) {
  const Type type = real_type(call);
  return convert(standard_normal(random_bits(call, type.shape), compute_type(type.dtype)),
                 type.dtype);
}

Value normal(const Call& call) {
  const DType dtype = real_type(call).dtype;
  const DType wide = compute_type(dtype);
  const Value mean = convert(stop_gradient(call["mean"]), wide);
  const Value deviation = convert(stop_gradient(call["std"]), wide);
  // The caller has checked a number, and so spared the run a status.
  if (call.get<bool>("checks_std"))
    check(deviation >= 0, deviation, "normal: an element of std is negative or NaN: {}");
  const Value draw = standard_normal(random_bits(call, call.get<Extents>("shape")), wide);
  return convert(draw * deviation + mean, dtype);
}

// Positive and finite. Small values, which win a race, have the most digits.
Value standard_exponential(Value bits, DType wide) {
  const int count = wide == DType::Float64 ? 53 : 31;
  const Value level = unit_interval(bits, count, wide) + std::ldexp(0.5, -count);
  return -log1p(-minimum(level, 1 - std::ldexp(1.0, -significand_bits(wide))));
}

Value exponential(const Call& call) {
  const Type type = real_type(call);
  const DType wide = compute_type(type.dtype);
  const Value draw = standard_exponential(random_bits(call, type.shape), wide);
  const Value scaled = convert(draw / convert(call["lambd"], wide), type.dtype);
  return maximum(scaled, next_up(type.dtype, 0));
}

Value trials(const Call& call, Value p, const Type& type) {
  return convert(uniform(random_bits(call, type.shape), p.dtype()) < p, type.dtype);
}

Value bernoulli(const Call& call) {
  const Value p = widen(call.real("input"));
  const Value from_zero = p >= 0;
  check(from_zero & (p <= 1), p, "bernoulli: a probability is not from 0 to 1: {}");
  return trials(call, p, call["input"].type());
}

Value fixed_bernoulli(const Call& call) {
  return trials(call, convert(call["p"], DType::Float32), requested_type(call));
}

// The order of n draws of 64 bits, which all but never tie.
Value randperm(const Call& call) {
  const Type type = requested_type(call);
  const Value keys = random_bits(call, type.shape);
  return convert(sorted_indices(keys, 0, type.shape[0], Order::Ascending), type.dtype);
}

Value checked_weights(const Call& call, Size count) {
  const Value weights = widen(stop_gradient(call.real("input")));
  const Extents shape = weights.shape();
  if (shape.size() != 1 && shape.size() != 2) {
    call.refuse("input must be a vector or a matrix, but is {}", shape);
  }
  if (shape.back() == 0) call.refuse("input {} has no categories", shape);
  if (count < 1) call.refuse("num_samples must be positive, but is {}", count);
  const Value from_zero = weights >= 0;
  check(from_zero & (weights < std::numeric_limits<double>::infinity()), weights,
        "multinomial: a weight is negative, infinite or NaN: {}");
  check(any(weights > 0, {shape.size() - 1}), "multinomial: every weight in a row is 0");
  return weights;
}

// Each category finishes after an exponential time whose rate is its weight, and the first to
// finish are drawn. Takes a counter for each weight.
Value multinomial(const Call& call) {
  const Size count = call.get<Size>("num_samples");
  const Value weights = checked_weights(call, count);
  const Extents shape = weights.shape();
  if (count > shape.back()) {
    call.refuse("cannot draw {} of {} categories without replacement", count, shape.back());
  }
  const auto dim = static_cast<std::int64_t>(shape.size()) - 1;
  const Value speeds = weights / standard_exponential(random_bits(call, shape), weights.dtype());
  if (count.is(1)) return ir::call(table_op<"argmax">(), {speeds}, {Dims{dim}, true});
  return sorted_indices(speeds, dim, count, Order::Descending);
}

// Looks uniform draws up in the running sums of the weights. Takes a counter for each sample.
Value multinomial_with_replacement(const Call& call) {
  const Size count = call.get<Size>("num_samples");
  const Value weights = convert(checked_weights(call, count), DType::Float64);
  const auto dim = static_cast<std::int64_t>(weights.type().rank()) - 1;
  const Value sums = cumulative_sum(weights, dim);
  const Value bits = random_bits(call, with_dim_as(weights.shape(), dim, {count}));
  const Value total = slice(sums, dim, weights.shape()[dim] - 1, 1);
  // Above 0 and no more than the total, so that it never lands on a weight of 0.
  return insertion_points(sums, (1 - uniform(bits, DType::Float64)) * total, /*right=*/false);
}

Value randint(const Call& call) {
  const Type type = requested_type(call);
  const Value draw = random_bits(call, type.shape) >> 1;
  return convert(draw % call["range"] + call["low"], type.dtype);
}

Value dropout(const Call& call) {
  const Value input = call.real("input");
  const Value x = widen(input);
  const Value p = call["p"];
  const Value keep =
      uniform(random_bits(call, x.shape()), DType::Float32) >= convert(p, DType::Float32);
  // A product, not a select, so that a dropped NaN stays a NaN as in PyTorch.
  return convert(x * where(keep, convert(1 / (1 - p), x.dtype()), 0), input.dtype());
}

}  // namespace

void list_random(Table& table) {
  table.add("rand", {"seed", "offset"}, type_attributes(), rand);
  table.add("randn", {"seed", "offset"}, type_attributes(), randn);
  table.add("randint", {"low", "range", "seed", "offset"}, type_attributes(), randint);
  table.add("randperm", {"seed", "offset"}, type_attributes(), randperm);
  table.add(
      "normal", {"mean", "std", "seed", "offset"},
      {attribute<DType>("dtype"), size_attribute<Shape>("shape"), attribute<bool>("checks_std")},
      normal);
  table.add("exponential", {"lambd", "seed", "offset"}, type_attributes(), exponential);
  table.add("bernoulli", {"input", "seed", "offset"}, {}, bernoulli);
  table.add("fixed_bernoulli", {"p", "seed", "offset"}, type_attributes(), fixed_bernoulli);
  const AttributeSpec count = size_attribute<std::int64_t>("num_samples");
  table.add("multinomial", {"input", "seed", "offset"}, {count}, multinomial);
  table.add("multinomial_with_replacement", {"input", "seed", "offset"}, {count},
            multinomial_with_replacement);
  table.add("dropout", {"input", "p", "seed", "offset"}, {}, dropout);
}

}  // namespace weft::ir::ops
