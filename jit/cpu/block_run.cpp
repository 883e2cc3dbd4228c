#include "jit/cpu/block_run.h"

#include <algorithm>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <boost/pfr/core.hpp>
#include <cstdlib>
#include <cstring>

#include "runtime/base/arithmetic.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

// The kernel goes down a few columns at a time. It comes back for the next ones before this many
// rows have pushed the first out of L1.
constexpr std::int64_t kMostRows = 48;
// Waking the pool costs about 2 us, the time one core needs for this many elements.
constexpr std::int64_t kTaskElements = 16'384;

}  // namespace

// Turns a call's rectangles into the kernel's, whose rows may have another length.
class BlockRun::Caller {
 public:
  Caller(const BlockRun& run, std::int64_t worker, const void* result)
      : run_(run), worker_(worker), words_(run.arguments_.begin(), run.arguments_.end()) {
    if (result != nullptr) words_[run.consumed_] = std::bit_cast<std::uint64_t>(result);
  }

  void run(const kernels::Rectangle& part) {
    const auto [first, rows, columns, stride] = part;
    const std::int64_t length = run_.row_length_;
    if (stride == length && length > 0 && columns <= length) return run_across(part, 1);
    if (rows == 1 || columns == stride) return run_consecutive(first, rows * columns);
    if (length == 0) return run_rows({first, rows, stride, 0, columns});
    if (stride % length == 0) return run_across(part, stride / length);
    for (std::int64_t row = 0; row < rows; ++row) run_consecutive(first + row * stride, columns);
  }

 private:
  // Each of the call's rows may span several of the kernel's.
  void run_across(const kernels::Rectangle& part, std::int64_t row_step) {
    const std::int64_t length = run_.row_length_;
    auto [row, column] = std::div(part.first, length);
    for (std::int64_t left = part.columns; left > 0; column = 0) {
      const std::int64_t count = std::min(left, length - column);
      run_rows({row++, part.rows, row_step, column, column + count});
      left -= count;
    }
  }

  void run_consecutive(std::int64_t first, std::int64_t count) {
    const std::int64_t length = run_.row_length_;
    if (length == 0) return run_rows({first, 1, 0, 0, count});
    auto [row, column] = std::div(first, length);
    if (column > 0) {
      const std::int64_t head = std::min(count, length - column);
      run_rows({row++, 1, 1, column, column + head});
      count -= head;
    }
    const auto [whole, tail] = std::div(count, length);
    run_rows({row, whole, 1, 0, length});
    if (tail > 0) run_rows({row + whole, 1, 1, 0, tail});
  }

  void run_rows(loop::BlockArguments block) {
    for (std::int64_t left = block.rows; left > 0; left -= block.rows) {
      block.rows = std::min(left, kMostRows);
      if (run_.has_sums) {
        block.slot = worker_ * run_.rounds_ +
                     block.first_row / compiler::BlockLaunch::kRoundRows % run_.rounds_;
      }
      // Word by word, as they were stored: a wider load would wait for those stores.
      boost::pfr::for_each_field(block,
                                 [&](std::int64_t word, std::size_t i) { words_[i] = word; });
      run_.function_(words_.data(), 0, 1);
      block.first_row += block.rows * block.row_step;
    }
  }

  const BlockRun& run_;
  std::int64_t worker_;
  boost::container::small_vector<std::uint64_t, 128> words_;
};

BlockRun::BlockRun(const compiler::BlockLaunch& launch, const compiler::Frame& frame,
                   KernelFunction function, std::span<const std::uint64_t> arguments)
    : function_(function),
      arguments_(arguments),
      elements_(static_cast<std::int64_t>(frame.word(launch.elements))),
      row_length_(launch.row_length ? static_cast<std::int64_t>(frame.word(*launch.row_length))
                                    : 0) {
  const std::size_t streams = std::min(kMostPrefetched, launch.prefetched.size());
  for (std::size_t i = 0; i < streams; ++i) {
    const auto& [tensor, element_bytes] = launch.prefetched[i];
    streams_[i] = {std::bit_cast<const void*>(frame.word(tensor)), element_bytes};
  }
  prefetched = std::span(streams_).first(streams);
  consumes = launch.consumed.has_value();
  consumed_ = launch.consumed.value_or(0);
  if (!launch.sums) return;
  const auto& [workers, rounds, arrays, bytes] = *launch.sums;
  has_sums = true;
  workers_ = workers;
  rounds_ = static_cast<std::int64_t>(frame.word(rounds));
  for (std::size_t i = 0; i < arrays.size(); ++i)
    std::memset(std::bit_cast<void*>(frame.word(arrays[i])), 0, frame.word(bytes[i]));
}

bool BlockRun::suits_as_epilogue(const kernels::BlockSupport& support) const {
  return support.epilogue &&
         (!has_sums || (support.summing_workers > 0 && support.summing_workers <= workers_));
}

void BlockRun::run_on(const void* result, const kernels::Rectangle& part,
                      std::int64_t worker) const {
  Caller(*this, worker, result).run(part);
}

void BlockRun::run_alone() const {
  const std::int64_t unit = row_length_ == 0 ? kTaskElements : row_length_;
  const std::int64_t units = divide_up(elements_, unit);
  const std::int64_t parts =
      std::clamp<std::int64_t>(elements_ / kTaskElements, 1, has_sums ? workers_ : team_size());
  const auto start = [&](std::int64_t part) {
    return std::min(elements_, units * part / parts * unit);
  };
  parallel_ranges(parts, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t part = begin; part < end; ++part)
      run({.first = start(part), .columns = start(part + 1) - start(part)}, part);
  });
}

}  // namespace weft::cpu
