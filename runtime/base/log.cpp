#include "runtime/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <unistd.h>
#include <weft/settings.h>

#include <atomic>
#include <cstdio>
#include <memory>
#include <mutex>

#include "runtime/base/check.h"
#include "runtime/base/environment.h"
#include "runtime/base/fork.h"

namespace weft {
namespace {

// Not spdlog's parser, whose further names would become part of Weft's interface.
spdlog::level::level_enum parse_level(std::string_view setting, std::string_view name) {
  if (name == "debug") return spdlog::level::debug;
  if (name == "info") return spdlog::level::info;
  if (name == "warning") return spdlog::level::warn;
  if (name == "error") return spdlog::level::err;
  if (!as_switch(name).value_or(true)) return spdlog::level::off;
  fail("{}: '{}' is not a log level: expected debug, info, warning, error or off", setting, name);
}

// Our own logger, outside spdlog's registry, which belongs to the host program.
spdlog::logger& logger() {
  static auto* const instance = [] {
    const std::string_view name = environment("WEFT_LOG");
    const auto level = name.empty() ? spdlog::level::warn : parse_level("WEFT_LOG", name);
    auto* made =
        new spdlog::logger("weft", std::make_shared<spdlog::sinks::stderr_color_sink_st>());
    made->set_level(level);
    return made;
  }();
  return *instance;
}

constinit ForkSafeMutex sink_mutex;
std::atomic<bool> status_shown = false;

void log(spdlog::level::level_enum level, std::string_view message) {
  if (!logger().should_log(level)) return;
  clear_status();
  const std::scoped_lock lock(sink_mutex);
  logger().log(level, message);
}

}  // namespace

void set_log_level(std::string_view level) {
  logger().set_level(parse_level("set_log_level", level));
}

void log_debug(std::string_view message) { log(spdlog::level::debug, message); }
void log_info(std::string_view message) { log(spdlog::level::info, message); }
void log_warning(std::string_view message) { log(spdlog::level::warn, message); }

void show_status(std::string_view line) {
  const std::string_view terminal = environment("TERM");
  if (!logger().should_log(spdlog::level::warn) || isatty(STDERR_FILENO) == 0 || terminal.empty() ||
      terminal == "dumb") {
    return;
  }
  std::fputs(format_text("\r{}\033[K", line).c_str(), stderr);
  status_shown = true;
}

void clear_status() {
  if (status_shown.exchange(false)) std::fputs("\r\033[K", stderr);
}

}  // namespace weft
