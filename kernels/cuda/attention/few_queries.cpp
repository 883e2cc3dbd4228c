// The host's side of device/calls/few_queries.cu.
#include <algorithm>
#include <memory>

#include "kernels/cuda/attention/bound_tensors.h"
#include "kernels/cuda/attention/calls.h"
#include "kernels/cuda/call_kernels.h"
#include "kernels/cuda/recorded_call.h"
#include "runtime/base/arithmetic.h"
#include "runtime/cuda/handles.h"
#include "runtime/types/number.h"

namespace weft::cuda {
namespace {

using args::FewQueries;
using kernels::AttentionProblem;

// Blocks of 128 threads with up to 128 registers: a multiprocessor holds this many.
constexpr std::int64_t kResidentBlocks = 4;
// Each thread of the merge goes through all of a row's splits.
constexpr std::int64_t kMostSplits = 128;

int lanes_of(const AttentionProblem& problem) {
  const bool is_aligned = has_aligned_rows(problem.key) && has_aligned_rows(problem.value);
  return is_aligned ? static_cast<int>(kAttentionAlignment / element_size(problem.dtype())) : 1;
}

class FewQueriesCall final : public RecordedCall {
 public:
  FewQueriesCall(Context& context, const AttentionProblem& problem) : problem_(problem) {
    const std::int64_t units = problem.batch() * problem.key_heads();
    const std::int64_t rows = problem.queries() * problem.group();
    const std::int64_t blocks_in_split = units * divide_up(rows, FewQueries::kRows);
    const std::int64_t wanted = std::min(
        divide_up(kResidentBlocks * context.multiprocessors(), blocks_in_split), kMostSplits);
    keys_in_split_ = round_up(divide_up(visible_keys(problem), wanted), FewQueries::kThreads);
    splits_ = divide_up(visible_keys(problem), keys_in_split_);
    workspace_.add(units * rows * splits_ * (problem.value_features() + 2),
                   compute_type(problem.dtype()));

    CallSource source("few_queries.cu", problem.dtype());
    source.with_constant("kLanes", lanes_of(problem));
    add_launch({source.kernel(context, "attend_in_parts"), blocks_in_split * splits_,
                FewQueries::kThreads});
    add_launch(
        {source.kernel(context, "merge_attention_parts"), units * rows, FewQueries::kThreads});
  }

  std::string name() const override { return "few queries"; }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }

  void write_record(const kernels::Arguments& arguments,
                    std::vector<std::uint64_t>& words) const override {
    const BoundTensors tensors(problem_, arguments);
    append(FewQueries{.scoring = tensors.scoring(),
                      .query = tensors.operand(problem_.query),
                      .key = tensors.operand(problem_.key),
                      .value = tensors.operand(problem_.value),
                      .output = tensors.saved(problem_.output),
                      .remainder = tensors.saved(problem_.remainder),
                      .parts = device_address(arguments.workspace),
                      .units = problem_.batch() * problem_.key_heads(),
                      .features = problem_.features(),
                      .value_features = problem_.value_features(),
                      .visible_keys = visible_keys(problem_),
                      .splits = splits_,
                      .keys_in_split = keys_in_split_},
           words);
  }

 private:
  AttentionProblem problem_;
  std::int64_t keys_in_split_;
  std::int64_t splits_;
  WorkspaceLayout workspace_;
};

}  // namespace

bool fits_few_queries(const AttentionProblem& problem) {
  return problem.features() <= FewQueries::kMaxFeatures &&
         problem.value_features() / lanes_of(problem) <= FewQueries::kThreads;
}

kernels::CallRef plan_few_queries(Context& context, const AttentionProblem& problem) {
  return std::make_shared<FewQueriesCall>(context, problem);
}

}  // namespace weft::cuda
