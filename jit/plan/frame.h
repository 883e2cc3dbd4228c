#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "jit/plan/backend.h"

namespace weft::compiler {

// What the operands of a plan stand for in one run.
struct Frame {
  std::span<const Binding> bindings;
  const Sizing& sizing;
  std::uint64_t arena = 0;       // Its address.
  std::size_t first_offset = 0;  // That of the copy of the blocks which it uses.

  std::uint64_t word(const Operand& operand) const {
    switch (operand.source) {
      case Operand::Source::Arena: return arena + sizing.offsets[first_offset + operand.value];
      case Operand::Source::External: return bindings[operand.value].word;
      default: return static_cast<std::uint64_t>(sizing.value(operand));
    }
  }

  // How far the operand starts from its buffer's start.
  std::uint64_t distance(const CallOperand& operand) const {
    std::int64_t bytes = sizing.value(operand.offset);
    for (const auto& [number, last, stride] : operand.shifts) {
      const auto start = static_cast<std::int64_t>(word(number));
      bytes += std::clamp<std::int64_t>(start, 0, sizing.value(last)) * sizing.value(stride);
    }
    return static_cast<std::uint64_t>(bytes);
  }
  std::uint64_t address(const CallOperand& operand) const {
    return word(operand.buffer) + distance(operand);
  }

  // Calls `run(is_first)` for each step of a part of the loop, with that step's bindings in
  // `inner`.
  template <typename Run>
  void for_each_step(const LoopLaunch& loop, std::span<Binding> inner, const Run& run,
                     std::int64_t part = 0) const {
    const std::int64_t steps = sizing.value(loop.steps);
    for (std::int64_t turn = 0; turn < steps; ++turn) {
      const std::int64_t step = loop.reverse ? steps - 1 - turn : turn;
      for (std::size_t i = 0; i < inner.size(); ++i) {
        const auto& [start, stride, part_stride] = loop.bindings[i];
        inner[i] = {word(start) + step * word(stride) + part * word(part_stride)};
      }
      run(turn == 0);
    }
  }
};

}  // namespace weft::compiler
