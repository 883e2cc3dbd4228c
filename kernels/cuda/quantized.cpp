#include "kernels/cuda/quantized.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <vector>

#include "kernels/cuda/call_kernels.h"
#include "kernels/cuda/device/calls/arguments.h"
#include "kernels/cuda/matmul.h"
#include "kernels/cuda/recorded_call.h"
#include "kernels/quantized.h"
#include "kernels/quantized_trials.h"
#include "runtime/base/arithmetic.h"
#include "runtime/base/check.h"
#include "runtime/cuda/handles.h"

namespace weft::cuda {
namespace {

using kernels::QuantizedProblem;

// The sums of 8 rows fill a thread's 128 registers.
constexpr std::int64_t kMostRowsOfBlock = 8;
// An estimate: two passes over the codes, at 13 instructions a weight, take about as long on an
// H100 as writing and reading a panel does.
constexpr std::int64_t kMostFewRows = 2 * kMostRowsOfBlock;

// A panel of this size stays in the L2 cache of an A100 or a later GPU of its class.
constexpr std::int64_t kMostPanelBytes = 16 << 20;
// A panel's lines are the result's columns. In multiples of this, each panel's part of the result
// is aligned as cuBLASLt assumes.
constexpr std::int64_t kPanelUnit = 128;

args::Codes codes_of(const QuantizedProblem& problem, const kernels::Arguments& arguments) {
  return {device_address(arguments.operands[QuantizedProblem::kCodes]),
          device_address(arguments.operands[QuantizedProblem::kScales]), problem.groups,
          problem.words};
}

class FewQuantizedRows final : public RecordedCall {
 public:
  FewQuantizedRows(Context& context, const QuantizedProblem& problem) : problem_(problem) {
    const auto rows = static_cast<int>(
        std::bit_ceil(static_cast<unsigned>(std::min(problem.rows, kMostRowsOfBlock))));
    CUfunction kernel =
        CallSource("quantized_rows.cu", problem.dtype)
            .with_type("Result", problem.result_dtype)
            .with_constant("kBits", problem.bits)
            .with_constant("kRows", rows)
            .with_constant("kWholeWords", problem.in_features % problem.codes_in_word() == 0)
            .kernel(context, "multiply_few_rows");
    add_launch(
        {kernel, problem.tiles * divide_up(problem.rows, rows), args::QuantizedRows::kThreads});
  }

  std::string name() const override { return "few rows"; }
  std::size_t workspace_bytes() const override { return 0; }

  void write_record(const kernels::Arguments& arguments,
                    std::vector<std::uint64_t>& words) const override {
    append(args::QuantizedRows{codes_of(problem_, arguments),
                               device_address(arguments.operands[QuantizedProblem::kInput]),
                               device_address(arguments.results[0]), problem_.rows,
                               problem_.in_features, problem_.out_features},
           words);
  }

 private:
  QuantizedProblem problem_;
};

// Each panel gives whole columns of the result, so no sum is rounded part of the way.
class QuantizedPanels final : public kernels::Call {
 public:
  static kernels::CallRef plan(Context& context, const QuantizedProblem& problem) {
    auto call = std::make_shared<QuantizedPanels>(context, problem);
    return call->whole_ && call->last_ ? call : nullptr;
  }

  QuantizedPanels(Context& context, const QuantizedProblem& problem)
      : problem_(problem),
        depth_(round_up(problem.depth(), kEdge)),
        lines_(lines_in_panel()),
        whole_(plan_matmul(context, lines_)),
        last_(plan_matmul(context, (problem.columns() - 1) % lines_ + 1)),
        widen_(CallSource("quantized_panels.cu", problem.dtype)
                   .with_constant("kBits", problem.bits)
                   .kernel(context, "widen_panel")) {
    if (!whole_ || !last_) return;
    layout_.add(round_up(lines_, kEdge) * depth_, problem.dtype);
    matmul_workspace_ =
        layout_.add_bytes(std::max(whole_->workspace_bytes(), last_->workspace_bytes()));
  }

