// Random draws. Each element takes one counter of the generator, from `offset` on.
#include <cmath>
#include <numbers>

#include "tracer/ops/creation.h"

namespace weft::ir::ops {
namespace {

Value random_bits(const Call& call, const Shape& shape) {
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
Value randn(const Call& call) {
  const Type type = real_type(call);
  const DType wide = compute_type(type.dtype);
  const Value bits = random_bits(call, type.shape);
  // The half step keeps the logarithm finite.
  const Value radius = sqrt(-2 * log(unit_interval(bits, 31, wide) + 0x1p-32));
  const Value turns = convert(convert(bits, DType::Int32), wide) * 0x1p-32;
  return convert(radius * cos(turns * (2 * std::numbers::pi)), type.dtype);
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
  table.add("dropout", {"input", "p", "seed", "offset"}, {}, dropout);
}

}  // namespace weft::ir::ops
