#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <string>
#include <utility>

#include "kernels/cuda/call_kernels.h"
#include "kernels/cuda/lines.h"
#include "runtime/base/arithmetic.h"

namespace weft::cuda {
namespace {

using args::Ranking;

// Each round of a tournament then drops at least 7 entries in 8.
constexpr std::int64_t kMostKeptOfChunk = Ranking::kChunk / 8;
// Each block of a radix sort reads the counts of all the others in its line.
constexpr std::int64_t kMostBlocksInLine = 256;

class RankingCall final : public kernels::Call {
 public:
  RankingCall(Context& context, const kernels::Problem& problem)
      : input_(problem.operands[0]), result_(problem.results[0]) {
    given_ = {.lines = input_.shape[0] * input_.shape[2],
              .inner = input_.shape[2],
              .descending = std::get<bool>(problem.attributes[2]) ? 1 : 0,
              .first = std::get<std::int64_t>(problem.attributes[0]),
              .count = std::get<std::int64_t>(problem.attributes[1]),
              .entries = input_.shape[1]};
    const CallSource source("ranking.cu", input_.dtype);
    std::int64_t held = given_.entries;  // Of each line, between two kernels.
    if (given_.entries <= Ranking::kChunk || kept() <= kMostKeptOfChunk) {
      sort_chunks_ = source.kernel(context, "sort_chunks");
      held = held <= Ranking::kChunk ? 0 : divide_up(held, Ranking::kChunk) * kept();
    } else {
      count_digits_ = source.kernel(context, "count_digits");
      move_by_digit_ = source.kernel(context, "move_by_digit");
      const std::int64_t wanted = divide_up(4 * context.multiprocessors(), given_.lines);
      given_.range =
          round_up(std::max<std::int64_t>(Ranking::kChunk,
                                          divide_up(held, std::min(wanted, kMostBlocksInLine))),
                   Ranking::kThreads);
      given_.blocks_in_line = divide_up(held, given_.range);
      layout_.add(given_.lines * given_.blocks_in_line * Ranking::kDigits, DType::Int32);
    }
    const DType key = element_size(input_.dtype) == 8 ? DType::Int64 : DType::Int32;
    for (Ranking::Entries& buffer : buffers_) {
      buffer.keys = layout_.add(given_.lines * held, key);
      buffer.indices = layout_.add(given_.lines * held, DType::Int32);
    }
  }

  std::string name() const override { return sort_chunks_ ? "sorted chunks" : "radix sort"; }
  std::size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(const kernels::Arguments& arguments) const override {
    Ranking pass = given_;
    pass.input = lines_of(input_, arguments.operands[0]);
    pass.result = lines_of(result_, arguments.results[0]);
    sort_chunks_ ? run_tournament(pass, arguments) : run_radix_sort(pass, arguments);
  }

 private:
  std::int64_t kept() const { return given_.first + given_.count; }

  // Each pass reads what the one before it wrote, and the last one writes the result.
  void turn_buffers(Ranking& pass, int number, bool is_last, const void* workspace) const {
    const auto [keys, indices] = buffers_[number % 2];
    const args::Address start = device_address(workspace);
    pass.from = std::exchange(
        pass.to, is_last ? Ranking::Entries{} : Ranking::Entries{start + keys, start + indices});
  }

  void run_tournament(Ranking pass, const kernels::Arguments& arguments) const {
    for (int round = 0;; ++round) {
      const std::int64_t chunks = divide_up(pass.entries, Ranking::kChunk);
      const std::int64_t longest = std::min<std::int64_t>(pass.entries, Ranking::kChunk);
      pass.chunk_bits = std::bit_width(static_cast<unsigned>(longest - 1));
      turn_buffers(pass, round, chunks == 1, arguments.workspace);
      const std::int64_t slots = pass.lines * chunks << pass.chunk_bits;
      launch_with({sort_chunks_, divide_up(slots, Ranking::kChunk), Ranking::kThreads}, pass,
                  arguments);
      if (chunks == 1) return;
      pass.entries = chunks * kept();
    }
  }

  void run_radix_sort(Ranking pass, const kernels::Arguments& arguments) const {
    pass.counts = device_address(arguments.workspace);
    const auto bytes = static_cast<int>(element_size(input_.dtype));
    for (int byte = 0; byte < bytes; ++byte) {
      pass.shift = std::int64_t{8} * byte;
      turn_buffers(pass, byte, byte + 1 == bytes, arguments.workspace);
      for (CUfunction kernel : {count_digits_, move_by_digit_}) {
        launch_with({kernel, pass.lines * pass.blocks_in_line, Ranking::kThreads}, pass, arguments);
      }
    }
  }

  kernels::Strided input_;
  kernels::Strided result_;
  Ranking given_{};
  CUfunction sort_chunks_ = nullptr;
  CUfunction count_digits_ = nullptr;
  CUfunction move_by_digit_ = nullptr;
  WorkspaceLayout layout_;                     // A radix sort's counts come first.
  std::array<Ranking::Entries, 2> buffers_{};  // Offsets into it.
};

}  // namespace

kernels::CallRef plan_ranking(Context& context, const kernels::Problem& problem) {
  if (!std::in_range<std::uint32_t>(problem.operands[0].shape[1])) return nullptr;
  return std::make_shared<RankingCall>(context, problem);
}

}  // namespace weft::cuda
