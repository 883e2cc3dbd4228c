#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "jit/plan/frame.h"

namespace weft::cuda {

// Where a slice starts is a number that each run gives, yet most slices, such as the thirds of a
// joint projection, always start in the same place. So a library's call on one is captured until it
// is seen to move, and from then on is queued between graphs.
class MovingViews {
 public:
  // `plan` must outlive it.
  explicit MovingViews(const compiler::Plan& plan);

  // Notes a run. True if a view has moved for the first time, so that graphs may be out of date.
  bool observe(const compiler::Frame& frame);
  bool has_moved(std::size_t step) const { return moved_.contains(step); }

 private:
  const compiler::Plan& plan_;
  // By step: how far its operands were from the starts of their buffers, once that has been seen.
  std::map<std::size_t, std::vector<std::uint64_t>> watched_;
  std::set<std::size_t> moved_;
};

}  // namespace weft::cuda
