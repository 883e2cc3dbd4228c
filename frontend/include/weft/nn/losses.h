// The losses, as modules. Their tensors of weights are buffers, which to() moves.
#pragma once

#include <weft/losses.h>
#include <weft/module.h>

#include <cstdint>

namespace weft::nn {

struct MSELoss : Module {
  MSELoss() = default;
  explicit MSELoss(const LossOptions& given) : options(given) {}
  Tensor operator()(const Tensor& input, const Tensor& target) const {
    return mse_loss(input, target, options);
  }

  LossOptions options;
};

struct L1Loss : Module {
  L1Loss() = default;
  explicit L1Loss(const LossOptions& given) : options(given) {}
  Tensor operator()(const Tensor& input, const Tensor& target) const {
    return l1_loss(input, target, options);
  }

  LossOptions options;
};

struct SmoothL1Loss : Module {
  SmoothL1Loss() = default;
  explicit SmoothL1Loss(const SmoothL1LossOptions& given) : options(given) {}
  Tensor operator()(const Tensor& input, const Tensor& target) const {
    return smooth_l1_loss(input, target, options);
  }

  SmoothL1LossOptions options;
};

struct HuberLoss : Module {
  HuberLoss() = default;
  explicit HuberLoss(const HuberLossOptions& given) : options(given) {}
  Tensor operator()(const Tensor& input, const Tensor& target) const {
    return huber_loss(input, target, options);
  }

  HuberLossOptions options;
};

struct KLDivLoss : Module {
  KLDivLoss() = default;
  explicit KLDivLoss(const KlDivOptions& given) : options(given) {}
  Tensor operator()(const Tensor& input, const Tensor& target) const {
    return kl_div(input, target, options);
  }

  KlDivOptions options;
};

struct BCELoss : Module {
  explicit BCELoss(const BinaryCrossEntropyOptions& options = {});
  Tensor operator()(const Tensor& input, const Tensor& target) const {
    return binary_cross_entropy(input, target, {weight, reduction});
  }

  Buffer weight;
  Reduction reduction;
  WEFT_MEMBERS(weight)
};

struct BCEWithLogitsLoss : Module {
  explicit BCEWithLogitsLoss(const BinaryCrossEntropyWithLogitsOptions& options = {});
  Tensor operator()(const Tensor& input, const Tensor& target) const {
    return binary_cross_entropy_with_logits(input, target, {weight, reduction, pos_weight});
  }

  Buffer weight;
  Reduction reduction;
  Buffer pos_weight;
  WEFT_MEMBERS(weight, pos_weight)
};

struct NLLLoss : Module {
  explicit NLLLoss(const NllLossOptions& options = {});
  Tensor operator()(const Tensor& input, const Tensor& target) const {
    return nll_loss(input, target, {weight, ignore_index, reduction});
  }

  Buffer weight;
  std::int64_t ignore_index;
  Reduction reduction;
  WEFT_MEMBERS(weight)
};

struct CrossEntropyLoss : Module {
  explicit CrossEntropyLoss(const CrossEntropyOptions& options = {});
  Tensor operator()(const Tensor& input, const Tensor& target) const {
    return cross_entropy(input, target, {weight, ignore_index, reduction, label_smoothing});
  }

  Buffer weight;
  std::int64_t ignore_index;
  Reduction reduction;
  double label_smoothing;
  WEFT_MEMBERS(weight)
};

}  // namespace weft::nn
