// Sizes that may change from call to call.
//
// A Size is a constant, or an expression over symbols together with its value in the call that is
// being compiled, the sample. Code that writes or compiles a graph treats it as an integer. Each
// comparison is answered from the sample, and unless the answer can be proved it becomes a guard:
// the outcome serves exactly those sizes that pass all the guards. So code is right whichever way
// it asks, and the other ways of asking, below, only make its outcome serve more sizes.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>

#include "runtime/base/check.h"

namespace weft::ir {

class Symbols;
struct Polynomial;

// One that is not constant must not outlive its Symbols, nor meet a Size of other Symbols.
class Size {
 public:
  constexpr Size() = default;
  template <std::integral T>
  constexpr Size(T value) : sample_(static_cast<std::int64_t>(value)) {}

  bool is_constant() const { return polynomial_ == nullptr; }
  // Whether it is that constant. Never a guard.
  bool is(std::int64_t value) const { return is_constant() && sample_ == value; }
  // The value, with a guard that it stays: what follows serves no other.
  std::int64_t pinned() const { return is_constant() ? sample_ : pin(); }
  // The value, with no guard. Nothing that a program computes may depend on it.
  std::int64_t sample() const { return sample_; }
  // A typical value that does not depend on the sample, for choices that are right either way.
  std::int64_t estimate() const;

  // Equal for the same expression of the same Symbols, and 0 for every constant.
  std::int32_t id() const;
  // A hash of the expression, which does not depend on the sample, on its Symbols or on the
  // process. That of a constant is its value.
  std::uint64_t fingerprint() const { return is_constant() ? bits() : expression_fingerprint(); }
  // Null for a constant.
  Symbols* symbols() const;

  // Constants wrap.
  friend Size operator+(Size a, Size b) {
    return both_constant(a, b) ? Size(a.bits() + b.bits()) : sum(a, b, 1);
  }
  friend Size operator-(Size a, Size b) {
    return both_constant(a, b) ? Size(a.bits() - b.bits()) : sum(a, b, -1);
  }
  friend Size operator*(Size a, Size b) {
    return both_constant(a, b) ? Size(a.bits() * b.bits()) : product(a, b);
  }
  friend Size operator-(Size a) { return 0 - a; }
  // As for integers, so the signs are guarded.
  friend Size operator/(Size a, Size b) {
    return both_constant(a, b) ? Size(a.sample_ / b.sample_) : truncated(a, b);
  }
  friend Size operator%(Size a, Size b) { return a - a / b * b; }
  Size& operator+=(Size b) { return *this = *this + b; }
  Size& operator-=(Size b) { return *this = *this - b; }
  Size& operator*=(Size b) { return *this = *this * b; }
  Size& operator/=(Size b) { return *this = *this / b; }

  friend bool operator==(Size a, Size b) {
    return both_constant(a, b) ? a.sample_ == b.sample_ : is_zero(a - b);
  }
  friend bool operator<=(Size a, Size b) {
    return both_constant(a, b) ? a.sample_ <= b.sample_ : is_nonnegative(b - a);
  }
  friend bool operator>=(Size a, Size b) { return b <= a; }
  friend bool operator<(Size a, Size b) { return !(b <= a); }
  friend bool operator>(Size a, Size b) { return !(a <= b); }

 private:
  friend class Symbols;

  constexpr Size(std::int64_t sample, const Polynomial* polynomial)
      : sample_(sample), polynomial_(polynomial) {}

  static bool both_constant(Size a, Size b) { return a.is_constant() && b.is_constant(); }
  static Size sum(Size a, Size b, std::int64_t sign);
  static Size product(Size a, Size b);
  static Size truncated(Size a, Size b);
  static bool is_zero(Size difference);
  static bool is_nonnegative(Size difference);

  std::uint64_t bits() const { return static_cast<std::uint64_t>(sample_); }
  std::int64_t pin() const;
  std::uint64_t expression_fingerprint() const;

  std::int64_t sample_ = 0;
  const Polynomial* polynomial_ = nullptr;
};

// Arithmetic that needs no guard, but that a divisor is positive.
Size floor_divide(Size a, Size b);
Size divide_up(Size count, Size unit);
inline Size round_up(Size count, Size unit) { return divide_up(count, unit) * unit; }
Size min(Size a, Size b);
Size max(Size a, Size b);
inline Size clamp(Size value, Size low, Size high) { return min(max(value, low), high); }
// The size that both broadcast to, if they are equal or one is 1. Guards which of those it is,
// unless that is deferred: see Heuristics.
std::optional<Size> broadcast_sizes(Size a, Size b);
// Whether it belongs to a template, which is given its sizes before it is compiled.
bool is_deferred(Size size);

// Questions for shortcuts. They add no guard: yes is certain, and no means "not for every size".
bool same(Size a, Size b);
bool surely_at_most(Size a, Size b);
inline bool surely_less(Size a, Size b) { return surely_at_most(a + 1, b); }
// a / b, if `b` divides `a` as an expression.
std::optional<Size> exact_quotient(Size a, Size b);
// A positive Size that divides both as expressions: their greatest common divisor, if constant.
Size common_factor(Size a, Size b);

// Questions for heuristics, where either answer gives a right program. See Heuristics.
bool likely_less(Size a, Size b);
inline bool likely_at_most(Size a, Size b) { return !likely_less(b, a); }
// Yes unless that is ruled out: for a choice that costs little when it was not needed.
bool may_exceed(Size a, Size b);
// Yes is certain.
bool is_multiple(Size a, Size unit);
// The value of a size that is at most `most`, if it can be relied on, as to unroll a loop.
std::optional<std::int64_t> small_value(Size size, std::int64_t most);

// An order of expressions, for containers. It says nothing of their values.
inline auto structure_of(Size size) { return std::pair(size.id(), size.sample()); }

// "64", or "2*s0*s1 + 1". Never a guard.
std::string to_string(Size size);

}  // namespace weft::ir

template <>
inline constexpr bool weft::kFormatsAsString<weft::ir::Size> = true;
