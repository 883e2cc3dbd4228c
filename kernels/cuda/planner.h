#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "kernels/library_call.h"
#include "runtime/base/once_cache.h"
#include "runtime/cache/entry.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// Chooses how one GPU runs each convolution and matmul, and remembers. Thread-safe.
class Planner {
 public:
  using Call = std::shared_ptr<const kernels::LibraryCall>;

  explicit Planner(Context& context) : context_(context) {}

  // What a choice depends on, beside its problem.
  cache::Fields environment() const;

  // Null when the libraries have nothing for the problem. With `tune`, the leading candidates are
  // timed, unless the disk cache knows the outcome; otherwise the libraries' heuristics decide.
  Call plan(const kernels::ConvolutionProblem& problem, bool tune);
  Call plan(const kernels::MatmulProblem& problem, bool tune);

 private:
  struct Contest;

  Call remembered(const std::string& problem, bool tune, const Contest& contest);
  Call tuned(const std::string& problem, const Contest& contest);

  Context& context_;
  std::mutex choosing_;  // Timings need the GPU to themselves.
  OnceCache<std::string, Call> calls_{kernels::kRememberedPlans};
};

}  // namespace weft::cuda
