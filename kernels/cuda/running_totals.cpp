#include <algorithm>
#include <bit>
#include <memory>
#include <string>

#include "kernels/cuda/call_kernels.h"
#include "kernels/cuda/lines.h"
#include "runtime/base/arithmetic.h"

namespace weft::cuda {
namespace {

using args::RunningTotals;

// Each block goes over the totals of the ranges before its own.
constexpr std::int64_t kMostRanges = 512;

class RunningTotalsCall final : public kernels::Call {
 public:
  RunningTotalsCall(Context& context, const kernels::Problem& problem) : problem_(problem) {
    const Shape& shape = problem.operands[0].shape;
    const std::int64_t columns =
        std::bit_ceil(static_cast<unsigned>(std::min<std::int64_t>(shape[2], 32)));
    const std::int64_t groups = shape[0] * divide_up(shape[2], columns);
    const std::int64_t tile = RunningTotals::kThreads / columns * RunningTotals::kItems;
    const std::int64_t wanted =
        std::min(divide_up(4 * context.multiprocessors(), groups), kMostRanges);
    const std::int64_t range = round_up(divide_up(shape[1], wanted), tile);
    given_ = {.length = shape[1],
              .inner = shape[2],
              .columns = columns,
              .range = range,
              .ranges = divide_up(shape[1], range)};
    blocks_ = groups * given_.ranges;

    CallSource source("running_totals.cu", problem.operands[0].dtype);
    source.with_constant("kProduct", std::get<bool>(problem.attributes[0]) ? 1 : 0);
    scan_ranges_ = source.kernel(context, "scan_ranges");
    if (given_.ranges > 1) total_ranges_ = source.kernel(context, "total_ranges");
  }

  std::string name() const override { return "block scan"; }
  std::size_t workspace_bytes() const override {
    return total_ranges_ ? blocks_ * given_.columns * RunningTotals::kStateBytes : 0;
  }

  void run(const kernels::Arguments& arguments) const override {
    RunningTotals given = given_;
    given.input = lines_of(problem_.operands[0], arguments.operands[0]);
    given.result = lines_of(problem_.results[0], arguments.results[0]);
    if (problem_.operands.size() > 1) {
      given.segments = lines_of(problem_.operands[1], arguments.operands[1]);
    }
    given.totals = device_address(arguments.workspace);
    for (CUfunction kernel : {total_ranges_, scan_ranges_}) {
      if (kernel) launch_with({kernel, blocks_, RunningTotals::kThreads}, given, arguments);
    }
  }

 private:
  kernels::Problem problem_;
  RunningTotals given_{};
  std::int64_t blocks_ = 0;
  CUfunction total_ranges_ = nullptr;
  CUfunction scan_ranges_ = nullptr;
};

}  // namespace

kernels::CallRef plan_running_totals(Context& context, const kernels::Problem& problem) {
  return std::make_shared<RunningTotalsCall>(context, problem);
}

}  // namespace weft::cuda
