#include "jit/loop/arithmetic.h"

#include <array>
#include <utility>

#include "runtime/base/check.h"

namespace weft::loop {
namespace {

using ir::Primitive;

Opcode opcode_of(Primitive primitive) {
  switch (primitive) {
    case Primitive::Neg: return Opcode::Neg;
    case Primitive::Abs: return Opcode::Abs;
    case Primitive::Not: return Opcode::Not;
    case Primitive::Exp: return Opcode::Exp;
    case Primitive::Exp2: return Opcode::Exp2;
    case Primitive::Expm1: return Opcode::Expm1;
    case Primitive::Log: return Opcode::Log;
    case Primitive::Log2: return Opcode::Log2;
    case Primitive::Log10: return Opcode::Log10;
    case Primitive::Log1p: return Opcode::Log1p;
    case Primitive::Sqrt: return Opcode::Sqrt;
    case Primitive::Sin: return Opcode::Sin;
    case Primitive::Cos: return Opcode::Cos;
    case Primitive::Tan: return Opcode::Tan;
    case Primitive::Asin: return Opcode::Asin;
    case Primitive::Acos: return Opcode::Acos;
    case Primitive::Tanh: return Opcode::Tanh;
    case Primitive::Erf: return Opcode::Erf;
    case Primitive::Erfc: return Opcode::Erfc;
    case Primitive::Floor: return Opcode::Floor;
    case Primitive::Add: return Opcode::Add;
    case Primitive::Sub: return Opcode::Sub;
    case Primitive::Mul: return Opcode::Mul;
    case Primitive::Div: return Opcode::Div;
    case Primitive::Rem: return Opcode::Rem;
    case Primitive::Pow: return Opcode::Pow;
    case Primitive::Atan2: return Opcode::Atan2;
    case Primitive::Hypot: return Opcode::Hypot;
    case Primitive::CopySign: return Opcode::CopySign;
    case Primitive::And: return Opcode::And;
    case Primitive::Or: return Opcode::Or;
    case Primitive::Xor: return Opcode::Xor;
    case Primitive::ShiftLeft: return Opcode::ShiftLeft;
    case Primitive::ShiftRight: return Opcode::ShiftRight;
    case Primitive::Equal: return Opcode::Equal;
    case Primitive::NotEqual: return Opcode::NotEqual;
    case Primitive::Less: return Opcode::Less;
    case Primitive::LessEqual: return Opcode::LessEqual;
    default: fail_internal("the primitive has no instruction of its own");
  }
}

// The hardware traps on a / 0 and on lowest / -1, so both divide by 1 and are then corrected.
Id emit_integer_division(Builder& builder, Opcode opcode, Id a, Id b) {
  const DType dtype = builder.type(a).dtype;
  const auto literal = [&](std::int64_t value) { return builder.literal(dtype, value); };
  const Id by_zero = builder.apply(Opcode::Equal, {b, literal(0)});
  Id divisor = builder.select(by_zero, literal(1), b);
  if (dtype != DType::UInt8) {
    const Id by_minus_one = builder.apply(Opcode::Equal, {b, literal(-1)});
    divisor = builder.select(by_minus_one, literal(1), divisor);
    a = builder.select(by_minus_one, builder.apply(Opcode::Neg, {a}), a);
  }
  return builder.select(by_zero, literal(0), builder.apply(opcode, {a, divisor}));
}

Id emit_widened(Builder& builder, Primitive primitive, std::vector<Id> operands) {
  const DType dtype = builder.type(operands[0]).dtype;
  const Opcode opcode = opcode_of(primitive);
  if ((opcode == Opcode::Div || opcode == Opcode::Rem) && !is_floating_point(dtype)) {
    return emit_integer_division(builder, opcode, operands[0], operands[1]);
  }
  if (opcode == Opcode::ShiftLeft || opcode == Opcode::ShiftRight) {
    const auto width = static_cast<std::int64_t>(8 * element_size(dtype));
    operands[1] = builder.apply(Opcode::And, {operands[1], builder.literal(dtype, width - 1)});
  }
  return builder.apply(opcode, std::move(operands));
}

}  // namespace

Id emit_elementwise(Builder& builder, Primitive primitive, DType dtype, std::vector<Id> operands) {
  if (primitive == Primitive::Convert) return builder.convert(operands[0], dtype);
  if (primitive == Primitive::Select) return builder.apply(Opcode::Select, std::move(operands));
  if (primitive == Primitive::Maximum) return builder.maximum(operands[0], operands[1]);
  if (primitive == Primitive::Minimum) return builder.minimum(operands[0], operands[1]);
  for (Id& operand : operands) {
    operand = builder.convert(operand, compute_type(builder.type(operand).dtype));
  }
  return builder.convert(emit_widened(builder, primitive, std::move(operands)), dtype);
}

// Each 32-bit word lives in the low half of an int64, where one product holds both of its halves.
Id emit_random_bits(Builder& builder, Id seed, Id counter) {
  constexpr int kRounds = 10;
  constexpr std::array<std::int64_t, 2> kMultipliers = {0xD2511F53, 0xCD9E8D57};
  constexpr std::array<std::int64_t, 2> kKeySteps = {0x9E3779B9, 0xBB67AE85};
  const auto literal = [&](std::int64_t value) { return builder.literal(DType::Int64, value); };
  const auto low = [&](Id word) { return builder.apply(Opcode::And, {word, literal(0xFFFFFFFF)}); };
  const auto high = [&](Id word) { return builder.apply(Opcode::ShiftRight, {word, literal(32)}); };
  const auto mix = [&](Id product, Id word, Id key) {
    return builder.apply(Opcode::Xor, {builder.apply(Opcode::Xor, {high(product), word}), key});
  };

  std::array<Id, 4> words = {low(counter), high(counter), literal(0), literal(0)};
  std::array<Id, 2> keys = {low(seed), high(seed)};
  for (int round = 0; round < kRounds; ++round) {
    const Id first = builder.mul(words[0], literal(kMultipliers[0]));
    const Id second = builder.mul(words[2], literal(kMultipliers[1]));
    words = {mix(second, words[1], keys[0]), low(second), mix(first, words[3], keys[1]),
             low(first)};
    for (std::size_t i = 0; i < keys.size(); ++i) {
      keys[i] = low(builder.add(keys[i], literal(kKeySteps[i])));
    }
  }
  return builder.apply(Opcode::Or,
                       {words[0], builder.apply(Opcode::ShiftLeft, {words[1], literal(32)})});
}

}  // namespace weft::loop
