#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "kernels/library_call.h"

namespace weft::cuda {

// One of the ways in which a library can run a problem.
struct Candidate {
  std::shared_ptr<const kernels::LibraryCall> call;
  // Whether the same operands always give the same bits.
  bool deterministic = true;
  // A cuDNN plan's place among the heuristics' suggestions.
  std::optional<std::size_t> suggestion;
};

}  // namespace weft::cuda
