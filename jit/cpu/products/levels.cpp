#include "jit/cpu/products/levels.h"

#include "tracer/ops/quantized.h"

namespace weft::cpu {
namespace {

using loop::Id;
using loop::Opcode;

Id word_literal(RoutineBuilder& code, std::int64_t value) {
  return code.literal(DType::Int32, value);
}

Id shifted_down(RoutineBuilder& code, Id words, int count) {
  return count == 0 ? words : code.apply(Opcode::ShiftRight, {words, word_literal(code, count)});
}

// The signed integers in `bits` bits of each word, from bit `first` on, as float32.
Id signed_field(RoutineBuilder& code, Id words, int first, int bits) {
  const Id top = code.apply(Opcode::ShiftLeft, {words, word_literal(code, 32 - first - bits)});
  return code.convert(code.apply(Opcode::ShiftRightSigned, {top, word_literal(code, 32 - bits)}),
                      DType::Float32);
}

Id uneven_level(RoutineBuilder& code, Id codes) {
  const Id bias = code.literal(DType::Float32, static_cast<double>(ir::ops::kLevelBias));
  return code.mul(codes, code.add(code.apply(Opcode::Abs, {codes}), bias));
}

// Replaces the low 4 bits of each part of a word, that is as wide as `dtype`, by their level.
Id looked_up(RoutineBuilder& code, Id words, DType dtype) {
  const Id all = uneven_level(code, signed_field(code, code.ramp(word_literal(code, 0), 16), 0, 4));
  return code.look_up(code.convert(all, dtype), words);
}

}  // namespace

std::vector<Id> levels_of(RoutineBuilder& code, Id words, int bits) {
  const int lanes = code.type(words).lanes;
  const auto level = [&](int first) {
    if (bits == 8) return signed_field(code, words, first, 8);
    if (lanes < 8) return uneven_level(code, signed_field(code, words, first, 4));
    if (lanes == 8) {
      const Id bytes = looked_up(code, shifted_down(code, words, first % 8), DType::Int8);
      return signed_field(code, bytes, first - first % 8, 8);
    }
    // A level is exact in bfloat16, which is the upper half of a float32.
    const Id halves = looked_up(code, shifted_down(code, words, first % 16), DType::BFloat16);
    const Id upper = first < 16 ? code.apply(Opcode::ShiftLeft, {halves, word_literal(code, 16)})
                                : code.apply(Opcode::And, {halves, word_literal(code, -0x10000)});
    return code.reinterpret(upper, {DType::Float32, lanes});
  };
  std::vector<Id> levels;
  for (int first = 0; first < 32; first += bits) levels.push_back(level(first));
  return levels;
}

std::vector<Id> level_pairs_of(RoutineBuilder& code, Id words) {
  std::vector<Id> pairs;
  for (int first = 0; first < 16; first += 4) {
    pairs.push_back(
        code.reinterpret(looked_up(code, shifted_down(code, words, first), DType::BFloat16),
                         {DType::BFloat16, 2 * code.type(words).lanes}));
  }
  return pairs;
}

Id start_of_row(RoutineBuilder& code, Id row, Id tile_size) {
  const Id rows = code.index(kInterleavedRows);
  return code.add(code.mul(code.apply(Opcode::IndexDiv, {row, rows}), tile_size),
                  code.apply(Opcode::IndexRem, {row, rows}));
}

}  // namespace weft::cpu
