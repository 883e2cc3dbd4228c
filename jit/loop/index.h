// Index arithmetic: integer expressions over a nest's axes, kept in a canonical form and simplified
// by their ranges. A chain of views comes out as one address, most often an affine one.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "tracer/ir/sizes/extents.h"

namespace weft::loop {

using ir::Extents;
using ir::Size;

using AtomId = std::int32_t;

// offset + the sum of coefficient * atom.
struct Index {
  Size offset;
  // Sorted by atom. No coefficient is 0.
  std::vector<std::pair<AtomId, Size>> terms;

  Size coefficient(AtomId atom) const;

  // These compare the expressions, and add no guard.
  friend std::strong_ordering operator<=>(const Index& a, const Index& b);
  friend bool operator==(const Index& a, const Index& b) { return a <=> b == 0; }
};

Index operator+(const Index& a, const Index& b);
Index operator+(Index a, Size b);
Index operator*(Index a, Size b);
inline Index operator-(const Index& a, const Index& b) { return a + b * -1; }

// What is not affine.
struct Atom {
  enum class Kind : std::uint8_t {
    Axis,     // Axis number `id`, in [0, n).
    Dynamic,  // The nest's expression number `id`, clamped to [0, n).
    Div,      // inner / n, where inner >= 0.
    Mod,      // inner % n, likewise.
    // inner, clamped to [0, n). That only makes an address safe: what is loaded where the clamp
    // has an effect is never used.
    Clamp,
  };

  Kind kind = Kind::Axis;
  Size n = 1;
  std::int32_t id = 0;
  Index inner;

  friend bool operator<(const Atom& a, const Atom& b) {
    return std::forward_as_tuple(a.kind, structure_of(a.n), a.id, a.inner) <
           std::forward_as_tuple(b.kind, structure_of(b.n), b.id, b.inner);
  }
};

struct Interval {
  Size min;
  Size max;
};

// Owns the atoms of one nest's indices. Division rounds down. Only what holds for all sizes is
// simplified.
class Indexer {
 public:
  Index axis(std::int32_t id, Size extent) { return bounded({Atom::Kind::Axis, extent, id}); }
  Index dynamic(std::int32_t id, Size n) { return bounded({Atom::Kind::Dynamic, n, id}); }
  Index div(const Index& index, Size n);
  Index mod(const Index& index, Size n);
  Index clamp(const Index& index, Size n);

  // The sum of coordinate * stride, with quotients and remainders put back together.
  Index flatten(std::span<const Index> coordinates, const Extents& strides);

  Interval bounds(const Index& index) const;
  // Whether it surely lies in [0, n).
  bool within(const Index& index, Size n) const;
  const Atom& atom(AtomId id) const { return atoms_[id].first; }
  // Calls `visit` on `index` and on each index inside its atoms.
  void for_each_part(const Index& index, const std::function<void(const Index&)>& visit) const;

 private:
  struct Split {
    Index quotient;
    Index rest;
  };

  Index bounded(const Atom& atom);
  Index intern(const Atom& atom, Interval range);
  Split split(const Index& index, Size n) const;
  Size exact_factor(const Index& index, Size n) const;
  int complexity(const Index& index) const;
  bool recombine(Index& index);

  std::vector<std::pair<Atom, Interval>> atoms_;
  std::map<Atom, AtomId> ids_;
};

}  // namespace weft::loop
