// How a trace takes back what a body did after an op that turns out to have failed.
#pragma once

#include <cstdint>

namespace weft::trace {

// The number of ops that a trace had recorded at some moment. An op's time is that before it.
using Time = std::int64_t;

// A log of the changes that are made, while ops wait to run, to state that a recording knows
// nothing of: which tensor a handle has, a tensor's history, the random generator.
class Journal {
 public:
  virtual ~Journal() = default;

  // Takes back the changes made after the op at `time` was recorded, the latest first. It allocates
  // only to revive a pending value.
  virtual void undo(Time time) = 0;
  // Forgets changes to what no longer exists, so that the old values are not computed or kept.
  virtual void drop_unreachable() noexcept = 0;
  // After a program has run: forgets all but the changes that depend on ops which still wait.
  virtual void drop_settled() noexcept = 0;
  // At the end of the outermost scope.
  virtual void clear() noexcept = 0;
};

}  // namespace weft::trace
