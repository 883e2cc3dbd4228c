// A task takes a block of queries through the blocks of keys, with a running softmax. It packs each
// block of keys and values once for all its strips. Few queries against many keys are split along
// the keys instead.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "jit/cpu/attention/calls.h"
#include "jit/cpu/attention/query_block.h"
#include "jit/cpu/attention/row_routines.h"
#include "jit/cpu/attention/strip_products.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

using kernels::AttentionProblem;

class AttentionForward final : public kernels::Call {
 public:
  AttentionForward(const AttentionProblem& problem, KernelCache& cache);

  std::string name() const override { return "generated attention"; }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }
  void run(const kernels::Arguments& arguments) const override;

 private:
  class Worker;

  static constexpr std::int64_t kMostKeys = 256;  // More would round a row's long sum more.
  // The keys are split if there are at most this many rows in a head, and in all heads together.
  static constexpr std::int64_t kFewRows = 48;
  static constexpr std::int64_t kFewRowsInAll = 768;
  static constexpr std::int64_t kMostParts = 32;

  struct Task {
    std::int64_t head;
    Range rows;
    Range keys;
  };

  std::int64_t tasks() const { return count_key_heads(problem_) * row_blocks_ * parts_; }

  // The last rows come first, since under a causal mask they take longest.
  Task task_at(std::int64_t index) const {
    const std::int64_t heads = count_key_heads(problem_);
    const std::int64_t row_block = row_blocks_ - 1 - index / heads / parts_;
    const Range rows = Range{0, rows_of_head(problem_)}.block(row_block * block_rows_, block_rows_);
    const Range keys{0, causal_reach(problem_, rows.end)};
    return {index % heads, rows, keys.part(index / heads % parts_, parts_, block_keys_)};
  }

  AttentionProblem problem_;
  StripProducts products_;
  RowRoutine<WeighRows> weigh_;
  RowRoutine<FinishRows> finish_;
  std::optional<RowRoutine<MergeRows>> merge_;
  std::int64_t output_columns_;
  std::int64_t block_keys_;
  std::int64_t score_stride_;
  std::int64_t parts_ = 1;
  std::int64_t block_rows_;
  std::int64_t row_blocks_;
  std::int64_t workers_;

  WorkspaceLayout workspace_;
  WorkspaceLayout::Region queries_;
  WorkspaceLayout::Region staging_;
  WorkspaceLayout::Region keys_;
  WorkspaceLayout::Region values_;
  WorkspaceLayout::Region scores_;
  WorkspaceLayout::Region weights_;
  // For each worker, or for each task if the keys are split.
  WorkspaceLayout::Region peaks_;
  WorkspaceLayout::Region totals_;
  WorkspaceLayout::Region outputs_;
};

class AttentionForward::Worker {
 public:
  Worker(const AttentionForward& plan, const kernels::Arguments& arguments, std::int64_t index)
      : plan_(plan), arguments_(arguments), index_(index) {
    for (std::int64_t key = 0; key < plan.block_keys_; ++key) {
      key_rows_[key] = key * problem_.key.strides[2];
      value_rows_[key] = key * problem_.value.strides[2];
    }
  }

  void run(std::int64_t task) {
    const auto [head, rows, keys] = plan_.task_at(task);
    block_.select(head, rows);
    const std::int64_t state = plan_.parts_ > 1 ? task : index_;
    start(state);

    const RowTable queries =
        products_.stage(block_.rows_of(problem_.query, tables_[0]), block_.padded_rows(),
                        problem_.features(), own(plan_.queries_), tables_[1].data());
    for (std::int64_t key = keys.begin; key < keys.end; key += plan_.block_keys_) {
      const Range now = keys.block(key, plan_.block_keys_);
      const std::int64_t features = problem_.features() + problem_.value_features();
      multiplier_.fetch_during(block_.padded_rows() / kTileRows * now.size() * features / 2,
                               [&](Prefetches& list) {
                                 if (now.end < keys.end)
                                   return fetch(head, keys.block(now.end, plan_.block_keys_), list);
                                 fetch_after(task, list);
                               });
      attend_to(head, now, queries, state);
    }
    if (plan_.parts_ == 1) finish(state);
  }

  void merge_parts(std::int64_t head) {
    block_.select(head, {0, rows_of_head(problem_)});
    for (std::int64_t part = 1; part < plan_.parts_; ++part) {
      plan_.merge_.value()({running(head, 0), running(head + part * count_key_heads(problem_), 0)},
                           block_.rows());
    }
    finish(head);
  }

 private:
  std::byte* own(WorkspaceLayout::Region region) const {
    return region.bytes_in(arguments_.workspace, index_);
  }

