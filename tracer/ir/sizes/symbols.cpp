#include "tracer/ir/sizes/symbols.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace weft::ir {
namespace {

using Kind = Formulas::Step::Kind;

std::int64_t constant_term(const Terms& terms) {
  return !terms.empty() && terms.back().variables.empty() ? terms.back().coefficient : 0;
}

// Of the coefficients, the constant term apart.
std::int64_t content(const Terms& terms) {
  std::int64_t divisor = 0;
  for (const Monomial& term : terms) {
    if (!term.variables.empty()) divisor = std::gcd(divisor, term.coefficient);
  }
  return divisor;
}

// Whether it is one variable plus a constant.
bool is_shifted_variable(const Terms& terms) {
  return terms.size() == (constant_term(terms) == 0 ? 1 : 2) && terms[0].variables.size() == 1 &&
         terms[0].coefficient == 1;
}

std::uint64_t mix(std::initializer_list<std::uint64_t> words) {
  return hash_bytes(words.begin(), words.size() * sizeof(std::uint64_t)).low;
}

// Only the operands of a division have an order.
std::uint64_t atom_fingerprint(Kind kind, Size a, Size b) {
  std::uint64_t first = a.fingerprint();
  std::uint64_t second = b.fingerprint();
  if (kind != Kind::Divide && first < second) std::swap(first, second);
  return mix({static_cast<std::uint64_t>(kind), first, second});
}

}  // namespace

Size Symbols::add(std::int64_t sample, std::int64_t estimate) {
  WEFT_ASSERT(sample >= 1);
  const Size number = symbols_.size();
  atoms_.push_back(
      {Kind::Symbol, number, 0, sample, estimate, atom_fingerprint(Kind::Symbol, number, 0), 1});
  return symbols_.emplace_back(variable(static_cast<std::int32_t>(atoms_.size()) - 1));
}

std::vector<std::int64_t> Symbols::samples() const {
  std::vector<std::int64_t> values;
  for (const Size symbol : symbols_) values.push_back(symbol.sample());
  return values;
}

std::size_t Symbols::bytes() const {
  // An expression has its terms twice, and a node in each of two maps.
  constexpr std::size_t kExpressionBytes = 384;
  constexpr std::size_t kEmptyDequeBytes = 576;
  return sizeof(Symbols) + kEmptyDequeBytes + atoms_.size() * sizeof(Atom) +
         (polynomials_.size() + memos_.size()) * kExpressionBytes;
}

Terms Symbols::terms_of(Size size) {
  if (!size.is_constant()) return size.polynomial_->terms;
  return size.is(0) ? Terms() : Terms{{{}, size.sample()}};
}

Size Symbols::make(Terms terms) {
  if (terms.empty() || terms.front().variables.empty()) return constant_term(terms);
  const auto [entry, is_new] = interned_.try_emplace(std::move(terms));
  if (is_new) {
    const auto value = [&](std::int64_t Atom::* field) {
      Size sum;
      for (const Monomial& term : entry->first) {
        Size product = term.coefficient;
        for (const std::int32_t atom : term.variables) product *= atoms_[atom].*field;
        sum += product;
      }
      return sum.sample();
    };
    // Sums, since the order of atoms depends on which were met first.
    std::uint64_t fingerprint = 0;
    for (const Monomial& term : entry->first) {
      std::uint64_t factors = 0;
      for (const std::int32_t atom : term.variables) factors += atoms_[atom].fingerprint;
      fingerprint += mix({factors, static_cast<std::uint64_t>(term.coefficient)});
    }
    entry->second =
        &polynomials_.emplace_back(this, static_cast<std::int32_t>(interned_.size()), entry->first,
                                   value(&Atom::sample), value(&Atom::estimate), fingerprint);
  }
  return {entry->second->sample, entry->second};
}

Size Symbols::intern(Kind kind, Size a, Size b) {
  const auto [entry, is_new] = atom_numbers_.try_emplace({kind, terms_of(a), terms_of(b)},
                                                         static_cast<std::int32_t>(atoms_.size()));
  if (is_new) {
    atoms_.push_back({kind, a, b, combine(kind, a.sample(), b.sample()).value(),
                      combine(kind, a.estimate(), b.estimate()).value_or(0),
                      atom_fingerprint(kind, a, b)});
  }
  return variable(entry->second);
}

