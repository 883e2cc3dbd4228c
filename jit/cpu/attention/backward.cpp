// A task takes one block of a head's keys through all its queries, and computes their weights
// again. So it owns those keys' and values' gradients. It adds to the queries' after the task of
// the block before it has, which keeps the order of those sums at any number of threads.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>

#include "jit/cpu/attention/calls.h"
#include "jit/cpu/attention/query_block.h"
#include "jit/cpu/attention/row_routines.h"
#include "jit/cpu/attention/strip_products.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

class AttentionBackward final : public kernels::Call {
 public:
  AttentionBackward(const kernels::AttentionProblem& problem, KernelCache& cache);

  std::string name() const override { return "generated attention"; }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }
  void run(const kernels::Arguments& arguments) const override;

 private:
  class Worker;
  using Region = WorkspaceLayout::Region;

  static constexpr std::int64_t kMostKeys = 256;

  // What the key's gradient and the value's each need. It is the transpose of `factors`, which are
  // the scores' gradients or the weights, times the queries or the output's gradient.
  struct Side {
    std::int64_t features;
    Region staged;      // Those rows as a left operand,
    Region packed;      // and as a right one.
    Region transposed;  // The keys or the values, packed.
    Region products;    // Of one strip with those.
    Region strip;       // Its factors, before they are paired.
    Region factors;
    Region sums;
  };

  std::int64_t tasks() const { return count_key_heads(problem_) * key_blocks_; }
  Range keys_of(std::int64_t task) const {
    return Range{0, problem_.keys()}.block(task / count_key_heads(problem_) * block_keys_,
                                           block_keys_);
  }
  bool pairs() const { return products_.format().step > 1; }
  bool rounds() const { return products_.format().sum != problem_.dtype(); }

  kernels::AttentionProblem problem_;
  StripProducts products_;
  RowRoutine<MeanRows> find_means_;
  RowRoutine<UnweighRows> unweigh_;
  RowRoutine<StoreRows> store_;
  std::int64_t block_rows_;
  std::int64_t block_keys_;
  std::int64_t key_blocks_;
  std::int64_t stride_;  // Of all that has an element for each score.
  std::int64_t workers_;

  WorkspaceLayout workspace_;
  std::array<Side, 2> sides_;
  Region staging_;
  Region keys_;
  Region means_;
  Region discarded_;   // The gradients of rows that only complete a strip.
  Region query_sums_;  // Before they are rounded.
  Region progress_;    // For each task, the row before which it has added all.
};

class AttentionBackward::Worker {
 public:
  Worker(const AttentionBackward& plan, const kernels::Arguments& arguments, std::int64_t index)
      : plan_(plan), arguments_(arguments), index_(index) {}

  // The first keys come first: others wait for them, and under a causal mask they take longest.
  void run(std::int64_t task) {
    const std::int64_t heads = count_key_heads(problem_);
    head_ = task % heads;
    keys_ = plan_.keys_of(task);
    is_packed_ = false;
    for (const Side& side : plan_.sides_) {
      std::memset(own(side.sums), 0, round_up(keys_.size(), kTileRows) * sum_row_bytes(side));
    }

    const Range rows{0, rows_of_head(problem_)};
    for (std::int64_t row = 0; row < rows.end; row += plan_.block_rows_) {
      const Range block = rows.block(row, plan_.block_rows_);
      const std::int64_t reach = causal_reach(problem_, block.end);
      if (reach <= keys_.begin) continue;
      while (task >= heads && progress(task - heads).load(std::memory_order_acquire) < block.end)
        std::this_thread::yield();
      const std::int64_t features = 2 * problem_.features() + problem_.value_features();
      multiplier_.fetch_during(
          block.size() / kTileRows * keys_.size() * features, [&](Prefetches& list) {
            if (block.end < rows.end)
              return fetch(head_, rows.block(block.end, plan_.block_rows_), list);
            fetch_after(task, list);
          });
      add_rows(block, /*is_last=*/reach <= keys_.end);
      progress(task).store(block.end, std::memory_order_release);
    }
    store(plan_.sides_[0], problem_.key_gradient);
    store(plan_.sides_[1], problem_.value_gradient);
  }

 private:
  using Tensor = kernels::AttentionProblem::Tensor;

  std::byte* own(Region region) const { return region.bytes_in(arguments_.workspace, index_); }

  std::atomic_ref<std::int64_t> progress(std::int64_t task) const {
    return std::atomic_ref(
        reinterpret_cast<std::int64_t*>(plan_.progress_.bytes_in(arguments_.workspace))[task]);
  }

  std::int64_t sum_row_bytes(const Side& side) const {
    return products_.in_whole_vectors(side.features) * products_.sum_bytes();
  }

