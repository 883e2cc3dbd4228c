#include <weft/jit.h>
#include <weft/profiler.h>

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "frontend/tensor/jit_state.h"
#include "frontend/tensor/tensor_impl.h"
#include "jit/profiler/session.h"
#include "runtime/base/file.h"
#include "runtime/base/wording.h"
#include "tracer/ir/expand.h"
#include "tracer/text/saved_ir.h"

namespace weft {
namespace {

ir::ProgramReport joined_report(const trace::CallRecord& call) {
  ir::ProgramReport joined;
  for (const trace::CompiledRef& compiled : call.programs) {
    const ir::ProgramReport& report = compiled->program->report();
    std::ranges::copy(report.launches, std::back_inserter(joined.launches));
    std::ranges::copy(report.refused_fusions, std::back_inserter(joined.refused_fusions));
    joined.arena_bytes = std::max(joined.arena_bytes, report.arena_bytes);
    joined.peak_bytes = std::max(joined.peak_bytes, report.peak_bytes);
  }
  return joined;
}

JitStats stats_of(const trace::Function::History& history) {
  JitStats stats{.calls = history.calls,
                 .programs = history.compiles,
                 .breaks = std::ssize(history.last_call.breaks)};
  for (const trace::CompiledRef& compiled : history.last_call.programs) {
    const ir::ProgramReport& report = compiled->program->report();
    stats.kernels += std::ssize(report.launches);
    stats.peak_bytes = std::max(stats.peak_bytes, report.peak_bytes);
    for (const ir::LaunchReport& launch : report.launches) {
      stats.bytes_moved += launch.bytes_read + launch.bytes_written;
    }
  }
  return stats;
}

std::string describe(const ir::LaunchReport& launch) {
  return format_text("{}, {}: {}", launch.name, in_units(launch.bytes_read + launch.bytes_written),
                     listed(launch.ops));
}

std::string describe_last_call(std::string_view title, const trace::Function::History& history) {
  const JitStats stats = stats_of(history);
  std::string text = format_text("{}: {}, {} moved, {} at the peak, {}\n", title,
                                 counted(stats.kernels, "kernel"), in_units(stats.bytes_moved),
                                 in_units(stats.peak_bytes), counted(stats.breaks, "break"));
  const ir::ProgramReport report = joined_report(history.last_call);
  for (std::size_t i = 0; i < report.launches.size(); ++i) {
    text += format_text("  {:>4}  {}\n", i + 1, describe(report.launches[i]));
  }
  for (const std::string& refusal : report.refused_fusions) {
    text += format_text("  not fused: {}\n", refusal);
  }
  for (const trace::CompiledRef& compiled : history.last_call.programs) {
    for (const std::string& line : compiled->compilation->varying)
      text += format_text("  varies: {}\n", line);
    std::vector<std::string> values;
    for (const std::int64_t value : compiled->symbols)
      values.push_back(format_text("s{} = {}", values.size(), value));
    if (!values.empty()) text += format_text("  in this call: {}\n", listed(values));
  }
  for (const trace::Break& where : history.last_call.breaks) {
    text += format_text("  break: {}\n", to_string(where));
  }
  if (history.compiles == 0) return text;
  return text + format_text("  last compiled: {}\n", history.last_compile_reason);
}

}  // namespace

JitBase::JitBase(const JitOptions& options, std::source_location at) {
  if (options.max_programs < 1) fail("jit: max_programs must be at least 1");
  if (options.max_compiles.value_or(0) < 0) fail("jit: max_compiles must not be negative");
  const trace::Function::Options limits{
      .error_on_break = options.error_on_break,
      .max_compiles = options.max_compiles,
      .max_programs = static_cast<std::size_t>(options.max_programs)};
  state_ = std::make_shared<detail::JitState>(std::make_shared<trace::Function>(limits), at);
}

void JitBase::trace(const std::function<void()>& body) const {
  std::optional<profiler::RecordFunction> range;
  if (profiler::detail::profiling()) {
    range.emplace(format_text("jit at {}:{}", state_->made_at.file_name(), state_->made_at.line()));
  }
  // The body may destroy the function.
  const std::shared_ptr<detail::JitState> state = state_;
  if (jit_enabled() && !autograd::detecting_anomalies()) {
    const detail::WorkingSet::Call prefetching(state->working_set);
    return detail::current_trace().call(state->function, body);
  }
  body();
  state->function->finish_call({});
}

void JitBase::freeze() const { state_->function->freeze(); }

JitStats JitBase::stats() const {
  JitStats stats = stats_of(state_->function->history());
  stats.backward_kernels = stats_of(state_->function->backward_function()->history()).kernels;
  return stats;
}

std::string JitBase::explain() const {
  const trace::Function::History history = state_->function->history();
  std::string text = format_text("Function jitted at {}:{}: {}, {}\n", state_->made_at.file_name(),
                                 state_->made_at.line(), counted(history.calls, "call"),
                                 counted(history.compiles, "program"));
  if (!jit_enabled()) text += "The JIT is off, so ops run one at a time.\n";
  if (history.calls > 0) text += describe_last_call("Last call", history);
  const trace::Function::History backward = state_->function->backward_function()->history();
  if (backward.calls > 0) text += describe_last_call("Last backward pass", backward);
  return text;
}

void JitBase::save_ir(const std::filesystem::path& path) const {
  naming_errors("save_ir", path, [&] {
    std::vector<trace::CompiledRef> programs = state_->function->history().last_call.programs;
    if (programs.empty()) {
      fail("{}", jit_enabled() ? "the function has no last call that ran a program"
                               : "the JIT is off, so the function has no program");
    }
    std::ranges::copy(state_->function->backward_function()->history().last_call.programs,
                      std::back_inserter(programs));
    std::string text = ir::saved_ir_header();
    for (const trace::CompiledRef& compiled : programs) {
      const trace::Source source = compiled->source();
      text += to_string(ir::expand_composites(lower(source).graph), source.signature);
    }
    if (text.size() > ir::kMaxSavedIrBytes) {
      fail("saved IR takes at most {}", in_units(ir::kMaxSavedIrBytes));
    }
    write_file(path, text);
  });
}

ir::ProgramReport detail::last_report(const JitBase& jitted) {
  return joined_report(JitAccess::state(jitted).function->history().last_call);
}

}  // namespace weft
