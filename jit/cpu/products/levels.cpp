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

}  // namespace

std::vector<Id> levels_of(RoutineBuilder& code, Id words, int bits) {
  const int lanes = code.type(words).lanes;
  const auto table = [&] {
    return uneven_level(code, signed_field(code, code.ramp(word_literal(code, 0), 16), 0, 4));
  };
  // With its multiply-add, a 4-bit weight takes 3 instructions in AVX-512, 4 in AVX2 and 8 in SSE2.
  const auto level = [&](int first) {
    if (bits == 8) return signed_field(code, words, first, 8);
    if (lanes == 16) return code.look_up(table(), shifted_down(code, words, first));
    if (lanes < 8) return uneven_level(code, signed_field(code, words, first, 4));
    const Id bytes =
        code.look_up(code.convert(table(), DType::Int8), shifted_down(code, words, first % 8));
    return signed_field(code, bytes, first - first % 8, 8);
  };
  std::vector<Id> levels;
  for (int first = 0; first < 32; first += bits) levels.push_back(level(first));
  return levels;
}

Id start_of_row(RoutineBuilder& code, Id row, Id tile_size) {
  const Id rows = code.index(kInterleavedRows);
  return code.add(code.mul(code.apply(Opcode::IndexDiv, {row, rows}), tile_size),
                  code.apply(Opcode::IndexRem, {row, rows}));
}

}  // namespace weft::cpu
