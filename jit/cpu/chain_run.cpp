#include "jit/cpu/chain_run.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "jit/cpu/block_run.h"
#include "runtime/base/arithmetic.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/memory/memory.h"

namespace weft::cpu {
namespace {

using compiler::kLongestChain;
using kernels::Band;

// How a chain is cut: into a share for each worker, and those into bands.
class BandSchedule {
 public:
  // What one link does for one band.
  struct Turn {
    Band held;               // The part of its result that its window has afterwards.
    std::int64_t fresh = 0;  // From here on, that has to be computed.
  };
  using Turns = std::array<Turn, kLongestChain>;

  explicit BandSchedule(std::span<const ChainLink> links) : links_(links) {
    std::int64_t handed_bytes = 0;
    std::int64_t most_bands = std::numeric_limits<std::int64_t>::max();
    for (std::size_t i = 0; i < links.size(); ++i) {
      const kernels::Banded::Form& form = forms_[i] = links[i].call->banded()->form();
      const std::optional<compiler::Feed>& feed = links[i].launch->feed;
      workers_ = std::min(workers_, form.workers);
      wanted_workers_ = std::max(wanted_workers_, form.workers);
      most_bands = std::min(most_bands, form.elements / form.shortest);
      handed_bytes += feed ? form.elements * feed->handed.element_bytes : 0;
    }
    // The rest of the cache is for weights. On Zen 5, half as much is as fast.
    const std::int64_t window_bytes = links[0].launch->feed.value().cache_bytes / 3;
    bands_ = std::max<std::int64_t>(
        std::min(divide_up(handed_bytes, window_bytes), most_bands) / workers_, 1);
    lay_out_windows();
  }

  std::int64_t workers() const { return workers_; }
  // In the memory of all windows.
  std::int64_t start_of_worker(std::int64_t worker) const { return worker * worker_bytes_; }
  // In that of a worker's.
  std::int64_t handed_offset(std::size_t link) const { return offsets_[2 * link]; }
  std::int64_t result_offset(std::size_t link) const { return offsets_[2 * link + 1]; }

  // Whether no thread is left idle, and the windows fit in so many bytes.
  bool is_feasible(std::int64_t bytes) const {
    return workers_ == std::min<std::int64_t>(wanted_workers_, team_size()) &&
           workers_ * worker_bytes_ <= bytes;
  }

  // Calls `visit(turns)` for each of the worker's bands of the last result. Going backwards through
  // the chain, each link computes what the next one reads and its own window does not hold yet.
  template <typename Visit>
  void for_each_band(std::int64_t worker, const Visit& visit) const {
    const kernels::Banded::Form& last = forms_[links_.size() - 1];
    const std::int64_t units = divide_up(last.elements, last.unit);
    const auto start = [&](std::int64_t band) {
      return std::min(last.elements, units * band / (workers_ * bands_) * last.unit);
    };
    Turns turns{};
    for (std::int64_t band = worker * bands_; band < (worker + 1) * bands_; ++band) {
      Band wanted{start(band), start(band + 1)};
      for (std::size_t i = links_.size(); i-- > 0;) {
        Turn& turn = turns[i];
        turn.fresh = turn.held.end;
        if (wanted.end <= std::max(wanted.begin, turn.held.end)) {
          wanted = {};
          continue;
        }
        const auto& [elements, unit, shortest, workers, reads_bands] = forms_[i];
        turn.held = {wanted.begin / unit * unit, std::min(elements, round_up(wanted.end, unit))};
        turn.fresh = std::max(turn.fresh, turn.held.begin);
        if (i > 0) wanted = links_[i].call->banded()->operand_band({turn.fresh, turn.held.end});
      }
      visit(turns);
    }
  }

 private:
  void lay_out_windows() {
    std::array<std::int64_t, kLongestChain> held{};
    std::array<std::int64_t, kLongestChain> fresh{};
    for (std::int64_t worker = 0; worker < workers_; ++worker) {
      for_each_band(worker, [&](const Turns& turns) {
        for (std::size_t i = 0; i < links_.size(); ++i) {
          held[i] = std::max(held[i], turns[i].held.end - turns[i].held.begin);
          fresh[i] = std::max(fresh[i], turns[i].held.end - turns[i].fresh);
        }
      });
    }
    const auto add = [&](std::int64_t bytes) {
      return std::exchange(worker_bytes_,
                           worker_bytes_ + round_up(bytes, std::int64_t{kBufferAlignment}));
    };
    for (std::size_t i = 0; i + 1 < links_.size(); ++i) {
      const compiler::CallLaunch& launch = *links_[i].launch;
      const bool stores_result =
          launch.epilogue &&
          !(launch.epilogue->consumed && links_[i].call->block_support().spares_result);
      offsets_[2 * i] = add(held[i] * launch.feed.value().handed.element_bytes);
      offsets_[2 * i + 1] =
          add(stores_result ? fresh[i] * launch.feed.value().result.element_bytes : 0);
    }
  }

