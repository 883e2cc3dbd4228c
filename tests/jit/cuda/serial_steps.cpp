#include "tests/jit/cuda/serial_steps.h"

#include <algorithm>
#include <vector>

#include "runtime/base/arithmetic.h"
#include "runtime/base/check.h"

namespace weft::test {
namespace {

using loop::Id;
using loop::Opcode;

// Evaluates a kernel's index arithmetic, with each loop at its first iteration.
class Walk {
 public:
  Walk(const loop::Kernel& kernel, std::span<const compiler::Operand> arguments)
      : kernel_(kernel), arguments_(arguments) {}

  std::int64_t steps_of(const std::vector<Id>& block) const {
    std::int64_t steps = 0;
    for (const Id id : block) {
      const loop::Instruction& instruction = kernel_.instructions.at(id);
      const std::int64_t inside = steps_of(instruction.body);
      if (instruction.opcode != Opcode::For) {
        steps += inside;
        continue;
      }
      const std::int64_t length = operand(instruction, 1) - operand(instruction, 0);
      steps += divide_up(std::max<std::int64_t>(length, 0), operand(instruction, 2)) *
               std::max<std::int64_t>(inside, 1);
    }
    return steps;
  }

 private:
  std::int64_t operand(const loop::Instruction& instruction, std::size_t position) const {
    return value_of(kernel_.instructions.at(instruction.operands.at(position)));
  }

  std::int64_t value_of(const loop::Instruction& instruction) const {
    const auto x = [&](std::size_t position) { return operand(instruction, position); };
    switch (instruction.opcode) {
      case Opcode::Literal: return std::get<std::int64_t>(instruction.literal);
      case Opcode::Parameter: return argument(instruction.index);
      case Opcode::Task:
      case Opcode::Thread: return 0;
      case Opcode::For:
      case Opcode::Convert: return x(0);
      case Opcode::Add: return x(0) + x(1);
      case Opcode::Sub: return x(0) - x(1);
      case Opcode::Mul: return x(0) * x(1);
      case Opcode::IndexDiv: return x(0) / x(1);
      case Opcode::IndexRem: return x(0) % x(1);
      case Opcode::Less: return x(0) < x(1) ? 1 : 0;
      case Opcode::LessEqual: return x(0) <= x(1) ? 1 : 0;
      case Opcode::Select: return x(0) != 0 ? x(1) : x(2);
      default: fail("{} has a loop whose length this test cannot work out", kernel_.name);
    }
  }

  std::int64_t argument(std::size_t index) const {
    if (arguments_[index].source != compiler::Operand::Source::Immediate) {
      fail("{} has a loop whose length the caller gives", kernel_.name);
    }
    return arguments_[index].value;
  }

  const loop::Kernel& kernel_;
  std::span<const compiler::Operand> arguments_;
};

}  // namespace

std::int64_t serial_steps(const loop::Kernel& kernel,
                          std::span<const compiler::Operand> arguments) {
  return Walk(kernel, arguments).steps_of(kernel.body);
}

}  // namespace weft::test
