#include "jit/plan/planned_program.h"

namespace weft::compiler {

ir::ProgramReport ReportForm::fill(const SizeRules& rules, std::span<const std::int64_t> symbols,
                                   const Sizing& sizing, const kernels::Planner& planner) const {
  // Counts that overflow are reported as 0.
  const std::vector<std::int64_t> counts =
      costs.evaluate(symbols).value_or(std::vector<std::int64_t>(costs.results.size()));
  auto next = counts.begin();
  ir::ProgramReport report = text;
  report.arena_bytes = sizing.arena_bytes;
  report.peak_bytes = sizing.arena_bytes + *next++;
  for (std::size_t i = 0; i < report.launches.size(); ++i) {
    ir::LaunchReport& launch = report.launches[i];
    launch.bytes_read = *next++;
    launch.bytes_written = *next++;
    launch.flops = static_cast<double>(*next++);
    const auto& [problem, axes] = namings[i];
    if (axes) {
      Shape extents;
      while (extents.size() < *axes) extents.push_back(*next++);
      launch.name += " " + to_string(extents);
    }
    if (problem) {
      launch.name = format_text(
          "{}, by {}{}", planner.describe(problem_at(rules.problems[*problem], sizing.sizes)),
          sizing.calls[*problem].call->name(), launch.name);
    }
  }
  return report;
}

}  // namespace weft::compiler
