#pragma once

#include <memory>

#include "kernels/library_call.h"

namespace weft::cuda {

// One of the ways in which a library can run a problem.
struct Candidate {
  std::shared_ptr<const kernels::LibraryCall> call;
  // Whether the same operands always give the same bits.
  bool deterministic = true;
};

}  // namespace weft::cuda
