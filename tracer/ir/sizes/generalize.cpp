#include "tracer/ir/sizes/generalize.h"

#include <algorithm>
#include <bit>

#include "tracer/ir/sizes/symbols.h"

namespace weft::ir {
namespace {

// The first class ends at 2^13, above the lengths, batches and sides that most models meet, so that
// those need one program. Its estimate is 2^8.
constexpr int kFirstClassBits = 13;
constexpr int kClassBits = 8;

// Solving once is nearly always enough. What is left stays a guard.
constexpr int kMaxRounds = 4;

std::int64_t estimate_for(std::int64_t size) {
  return std::int64_t{1} << (kClassBits * std::clamp(size_class(size), 1, 4));
}

Size add_symbol(Generalized& general, std::span<const std::int64_t> slots, std::int32_t source) {
  general.sources.push_back(source);
  return general.symbols->add(slots[source], estimate_for(slots[source]));
}

}  // namespace

int size_class(std::int64_t size) {
  if (size < 2) return 0;
  const auto bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size)));
  return 1 + std::max(0, bits - kFirstClassBits + kClassBits - 1) / kClassBits;
}

SlotGroups separate_slots(std::span<const std::int64_t> slots) {
  SlotGroups groups(slots.size());
  for (std::size_t i = 0; i < slots.size(); ++i) {
    groups[i] = slots[i] < 2 ? kFixed : static_cast<std::int32_t>(i);
  }
  return groups;
}

std::optional<SizeMatcher::Match> SizeMatcher::match(std::span<const std::int64_t> slots) const {
  Match found;
  found.symbols.reserve(sources.size());
  for (const std::int32_t source : sources) found.symbols.push_back(slots[source]);
  std::optional<std::vector<std::int64_t>> values = formulas.evaluate(found.symbols);
  if (!values || !std::equal(slots.begin(), slots.end(), values->begin())) return std::nullopt;
  values->erase(values->begin(), values->begin() + std::ssize(slots));
  found.extras = *std::move(values);
  return found;
}

SizeMatcher Generalized::matcher(std::span<const Size> extras) const {
  std::vector<Size> results = slots;
  results.insert(results.end(), extras.begin(), extras.end());
  return {sources, symbols->formulas(results)};
}

Generalized generalize(std::span<const std::int64_t> slots, const SlotGroups& groups,
                       Heuristics heuristics,
                       const std::function<void(const Generalized&)>& build) {
  Generalized general{std::make_shared<Symbols>(heuristics)};
  for (std::int32_t i = 0; i < std::ssize(slots); ++i) {
    general.slots.push_back(groups[i] == kFixed ? slots[i]
                            : groups[i] == i    ? add_symbol(general, slots, i)
                                                : general.slots[groups[i]]);
  }
  for (int round = 1;; ++round) {
    build(general);
    if (round == kMaxRounds) return general;
    const std::vector<Size> solutions = general.symbols->solve();
    Generalized next{std::make_shared<Symbols>(heuristics)};
    std::vector<Size> renamed(solutions.size());
    for (std::size_t i = 0; i < solutions.size(); ++i) {
      if (solutions[i].id() != general.symbols->all()[i].id()) continue;
      renamed[i] = add_symbol(next, slots, general.sources[i]);
    }
    if (next.sources.size() == solutions.size()) return general;
    std::vector<Size> values;
    for (const Size solution : solutions) values.push_back(Symbols::substitute(solution, renamed));
    for (const Size slot : general.slots) next.slots.push_back(Symbols::substitute(slot, values));
    general = std::move(next);
  }
}

}  // namespace weft::ir
