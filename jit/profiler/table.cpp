#include <algorithm>

#include "jit/profiler/reports.h"
#include "runtime/base/check.h"
#include "runtime/base/wording.h"

namespace weft::profiler::detail {
namespace {

std::string rate(double amount, double seconds) {
  return amount > 0 && seconds > 0 ? format_text("{:.1f}", amount / seconds * 1e-9) : "-";
}

// A name with a line break in it must not pass for two rows.
std::string label(const Row& row) {
  const std::string text = row.ops.empty() ? row.name : row.name + ": " + listed(row.ops);
  const bool plain = std::ranges::none_of(text, [](unsigned char c) { return c < ' '; });
  return plain ? text : format_text("{:?}", text);
}

std::string calls_and_time(const Row& row) {
  return format_text("{:>8} {:>11.3f} {:>11.1f}", row.calls, row.seconds * 1e3,
                     row.seconds * 1e6 / static_cast<double>(row.calls));
}

Row sum(std::span<const Row> rows, std::string name) {
  Row total{.name = std::move(name)};
  for (const Row& row : rows) {
    total.calls += row.calls;
    total.seconds += row.seconds;
    total.bytes += row.bytes;
    total.flops += row.flops;
  }
  return total;
}

std::string launch_table(std::span<const Row> rows, std::size_t row_limit) {
  const Row total = sum(rows, "total");
  std::string text = "   calls    total ms     each us  share     GB/s   GFLOP/s  device  kernel\n";
  const auto add_line = [&](const Row& row, std::string_view device) {
    text +=
        format_text("{} {:>5.1f}% {:>8} {:>9}  {:<7} {}\n", calls_and_time(row),
                    total.seconds > 0 ? 100 * row.seconds / total.seconds : 0,
                    rate(row.bytes, row.seconds), rate(row.flops, row.seconds), device, label(row));
  };
  const std::size_t shown = std::min(rows.size(), row_limit);
  for (const Row& row : rows.first(shown)) add_line(row, to_string(row.device));
  if (shown < rows.size()) {
    add_line(sum(rows.subspan(shown), format_text("{} more", rows.size() - shown)), "");
  }
  add_line(total, "");
  return text;
}

}  // namespace

std::string format_table(std::span<const Row> rows, std::size_t row_limit) {
  std::vector<Row> launches;
  std::string ranges;
  for (const Row& row : rows) {
    if (row.kind == kRangeKind) {
      ranges += format_text("{}  {}\n", calls_and_time(row), label(row));
    } else {
      launches.push_back(row);
    }
  }
  std::string text = launches.empty() ? "No kernel ran.\n" : launch_table(launches, row_limit);
  if (!ranges.empty()) text += "\n   calls    total ms     each us  range, on the host\n" + ranges;
  return text;
}

}  // namespace weft::profiler::detail
