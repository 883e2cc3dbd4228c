#include <weft/nn/losses.h>

namespace weft::nn {
namespace {

// A copy, since Module::to() would move the caller's tensor too.
Buffer own(const Tensor& weight) { return weight.defined() ? weight.detach().clone() : Tensor(); }

}  // namespace

BCELoss::BCELoss(const BinaryCrossEntropyOptions& options)
    : weight(own(options.weight)), reduction(options.reduction) {}

BCEWithLogitsLoss::BCEWithLogitsLoss(const BinaryCrossEntropyWithLogitsOptions& options)
    : weight(own(options.weight)),
      reduction(options.reduction),
      pos_weight(own(options.pos_weight)) {}

NLLLoss::NLLLoss(const NllLossOptions& options)
    : weight(own(options.weight)),
      ignore_index(options.ignore_index),
      reduction(options.reduction) {}

CrossEntropyLoss::CrossEntropyLoss(const CrossEntropyOptions& options)
    : weight(own(options.weight)),
      ignore_index(options.ignore_index),
      reduction(options.reduction),
      label_smoothing(options.label_smoothing) {}

}  // namespace weft::nn
