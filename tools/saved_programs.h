// What `weft compile` and `weft graph` share: a file of saved IR, and a target to plan it for.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "jit/plan/backend.h"
#include "tools/command.h"
#include "tracer/text/saved_ir.h"

namespace weft::tools {

// FILE, --target and --multiprocessors, and then `more`.
std::vector<Parameter> program_parameters(const std::vector<Parameter>& more);

struct ChosenTarget {
  std::string name;
  std::optional<int> architecture;  // 90 for sm_90; none for the CPU.
  // It plans without timing anything. A GPU's needs no GPU, and cannot load what it plans.
  std::shared_ptr<compiler::Backend> backend;
};

ChosenTarget chosen_target(const Arguments& arguments);

// The file's programs as an executor would get them on `target`.
std::vector<ir::SavedProgram> read_programs(const Arguments& arguments, const ChosenTarget& target);

}  // namespace weft::tools
