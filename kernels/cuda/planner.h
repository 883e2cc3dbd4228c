#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "kernels/library_call.h"
#include "runtime/cuda/context.h"
#include "runtime/once_cache.h"

namespace weft::cuda {

// Chooses how one GPU runs each convolution and matmul, and remembers. Thread-safe.
class Planner {
 public:
  using Call = std::shared_ptr<const kernels::LibraryCall>;

  explicit Planner(Context& context) : context_(context) {}

  // Null when the libraries have nothing for the problem. With `tune`, the leading candidates are
  // timed; otherwise the libraries' heuristics decide.
  Call plan(const kernels::ConvolutionProblem& problem, bool tune);
  Call plan(const kernels::MatmulProblem& problem, bool tune);

 private:
  Call remembered(const std::string& problem, bool tune, const std::function<Call()>& choose);

  Context& context_;
  std::mutex choosing_;  // Timings need the GPU to themselves.
  OnceCache<std::string, Call> calls_{kernels::kRememberedPlans};
};

}  // namespace weft::cuda