// What a constant divides exactly is taken out, and nested divisions become one, so that a size
// has one form however it was reached.
Size Symbols::quotient(Size a, Size b) {
  const bool is_positive = b >= 1;  // A guard, unless it is certain.
  WEFT_ASSERT(is_positive);
  if (const auto exact = exact_quotient(a, b)) return *exact;
  if (const auto next = exact_quotient(a + 1, b)) return *next - 1;
  if (surely_at_most(0, a) && surely_less(a, b)) return 0;
  if (!b.is_constant()) return intern(Kind::Divide, a, b);

  const std::int64_t divisor = b.sample();
  Terms whole;
  Terms rest;
  for (const Monomial& term : terms_of(a)) {
    const std::int64_t part = floor_divide(term.coefficient, divisor).sample();
    const bool splits = term.variables.empty() || part * divisor == term.coefficient;
    const std::int64_t left = term.coefficient - (splits ? part * divisor : 0);
    if (splits && part != 0) whole.push_back({term.variables, part});
    if (left != 0) rest.push_back({term.variables, left});
  }
  const Size taken = make(std::move(whole));
  if (const std::int64_t factor = std::gcd(content(rest), divisor); factor > 1) {
    const std::int64_t offset = constant_term(rest);
    const Size reduced = exact_quotient(make(rest) - offset, factor).value() + offset / factor;
    return taken + floor_divide(reduced, divisor / factor);
  }
  if (is_shifted_variable(rest)) {
    const Atom inner = atoms_[rest[0].variables[0]];
    if (inner.kind == Kind::Divide && inner.b.is_constant()) {
      return taken + floor_divide(inner.a + inner.b * constant_term(rest), inner.b * b);
    }
  }
  return taken + intern(Kind::Divide, make(std::move(rest)), b);
}

Size Symbols::extremum(Kind kind, Size a, Size b) {
  if (surely_at_most(a, b)) return kind == Kind::Min ? a : b;
  if (surely_at_most(b, a)) return kind == Kind::Min ? b : a;
  return terms_of(a) < terms_of(b) ? intern(kind, b, a) : intern(kind, a, b);
}

// Broadcasting is associative and commutative, and ignores repeats, so the form is a sorted set.
Size Symbols::broadcast(Size a, Size b) {
  WEFT_ASSERT(a >= 1 && b >= 1);
  std::vector<Size> operands;
  add_broadcast_operands(a, operands);
  add_broadcast_operands(b, operands);
  std::ranges::sort(operands, {}, &Size::fingerprint);
  const auto repeats = std::ranges::unique(operands, {}, &Size::fingerprint);
  return std::accumulate(operands.begin() + 1, repeats.begin(), operands.front(),
                         [&](Size all, Size next) { return intern(Kind::Broadcast, all, next); });
}

void Symbols::add_broadcast_operands(Size size, std::vector<Size>& operands) const {
  const Terms terms = terms_of(size);
  const bool is_variable = !size.is_constant() && terms.size() == 1 && is_shifted_variable(terms);
  const Atom* atom = is_variable ? &atoms_[terms[0].variables[0]] : nullptr;
  if (atom == nullptr || atom->kind != Kind::Broadcast) return operands.push_back(size);
  add_broadcast_operands(atom->a, operands);
  add_broadcast_operands(atom->b, operands);
}

// One form for conditions that differ by a constant factor.
Size Symbols::normalized(Size size, Relation relation) {
  const Terms& terms = size.polynomial_->terms;
  if (relation == Relation::NotNegative) return floor_divide(size, content(terms));
  const std::int64_t factor = common_term(terms).coefficient;
  return exact_quotient(size, terms.front().coefficient < 0 ? -factor : factor).value();
}

bool Symbols::is_guarded(Size size, Relation relation) const {
  return guarded_.contains({size.id(), relation});
}

bool Symbols::proves_zero(Size size) {
  return size.sample() == 0 && is_guarded(normalized(size, Relation::Zero), Relation::Zero);
}

// Replaces the highest atom by a bound on it, again and again, until a constant is left.
bool Symbols::proves_nonnegative(Size size) {
  if (size.sample() < 0 || size.is_constant()) return size.sample() >= 0;
  if (const auto known = proofs_.find(size.id()); known != proofs_.end()) return known->second;
  const Terms& terms = size.polynomial_->terms;
  if (const std::optional<Size> least = least_of_long_sum(terms)) {
    return proofs_[size.id()] = least->sample() >= 0 || is_guarded(size, Relation::NotNegative);
  }
  const std::int32_t atom = terms.front().variables.front();
  auto [factor, rest] = factor_out(terms, atom);
  const bool proved = is_guarded(size, Relation::NotNegative) ||
                      bound_by_atom(atom, make(std::move(factor)), make(std::move(rest)));
  return proofs_[size.id()] = proved;
}

