// The owner of symbols, of the expressions over them, and of the guards on those.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/base/hash.h"
#include "tracer/ir/sizes/formulas.h"
#include "tracer/ir/sizes/polynomial.h"
#include "tracer/ir/sizes/size.h"

namespace weft::ir {

// What a Size that is not constant points to. Its variables are its owner's atoms.
struct Polynomial {
  Symbols* owner;
  std::int32_t id;
  Terms terms;
  std::int64_t sample;
  std::int64_t estimate;
  std::uint64_t fingerprint;
};

// How likely_less() and its kin are answered.
enum class Heuristics : std::uint8_t {
  // From estimates or proofs, with no guard, so that one program serves sizes of every kind.
  Estimated,
  // From the sample, with a guard. Each size then gets the choices that it would get alone, so its
  // result's bits do not depend on which sizes came before.
  Guarded,
  // Likewise, for a template that is given its sizes before it is compiled. It leaves open which of
  // two sizes that broadcast is 1, if either is, so that one template serves all those cases.
  Deferred,
};

// The const functions may be called from several threads while no other is called. Arithmetic on
// a Size and comparing it are not const.
class Symbols {
 public:
  explicit Symbols(Heuristics heuristics) : heuristics_(heuristics) {}
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;

  // The next symbol, which stands for any size from 1 on.
  Size add(std::int64_t sample, std::int64_t estimate);
  const std::vector<Size>& all() const { return symbols_; }
  std::vector<std::int64_t> samples() const;
  Heuristics heuristics() const { return heuristics_; }

  // Roughly what it holds on the heap.
  std::size_t bytes() const;

  // The guards so far, and code for `results`.
  Formulas formulas(std::span<const Size> results) const;
  // The guards so far, as in "s0 - 2 >= 0".
  std::vector<std::string> describe_guards() const;
  // Forgets them, and all that was concluded from them, once another keeps their formulas.
  void clear_guards();

  // `size` with `values`, which may be of other Symbols, in the place of its symbols.
  static Size substitute(Size size, std::span<const Size> values);
  // For each symbol, what the guarded equalities make of it in terms of those that they leave free.
  // A free one is itself.
  std::vector<Size> solve();

  // A place for something that was worked out from these symbols, and so cannot go in a cache that
  // outlives them. Null at first. clear_guards() empties it.
  std::shared_ptr<const void>& memo(Hash key) { return memos_[key]; }

  // The rest implements size.h. At least one Size of each call is of these Symbols.
  Size make(Terms terms);
  static Terms terms_of(Size size);
  Size quotient(Size a, Size b);
  Size extremum(Formulas::Step::Kind kind, Size a, Size b);
  Size broadcast(Size a, Size b);
  bool proves_nonnegative(Size size);
  bool proves_zero(Size size);
  // Adds a guard that the sample passes, unless it follows from the others.
  void guard(Size size, Relation relation);
  static const Polynomial& polynomial_of(Size size) { return *size.polynomial_; }
  std::string describe(const Terms& terms) const;

 private:
  // A variable of the polynomials: a symbol, or Divide, Min, Max or Broadcast of two earlier sizes.
  struct Atom {
    Formulas::Step::Kind kind;
    Size a;  // For a symbol, its number.
    Size b;
    std::int64_t sample;
    std::int64_t estimate;
    std::uint64_t fingerprint;
    std::optional<std::int64_t> least;  // As far as the guards say.
  };
  struct Guard {
    Size size;
    Relation relation;
  };
  class Compiler;

  Size variable(std::int32_t atom) { return make({{{atom}, 1}}); }
  Size intern(Formulas::Step::Kind kind, Size a, Size b);
  void add_broadcast_operands(Size size, std::vector<Size>& operands) const;
  Size normalized(Size size, Relation relation);
  bool is_guarded(Size size, Relation relation) const;
  std::optional<Size> least_of_long_sum(const Terms& terms) const;
  bool bound_by_atom(std::int32_t atom, Size factor, Size rest);
  bool mentions(Size size, std::int32_t atom) const;

  Heuristics heuristics_;
  std::vector<Size> symbols_;
  std::vector<Atom> atoms_;
  std::map<std::tuple<Formulas::Step::Kind, Terms, Terms>, std::int32_t> atom_numbers_;
  std::deque<Polynomial> polynomials_;
  std::map<Terms, const Polynomial*> interned_;
  std::vector<Guard> guards_;
  std::set<std::pair<std::int32_t, Relation>> guarded_;  // By id.
  std::map<std::int32_t, bool> proofs_;                  // Of being nonnegative, by id.
  std::map<Hash, std::shared_ptr<const void>> memos_;
};

}  // namespace weft::ir
