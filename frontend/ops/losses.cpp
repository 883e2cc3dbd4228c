#include <weft/losses.h>

#include <initializer_list>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "frontend/ops/record.h"
#include "frontend/tensor/checks.h"
#include "frontend/tensor/promotion.h"
#include "runtime/base/check.h"
#include "runtime/base/fork.h"
#include "runtime/base/log.h"

namespace weft {
namespace {

using ops::autocast_up;
using ops::record_with_optional;

std::string name_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::None: return "none";
    case Reduction::Sum: return "sum";
    case Reduction::BatchMean: return "batchmean";
    default: return "mean";
  }
}

// Whether the process has yet to warn about this loss with operands of these ranks. Other sizes,
// such as those of an epoch's last batch, are the same mistake.
bool is_first_warning(std::string_view loss, std::int64_t input_rank = 0,
                      std::int64_t target_rank = 0) {
  struct Warned {
    ForkSafeMutex mutex;
    std::set<std::tuple<std::string_view, std::int64_t, std::int64_t>> cases;
  };
  // Never destroyed: the destructor of a user's static may still compute a loss.
  static auto* const warned = new Warned;
  const std::scoped_lock lock(warned->mutex);
  return warned->cases.emplace(loss, input_rank, target_rank).second;
}

// A loss on promoted elements. The last of `more` may be undefined tensors, which are left out.
template <ir::OpName Name>
Tensor elementwise_loss(const Tensor& input, const Tensor& target, Reduction reduction,
                        std::initializer_list<dispatch::Operand> more = {},
                        ir::Attributes attributes = {}) {
  const Tensor x = autocast_up(input);
  const Tensor y = autocast_up(target);
  std::vector<dispatch::Operand> operands{x, y};
  for (const dispatch::Operand& operand : more) {
    if (operand.tensor == nullptr || operand.tensor->defined()) operands.push_back(operand);
  }
  attributes.insert(attributes.begin(), {ops::result_type(x, y), name_of(reduction)});
  return dispatch::apply(ir::table_op<Name>(), operands, attributes);
}

// The same, for a loss on differences, where a broadcast is nearly always a mistake.
template <ir::OpName Name>
Tensor regression_loss(const Tensor& input, const Tensor& target, Reduction reduction,
                       std::initializer_list<dispatch::Operand> more = {}) {
  Tensor loss = elementwise_loss<Name>(input, target, reduction, more);
  if (input.shape() != target.shape() && is_first_warning(Name.text, input.dim(), target.dim())) {
    log_warning(format_text(
        "{}: the target's size {} is different to the input's size {}. This will likely lead to "
        "incorrect results due to broadcasting; give them the same size",
        Name.text, target.shape(), input.shape()));
  }
  return loss;
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return regression_loss<"mse_loss">(input, target, options.reduction);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return regression_loss<"l1_loss">(input, target, options.reduction);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1LossOptions& options) {
  if (!(options.beta >= 0)) {
    fail("smooth_l1_loss: beta must not be negative, but is {}", options.beta);
  }
  return regression_loss<"smooth_l1_loss">(input, target, options.reduction,
                                           {Scalar(options.beta)});
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options) {
  if (!(options.delta > 0)) fail("huber_loss: delta must be positive, but is {}", options.delta);
  return regression_loss<"huber_loss">(input, target, options.reduction, {Scalar(options.delta)});
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyOptions& options) {
  return elementwise_loss<"binary_cross_entropy">(input, target, options.reduction,
                                                  {options.weight});
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options) {
  // Optional operands are given from the left, so a lone pos_weight follows a weight of 1.
  const bool lone = options.pos_weight.defined() && !options.weight.defined();
  const dispatch::Operand weight = lone ? dispatch::Operand(Scalar(1.0)) : options.weight;
  return elementwise_loss<"binary_cross_entropy_with_logits">(input, target, options.reduction,
                                                              {weight, options.pos_weight});
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options) {
  Tensor loss =
      elementwise_loss<"kl_div">(input, target, options.reduction, {}, {options.log_target});
  if (options.reduction == Reduction::Mean && is_first_warning("kl_div")) {
    log_warning(
        "kl_div: Reduction::Mean divides by the number of classes as well as by the batch size; "
        "Reduction::BatchMean gives the divergence");
  }
  return loss;
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options) {
  const Tensor x = autocast_up(input);
  return record_with_optional<"nll_loss">(autocast_up(options.weight), {name_of(options.reduction)},
                                          x, target, Scalar(options.ignore_index));
}

Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyOptions& options) {
  detail::check_fraction("cross_entropy", "label_smoothing", options.label_smoothing);
  const Tensor x = autocast_up(input);
  return record_with_optional<"cross_entropy">(
      autocast_up(options.weight), {name_of(options.reduction)}, x, target,
      Scalar(options.ignore_index), Scalar(options.label_smoothing));
}

}  // namespace weft