// For a sum of many multiples of symbols, as the length of a concatenation is: its least value, or
// -1 if it has none. Taking its terms off one by one would make a polynomial of each remainder.
std::optional<Size> Symbols::least_of_long_sum(const Terms& terms) const {
  constexpr std::size_t kLong = 5;
  if (terms.size() < kLong) return std::nullopt;
  Size least = constant_term(terms);
  bool falls = false;
  for (const auto& [variables, coefficient] : terms) {
    if (variables.empty()) continue;
    if (variables.size() > 1 || atoms_[variables[0]].kind != Kind::Symbol) return std::nullopt;
    falls |= coefficient < 0;
    least += Size(coefficient) * atoms_[variables[0]].least.value();
  }
  return falls ? -1 : least;
}

// Whether factor * atom + rest is surely not negative.
bool Symbols::bound_by_atom(std::int32_t atom, Size factor, Size rest) {
  const bool rises = proves_nonnegative(factor);
  if (!rises && !proves_nonnegative(-factor)) return false;
  const auto holds_at = [&](Size bound) { return proves_nonnegative(factor * bound + rest); };
  const auto [kind, a, b, sample, estimate, fingerprint, least] = Atom(atoms_[atom]);
  if (rises && least && holds_at(*least)) return true;
  if (kind == Kind::Symbol) return false;
  if (kind != Kind::Divide) {
    return rises == (kind != Kind::Min) ? holds_at(a) || holds_at(b) : holds_at(a) && holds_at(b);
  }
  // (a - b + 1) / b <= atom <= a / b, and an integer above -1 is not negative.
  if (proves_nonnegative(factor * (rises ? a - b + 1 : a) + rest * b + b - 1)) return true;
  if (!proves_nonnegative(a)) return false;
  return rises ? holds_at(proves_nonnegative(a - b) ? 1 : 0) : holds_at(a);
}

void Symbols::guard(Size size, Relation relation) {
  const bool follows = relation == Relation::NotNegative
                           ? proves_nonnegative(size)
                           : relation == Relation::NotZero &&
                                 (proves_nonnegative(size - 1) || proves_nonnegative(-size - 1));
  if (follows) return;
  size = normalized(size, relation);
  if (!guarded_.emplace(size.id(), relation).second) return;
  guards_.push_back({size, relation});

  const Terms& terms = size.polynomial_->terms;
  if (relation == Relation::Zero) return;
  if (is_shifted_variable(terms)) {
    std::optional<std::int64_t>& least = atoms_[terms[0].variables[0]].least;
    const std::int64_t bound = -constant_term(terms);
    if (relation == Relation::NotNegative) least = std::max(least.value_or(bound), bound);
    if (relation == Relation::NotZero && least == bound) least = bound + 1;
  }
  std::erase_if(proofs_, [](const auto& proof) { return !proof.second; });
}

void Symbols::clear_guards() {
  guards_.clear();
  guarded_.clear();
  proofs_.clear();
  memos_.clear();
  for (Atom& atom : atoms_)
    atom.least = atom.kind == Kind::Symbol ? std::optional(1) : std::nullopt;
}

Size Symbols::substitute(Size size, std::span<const Size> values) {
  if (size.is_constant()) return size;
  const Symbols& owner = *size.symbols();
  const auto value_of = [&](std::int32_t number) {
    // A copy, since `values` may be of the same owner, which then grows.
    const Atom atom = owner.atoms_[number];
    if (atom.kind == Kind::Symbol) return values[atom.a.sample()];
    const Size a = substitute(atom.a, values);
    const Size b = substitute(atom.b, values);
    if (atom.kind == Kind::Divide) return floor_divide(a, b);
    if (atom.kind == Kind::Broadcast) return broadcast_sizes(a, b).value();
    return atom.kind == Kind::Min ? min(a, b) : max(a, b);
  };
  Size sum;
  for (const Monomial& term : size.polynomial_->terms) {
    Size product = term.coefficient;
    for (const std::int32_t atom : term.variables) product *= value_of(atom);
    sum += product;
  }
  return sum;
}

bool Symbols::mentions(Size size, std::int32_t atom) const {
  if (size.is_constant()) return false;
  for (const Monomial& term : size.polynomial_->terms) {
    for (const std::int32_t used : term.variables) {
      if (used == atom || mentions(atoms_[used].a, atom) || mentions(atoms_[used].b, atom))
        return true;
    }
  }
  return false;
}

// Gaussian elimination, as far as divisions are exact. A later symbol goes before an earlier one.
std::vector<Size> Symbols::solve() {
  std::vector<Size> values = symbols_;
  for (const auto& [size, relation] : std::vector(guards_)) {
    if (relation != Relation::Zero) continue;
    const Terms equation = terms_of(substitute(size, values));
    for (std::size_t i = symbols_.size(); i-- > 0;) {
      const std::int32_t atom = symbols_[i].polynomial_->terms[0].variables[0];
      const auto has_atom = [&](const Monomial& term) {
        return std::ranges::count(term.variables, atom) > 0;
      };
      if (std::ranges::none_of(equation, has_atom)) continue;
      auto [factor_terms, rest_terms] = factor_out(equation, atom);
      const Size factor = make(std::move(factor_terms));
      const Size rest = make(std::move(rest_terms));
      if (factor.sample() == 0 || mentions(factor, atom) || mentions(rest, atom)) continue;
      const std::optional<Size> solution = exact_quotient(-rest, factor);
      if (!solution) continue;
      std::vector<Size> replacement = symbols_;
      replacement[i] = *solution;
      for (Size& value : values) {
        if (mentions(value, atom)) value = substitute(value, replacement);
      }
      break;
    }
  }
  return values;
}

