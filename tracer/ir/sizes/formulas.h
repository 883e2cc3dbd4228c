// Sizes and guards as straight-line code over integers, which outlives its Symbols.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace weft::ir {

// What a guard says of a value.
enum class Relation : std::uint8_t { Zero, NotZero, NotNegative };

struct Formulas {
  // Step number i gives value number i. Unless noted, `a` and `b` are the numbers of earlier ones.
  struct Step {
    enum class Kind : std::uint8_t {
      Constant,  // `a` itself.
      Symbol,    // Symbol number `a`, which must be at least 1.
      Add,
      Multiply,
      Divide,  // Rounds down. The divisor must be positive.
      Min,
      Max,
      Broadcast,  // The size that two broadcast to. Both must be positive, and equal or 1.
    };

    Kind kind = Kind::Constant;
    std::int64_t a = 0;
    std::int64_t b = 0;
  };
  struct Guard {
    std::int32_t value = 0;
    Relation relation = Relation::Zero;
  };

  std::vector<Step> steps;
  std::vector<Guard> guards;
  std::vector<std::int32_t> results;

  // The results. None if a guard fails, or a step overflows or lacks what it must have.
  std::optional<std::vector<std::int64_t>> evaluate(std::span<const std::int64_t> symbols) const;
};

// The value of a step with two operands. None if it overflows, or lacks what it must have.
std::optional<std::int64_t> combine(Formulas::Step::Kind kind, std::int64_t a, std::int64_t b);

}  // namespace weft::ir
