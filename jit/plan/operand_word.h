#pragma once

#include <cstdint>
#include <span>

#include "jit/plan/backend.h"

namespace weft::compiler {

// What `operand` stands for in a run that has these bindings, and its arena at that address.
inline std::uint64_t word_of(const Operand& operand, std::span<const Binding> bindings,
                             std::uint64_t arena) {
  const auto value = static_cast<std::uint64_t>(operand.value);
  switch (operand.source) {
    case Operand::Source::Arena: return arena + value;
    case Operand::Source::External: return bindings[value].word;
    case Operand::Source::Immediate: break;
  }
  return value;
}

}  // namespace weft::compiler
