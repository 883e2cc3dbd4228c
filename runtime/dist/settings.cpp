#include "runtime/dist/settings.h"

#include <atomic>
#include <string_view>

#include "runtime/base/check.h"
#include "runtime/base/environment.h"
#include "runtime/base/parse.h"

namespace weft::dist {
namespace {

constexpr double kDefaultTimeoutSeconds = 600;

std::atomic<double>& rank_timeout() {
  static std::atomic<double> seconds = [] {
    const std::string_view text = environment("WEFT_DIST_TIMEOUT");
    if (text.empty()) return kDefaultTimeoutSeconds;
    const double value = parse_number<double>(text).value_or(0);
    if (!(value > 0)) {
      fail("WEFT_DIST_TIMEOUT: expected a positive number of seconds, but got '{}'", text);
    }
    return value;
  }();
  return seconds;
}

}  // namespace

double timeout_seconds() { return rank_timeout(); }

void set_timeout_seconds(double seconds) {
  if (!(seconds > 0)) {
    fail("set_timeout: expected a positive number of seconds, but got {}", seconds);
  }
  rank_timeout() = seconds;
}

}  // namespace weft::dist