  std::string name() const override { return format_text("panels of {} for cuBLASLt", lines_); }
  std::size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(const kernels::Arguments& arguments) const override {
    auto* const result = static_cast<std::byte*>(arguments.results[0]);
    for (std::int64_t first = 0; first < problem_.columns(); first += lines_) {
      const std::int64_t lines = std::min(lines_, problem_.columns() - first);
      widen(first, round_up(lines, kEdge), arguments);
      const kernels::ProductOperands operands{
          .a = arguments.operands[QuantizedProblem::kInput],
          .b = arguments.workspace,
          .out = result + first * element_size(problem_.result_dtype),
          .workspace = static_cast<std::byte*>(arguments.workspace) + matmul_workspace_,
          .stream = arguments.stream};
      (lines == lines_ ? whole_ : last_)->run(operands);
    }
  }

 private:
  static constexpr std::int64_t kEdge = QuantizedProblem::kRowsInTile;

  // A panel is at most half of the weights, and no larger than the codes or than the input and the
  // result together, whichever is more. The least one has kPanelUnit lines.
  std::int64_t lines_in_panel() const {
    const auto width = static_cast<std::int64_t>(element_size(problem_.dtype));
    const std::int64_t columns = problem_.columns();
    const std::int64_t bytes = std::min(
        kMostPanelBytes,
        std::max(columns * depth_ * problem_.bits / 8, problem_.rows * (columns + depth_) * width));
    const std::int64_t lines = std::min(bytes / (depth_ * width), columns / 2);
    return std::min(columns, std::max(kPanelUnit, lines / kPanelUnit * kPanelUnit));
  }

  std::shared_ptr<const InnerMatmul> plan_matmul(Context& context, std::int64_t lines) const {
    return inner_matmul(
        context, {.dtype = problem_.dtype,
                  .m = problem_.rows,
                  .n = lines,
                  .k = problem_.depth(),
                  .b_transposed = !problem_.transposed,
                  .allow_tf32 = problem_.allow_tf32,
                  .wide_result = problem_.result_dtype != problem_.dtype,
                  .b_strides = {.leading = problem_.transposed ? round_up(lines, kEdge) : depth_},
                  .out_strides = {.leading = problem_.columns()}});
  }

  void widen(std::int64_t first, std::int64_t lines, const kernels::Arguments& arguments) const {
    const bool by_columns = problem_.transposed;
    const args::Panel panel{.weights = codes_of(problem_, arguments),
                            .panel = device_address(arguments.workspace),
                            .first_row = by_columns ? 0 : first,
                            .first_column = by_columns ? first : 0,
                            .columns = by_columns ? lines : depth_};
    const std::int64_t across =
        divide_up(panel.columns, args::Panel::kWordsOfBlock * problem_.codes_in_word());
    launch_with({widen_, (by_columns ? depth_ : lines) / kEdge * across,
                 args::Panel::kWordsOfBlock * kEdge},
                panel, arguments);
  }

  QuantizedProblem problem_;
  std::int64_t depth_;
  std::int64_t lines_;
  std::shared_ptr<const InnerMatmul> whole_;
  std::shared_ptr<const InnerMatmul> last_;
  CUfunction widen_;
  WorkspaceLayout layout_;  // The panel comes first.
  std::size_t matmul_workspace_ = 0;
};

std::vector<kernels::Candidate> quantized_candidates(Context& context,
                                                     const QuantizedProblem& problem) {
  std::vector<kernels::Candidate> candidates{
      {.name = "panels",
       .plan = [&context, problem] { return QuantizedPanels::plan(context, problem); },
       .cost = 2}};
  // With many rows it serves where cuBLASLt does not.
  if (!problem.transposed) {
    candidates.push_back(
        {.name = "few rows",
         .plan = [&context,
                  problem] { return std::make_shared<FewQuantizedRows>(context, problem); },
         .cost = problem.rows <= kMostFewRows ? 1.0 : 4.0});
  }
  return candidates;
}

}  // namespace

kernels::CallKind quantized_kind(Context& context) {
  kernels::CallKind kind =
      kernels::quantized_kind([&context](const QuantizedProblem& problem, bool /*tune*/) {
        return quantized_candidates(context, problem);
      });
  check_quantized_in_trials(kind);
  return kind;
}

}  // namespace weft::cuda
