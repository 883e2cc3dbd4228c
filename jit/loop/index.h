// Index arithmetic: integer expressions over a nest's axes, kept in a canonical form and simplified
// by their ranges. A chain of views comes out as one address, most often an affine one.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <utility>
#include <vector>

namespace weft::loop {

using AtomId = std::int32_t;

// offset + the sum of coefficient * atom.
struct Index {
  std::int64_t offset = 0;
  // Sorted by atom. No coefficient is 0.
  std::vector<std::pair<AtomId, std::int64_t>> terms;

  std::int64_t coefficient(AtomId atom) const;

  friend auto operator<=>(const Index&, const Index&) = default;
};

Index operator+(const Index& a, const Index& b);
Index operator+(Index a, std::int64_t b);
Index operator*(Index a, std::int64_t b);
inline Index operator-(const Index& a, const Index& b) { return a + b * -1; }

// What is not affine.
struct Atom {
  enum class Kind : std::uint8_t {
    Axis,     // Axis number `id`, in [0, n).
    Dynamic,  // The nest's expression number `id`, clamped to [0, n).
    Div,      // inner / n, where inner >= 0.
    Mod,      // inner % n, likewise.
    Clamp,    // inner, clamped to [0, n).
  };

  Kind kind = Kind::Axis;
  std::int64_t n = 1;
  std::int32_t id = 0;
  Index inner;

  friend auto operator<=>(const Atom&, const Atom&) = default;
};

struct Interval {
  std::int64_t min = 0;
  std::int64_t max = 0;
};

// Owns the atoms of one nest's indices. Division rounds down.
class Indexer {
 public:
  Index axis(std::int32_t id, std::int64_t extent) {
    return bounded({Atom::Kind::Axis, extent, id});
  }
  Index dynamic(std::int32_t id, std::int64_t n) { return bounded({Atom::Kind::Dynamic, n, id}); }
  Index div(const Index& index, std::int64_t n);
  Index mod(const Index& index, std::int64_t n);
  Index clamp(const Index& index, std::int64_t n);

  // The sum of coordinate * stride, with quotients and remainders put back together.
  Index flatten(std::span<const Index> coordinates, std::span<const std::int64_t> strides);

  Interval bounds(const Index& index) const;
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
  bool within(const Index& index, std::int64_t n) const;
  Split split(const Index& index, std::int64_t n) const;
  std::int64_t exact_factor(const Index& index, std::int64_t n) const;
  int complexity(const Index& index) const;
  bool recombine(Index& index);

  std::vector<std::pair<Atom, Interval>> atoms_;
  std::map<Atom, AtomId> ids_;
};

}  // namespace weft::loop
