#include "jit/loop/index.h"

#include <algorithm>

namespace weft::loop {

std::strong_ordering operator<=>(const Index& a, const Index& b) {
  if (const auto order = structure_of(a.offset) <=> structure_of(b.offset); order != 0)
    return order;
  const auto compare = [](const auto& x, const auto& y) {
    return std::pair(x.first, structure_of(x.second)) <=>
           std::pair(y.first, structure_of(y.second));
  };
  return std::lexicographical_compare_three_way(a.terms.begin(), a.terms.end(), b.terms.begin(),
                                                b.terms.end(), compare);
}

Size Index::coefficient(AtomId atom) const {
  const auto term = std::ranges::find(terms, atom, &std::pair<AtomId, Size>::first);
  return term == terms.end() ? 0 : term->second;
}

Index operator+(const Index& a, const Index& b) {
  Index sum{a.offset + b.offset, a.terms};
  for (const auto& [atom, coefficient] : b.terms) {
    const auto place =
        std::ranges::lower_bound(sum.terms, atom, {}, &std::pair<AtomId, Size>::first);
    if (place == sum.terms.end() || place->first != atom) {
      sum.terms.emplace(place, atom, coefficient);
    } else if ((place->second += coefficient).is(0)) {
      sum.terms.erase(place);
    }
  }
  return sum;
}

Index operator+(Index a, Size b) {
  a.offset += b;
  return a;
}

Index operator*(Index a, Size b) {
  if (b.is(0)) return {};
  a.offset *= b;
  for (auto& term : a.terms) term.second *= b;
  return a;
}

Index Indexer::intern(const Atom& atom, Interval range) {
  // A nest has its axes already when a later guard, such as one for unrolling, pins an extent to 1.
  const bool is_axis = atom.kind == Atom::Kind::Axis && !atom.n.is_constant();
  if (!is_axis && same(range.min, range.max)) return {range.min};
  const auto [entry, is_new] = ids_.try_emplace(atom, static_cast<AtomId>(atoms_.size()));
  if (is_new) atoms_.emplace_back(atom, range);
  return {0, {{entry->second, 1}}};
}

Index Indexer::bounded(const Atom& atom) { return intern(atom, {0, atom.n - 1}); }

Interval Indexer::bounds(const Index& index) const {
  Interval range{index.offset, index.offset};
  for (const auto& [atom, coefficient] : index.terms) {
    const Interval of_atom = atoms_[atom].second;
    const bool rises = coefficient > 0;
    range.min += coefficient * (rises ? of_atom.min : of_atom.max);
    range.max += coefficient * (rises ? of_atom.max : of_atom.min);
  }
  return range;
}

bool Indexer::within(const Index& index, Size n) const {
  const Interval range = bounds(index);
  return surely_at_most(0, range.min) && surely_less(range.max, n);
}

// index = quotient * n + rest, where the least value of `rest` is in [0, n).
Indexer::Split Indexer::split(const Index& index, Size n) const {
  Split parts{.rest = {index.offset}};
  for (const auto& [atom, coefficient] : index.terms) {
    if (const auto quotient = exact_quotient(coefficient, n)) {
      parts.quotient.terms.emplace_back(atom, *quotient);
    } else {
      parts.rest.terms.emplace_back(atom, coefficient);
    }
  }
  parts.quotient.offset = floor_divide(bounds(parts.rest).min, n);
  parts.rest.offset -= parts.quotient.offset * n;
  return parts;
}

// A factor of n that divides `index` with no division left over, or 1. Taking it out first keeps
// the innermost axis out of the division, and so keeps accesses contiguous.
Size Indexer::exact_factor(const Index& index, Size n) const {
  Size best = 1;
  for (const auto& term : index.terms) {
    const Size factor = common_factor(term.second, n);
    if (factor.estimate() > best.estimate() && within(split(index, factor).rest, factor))
      best = factor;
  }
  return best;
}

Index Indexer::div(const Index& index, Size n) {
  const auto [quotient, rest] = split(index, n);
  if (within(rest, n)) return quotient;
  if (const Size factor = exact_factor(rest, n); !factor.is(1)) {
    return quotient + div(split(rest, factor).quotient, n / factor);
  }
  if (rest.offset.is(0) && rest.terms.size() == 1 && rest.terms[0].second.is(1)) {
    const Atom only = atom(rest.terms[0].first);
    if (only.kind == Atom::Kind::Div) return quotient + div(only.inner, only.n * n);
  }
  const Interval range = bounds(rest);
  return quotient + intern({Atom::Kind::Div, n, 0, rest},
                           {floor_divide(range.min, n), floor_divide(range.max, n)});
}

Index Indexer::mod(const Index& index, Size n) {
  Index rest = split(index, n).rest;
  if (within(rest, n)) return rest;
  if (const Size factor = exact_factor(rest, n); !factor.is(1)) {
    const Split parts = split(rest, factor);
    return mod(parts.quotient, n / factor) * factor + parts.rest;
  }
  return bounded({Atom::Kind::Mod, n, 0, std::move(rest)});
}

Index Indexer::clamp(const Index& index, Size n) {
  if (within(index, n)) return index;
  const Interval range = bounds(index);
  const auto clamped = [&](Size value) { return ir::clamp(value, 0, n - 1); };
  return intern({Atom::Kind::Clamp, n, 0, index}, {clamped(range.min), clamped(range.max)});
}

void Indexer::for_each_part(const Index& index,
                            const std::function<void(const Index&)>& visit) const {
  visit(index);
  for (const auto& term : index.terms) {
    const Index& inner = atom(term.first).inner;
    if (!inner.terms.empty()) for_each_part(inner, visit);
  }
}

int Indexer::complexity(const Index& index) const {
  int parts = 0;
  for_each_part(index, [&](const Index&) { ++parts; });
  return parts;
}

// Replaces one x % n by x - n * (x / n), if the quotient then cancels.
bool Indexer::recombine(Index& index) {
  for (const auto& [id, coefficient] : index.terms) {
    const Atom remainder = atom(id);
    if (remainder.kind != Atom::Kind::Mod) continue;
    const Index expanded = remainder.inner - div(remainder.inner, remainder.n) * remainder.n;
    Index candidate = index + (expanded - Index{0, {{id, 1}}}) * coefficient;
    if (complexity(candidate) < complexity(index)) {
      index = std::move(candidate);
      return true;
    }
  }
  return false;
}

Index Indexer::flatten(std::span<const Index> coordinates, const Extents& strides) {
  Index sum;
  for (std::size_t i = 0; i < coordinates.size(); ++i) sum = sum + coordinates[i] * strides[i];
  while (recombine(sum)) {
  }
  return sum;
}

}  // namespace weft::loop
