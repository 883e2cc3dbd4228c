#include "tests/frontend/transforms/programs/program.h"

#include <weft/weft.h>

#include <algorithm>
#include <exception>
#include <span>
#include <utility>

#include "jit/executors.h"
#include "runtime/base/check.h"
#include "tests/frontend/transforms/programs/failures.h"
#include "tracer/recording/compiled.h"

namespace weft::test {
namespace {

constexpr int kCalls = 3;

struct Mode {
  const char* name;
  ir::Executor& (*executor)();
  bool jitted;
};

constexpr Mode kModes[] = {{"interpreted", compiler::interpreting_executor, false},
                           {"eager", compiler::compiling_executor, false},
                           {"jitted", compiler::compiling_executor, true}};

// Returns false if a statement threw.
bool take_steps(ModelState& state, std::span<const Statement> statements, int call,
                std::vector<Step>& steps) {
  for (const Statement& statement : statements) {
    std::optional<Step> step = take_step(state, statement, call);
    if (!step) continue;
    const Step& taken = steps.emplace_back(*std::move(step));
    if (taken.interrupts || (!taken.error.empty() && !state.overlooks_failures)) return false;
  }
  return true;
}

void run_steps(std::span<const Step> steps, Variables& variables) {
  for (const Step& step : steps) step.run(variables);
}

void run_body(std::span<const Step> steps, Variables& variables) {
  while (!steps.empty()) {
    const bool nested = steps.front().nested;
    const std::span stretch(steps.begin(), std::ranges::find(steps, !nested, &Step::nested));
    nested ? jit(run_steps)(stretch, variables) : run_steps(stretch, variables);
    steps = steps.subspan(stretch.size());
  }
}

// What the model cannot say, and so is compared between modes.
struct Ending {
  std::vector<bool> had_gradient;
  RngState generator;

  friend bool operator==(const Ending&, const Ending&) = default;
};

Ending run(const std::vector<Call>& calls, Slot returned, int& number) {
  Variables variables;
  const std::function<Tensor(Tensor, Tensor)> body = [&](Tensor x, Tensor y) {
    struct Locals {
      std::span<Tensor> slots;
      ~Locals() { std::ranges::fill(slots, Tensor()); }
    };
    const Locals locals{std::span(variables.slots).subspan(kV0)};
    variables[kV0] = std::move(x);
    variables[kV1] = std::move(y);
    run_body(calls[number].body, variables);
    return variables[returned];
  };
  auto function = jit(body);
  bool frozen = false;
  variables.freeze = [&] {
    function.freeze();
    frozen = true;
  };
  manual_seed(0);
  for (number = 0; number < kCalls; ++number) {
    run_steps(calls[number].before, variables);
    variables[kKept] = variables[kResult];
    try {
      expect_error(calls[number].error,
                   [&] { variables[kResult] = function(variables[kX], variables[kY]); });
    } catch (const Interruption&) {
      WEFT_ASSERT(calls[number].error.empty() && calls[number].body.back().interrupts);
    }
    if (variables.unborn.defined()) fail("the result of an op that failed has been assigned");
    if (std::exchange(frozen, false)) function = jit(body);
    run_steps(calls[number].after, variables);
  }
  return {variables.had_gradient, get_rng_state()};
}

std::string listing(const std::vector<Step>& steps, const char* indent) {
  std::string text;
  for (const Step& step : steps) {
    text += format_text("{}{}{}\n", indent, step.nested ? "nested: " : "", step.text);
  }
  return text;
}

// The body of call `overlooked`, if there is one, goes on after a failure, and is the last to run.
std::vector<Call> run_in_model(const Program& program, std::optional<int> overlooked) {
  manual_seed(0);
  ModelState state{program.dtype};
  auto& slots = state.slots;
  std::vector<Call> calls(kCalls);
  take_steps(state, program.setup, 0, calls[0].before);
  for (int number = 0; number < kCalls; ++number) {
    Call& call = calls[number];
    take_steps(state, program.before, number, call.before);
    slots[kKept] = slots[kResult];
    slots[kV0] = slots[kX];
    slots[kV1] = slots[kY];
    state.overlooks_failures = number == overlooked;
    if (take_steps(state, program.body, number, call.body)) {
      slots[kResult] = slots[program.returned];
    } else {
      call.error = call.body.back().error;
    }
    if (number == overlooked) break;
    // A backward pass that is taken back has still freed what it went through.
    if (!call.error.empty()) state.machine.release_tape();
    std::fill(slots.begin() + kV0, slots.end(), model::Array());
    take_steps(state, program.after, number, call.after);
    for (std::uint8_t slot = 0; slot < kV0; ++slot) {
      const Statement reads[] = {{.kind = Kind::Read, .a = Slot{slot}},
                                 {.kind = Kind::ReadGradient, .a = Slot{slot}}};
      take_steps(state, reads, number, call.after);
    }
  }
  return calls;
}

}  // namespace

std::vector<Call> unroll(const Program& program) {
  std::vector<Call> calls = run_in_model(program, std::nullopt);
  for (int number = 0; number < kCalls; ++number) {
    std::vector<Step>& body = calls[number].body;
    if (calls[number].error.empty()) continue;
    const bool frozen = body.back().freezes;
    const std::vector<Step> whole = run_in_model(program, number)[number].body;
    for (std::size_t i = body.size(); i < whole.size(); ++i) {
      // The part of a body that comes before an exception runs even if its function is frozen.
      if (frozen && (whole[i].interrupts || !whole[i].error.empty() || whole[i].has_handler)) break;
      body.push_back(in_vain(whole[i]));
    }
  }
  return calls;
}

std::string find_fault(const Program& program) {
  const std::vector<Call> calls = unroll(program);
  std::optional<Ending> first;
  std::string fault;
  for (const Mode& mode : kModes) {
    trace::install_executor(mode.executor());
    set_jit_enabled(mode.jitted);
    int call = 0;
    try {
      const Ending ending = run(calls, program.returned, call);
      if (!first) first = ending;
      if (ending == first) continue;
      fault = format_text("{}: other tensors had gradients, or other draws were made", mode.name);
    } catch (const std::exception& error) {
      fault = format_text("{}, in call {}: {}", mode.name, call, error.what());
    }
    break;
  }
  trace::install_executor(compiler::compiling_executor());
  set_jit_enabled(true);
  return fault;
}

Program shrink(Program program) {
  for (bool smaller = true; std::exchange(smaller, false);) {
    for (auto part : {&Program::after, &Program::body, &Program::before, &Program::setup}) {
      for (auto i = std::ssize(program.*part) - 1; i >= 0; --i) {
        Program candidate = program;
        (candidate.*part).erase((candidate.*part).begin() + i);
        if (find_fault(candidate).empty()) continue;
        program = std::move(candidate);
        smaller = true;
      }
    }
  }
  return program;
}

std::string to_string(const Program& program) {
  std::string text = format_text("tensors are {}\n", program.dtype);
  int number = 0;
  for (const Call& call : unroll(program)) {
    text += format_text("call {}:\n{}  kept = result\n  result = f(x, y), where f(v0, v1) is\n{}",
                        number++, listing(call.before, "  "), listing(call.body, "    "));
    text += format_text("    return {}\n{}", name_of(program.returned), listing(call.after, "  "));
  }
  return text;
}

}  // namespace weft::test
