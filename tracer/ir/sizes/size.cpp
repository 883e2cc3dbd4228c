#include "tracer/ir/sizes/size.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/arithmetic.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::ir {
namespace {

using Kind = Formulas::Step::Kind;

// Null if both are constant.
Symbols* symbols_of(Size a, Size b) {
  WEFT_ASSERT(a.is_constant() || b.is_constant() || a.symbols() == b.symbols());
  return a.is_constant() ? b.symbols() : a.symbols();
}

bool is_estimated(Size a, Size b) {
  const Symbols* symbols = symbols_of(a, b);
  return symbols != nullptr && symbols->heuristics() == Heuristics::Estimated;
}

}  // namespace

std::int64_t Size::estimate() const { return is_constant() ? sample_ : polynomial_->estimate; }
std::int32_t Size::id() const { return is_constant() ? 0 : polynomial_->id; }
Symbols* Size::symbols() const { return is_constant() ? nullptr : polynomial_->owner; }
std::uint64_t Size::expression_fingerprint() const { return polynomial_->fingerprint; }

std::int64_t Size::pin() const {
  symbols()->guard(*this - sample_, Relation::Zero);
  return sample_;
}

Size Size::sum(Size a, Size b, std::int64_t sign) {
  if (b.is(0)) return a;
  if (a.is(0) && sign == 1) return b;
  return symbols_of(a, b)->make(add_terms(Symbols::terms_of(a), Symbols::terms_of(b), sign));
}

Size Size::product(Size a, Size b) {
  if (a.is(1) || b.is(0)) return b;
  if (b.is(1) || a.is(0)) return a;
  return symbols_of(a, b)->make(multiply_terms(Symbols::terms_of(a), Symbols::terms_of(b)));
}

Size Size::truncated(Size a, Size b) {
  if (b < 0) return -(a / -b);
  if (const auto exact = exact_quotient(a, b)) return *exact;
  return a >= 0 ? floor_divide(a, b) : -floor_divide(-a, b);
}

bool Size::is_zero(Size difference) {
  const bool zero = difference.sample_ == 0;
  if (Symbols* symbols = difference.symbols()) {
    symbols->guard(difference, zero ? Relation::Zero : Relation::NotZero);
  }
  return zero;
}

bool Size::is_nonnegative(Size difference) {
  const bool holds = difference.sample_ >= 0;
  if (Symbols* symbols = difference.symbols()) {
    symbols->guard(holds ? difference : -difference - 1, Relation::NotNegative);
  }
  return holds;
}

Size floor_divide(Size a, Size b) {
  Symbols* symbols = symbols_of(a, b);
  return symbols ? symbols->quotient(a, b) : combine(Kind::Divide, a.sample(), b.sample()).value();
}

Size divide_up(Size count, Size unit) {
  if (symbols_of(count, unit) == nullptr) return weft::divide_up(count.sample(), unit.sample());
  const auto exact = exact_quotient(count, unit);
  return exact && unit >= 1 ? *exact : floor_divide(count + unit - 1, unit);
}

Size min(Size a, Size b) {
  Symbols* symbols = symbols_of(a, b);
  return symbols ? symbols->extremum(Kind::Min, a, b) : std::min(a.sample(), b.sample());
}

Size max(Size a, Size b) {
  Symbols* symbols = symbols_of(a, b);
  return symbols ? symbols->extremum(Kind::Max, a, b) : std::max(a.sample(), b.sample());
}

std::optional<Size> broadcast_sizes(Size a, Size b) {
  if (b.is(1) || same(a, b)) return a;
  if (a.is(1)) return b;
  if ((is_deferred(a) || is_deferred(b)) && combine(Kind::Broadcast, a.sample(), b.sample())) {
    return symbols_of(a, b)->broadcast(a, b);
  }
  // Only what is true is asked first, so that no guard says that a size is not 1.
  if (a.sample() == b.sample() && a == b) return b.is_constant() ? b : a;
  if (a.sample() == 1 && a == 1) return b;
  if (b.sample() == 1 && b == 1) return a;
  WEFT_ASSERT(a != b && a != 1 && b != 1);
  return std::nullopt;
}

bool is_deferred(Size size) {
  return !size.is_constant() && size.symbols()->heuristics() == Heuristics::Deferred;
}

bool same(Size a, Size b) {
  if (a.sample() != b.sample()) return false;
  return a.id() == b.id() || symbols_of(a, b)->proves_zero(a - b);
}

bool surely_at_most(Size a, Size b) {
  Symbols* symbols = symbols_of(a, b);
  return a.sample() <= b.sample() && (symbols == nullptr || symbols->proves_nonnegative(b - a));
}

std::optional<Size> exact_quotient(Size a, Size b) {
  if (b.sample() == 0 || a.sample() % b.sample() != 0) return std::nullopt;
  Symbols* symbols = symbols_of(a, b);
  if (symbols == nullptr) return a.sample() / b.sample();
  if (b.is(1)) return a;
  auto quotient = divide_terms(Symbols::terms_of(a), Symbols::terms_of(b));
  return quotient ? std::optional(symbols->make(*std::move(quotient))) : std::nullopt;
}

Size common_factor(Size a, Size b) {
  Symbols* symbols = symbols_of(a, b);
  if (symbols == nullptr) return std::gcd(a.sample(), b.sample());
  for (const auto& [factor, other] : {std::pair(a, b), std::pair(b, a)}) {
    if (exact_quotient(other, factor) && factor > 0) return factor;
  }
  Terms terms = Symbols::terms_of(a);
  for (Monomial& term : Symbols::terms_of(b)) terms.push_back(std::move(term));
  const Monomial common = common_term(terms);
  const Size factor = symbols->make({common});
  return surely_at_most(1, factor) ? factor : common.coefficient;
}

bool likely_less(Size a, Size b) {
  return is_estimated(a, b) ? a.estimate() < b.estimate() : a < b;
}

bool may_exceed(Size a, Size b) { return is_estimated(a, b) ? !surely_at_most(a, b) : a > b; }

bool is_multiple(Size a, Size unit) {
  return is_estimated(a, unit) ? exact_quotient(a, unit).has_value() : a % unit == 0;
}

std::optional<std::int64_t> small_value(Size size, std::int64_t most) {
  if (is_estimated(size, most) || size > most) return std::nullopt;
  return size.pinned();
}

std::string to_string(Size size) {
  if (size.is_constant()) return std::to_string(size.sample());
  return size.symbols()->describe(Symbols::polynomial_of(size).terms);
}

}  // namespace weft::ir
