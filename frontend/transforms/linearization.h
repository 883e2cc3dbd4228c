// One call of a function, kept on the tape so that derivatives can be taken of it.
#pragma once

#include <weft/detail/tensor_tree.h>

#include <atomic>
#include <memory>
#include <span>

#include "autograd/capture.h"
#include "autograd/tape.h"

namespace weft::detail {

// Whether anyone could still ask for a gradient through `edges`: whether they lead to a leaf, or to
// an argument of a transformation that is in progress.
bool is_watched(std::span<const autograd::Edge> edges);

// A pullback brings in the tape of a call that has ended. That alone is no reason for the
// function's results to require a gradient.
void forget_unwatched_history(autograd::CapturedFunction& function);

class Linearization {
 public:
  // Calls `function` with gradients on, on tensors of its own with the values of `inputs`. `name`
  // is for errors.
  Linearization(const char* name, const TensorFunction& function, const Tensors& inputs);

  // What the function returned, with a history only if that is of use to the caller.
  const Tensors& values() const { return values_; }

  // For each argument, the product of `cotangents` with its Jacobian. There is one for each value,
  // and an undefined one counts as zeros. Only the `last` call may free what the tape has saved.
  Tensors pull(const Tensors& cotangents, bool last = false) const;

  // That of pull() itself, which is linear. So the result's pull() takes tangents of the arguments,
  // and gives those of the values.
  Linearization transposed() const;

 private:
  const char* name_;
  // How many calls of the function, or of its backward pass, are in progress.
  std::shared_ptr<std::atomic<int>> in_progress_ = std::make_shared<std::atomic<int>>(0);
  Tensors arguments_;
  Tensors outputs_;  // The values, always with their histories.
  Tensors values_;
  bool watched_ = false;
};

}  // namespace weft::detail