// Writes each step once.
class Symbols::Compiler {
 public:
  Compiler(const Symbols& symbols, Formulas& formulas) : symbols_(symbols), formulas_(formulas) {}

  std::int32_t compile(Size size) {
    if (size.is_constant()) return step(Kind::Constant, size.sample(), 0);
    if (const auto known = compiled_.find(size.id()); known != compiled_.end())
      return known->second;
    std::optional<std::int32_t> sum;
    for (const auto& [variables, coefficient] : size.polynomial_->terms) {
      std::optional<std::int32_t> product;
      for (const std::int32_t atom : variables) fold(Kind::Multiply, product, compile_atom(atom));
      if (coefficient != 1 || !product) fold(Kind::Multiply, product, compile(coefficient));
      fold(Kind::Add, sum, product.value());
    }
    return compiled_[size.id()] = sum.value();
  }

  std::int32_t compile_atom(std::int32_t number) {
    const Atom& atom = symbols_.atoms_[number];
    if (atom.kind == Kind::Symbol) return step(atom.kind, atom.a.sample(), 0);
    const std::int32_t a = compile(atom.a);
    return step(atom.kind, a, compile(atom.b));
  }

 private:
  void fold(Kind kind, std::optional<std::int32_t>& total, std::int32_t next) {
    total = total ? step(kind, *total, next) : next;
  }

  std::int32_t step(Kind kind, std::int64_t a, std::int64_t b) {
    const auto [entry, is_new] =
        steps_.try_emplace({kind, a, b}, static_cast<std::int32_t>(formulas_.steps.size()));
    if (is_new) formulas_.steps.push_back({kind, a, b});
    return entry->second;
  }

  const Symbols& symbols_;
  Formulas& formulas_;
  std::map<std::int32_t, std::int32_t> compiled_;
  std::map<std::tuple<Kind, std::int64_t, std::int64_t>, std::int32_t> steps_;
};

Formulas Symbols::formulas(std::span<const Size> results) const {
  Formulas formulas;
  Compiler compiler(*this, formulas);
  // These steps are guards in themselves.
  for (std::int32_t atom = 0; atom < std::ssize(atoms_); ++atom) {
    const Kind kind = atoms_[atom].kind;
    if (kind == Kind::Symbol || kind == Kind::Broadcast) compiler.compile_atom(atom);
  }
  for (const auto& [size, relation] : guards_) {
    formulas.guards.push_back({compiler.compile(size), relation});
  }
  for (const Size result : results) formulas.results.push_back(compiler.compile(result));
  return formulas;
}

std::string Symbols::describe(const Terms& terms) const {
  const auto grouped = [](Size size) {
    const std::string text = to_string(size);
    return text.find_first_of(" *") == std::string::npos ? text : "(" + text + ")";
  };
  const auto name = [&](const Atom& atom) {
    if (atom.kind == Kind::Symbol) return format_text("s{}", atom.a);
    if (atom.kind == Kind::Divide)
      return format_text("floor({}/{})", grouped(atom.a), grouped(atom.b));
    if (atom.kind == Kind::Broadcast) return format_text("broadcast({}, {})", atom.a, atom.b);
    return format_text("{}({}, {})", atom.kind == Kind::Min ? "min" : "max", atom.a, atom.b);
  };
  std::string text;
  for (const auto& [variables, coefficient] : terms) {
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    const std::int64_t shown = text.empty() ? coefficient : std::abs(coefficient);
    std::string product = shown != 1 || variables.empty() ? std::to_string(shown) : "";
    for (auto atom = variables.rbegin(); atom != variables.rend(); ++atom) {
      product += (product.empty() ? "" : "*") + name(atoms_[*atom]);
    }
    text += product;
  }
  return text;
}

std::vector<std::string> Symbols::describe_guards() const {
  static constexpr std::array kRelations = {"==", "!=", ">="};
  std::vector<std::string> lines;
  for (const auto& [size, relation] : guards_) {
    lines.push_back(
        format_text("{} {} 0", size, kRelations.at(static_cast<std::size_t>(relation))));
  }
  return lines;
}

}  // namespace weft::ir