  void fetch(std::int64_t head, Range keys, Prefetches& list) const {
    for (const auto* tensor : {&problem_.key, &problem_.value})
      fetch_keys(*tensor, arguments_.operands[tensor->position], head, keys, list);
  }

  // What a task ends with, and the start of the one that this worker is likely to get next.
  void fetch_after(std::int64_t task, Prefetches& list) const {
    const Task ending = plan_.task_at(task);
    fetch_queries(problem_, problem_.output, arguments_.results[problem_.output.position],
                  ending.head, ending.rows, list);
    if (task + plan_.workers_ >= plan_.tasks()) return;
    const auto [head, rows, keys] = plan_.task_at(task + plan_.workers_);
    fetch(head, keys.block(keys.begin, plan_.block_keys_), list);
    fetch_queries(problem_, problem_.query, arguments_.operands[problem_.query.position], head,
                  rows, list);
  }

  RunningRows running(std::int64_t state, std::int64_t row) const {
    const auto at = [&](WorkspaceLayout::Region region, std::int64_t columns) {
      return region.bytes_in(arguments_.workspace, state) + row * columns * products_.sum_bytes();
    };
    return {at(plan_.peaks_, 1), at(plan_.totals_, products_.in_whole_vectors(1)),
            at(plan_.outputs_, plan_.output_columns_), plan_.output_columns_};
  }

  void start(std::int64_t state) const {
    const RunningRows first = running(state, 0);
    const std::int64_t rows = block_.padded_rows();
    const auto no_peaks = [&]<typename Real>(Real* peaks) {
      std::fill_n(peaks, rows, -std::numeric_limits<Real>::infinity());
    };
    products_.format().sum == DType::Float64 ? no_peaks(static_cast<double*>(first.peaks))
                                             : no_peaks(static_cast<float*>(first.peaks));
    std::memset(first.totals, 0, rows * products_.in_whole_vectors(1) * products_.sum_bytes());
    std::memset(first.outputs, 0, rows * first.columns * products_.sum_bytes());
  }

  void attend_to(std::int64_t head, Range keys, RowTable queries, std::int64_t state) {
    std::array<std::int64_t, QueryBlock::kMostRows / kTileRows> seen;
    const std::int64_t strips = block_.padded_rows() / kTileRows;
    for (std::int64_t strip = 0; strip < strips; ++strip)
      seen[strip] = block_.keys_seen(strip * kTileRows, keys);
    const std::int64_t count = *std::max_element(seen.begin(), seen.begin() + strips);
    if (count == 0) return;

    const auto rows_of = [&](const AttentionProblem::Tensor& tensor, const auto& table) {
      const auto* data = static_cast<const std::byte*>(arguments_.operands[tensor.position]);
      return RowTable{data + offset_of_key(tensor, head, keys.begin), table.data()};
    };
    const Panels key_panels{own(plan_.keys_), products_.panel_bytes(problem_.features())};
    const Panels value_panels{own(plan_.values_), products_.panel_bytes(count)};
    products_.pack_transposed(rows_of(problem_.key, key_rows_), count, problem_.features(),
                              own(plan_.staging_), key_panels);
    products_.pack(rows_of(problem_.value, value_rows_), count, problem_.value_features(),
                   value_panels);

    std::byte* const scores = own(plan_.scores_);
    std::byte* const weights = own(plan_.weights_);
    for (std::int64_t strip = 0; strip < strips; ++strip) {
      const std::int64_t row = strip * kTileRows;
      if (seen[strip] == 0) continue;
      const std::int64_t padded = products_.in_whole_vectors(seen[strip]);
      const RunningRows so_far = running(state, row);
      multiplier_.multiply({queries.data, queries.offsets + row}, key_panels, problem_.features(),
                           padded, {scores, score_rows_.data()});
      plan_.weigh_(
          {block_.score_rows(row, keys.begin, seen[strip], padded, scores, plan_.score_stride_),
           so_far, weights},
          std::min(kTileRows, block_.rows() - row));
      multiplier_.multiply({weights, score_rows_.data()}, value_panels, seen[strip], so_far.columns,
                           {so_far.outputs, output_rows_.data(), /*accumulates=*/true});
    }
  }

  void finish(std::int64_t state) {
    auto* table = tables_.begin();
    const auto rows_of = [&](const std::optional<AttentionProblem::Tensor>& result) -> TensorRows {
      if (!result) return {};
      return {arguments_.results[result->position], block_.find_rows(*result, *table++)};
    };
    plan_.finish_(
        {running(state, 0), block_.dropout_p(), problem_.value_features(), rows_of(problem_.output),
         rows_of(problem_.remainder), rows_of(problem_.logsumexp), rows_of(problem_.peak)},
        block_.rows());
  }

