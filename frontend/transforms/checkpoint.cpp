#include <weft/checkpoint.h>
#include <weft/guards.h>
#include <weft/ops.h>

#include <memory>
#include <vector>

#include "autograd/saved_values.h"
#include "frontend/tensor/random_state.h"
#include "frontend/tensor/tensor_impl.h"

namespace weft::detail {

void run_checkpointed(const std::function<void()>& first, std::function<void()> again) {
  if (!is_grad_enabled()) return first();
  const auto draws = std::make_shared<std::vector<dispatch::RandomDraw>>();
  DrawReplay log(*draws);
  autograd::Recomputation::run(first, [again = std::move(again), draws, cast = autocast_dtype()] {
    DrawReplay replay(*draws);
    const GradModeGuard grad_mode(true);
    const AutocastGuard autocast(cast);
    again();
  });
}

Tensor snapshot(const Tensor& tensor) {
  return tensor.defined() ? make_tensor(read(tensor, "checkpoint")) : tensor;
}

Tensor disguise(const Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  autograd::Variable copy = read(tensor, "checkpoint");
  // Within one program the compiler would merge the second run with the first, and so keep the
  // first's values after all. It cannot know that a run-time number is 1. A captured graph is
  // differentiated as it stands, and there the product would cut the history.
  if (current_trace().open() && !current_trace().capturing()) {
    const NoGradGuard no_grad;
    const Scalar one = tensor.dtype() == DType::Bool ? Scalar(true) : Scalar(1);
    copy.value = read(tensor * one, "checkpoint").value;
  }
  return make_tensor(std::move(copy));
}

}  // namespace weft::detail
