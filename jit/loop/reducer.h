// The arithmetic of one reduction: along a loop, across a vector's lanes, and across threads.
#pragma once

#include <optional>
#include <vector>

#include "jit/loop/builder.h"
#include "jit/loop/nest.h"

namespace weft::loop {

// Where a thread stands in its task. Threads with one `kept` share a reduction.
struct ThreadPosition {
  Id kept = 0;
  Id reduced = 0;
  int kept_threads = 1;
  int reduce_threads = 1;
  // Whether neighbouring threads differ in `reduced`, rather than in `kept`.
  bool rows = false;
};

class Reducer {
 public:
  using State = std::vector<Id>;

  // Declares a running state with nothing in it. With `masked`, lanes may skip elements.
  Reducer(Builder& builder, const Reduction& reduction, int lanes, bool masked);

  // Takes one element, or a whole state, in each lane whose mask is true.
  void add(const std::vector<Id>& operands, std::optional<Id> mask);

  State state() const;
  State merge(const State& a, const State& b) const;
  // One lane, from all.
  State merge_lanes(State state) const;
  // Gives each thread the same state: that of all the threads that share its reduction.
  // Without `for_all`, only the first of those gets it.
  State merge_threads(State state, const ThreadPosition& position, bool for_all) const;

 private:
  State accumulate(const State& state, Id element) const;
  State from_lane(State state, Opcode combine, int bits) const;
  State merge_in_warp(State state, int stride, int partners) const;
  State merge_warps(const State& state, const ThreadPosition& position, int stride, int partners,
                    bool for_all) const;
  Id integer(std::int64_t value) const { return builder_->literal(DType::Int32, value); }

  Builder* builder_;
  Reduction::Kind kind_;
  DType dtype_;
  std::vector<Id> variables_;
};

}  // namespace weft::loop
