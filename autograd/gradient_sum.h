// The sum of the gradients that reach one value.
#pragma once

#include <cstdint>
#include <vector>

#include <span>
#include "autograd/tape.h"

namespace weft::autograd {

// The gradients of slices are kept as they are, and joined in one op. Padding each to the whole
// would make a loop over a tensor's rows quadratic.
class GradientSum {
 public:
  void add(Variable gradient);
  // `gradient` is that of the slice at `place`.
  void add(const SlicePlace& place, Variable gradient);
  // Absent if nothing was added.
  Variable take();

 private:
  struct Piece {
    SlicePlace place;
    Variable gradient;
  };

  void add_pieces();
  static Variable joined(std::span<const Piece> pieces, bool tiles);

  Variable sum_;
  std::vector<Piece> pieces_;
  std::int64_t elements_in_pieces_ = 0;
};

}  // namespace weft::autograd