  Panels transposed(const Side& side) const {
    return {own(side.transposed), products_.panel_bytes(side.features)};
  }
  Panels key_panels() const { return {own(plan_.keys_), products_.panel_bytes(plan_.block_keys_)}; }
  // From `row` on, which is the first of a strip.
  Panels packed_rows(const Side& side, std::int64_t row) const {
    return {own(side.packed) + products_.panel_bytes(row),
            products_.panel_bytes(plan_.block_rows_)};
  }
  std::byte* factors(const Side& side, std::int64_t row) const {
    return own(side.factors) + row * plan_.stride_ * products_.panel_element_bytes();
  }

  void fetch(std::int64_t head, Range rows, Prefetches& list) const {
    for (const Tensor* tensor : {&problem_.query, &problem_.output_gradient, &problem_.output})
      fetch_queries(problem_, *tensor, arguments_.operands[tensor->position], head, rows, list);
    const Tensor& last = problem_.remainder ? *problem_.remainder : problem_.query_gradient;
    const void* data =
        problem_.remainder ? arguments_.operands[last.position] : arguments_.results[last.position];
    fetch_queries(problem_, last, data, head, rows, list);
  }

  // What a task ends with, and the start of the one that this worker is likely to get next.
  void fetch_after(std::int64_t task, Prefetches& list) const {
    for (const Tensor* tensor : {&problem_.key_gradient, &problem_.value_gradient})
      fetch_keys(*tensor, arguments_.results[tensor->position], head_, keys_, list);
    const std::int64_t next = task + plan_.workers_;
    if (next >= plan_.tasks()) return;
    const std::int64_t head = next % count_key_heads(problem_);
    const Range keys = plan_.keys_of(next);
    for (const Tensor* tensor : {&problem_.key, &problem_.value})
      fetch_keys(*tensor, arguments_.operands[tensor->position], head, keys, list);
    const Range rows{problem_.is_causal ? keys.begin * problem_.group() : 0,
                     rows_of_head(problem_)};
    if (!rows.empty()) fetch(head, rows.block(rows.begin, plan_.block_rows_), list);
  }

  void pack_keys() {
    std::array<std::int64_t, kMostKeys> table;
    const auto rows_of = [&](const Tensor& tensor) {
      for (std::int64_t key = 0; key < keys_.size(); ++key) table[key] = key * tensor.strides[2];
      const auto* data = static_cast<const std::byte*>(arguments_.operands[tensor.position]);
      return RowTable{data + offset_of_key(tensor, head_, keys_.begin), table.data()};
    };
    const RowTable keys = rows_of(problem_.key);
    products_.pack(keys, keys_.size(), problem_.features(), key_panels());
    products_.pack_transposed(keys, keys_.size(), problem_.features(), own(plan_.staging_),
                              transposed(plan_.sides_[0]));
    products_.pack_transposed(rows_of(problem_.value), keys_.size(), problem_.value_features(),
                              own(plan_.staging_), transposed(plan_.sides_[1]));
    is_packed_ = true;
  }

  // `is_last` if no later block of keys has a part in these queries' gradients.
  void add_rows(Range rows, bool is_last) {
    block_.select(head_, rows);
    const std::span seen = std::span(seen_).first(block_.padded_rows() / kTileRows);
    for (std::size_t strip = 0; strip < seen.size(); ++strip)
      seen[strip] = block_.keys_seen(static_cast<std::int64_t>(strip) * kTileRows, keys_);
    const bool sees_any = std::ranges::max(seen) > 0;
    if (sees_any) read_rows();

    StripSums sums = find_query_sums(rows, is_last);
    // Up to here, every strip has factors, if only zeros.
    std::int64_t covered = 0;
    for (std::int64_t strip = 0; strip < std::ssize(seen); ++strip) {
      const std::int64_t row = strip * kTileRows;
      for (; covered < seen[strip]; covered += kTileRows) first_rows_[covered / kTileRows] = row;
      const std::byte* of_scores = find_factors(row, seen[strip], covered);
      if (seen[strip] > 0 || !sums.accumulates || sums.rounded != nullptr) {
        multiplier_.multiply({of_scores, strip_rows_.data()}, key_panels(), seen[strip],
                             problem_.features(), sums);
      }
      sums.rows += kTileRows;
      sums.rounded_rows += kTileRows;
    }
    for (const Side& side : plan_.sides_) add_to_sums(side, covered);
  }

