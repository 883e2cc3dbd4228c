// Random programs on the public API whose sizes change from call to call.
#pragma once

#include <weft/device.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/frontend/transforms/sized_programs/operations.h"

namespace weft::test {

struct SizedProgram {
  // Statement i gives value i, from earlier ones. The first is a source.
  struct Statement {
    // If null, the value is the operand.
    const Operation* operation;
    std::uint32_t seed;
    std::size_t operand = 0;
    std::size_t other = 0;
  };
  enum class Gradients : std::uint8_t { None, TrainingStep, AfterTheCall, SecondOrder };
  struct Call {
    FreeSizes sizes;
    bool has_bad_index = false;
    // Whether each size has varied before, and is of a kind that has been seen. Such a call
    // should need no new program.
    bool is_routine = false;
  };

  DType dtype;
  std::vector<Statement> statements = {};
  Gradients gradients = Gradients::None;
  std::vector<Call> calls = {};
  // The jitted function is frozen before its first routine call.
  bool freezes = false;
  // Whether to check that eager ops give the same bits when nothing ran before them.
  bool compares_bits = false;
};

SizedProgram random_sized_program(std::uint32_t seed);

// The value of each statement.
std::vector<Tensor> run_statements(const SizedProgram& program, CallContext& call);

struct SizedVerdict {
  // The first thing that was wrong; empty when nothing was.
  std::string fault;
  int calls = 0;
  // Those that rightly threw.
  int failed_calls = 0;
  int routine_calls = 0;
  // Those of them that compiled, or were refused because the function was frozen.
  int routine_misses = 0;
  std::int64_t programs = 0;
};

// Makes the calls eagerly and jitted, and holds their results, gradients, errors and writes to the
// interpreter's. That starts each call with empty caches, so nothing that it uses was worked out
// for other sizes.
SizedVerdict check_sized_program(const SizedProgram& program, Device device);

// Drops statements, calls and options for as long as some fault remains.
SizedProgram shrink(SizedProgram program, Device device);

std::string to_string(const SizedProgram& program);

// Runs ops in the interpreter while it lives.
class Interpreting {
 public:
  Interpreting();
  ~Interpreting();
  Interpreting(const Interpreting&) = delete;
  Interpreting& operator=(const Interpreting&) = delete;
};

}  // namespace weft::test
