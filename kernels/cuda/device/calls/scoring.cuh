// Attention's masks, dropout and statistics, as tracer/ops/attention.cpp defines them.
#pragma once

#include "call_support.cuh"

// Word 1 of Philox4x32-10, which is the high half of what the primitive RandomBits gives.
WEFT_DEVICE unsigned high_random_bits(Word seed, Word counter) {
  unsigned words[4] = {static_cast<unsigned>(counter), static_cast<unsigned>(counter >> 32), 0, 0};
#pragma unroll
  for (unsigned round = 0; round < 10; ++round) {
    const Word first = Word{0xD2511F53} * words[0];
    const Word second = Word{0xCD9E8D57} * words[2];
    const unsigned low_key = static_cast<unsigned>(seed) + round * 0x9E3779B9;
    const unsigned high_key = static_cast<unsigned>(seed >> 32) + round * 0xBB67AE85;
    words[0] = static_cast<unsigned>(second >> 32) ^ words[1] ^ low_key;
    words[1] = static_cast<unsigned>(second);
    words[2] = static_cast<unsigned>(first >> 32) ^ words[3] ^ high_key;
    words[3] = static_cast<unsigned>(first);
  }
  return words[1];
}

// Where a row of a unit is in the tensors.
struct Place {
  WEFT_DEVICE Place(Index key_heads, Index group, Index unit, Index row)
      : batch(unit / key_heads), head(unit % key_heads * group + row % group), row(row / group) {}

  template <typename T>
  WEFT_DEVICE T* in(const Rows& tensor) const {
    return row_of<T>(tensor, batch, head, row);
  }

  Index batch;
  Index head;
  Index row;
};

// One query of one head. A row past the unit's last sees no key.
class ScoreRow {
 public:
  WEFT_DEVICE ScoreRow(const Scoring& scoring, Index unit, Index row)
      : place(scoring.key_heads, scoring.group, unit, row),
        exists(place.row < scoring.queries),
        scoring_(scoring),
        scale_(op::load(global<const Real>(scoring.scale))),
        end_(scoring.is_causal ? least(place.row + 1, scoring.keys) : scoring.keys),
        mask_start_(place.batch * scoring.mask.batch + place.head * scoring.mask.head +
                    place.row * scoring.mask.row) {
    if (!exists) end_ = 0;
    if (scoring.dropout == 0) return;
    const double probability = op::load(global<const double>(scoring.dropout));
    const Index heads = scoring.key_heads * scoring.group;
    probability_ = static_cast<float>(probability);
    gain_ = static_cast<Real>(1 / (1 - probability));
    seed_ = op::load(global<const Word>(scoring.seed));
    first_draw_ = op::load(global<const Word>(scoring.offset)) +
                  ((place.batch * heads + place.head) * scoring.queries + place.row) * scoring.keys;
  }

  WEFT_DEVICE bool sees(Index key) const {
    return key < end_ && (scoring_.mask_kind != kBoolMask || mask<unsigned char>(key) != 0);
  }

  WEFT_DEVICE Real score(Real product, Index key) const {
    if (!sees(key)) return minus_infinity();
    const Real scaled = product * scale_;
    if (scoring_.mask_kind == kFloatMask) return scaled + mask<float>(key);
    if (scoring_.mask_kind != kOperandTypeMask) return scaled;
    return scaled + op::convert<Real>(mask<Element>(key));
  }

  // What dropout multiplies the key's weight by.
  WEFT_DEVICE Real dropout_factor(Index key) const {
    if (scoring_.dropout == 0) return 1;
    const float draw = static_cast<float>(high_random_bits(seed_, first_draw_ + key) >> 8);
    return draw * 0x1p-24F >= probability_ ? gain_ : 0;
  }

  const Place place;
  const bool exists;

 private:
  template <typename T>
  WEFT_DEVICE T mask(Index key) const {
    const T* all = global<const T>(scoring_.mask.address);
    return op::load(all + mask_start_ + key * scoring_.mask_column);
  }

  const Scoring& scoring_;
  Real scale_;
  Index end_;
  Index mask_start_;
  float probability_ = 0;
  Real gain_ = 1;
  Word seed_ = 0;
  Word first_draw_ = 0;
};

// What scores are lessened by, given the highest. A row that sees nothing then has weights of 0.
WEFT_DEVICE Real peak_of(Real highest) { return highest == minus_infinity() ? 0 : highest; }

// What weights are divided by, given their sum.
WEFT_DEVICE Real divisor_of(Real total) { return total == 0 ? 1 : total; }

WEFT_DEVICE void store_statistics(const Scoring& scoring, const Place& place, Real peak,
                                  Real divisor) {
  const bool keeps_peak = scoring.peak.address != 0;
  *place.in<Real>(scoring.logsumexp) = (keeps_peak ? 0 : peak) + op::log(divisor);
  if (keeps_peak) *place.in<Real>(scoring.peak) = peak;
}

// Stores an element of `tensor`, and what rounding took from it if there is a `remainder`.
WEFT_DEVICE void store_rounded(const Rows& tensor, const Rows& remainder, const Place& place,
                               Index column, Real exact) {
  const Element rounded = op::convert<Element>(exact);
  place.in<Element>(tensor)[column] = rounded;
  if (remainder.address == 0) return;
  place.in<Element>(remainder)[column] = op::convert<Element>(exact - op::convert<Real>(rounded));
}
