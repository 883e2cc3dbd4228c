// From the integers of one call to symbols, and from those back to the integers of another.
//
// A "slot" is a place where a call has a size: a dimension of an operand, or an entry of an
// attribute. Calls that differ only in their slots are a family.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tracer/ir/sizes/formulas.h"
#include "tracer/ir/sizes/size.h"

namespace weft::ir {

enum class Heuristics : std::uint8_t;

// For each slot, the first slot that it is taken to equal, which may be itself; or kFixed.
using SlotGroups = std::vector<std::int32_t>;
inline constexpr std::int32_t kFixed = -1;

// Each slot apart from the others, and fixed if it is below 2.
SlotGroups separate_slots(std::span<const std::int64_t> slots);

// The calls of a family that something serves. Immutable.
struct SizeMatcher {
  std::vector<std::int32_t> sources;  // The slot that gives each symbol.
  Formulas formulas;                  // Gives each slot, and then the extra sizes.

  struct Match {
    std::vector<std::int64_t> symbols;
    std::vector<std::int64_t> extras;
  };
  std::optional<Match> match(std::span<const std::int64_t> slots) const;
};

struct Generalized {
  std::shared_ptr<Symbols> symbols;
  std::vector<Size> slots;
  std::vector<std::int32_t> sources;

  // With the guards so far. A match also gives the values of `extras`.
  SizeMatcher matcher(std::span<const Size> extras = {}) const;
};

// Calls `build` with a symbol for each group of `slots`, whose values must be positive. If `build`
// guards equalities between them, as a reshape does, it is called again with fewer symbols, so that
// equal sizes are the same expression. Sizes of an earlier call must not be used after it.
Generalized generalize(std::span<const std::int64_t> slots, const SlotGroups& groups,
                       Heuristics heuristics, const std::function<void(const Generalized&)>& build);

// Sizes of one class get the same estimate, and so the same program: 0 for those below 2, then one
// class for each 256-fold range.
int size_class(std::int64_t size);

}  // namespace weft::ir
