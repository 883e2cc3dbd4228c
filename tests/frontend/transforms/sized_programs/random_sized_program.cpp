#include <weft/weft.h>

#include <algorithm>
#include <array>

#include "runtime/base/check.h"
#include "tests/frontend/transforms/sized_programs/sized_program.h"

namespace weft::test {
namespace {

using Call = SizedProgram::Call;

constexpr std::int64_t kMostDimensions = 5;

// Whether it works at two sets of sizes, and so not by chance.
bool works(const SizedProgram& program) {
  const Interpreting interpreting;
  try {
    for (const FreeSizes& sizes : {FreeSizes{4, 7, 5}, FreeSizes{9, 5, 6}}) {
      KeptTensors kept;
      CallContext call{{.dtype = program.dtype}, sizes, 0, false, &kept};
      const Tensor last = run_statements(program, call).back();
      if (last.dim() > kMostDimensions || last.numel() == 0) return false;
    }
    return true;
  } catch (const InternalError&) {
    return true;  // The check reports it.
  } catch (const Error&) {
    return false;
  } catch (const TooMuchWork&) {
    return false;
  }
}

void add_statement(SizedProgram& program, Dice& dice) {
  const std::int64_t last = std::ssize(program.statements) - 1;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const Operation& operation = operations()[dice.between(0, std::ssize(operations()) - 1)];
    if (operation.has_kinks && program.dtype != DType::Float64) continue;
    program.statements.push_back(
        {&operation, static_cast<std::uint32_t>(dice.bits()),
         static_cast<std::size_t>(dice.chance(0.8) ? last : dice.between(0, last)),
         static_cast<std::size_t>(dice.between(0, last))});
    if (works(program)) return;
    program.statements.pop_back();
  }
}

// They differ from each other, and each from what it was.
FreeSizes usual_sizes(Dice& dice, const FreeSizes& before) {
  FreeSizes sizes{};
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    std::int64_t size = 0;
    while (size == before[i] || std::ranges::count(sizes, size) > 0) {
      size = dice.chance(0.85) ? dice.between(5, 13) : dice.one_of({15, 16, 17, 31, 32, 33});
    }
    sizes[i] = size;
  }
  return sizes;
}

FreeSizes unusual_sizes(Dice& dice) {
  FreeSizes sizes = {dice.between(2, 4), dice.between(2, 4), dice.between(2, 4)};
  sizes[dice.between(0, 2)] = dice.one_of({0, 0, 0, 1, 1, 1, 1, 2, 3, 64, 127, 521, 8209});
  if (dice.chance(0.2)) sizes[dice.between(0, 2)] = 1;
  return sizes;
}

std::vector<Call> any_calls(Dice& dice) {
  std::vector<Call> calls;
  if (dice.chance(0.15)) {
    for (const std::int64_t size : {dice.between(2, 5), dice.between(6, 9)})
      calls.push_back({{size, size, size}});
  } else if (dice.chance(0.2)) {
    calls.push_back({unusual_sizes(dice)});
  }
  FreeSizes sizes{};
  for (int i = 0; i < 5; ++i) {
    sizes = usual_sizes(dice, sizes);
    const bool has_bad_index = i >= 2 && dice.chance(0.25);
    calls.push_back({sizes, has_bad_index, /*is_routine=*/i >= 2});
    if (i >= 2 && dice.chance(0.4)) calls.push_back({unusual_sizes(dice)});
  }
  if (dice.chance(0.3)) calls.push_back({dice.pick(calls).sizes});
  return calls;
}

}  // namespace

SizedProgram random_sized_program(std::uint32_t seed) {
  using enum SizedProgram::Gradients;
  Dice dice(seed);
  SizedProgram program{dice.one_of({DType::Float32, DType::Float64})};
  program.statements.push_back({&sources()[dice.between(0, std::ssize(sources()) - 1)],
                                static_cast<std::uint32_t>(dice.bits())});
  for (std::int64_t left = dice.between(1, 4); left > 0; --left) add_statement(program, dice);
  program.gradients =
      dice.one_of({None, None, None, TrainingStep, TrainingStep, AfterTheCall, SecondOrder});
  program.calls = any_calls(dice);
  program.freezes = dice.chance(0.25);
  program.compares_bits = dice.chance(0.25);
  return program;
}

std::string to_string(const SizedProgram& program) {
  static constexpr std::array kGradients = {"none", "a training step", "after the call",
                                            "second order"};
  std::string text = format_text("{}, gradients: {}{}\n", program.dtype,
                                 kGradients.at(static_cast<std::size_t>(program.gradients)),
                                 program.freezes ? ", frozen" : "");
  int number = 0;
  for (const auto& [operation, seed, operand, other] : program.statements) {
    text += format_text("  v{} = {}  // x is v{}, s.other is v{}, s.d is {} % x.dim()\n", number++,
                        operation ? operation->text : "x", operand, other, seed % 60);
  }
  text += "free sizes:";
  for (const Call& call : program.calls) {
    text += format_text(" {}{}", Shape{call.sizes[0], call.sizes[1], call.sizes[2]},
                        call.has_bad_index ? " (bad index)" : "");
  }
  return text;
}

}  // namespace weft::test
