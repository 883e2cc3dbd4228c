#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "kernels/cuda/candidate.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

struct OperandBytes {
  std::size_t a = 0;
  std::size_t b = 0;
  std::size_t out = 0;
};

// Times the candidates on scratch memory and returns the fastest, giving deterministic ones a head
// start. Nothing when there is no memory to spare, or when none of them runs.
std::optional<Candidate> fastest(Context& context, std::span<const Candidate> candidates,
                                 const OperandBytes& bytes);

}  // namespace weft::cuda