  // Makes the block's queries and the output's gradient ready for their products.
  void read_rows() {
    if (!is_packed_) pack_keys();
    auto* table = tables_.begin();
    const auto rows_of = [&](const std::optional<Tensor>& operand) -> TensorRows {
      if (!operand) return {};
      return {arguments_.operands[operand->position], block_.find_rows(*operand, *table++)};
    };
    const std::array given{block_.rows_of(problem_.query, *table++),
                           block_.rows_of(problem_.output_gradient, *table++)};
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Side& side = plan_.sides_[i];
      products_.pack(given[i], block_.rows(), side.features, packed_rows(side, 0));
      left_operands_[i] = products_.stage(given[i], block_.padded_rows(), side.features,
                                          own(side.staged), table++->data());
    }
    logsumexp_ = rows_of(problem_.logsumexp);
    peak_ = problem_.peak ? rows_of(problem_.peak) : logsumexp_;
    plan_.find_means_({rows_of(problem_.output),
                       rows_of(problem_.remainder),
                       {given[1].data, given[1].offsets},
                       problem_.value_features(),
                       own(plan_.means_)},
                      block_.padded_rows());
  }

  StripSums find_query_sums(Range rows, bool is_last) {
    void* const result = arguments_.results[problem_.query_gradient.position];
    const auto discard_padding = [&](QueryBlock::Table& table, const void* base, DType dtype) {
      std::fill(table.begin() + block_.rows(), table.begin() + block_.padded_rows(),
                offset_to(base, own(plan_.discarded_), bytes_of(dtype)));
      return table.data();
    };
    block_.find_rows(problem_.query_gradient, result_rows_);
    const std::int64_t* result_rows = discard_padding(result_rows_, result, problem_.dtype());
    const bool accumulates = keys_.begin > 0;
    if (!plan_.rounds()) return {result, result_rows, accumulates, nullptr, result_rows};

    void* const sums = plan_.query_sums_.in(arguments_.workspace);
    for (std::int64_t row = 0; row < rows.size(); ++row)
      sum_rows_[row] = (head_ * rows_of_head(problem_) + rows.begin + row) * problem_.features();
    return {sums, discard_padding(sum_rows_, sums, products_.format().sum), accumulates,
            is_last ? result : nullptr, result_rows};
  }

  // Gives a strip both its factors for `covered` keys, and returns the rows of the first.
  const std::byte* find_factors(std::int64_t row, std::int64_t seen, std::int64_t covered) {
    std::array<std::byte*, 2> rows;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Side& side = plan_.sides_[i];
      rows[i] = plan_.pairs() ? own(side.strip) : factors(side, row);
      if (seen == 0) continue;
      multiplier_.multiply({left_operands_[i].data, left_operands_[i].offsets + row},
                           transposed(side), side.features, products_.in_whole_vectors(seen),
                           {own(side.products), strip_rows_.data()});
    }
    if (covered == 0) return rows[0];
    plan_.unweigh_({block_.score_rows(row, keys_.begin, seen, covered,
                                      own(plan_.sides_[0].products), plan_.stride_),
                    {logsumexp_.data, logsumexp_.rows + row},
                    {peak_.data, peak_.rows + row},
                    own(plan_.means_) + row * products_.sum_bytes(),
                    own(plan_.sides_[1].products),
                    rows[1],
                    rows[0]},
                   kTileRows);
    for (std::size_t i = 0; i < rows.size() && plan_.pairs(); ++i) {
      interleave_rows({rows[i], strip_rows_.data()}, covered, kTileRows,
                      factors(plan_.sides_[i], row), plan_.stride_ * kFloatBytes);
    }
    return rows[0];
  }

  void add_to_sums(const Side& side, std::int64_t keys) {
    const std::int64_t columns = products_.in_whole_vectors(side.features);
    const std::array rows = spaced_rows<kTileRows>(columns);
    const std::int64_t step = products_.format().step;
    for (std::int64_t key = 0; key < keys; key += kTileRows) {
      const std::int64_t row = first_rows_[key / kTileRows];
      multiplier_.multiply_transposed(
          factors(side, row) + key * step * products_.panel_element_bytes(), plan_.stride_ * step,
          packed_rows(side, row), block_.rows() - row, columns,
          {own(side.sums) + key * sum_row_bytes(side), rows.data(), /*accumulates=*/true});
    }
  }

  void store(const Side& side, const Tensor& result) const {
    auto* data = static_cast<std::byte*>(arguments_.results[result.position]);
    plan_.store_({own(side.sums), products_.in_whole_vectors(side.features), side.features,
                  data + offset_of_key(result, head_, keys_.begin), result.strides[2]},
                 keys_.size());
  }

  const AttentionBackward& plan_;
  const kernels::Arguments& arguments_;
  std::int64_t index_;
  const kernels::AttentionProblem& problem_ = plan_.problem_;
  const StripProducts& products_ = plan_.products_;
  std::array<std::int64_t, kTileRows> strip_rows_ = spaced_rows<kTileRows>(plan_.stride_);
  StripMultiplier multiplier_{products_};

  // The task.
  std::int64_t head_ = 0;
  Range keys_;
  bool is_packed_ = false;

  // Its current block of queries.
  QueryBlock block_{problem_, arguments_};
  std::array<QueryBlock::Table, 8> tables_;
  QueryBlock::Table result_rows_;
  QueryBlock::Table sum_rows_;
  std::array<RowTable, 2> left_operands_{};
  TensorRows logsumexp_{};
  TensorRows peak_{};
  std::array<std::int64_t, QueryBlock::kMostRows / kTileRows> seen_;  // By strip.
  // For each kTileRows keys, the first row that has factors for them.
  std::array<std::int64_t, kMostKeys / kTileRows + 1> first_rows_;
};

