// Which kernels may share a launch, and where in the program that launch then stands.
//
// An op's wave is the length of the longest chain of ops that wait for it. So no op waits for
// another of its own wave, and chains that are alike and end together, such as those that clip and
// update each parameter, have their steps in the same waves.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "jit/fusion/fused_program.h"

namespace weft::compiler {

class Waves {
 public:
  struct Op {
    Footprint footprint;
    // Whether the op may run later than the program has it.
    bool may_wait = false;
  };

  // Of ops in the program's order.
  explicit Waves(const std::vector<Op>& ops);

  // An op that cannot wait is in no wave, nor is any that it waits for.
  const std::vector<std::size_t>& members(std::size_t wave) const { return members_[wave]; }
  std::size_t count() const { return members_.size(); }

  // The ops in an order that they can run in, as runs: one op, or all of a wave's `bundled` ones.
  // An op is delayed only to be in a bundle, or to come after one.
  std::vector<std::vector<std::size_t>> order(const std::vector<bool>& bundled) const;

 private:
  std::vector<std::vector<std::size_t>> successors_;
  std::vector<std::optional<std::size_t>> wave_;
  std::vector<std::vector<std::size_t>> members_;
};

}  // namespace weft::compiler
