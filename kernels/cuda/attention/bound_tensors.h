#pragma once

#include <cstdint>
#include <optional>

#include "kernels/attention.h"
#include "kernels/cuda/device/calls/arguments.h"

namespace weft::cuda {

// The tensors of one run, as kernels are given them.
class BoundTensors {
 public:
  using Tensor = kernels::AttentionProblem::Tensor;

  BoundTensors(const kernels::AttentionProblem& problem, const kernels::Arguments& arguments)
      : problem_(problem), arguments_(arguments) {}

  args::Rows operand(const Tensor& tensor) const;
  args::Rows result(const Tensor& tensor) const;
  // One of the forward op's results, which are operands of the backward op.
  args::Rows saved(const Tensor& tensor) const;
  args::Rows saved(const std::optional<Tensor>& tensor) const;

  args::Scoring scoring() const;

 private:
  const kernels::AttentionProblem& problem_;
  const kernels::Arguments& arguments_;
};

// No query sees a key from this one on.
std::int64_t visible_keys(const kernels::AttentionProblem& problem);

// Whether its rows are whole vectors of kAttentionAlignment bytes, and aligned as those.
bool has_aligned_rows(const kernels::AttentionProblem::Tensor& tensor);

}  // namespace weft::cuda
