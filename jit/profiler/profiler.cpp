#include <weft/profiler.h>

#include <cstdio>
#include <exception>
#include <optional>
#include <utility>

#include "jit/profiler/profiled_run.h"
#include "jit/profiler/reports.h"
#include "runtime/base/environment.h"
#include "runtime/base/file.h"
#include "runtime/base/fork.h"
#include "runtime/base/log.h"

#if WEFT_WITH_CUDA
#include "jit/profiler/cuda/gpu_timer.h"
#include "runtime/cuda/nvtx.h"
#endif

namespace weft::profiler {
namespace {

#if WEFT_WITH_CUDA
using cuda::pop_nvtx_range;
using cuda::push_nvtx_range;
using detail::collect_gpu_times;
using detail::time_on_gpu;
#else
void push_nvtx_range(std::string_view /*name*/) {}
void pop_nvtx_range() {}
void collect_gpu_times() {}
void time_on_gpu(const detail::Activity& /*activity*/, const std::function<void()>& /*launch*/) {
  fail_internal("a GPU's launch in a build without CUDA");
}
#endif

class NvtxRange {
 public:
  explicit NvtxRange(std::string_view name) { push_nvtx_range(name); }
  ~NvtxRange() { pop_nvtx_range(); }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
};

// WEFT_PROFILE: when it is on, the table is printed at exit, and a path also gets the trace.
class ProcessProfile {
 public:
  ProcessProfile() {
    const std::string_view value = environment("WEFT_PROFILE");
    const std::optional<bool> on = as_switch(value);
    if (!on.value_or(!value.empty())) return;
    std::error_code shown_by_the_write;
    if (!on.has_value()) trace_path_ = std::filesystem::absolute(value, shown_by_the_write);
    profile_.emplace();
  }

  ~ProcessProfile() {
    // A forked child would repeat its parent's table, and write over its trace.
    if (!profile_ || fork_depth() > 0) return;
    try {
      profile_->stop();
      std::fputs(profile_->table().c_str(), stderr);
      if (trace_path_) profile_->export_chrome_trace(*trace_path_);
    } catch (const std::exception& error) {
      log_warning(format_text("WEFT_PROFILE: {}", error.what()));
    }
  }

  ProcessProfile(const ProcessProfile&) = delete;
  ProcessProfile& operator=(const ProcessProfile&) = delete;

 private:
  std::optional<Profile> profile_;
  std::optional<std::filesystem::path> trace_path_;
};

const ProcessProfile kProcessProfile;

}  // namespace

void detail::run_profiled(compiler::Runner& runner, std::span<const compiler::Binding> bindings,
                          const compiler::Sizing& sizing, const ir::ProgramReport& report,
                          Device device) {
  const compiler::StepWrapper timed = [&](std::size_t step, const std::function<void()>& launch) {
    const ir::LaunchReport& what = report.launches.at(step);
    Activity activity{.kind = what.kind,
                      .name = what.name,
                      .ops = what.ops,
                      .gpu = device.is_cuda() ? device.index() : -1,
                      .bytes = what.bytes_read + what.bytes_written,
                      .flops = what.flops};
    const NvtxRange marked(what.name);
    if (device.is_cuda()) return time_on_gpu(activity, launch);
    const Range range(std::move(activity));
    launch();
  };
  runner.run(bindings, sizing, &timed);
}

Profile::Profile(const ProfileOptions& options)
    : session_(std::make_shared<detail::Session>(options.max_trace_events)) {
  detail::activate(session_);
}

Profile::~Profile() { detail::deactivate(session_); }

void Profile::stop() {
  detail::deactivate(session_);
  collect_gpu_times();
  session_->close();
}

std::vector<Row> Profile::key_averages() const {
  collect_gpu_times();
  return session_->rows();
}

std::string Profile::table(const TableOptions& options) const {
  return detail::format_table(key_averages(), options.row_limit);
}

void Profile::export_chrome_trace(const std::filesystem::path& path) const {
  collect_gpu_times();
  naming_errors("export_chrome_trace", path, [&] { detail::write_trace(*session_, path); });
}

RecordFunction::RecordFunction(std::string_view name) {
  if (detail::profiling()) {
    range_ = std::make_unique<detail::Range>(
        detail::Activity{.kind = detail::kRangeKind, .name = std::string(name)});
  }
  push_nvtx_range(name);
}

RecordFunction::~RecordFunction() { pop_nvtx_range(); }

}  // namespace weft::profiler
