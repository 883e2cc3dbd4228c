// A function's graph as the body of a loop.
#pragma once

#include <cstdint>
#include <span>

#include "autograd/capture.h"

namespace weft::autograd {

struct Looping {
  std::int64_t steps = 0;
  bool reverse = false;
  // The function takes this many carries and then slices of sequences. It gives the next carries,
  // and then what is to be stacked.
  std::size_t carries = 0;
  // The seeds of the random draws in it. Each step makes another of each.
  std::span<const Number> seeds;
};

// Records the loop over `arguments`, as one op. Needs an open scope.
ShortVector<Variable> apply_looped(CapturedFunction function, const Looping& looping,
                                   std::span<const Variable> arguments, Device device);

}  // namespace weft::autograd
