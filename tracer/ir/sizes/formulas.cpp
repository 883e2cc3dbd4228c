#include "tracer/ir/sizes/formulas.h"

#include <algorithm>

namespace weft::ir {
namespace {

using Kind = Formulas::Step::Kind;

bool holds(Relation relation, std::int64_t value) {
  if (relation == Relation::NotNegative) return value >= 0;
  return (value == 0) == (relation == Relation::Zero);
}

}  // namespace

std::optional<std::int64_t> combine(Kind kind, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  switch (kind) {
    case Kind::Add:
      return __builtin_add_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case Kind::Multiply:
      return __builtin_mul_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case Kind::Divide: return b < 1 ? std::nullopt : std::optional(a / b - (a % b < 0 ? 1 : 0));
    case Kind::Min: return std::min(a, b);
    case Kind::Max: return std::max(a, b);
    case Kind::Broadcast:
      if (std::min(a, b) < 1 || (a != b && std::min(a, b) != 1)) return std::nullopt;
      return std::max(a, b);
    default: return std::nullopt;
  }
}

std::optional<std::vector<std::int64_t>> Formulas::evaluate(
    std::span<const std::int64_t> symbols) const {
  std::vector<std::int64_t> values(steps.size());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const auto [kind, a, b] = steps[i];
    if (kind == Kind::Constant) {
      values[i] = a;
    } else if (kind == Kind::Symbol) {
      values[i] = symbols[a];
      if (values[i] < 1) return std::nullopt;
    } else if (const auto value = combine(kind, values[a], values[b])) {
      values[i] = *value;
    } else {
      return std::nullopt;
    }
  }
  for (const auto [value, relation] : guards) {
    if (!holds(relation, values[value])) return std::nullopt;
  }
  std::vector<std::int64_t> found(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) found[i] = values[results[i]];
  return found;
}

}  // namespace weft::ir