AttentionBackward::AttentionBackward(const kernels::AttentionProblem& problem, KernelCache& cache)
    : problem_(problem),
      products_(problem, cache),
      find_means_(problem, products_.format(), cache),
      unweigh_(problem, products_.format(), cache),
      store_(problem, products_.format(), cache),
      sides_{Side{problem.features()}, Side{problem.value_features()}} {
  const std::int64_t features = problem.features() + problem.value_features();
  const std::int64_t width = products_.width();
  const std::int64_t element_bytes = products_.panel_element_bytes();
  const std::int64_t sum_bytes = products_.sum_bytes();
  // A panel of the block's rows takes half of L1, and all that grows with the keys half of L2.
  const std::int64_t rows_fitting = cache.processor().l1_bytes / 2 / (width * element_bytes);
  block_rows_ =
      even_block(rows_of_head(problem), std::min(rows_fitting, QueryBlock::kMostRows), kTileRows);
  const std::int64_t key_bytes =
      (features + problem.features() + 2 * block_rows_) * element_bytes + features * sum_bytes;
  const std::int64_t keys_fitting = cache.processor().l2_bytes / 2 / key_bytes;
  block_keys_ = even_block(problem.keys(), std::min(keys_fitting, kMostKeys), width);
  key_blocks_ = divide_up(problem.keys(), block_keys_);
  // An odd number of lines, so that a column is spread over all sets of the cache.
  stride_ = round_up(block_keys_, 2 * kLineFloats) + kLineFloats;
  workers_ = workers_for(count_scores(problem) * 2.5 * static_cast<double>(features),
                         std::min<std::int64_t>(team_size(), tasks()));

  const auto add = [&](std::int64_t bytes) { return workspace_.add_bytes(bytes, workers_); };
  products_.prepare(problem.features());
  for (Side& side : sides_) {
    const std::int64_t columns = products_.in_whole_vectors(side.features);
    products_.prepare(columns, /*a_transposed=*/true);
    side.staged = add(products_.staging_bytes(block_rows_, side.features));
    side.packed = add(products_.packed_bytes(block_rows_, side.features));
    side.transposed = add(products_.packed_bytes(side.features, block_keys_));
    side.products = add(kTileRows * stride_ * sum_bytes);
    side.strip = add(pairs() ? kTileRows * stride_ * element_bytes : 0);
    side.factors = add(block_rows_ * stride_ * element_bytes);
    side.sums = add(round_up(block_keys_, kTileRows) * columns * sum_bytes);
  }
  staging_ =
      add(products_.staging_bytes(width, std::max(problem.features(), problem.value_features())));
  keys_ = add(products_.packed_bytes(block_keys_, problem.features()));
  means_ = add(block_rows_ * sum_bytes);
  discarded_ = add(problem.features() * sum_bytes);
  const bool keeps_sums = rounds() && key_blocks_ > 1;
  query_sums_ = workspace_.add(keeps_sums ? problem.query.shape.numel() : 0);
  progress_ = workspace_.add_bytes(tasks() * bytes_of(DType::Int64));
}

void AttentionBackward::run(const kernels::Arguments& arguments) const {
  std::memset(progress_.bytes_in(arguments.workspace), 0, progress_.stride_bytes());
  // Tasks start in their order, so the one that a task waits for has always started.
  std::atomic<std::int64_t> next = 0;
  parallel_ranges(workers_, [&](std::int64_t index, std::int64_t /*end*/) {
    Worker worker(*this, arguments, index);
    for (std::int64_t task = next++; task < tasks(); task = next++) worker.run(task);
  });
}

}  // namespace

kernels::CallRef plan_attention_backward(const kernels::AttentionProblem& problem,
                                         KernelCache& cache) {
  return std::make_shared<AttentionBackward>(problem, cache);
}

}  // namespace weft::cpu