  const AttentionForward& plan_;
  const kernels::Arguments& arguments_;
  std::int64_t index_;
  const AttentionProblem& problem_ = plan_.problem_;
  const StripProducts& products_ = plan_.products_;
  QueryBlock block_{problem_, arguments_};
  std::array<QueryBlock::Table, 4> tables_;
  std::array<std::int64_t, kMostKeys> key_rows_;
  std::array<std::int64_t, kMostKeys> value_rows_;
  std::array<std::int64_t, kTileRows> score_rows_ = spaced_rows<kTileRows>(plan_.score_stride_);
  std::array<std::int64_t, kTileRows> output_rows_ = spaced_rows<kTileRows>(plan_.output_columns_);
  StripMultiplier multiplier_{products_};
};

AttentionForward::AttentionForward(const AttentionProblem& problem, KernelCache& cache)
    : problem_(problem),
      products_(problem, cache),
      weigh_(problem, products_.format(), cache),
      finish_(problem, products_.format(), cache),
      output_columns_(products_.in_whole_vectors(problem.value_features())) {
  const std::int64_t features = problem.features() + problem.value_features();
  const std::int64_t heads = count_key_heads(problem);
  const std::int64_t rows = round_up(rows_of_head(problem), kTileRows);
  const std::int64_t width = products_.width();
  // The packed keys and values take a quarter of L2.
  const std::int64_t fitting =
      cache.processor().l2_bytes / 4 / (features * products_.panel_element_bytes());
  block_keys_ = std::min(std::clamp(fitting / width * width, width, kMostKeys),
                         round_up(problem.keys(), width));
  score_stride_ = block_keys_ + kLineFloats;

  if (rows <= kFewRows && heads * rows <= kFewRowsInAll) {
    parts_ = std::min(divide_up(causal_reach(problem, rows), block_keys_), kMostParts);
    if (parts_ > 1 || problem.sizes_vary) merge_.emplace(problem, products_.format(), cache);
  }
  const double packing = kElementCost * static_cast<double>(heads * problem.keys());
  workers_ =
      workers_for((count_scores(problem) + packing) * static_cast<double>(features), team_size());
  // Enough tasks for the workers to end together, but not so small that packing counts.
  constexpr std::int64_t kTasksEach = 4;
  const std::int64_t blocks_wanted = workers_ == 1 ? 1 : divide_up(kTasksEach * workers_, heads);
  block_rows_ = even_block(
      rows, std::clamp(rows / blocks_wanted, 2 * kFewRows, QueryBlock::kMostRows), kTileRows);
  row_blocks_ = divide_up(rows, block_rows_);
  workers_ = std::min(workers_, tasks());

  const auto add = [&](std::int64_t bytes) { return workspace_.add_bytes(bytes, workers_); };
  queries_ = add(products_.staging_bytes(block_rows_, problem.features()));
  staging_ = add(products_.staging_bytes(width, problem.features()));
  keys_ = add(products_.packed_bytes(problem.features(), block_keys_));
  values_ = add(products_.packed_bytes(block_keys_, problem.value_features()));
  scores_ = add(kTileRows * score_stride_ * products_.sum_bytes());
  weights_ = add(kTileRows * score_stride_ * products_.panel_element_bytes());
  const auto add_running = [&](std::int64_t columns) {
    return workspace_.add_bytes(block_rows_ * columns * products_.sum_bytes(),
                                parts_ > 1 ? tasks() : workers_);
  };
  peaks_ = add_running(1);
  totals_ = add_running(products_.in_whole_vectors(1));
  outputs_ = add_running(output_columns_);
}

void AttentionForward::run(const kernels::Arguments& arguments) const {
  std::atomic<std::int64_t> next = 0;
  parallel_ranges(workers_, [&](std::int64_t index, std::int64_t /*end*/) {
    Worker worker(*this, arguments, index);
    // The rows that complete a strip are multiplied, but never weighed.
    std::memset(weights_.bytes_in(arguments.workspace, index), 0, weights_.stride_bytes());
    for (std::int64_t task = next++; task < tasks(); task = next++) worker.run(task);
  });
  if (parts_ == 1) return;
  Worker worker(*this, arguments, 0);
  for (std::int64_t head = 0; head < count_key_heads(problem_); ++head) worker.merge_parts(head);
}

}  // namespace

kernels::CallRef plan_attention_forward(const AttentionProblem& problem, KernelCache& cache) {
  return std::make_shared<AttentionForward>(problem, cache);
}

}  // namespace weft::cpu
