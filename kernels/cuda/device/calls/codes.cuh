// Reading weights in 8 or 4 bits. kBits is defined before this text.
#pragma once

#include "call_support.cuh"

constexpr int kCodesInWord = 32 / kBits;
constexpr int kRowsInTile = Codes::kRowsInTile;

// The level of code `i` of a word. Conversions from integers issue at a fraction of the rate of
// additions, so the code is written into the low bits of the float 2^23 instead.
WEFT_DEVICE float level_of(unsigned word, int i) {
  constexpr unsigned kSigns = kBits == 8 ? 0x80808080 : 0x88888888;
  const unsigned raised = (word ^ kSigns) >> i * kBits & ((1U << kBits) - 1);
  const float code = __int_as_float(0x4B000000 | raised) - (0x1p23F + (1 << (kBits - 1)));
  return kBits == 8 ? code : code * (op::abs(code) + 8);
}

// The 16 rows' words at this place along a tile, and their scales.
WEFT_DEVICE const unsigned* words_at(const Codes& weights, Index tile, unsigned word) {
  const Index place = tile * weights.groups * weights.words + word;
  return global<const unsigned>(weights.codes) + place * kRowsInTile;
}

WEFT_DEVICE const BFloat16* scales_at(const Codes& weights, Index tile, unsigned word) {
  const Index group = tile * weights.groups + word / static_cast<unsigned>(weights.words);
  return global<const BFloat16>(weights.scales) + group * kRowsInTile;
}
