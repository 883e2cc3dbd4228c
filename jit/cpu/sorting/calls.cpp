#include "jit/cpu/sorting/calls.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "jit/cpu/products/blocks.h"
#include "jit/cpu/sorting/keys.h"
#include "jit/cpu/sorting/ranking.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

// With `places` it ranks each line, and otherwise it finds the running best.
template <typename Key>
class LineCall final : public kernels::Call {
 public:
  LineCall(const kernels::Problem& problem, std::optional<Range> places)
      : from_(problem.operands[0]), to_(problem.results[0]), places_(places) {
    const bool descending = std::get<bool>(problem.attributes.back());
    order_ = {from_.dtype, descending, /*nan_is_lowest=*/!places && !descending};
    // An element takes about a cycle if few are chosen, and ten if all are.
    const std::int64_t chosen = places ? places->end : 0;
    const double cost = 32.0 * static_cast<double>(lines() * (length() + 10 * chosen));
    threads_ = workers_for(cost, team_size());
    workers_ = 2 * lines() > threads_ ? std::min(threads_, lines()) : 1;
    keys_ = workspace_.add_bytes(length() * std::int64_t{sizeof(Key)}, workers_);
    room_ =
        workspace_.add_bytes(places ? length() * std::int64_t{sizeof(std::uint64_t)} : 0, workers_);
  }

  std::string name() const override { return places_ ? "Highway's quicksort" : "a loop"; }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }

  void run(const kernels::Arguments& arguments) const override {
    parallel_ranges(workers_, [&](std::int64_t worker, std::int64_t end) {
      for (std::int64_t line = lines() * worker / workers_; line < lines() * end / workers_; ++line)
        run_line(arguments, worker, line);
    });
  }

 private:
  std::int64_t lines() const { return from_.shape[0] * from_.shape[2]; }
  std::int64_t length() const { return from_.shape[1]; }

  void run_line(const kernels::Arguments& arguments, std::int64_t worker, std::int64_t line) const {
    const auto start_in = [&](const kernels::Strided& tensor) {
      return line / tensor.shape[2] * tensor.strides[0] +
             line % tensor.shape[2] * tensor.strides[2];
    };
    const auto size = static_cast<std::size_t>(length());
    const std::span keys(reinterpret_cast<Key*>(keys_.bytes_in(arguments.workspace, worker)), size);
    make_keys(order_,
              static_cast<const std::byte*>(arguments.operands[0]) +
                  start_in(from_) * element_size(from_.dtype),
              from_.strides[1], keys);

    std::int64_t* to = static_cast<std::int64_t*>(arguments.results[0]) + start_in(to_);
    const std::int64_t stride = to_.strides[1];
    if (places_) {
      const std::span room(
          reinterpret_cast<std::uint64_t*>(room_.bytes_in(arguments.workspace, worker)), size);
      for (const std::uint64_t index :
           rank_keys<Key>(keys, *places_, room, workers_ == 1 ? threads_ : 1)) {
        *to = static_cast<std::int64_t>(index);
        to += stride;
      }
      return;
    }
    Key least = keys[0];
    std::int64_t best = 0;
    for (std::int64_t i = 0; i < std::ssize(keys); ++i) {
      best = keys[i] <= least ? i : best;
      least = std::min(least, keys[i]);
      to[i * stride] = best;
    }
  }

  kernels::Strided from_;
  kernels::Strided to_;
  std::optional<Range> places_;
  KeyOrder order_{};
  std::int64_t threads_;
  std::int64_t workers_;  // That share the lines. If it is 1, the threads share each line.
  WorkspaceLayout workspace_;
  WorkspaceLayout::Region keys_;
  WorkspaceLayout::Region room_;
};

kernels::CallRef plan_lines(const kernels::Problem& problem) {
  std::optional<Range> places;
  if (problem.op == "ranked_indices") {
    const auto first = std::get<std::int64_t>(problem.attributes[0]);
    places = {first, first + std::get<std::int64_t>(problem.attributes[1])};
  }
  if (element_size(problem.operands[0].dtype) == sizeof(std::uint64_t))
    return std::make_shared<LineCall<std::uint64_t>>(problem, places);
  return std::make_shared<LineCall<std::uint32_t>>(problem, places);
}

}  // namespace

void claim_sorting(kernels::Planner& planner) {
  using Order = kernels::Storage::Order;
  for (const char* op : {"ranked_indices", "running_best_indices"}) {
    planner.claim({.op = op,
                   .operands = {.order = Order::Any, .moving_start = true},
                   .results = {.order = Order::Any},
                   .candidates = [](const kernels::Problem& problem, bool /*tune*/) {
                     return std::vector<kernels::Candidate>{
                         {.name = "lines",
                          .plan = [problem] { return plan_lines(problem); },
                          .trusted = true}};
                   }});
  }
}

}  // namespace weft::cpu