  std::span<const ChainLink> links_;
  std::array<kernels::Banded::Form, kLongestChain> forms_;
  std::int64_t workers_ = team_size();
  std::int64_t wanted_workers_ = 1;
  std::int64_t bands_ = 1;  // Of a worker.
  std::array<std::int64_t, 2 * kLongestChain> offsets_{};
  std::int64_t worker_bytes_ = 0;
};

// The part of a tensor that a worker holds. Kernels find the tensor at an address that moves with
// it.
class Window {
 public:
  Window(std::int64_t element_bytes, std::uint64_t start)
      : bytes_(element_bytes), start_(start), origin_(start) {}

  // Where the tensor would start.
  std::uint64_t origin() const { return origin_; }

  // Makes the window start at `element`. It already holds `kept` elements from there on.
  void slide_to(std::int64_t element, std::int64_t kept) {
    std::memmove(std::bit_cast<void*>(start_),
                 std::bit_cast<void*>(kept > 0 ? origin_ + element * bytes_ : start_),
                 kept * bytes_);
    origin_ = start_ - element * bytes_;
  }

 private:
  std::int64_t bytes_;
  std::uint64_t start_;
  std::uint64_t origin_;
};

// One call of the chain, as one worker runs it.
class LinkRun {
 public:
  LinkRun(const ChainLink& link, const compiler::Frame& frame, std::int64_t worker,
          const BandSchedule& schedule, std::size_t position)
      : link_(link),
        worker_(worker),
        operands_{link.arguments.operands[0], link.arguments.operands[1]},
        result_(link.arguments.results[0]) {
    const std::optional<compiler::Feed>& feed = link.launch->feed;
    const std::optional<compiler::BlockLaunch>& epilogue = link.launch->epilogue;
    const std::uint64_t windows =
        feed ? frame.word(feed->windows) + schedule.start_of_worker(worker) : 0;
    if (feed)
      handed_.emplace(feed->handed.element_bytes, windows + schedule.handed_offset(position));
    if (!epilogue) return;
    if (feed)
      own_result_.emplace(feed->result.element_bytes, windows + schedule.result_offset(position));
    for (const compiler::Operand& argument : epilogue->kernel.instances[0].arguments) {
      if (feed && argument == feed->handed.block) handed_word_ = words_.size();
      if (feed && argument == feed->result.block) result_word_ = words_.size();
      words_.push_back(frame.word(argument));
    }
    epilogue_.emplace(*epilogue, frame, link.epilogue, std::span(words_.data(), words_.size()));
  }

  void run_turn(const BandSchedule::Turn& turn, const LinkRun* feeder) {
    if (turn.fresh == turn.held.end) return;
    if (feeder != nullptr)
      operands_[0] = std::bit_cast<const void*>(feeder->handed_.value().origin());
    if (handed_) {
      handed_->slide_to(turn.held.begin, turn.fresh - turn.held.begin);
      if (own_result_) {
        own_result_->slide_to(turn.fresh, 0);
        words_[handed_word_] = handed_->origin();
        words_[result_word_] = own_result_->origin();
      }
      result_ = std::bit_cast<void*>(own_result_.value_or(*handed_).origin());
    }
    kernels::Arguments arguments = link_.arguments;
    arguments.operands = operands_;
    arguments.results = {&result_, 1};
    arguments.blocks.epilogue = epilogue_ ? &*epilogue_ : nullptr;
    link_.call->banded()->run_band(arguments, {turn.fresh, turn.held.end}, worker_);
  }

 private:
  const ChainLink& link_;
  std::int64_t worker_;
  std::array<const void*, 2> operands_;
  void* result_;
  std::optional<Window> handed_;
  std::optional<Window> own_result_;  // If it is not what is handed on.
  boost::container::small_vector<std::uint64_t, 128> words_;
  std::size_t handed_word_ = 0;
  std::size_t result_word_ = 0;
  std::optional<BlockRun> epilogue_;
};

}  // namespace

bool try_run_together(std::span<const ChainLink> links, const compiler::Frame& frame,
                      const std::function<void()>& prepare) {
  const auto is_banded = [](const ChainLink& link) { return link.call->banded() != nullptr; };
  const auto follows = [](const ChainLink& link) {
    return link.call->banded()->form().reads_bands;
  };
  if (!std::ranges::all_of(links, is_banded) || !std::ranges::all_of(links.subspan(1), follows))
    return false;
  const BandSchedule schedule(links);
  if (!schedule.is_feasible(frame.sizing.value(links[0].launch->feed.value().windows_bytes)))
    return false;

  prepare();
  parallel_ranges(schedule.workers(), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t worker = begin; worker < end; ++worker) {
      std::array<std::optional<LinkRun>, kLongestChain> runs;
      for (std::size_t i = 0; i < links.size(); ++i)
        runs[i].emplace(links[i], frame, worker, schedule, i);
      schedule.for_each_band(worker, [&](const BandSchedule::Turns& turns) {
        for (std::size_t i = 0; i < links.size(); ++i)
          runs[i].value().run_turn(turns[i], i == 0 ? nullptr : &runs[i - 1].value());
      });
    }
  });
  return true;
}

}  // namespace weft::cpu
