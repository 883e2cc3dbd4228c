#include "tests/support/step_counts.h"

#include <algorithm>
#include <ranges>

#include "runtime/base/check.h"

namespace weft::test {
namespace {

constexpr int kNorms = 53;
constexpr int kLaunchesPerNorm = 3;
constexpr int kOptimizerLaunches = 4;

bool computes(const ir::LaunchReport& launch, std::string_view op_prefix) {
  return std::ranges::any_of(launch.ops,
                             [&](const std::string& op) { return op.starts_with(op_prefix); });
}

bool is_convolution(const ir::LaunchReport& launch) { return launch.kind == "convolution"; }

}  // namespace

std::vector<std::string> excess_launches(const ir::ProgramReport& report) {
  const std::vector<ir::LaunchReport>& launches = report.launches;
  std::vector<std::string> faults;
  const auto first = std::ranges::find_if(launches, is_convolution);
  const auto end = std::ranges::find_if(std::views::reverse(launches), is_convolution).base();
  if (first == launches.end()) return {"there is no convolution"};

  int in_a_row = 0;
  int forward = 0;
  int backward = 0;
  bool past_the_loss = false;
  for (const ir::LaunchReport& launch : std::ranges::subrange(first, end)) {
    if (launch.transposes) faults.push_back(format_text("{} transposes", launch.name));
    past_the_loss |= computes(launch, "cross_entropy");
    const bool of_a_norm =
        computes(launch, "batch_norm") || computes(launch, "relu") || computes(launch, "add");
    (past_the_loss ? backward : forward) += of_a_norm ? 1 : 0;
    // One launch steps the counters of all the norms: it is in the total, but is no one norm's.
    if (launch.name.find("sets of tensors") != std::string::npos) continue;
    // The head stands between the last norm's forward launches and its backward ones.
    in_a_row =
        launch.kind == "matmul" || is_convolution(launch) ? 0 : in_a_row + (of_a_norm ? 1 : 0);
    if (in_a_row > kLaunchesPerNorm) {
      faults.push_back(format_text("{} is launch {} of one norm", launch.name, in_a_row));
    }
  }
  for (const int count : {forward, backward}) {
    if (count < kNorms / 2 || count > kLaunchesPerNorm * kNorms) {
      faults.push_back(format_text("{} norms take {} launches in one direction", kNorms, count));
    }
  }
  const auto updates = std::ranges::count_if(launches, [](const ir::LaunchReport& launch) {
    return launch.kind == "elementwise" && computes(launch, "sgd_update");
  });
  if (updates < 1 || updates > kOptimizerLaunches) {
    faults.push_back(format_text("the optimizer takes {} launches", updates));
  }
  return faults;
}

}  // namespace weft::test
