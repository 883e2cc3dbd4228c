#include <unistd.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "jit/profiler/reports.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/log.h"
#include "runtime/base/wording.h"

namespace weft::profiler::detail {
namespace {

// Above any thread's id, which Linux keeps under 2^22.
constexpr int kFirstGpuTrack = 1 << 22;
constexpr std::size_t kBytesPerWrite = std::size_t{1} << 20;

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// The fields that all events of one activity share.
std::string fields_of(const Activity& activity) {
  if (activity.kind == kRangeKind) {
    return format_text(R"("name":{},"cat":"{}")", json_string(activity.name), activity.kind);
  }
  return format_text(R"("name":{},"cat":"{}","args":{{"ops":{},"bytes":{},"flops":{}}})",
                     json_string(activity.name), activity.kind, json_string(listed(activity.ops)),
                     activity.bytes, activity.flops);
}

double microseconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1000; }

}  // namespace

void write_trace(const Session& session, const std::filesystem::path& path) {
  ReplacementFile file(path);
  const int process = getpid();
  std::string text =
      format_text(R"({{"displayTimeUnit":"ms","traceEvents":[)"
                  "\n"
                  R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":"weft"}}}})",
                  process);
  std::map<const Activity*, std::string> fields;
  std::set<int> gpus;
  for (const Event& event : session.events()) {
    const int gpu = event.activity->gpu;
    const int track = gpu < 0 ? event.thread : kFirstGpuTrack + gpu;
    if (gpu >= 0 && gpus.insert(gpu).second) {
      text += ",\n" +
              format_text(
                  R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"{}"}}}})",
                  process, track, Device::cuda(gpu));
    }
    std::string& shared = fields[event.activity];
    if (shared.empty()) shared = fields_of(*event.activity);
    text += ",\n" + format_text(R"({{"ph":"X","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},{}}})",
                                process, track, microseconds(event.start - session.started()),
                                microseconds(event.end - event.start), shared);
    if (text.size() < kBytesPerWrite) continue;
    file.append(text.data(), text.size());
    text.clear();
  }
  text += "\n]}\n";
  file.append(text.data(), text.size());
  file.commit();
  if (const std::int64_t dropped = session.dropped_events(); dropped > 0) {
    log_warning(format_text("the trace {} lacks its last {}, beyond max_trace_events",
                            path.string(), counted(dropped, "event")));
  }
}

}  // namespace weft::profiler::detail
