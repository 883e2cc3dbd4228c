#include <weft/jit.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "frontend/jit_state.h"
#include "frontend/tensor_impl.h"

namespace weft::detail {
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

std::string in_units(std::size_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return format_text("{:.{}f} {}", amount, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string counted(std::int64_t count, std::string_view noun) {
  return format_text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe(const ir::LaunchReport& launch) {
  std::string ops;
  for (const std::string& op : launch.ops) ops += (ops.empty() ? "" : ", ") + op;
  return format_text("{}, {}: {}", launch.name, in_units(launch.bytes_read + launch.bytes_written),
                     ops);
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
  for (const trace::Break& where : history.last_call.breaks) {
    text += format_text("  break: {}\n", to_string(where));
  }
  if (history.compiles == 0) return text;
  return text + format_text("  last compiled{}: {}\n",
                            history.generic_sizes ? ", with kernels for any size" : "",
                            history.last_compile_reason);
}

}  // namespace

JitBase::JitBase(const JitOptions& options, std::source_location at) {
  if (options.max_programs == 0) fail("jit: max_programs must be at least 1");
  if (options.max_compiles.value_or(0) < 0) fail("jit: max_compiles must not be negative");
  const trace::Function::Options limits{.error_on_break = options.error_on_break,
                                        .max_compiles = options.max_compiles,
                                        .max_programs = options.max_programs};
  state_ = std::make_shared<JitState>(std::make_shared<trace::Function>(limits), at);
}

void JitBase::trace(const std::function<void()>& body) const {
  if (jit_enabled() && !autograd::detecting_anomalies()) {
    return current_trace().call(state_->function, body);
  }
  body();
  state_->function->finish_call({});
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

ir::ProgramReport last_report(const JitBase& jitted) {
  return joined_report(JitAccess::state(jitted).function->history().last_call);
}

}  // namespace weft::detail
