// A plan, with what its caller needs: the results' layouts, and a report.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "jit/plan/sizing.h"
#include "tracer/ir/executor.h"

namespace weft::compiler {

struct PlannedOutput {
  Layout layout;
  Operand bytes;
  bool is_update = false;
};

// A report, apart from what depends on the sizes.
struct ReportForm {
  struct Naming {
    // For a call, whose name is only what follows its problem and its algorithm.
    std::optional<std::size_t> problem;
    // For a lone kernel, whose name is followed by this many extents.
    std::optional<std::size_t> axes;
  };

  ir::ProgramReport text;
  std::vector<Naming> namings;  // For each launch.
  // Gives the results' bytes, and then each launch's bytes read, bytes written, flops and extents.
  ir::Formulas costs;

  ir::ProgramReport fill(const SizeRules& rules, std::span<const std::int64_t> symbols,
                         const Sizing& sizing, const kernels::Planner& planner) const;
};

struct PlannedProgram {
  // Its externals are the inputs, then the outputs that are not updates.
  Plan plan;
  std::vector<PlannedOutput> outputs;
  ReportForm report_form;
};

}  // namespace weft::compiler
