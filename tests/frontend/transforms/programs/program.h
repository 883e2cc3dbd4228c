// Random programs on the public API, and the check that every way of running one gives what a
// model of plain arrays does.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/frontend/transforms/programs/statements.h"

namespace weft::test {

// After `setup`, a few times over: `before`, a call of the function `body`, and `after`. Then every
// variable and gradient is read. Statements that do not fit in some call are left out of it.
struct Program {
  DType dtype;
  std::vector<Statement> setup = {};
  std::vector<Statement> before = {};
  std::vector<Statement> body = {};
  Slot returned = kV0;
  std::vector<Statement> after = {};
};

// One call, and what comes before and after it.
struct Call {
  std::vector<Step> before;
  std::vector<Step> body;
  std::vector<Step> after;
  // A part of the error that the call throws, if it fails. Its body then has the steps after the
  // failing one too, which eager code never reaches, and whose effects `jit` has to take back.
  std::string error = {};
};

// Runs it in the model. Seeds Weft's generator.
std::vector<Call> unroll(const Program& program);

Program random_program(std::uint32_t seed);

// Runs it interpreted, eagerly and jitted. Says what was wrong first; empty when nothing was.
std::string find_fault(const Program& program);

// Drops statements for as long as some fault remains.
Program shrink(Program program);

std::string to_string(const Program& program);

}  // namespace weft::test
