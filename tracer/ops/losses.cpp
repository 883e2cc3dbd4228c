// Losses. Their `reduction` is "none", "mean" or "sum".
#include "tracer/ops/common/definition.h"
#include "tracer/ops/softmax.h"

namespace weft::ir::ops {
namespace {

Value sum_all(Value x) { return sum(x, dim_range(0, x.type().rank())); }

// The mean is weighted by `shares`, when they are given.
Value reduce_loss(const Call& call, Value losses, Value shares = {}) {
  const auto& reduction = call.get<std::string>("reduction");
  if (reduction == "none") return losses;
  const Value total = sum_all(losses);
  if (reduction == "sum") return total;
  WEFT_ASSERT(reduction == "mean");
  return shares ? total / sum_all(shares) : total / losses.shape().numel();
}

Value mse_loss(const Call& call) {
  call.expect_broadcastable();
  const DType dtype = call.get<DType>("dtype");
  if (!is_floating_point(dtype)) call.refuse("input must be floating-point, but is {}", dtype);
  const Value input = convert(call["input"], compute_type(dtype));
  const Value error = input - convert(call["target"], compute_type(dtype));
  return convert(reduce_loss(call, error * error), dtype);
}

// Scores for classes, whose log-probabilities are `shifted - log_total`. The two stay apart so that
// sums over the classes are siblings of the one that gives `log_total`, and so that the derivative
// is softmax less the target, with no sum of its own.
class Scores {
 public:
  Scores(const Call& call, bool are_logits) : call_(call), shifted_(widen(call.real("input"))) {
    const Shape shape = shifted_.shape();
    if (shape.empty()) call.refuse("input must be [C], [N, C] or [N, C, ...], but is a scalar");
    dim_ = shape.size() == 1 ? 0 : 1;
    classes_ = shape[dim_];
    if (const Value weight = call["weight"]) {
      if (weight.type() != Type{call["input"].dtype(), {classes_}}) {
        call.refuse("weight must be {}, one for each class, but is {}",
                    Type{call["input"].dtype(), {classes_}}, weight.type());
      }
      weight_ = along(widen(weight), dim_, shape.size());
    }
    if (are_logits) {
      shifted_ = shift_logits(shifted_, {dim_});
      log_total_ = log(sum(exp(shifted_), {dim_}));
    }
  }

  // `smoothing` is null for none.
  Value loss_for_labels(Value smoothing) const {
    const Value labels = checked_labels();
    const Value counted = ne(labels, call_["ignore_index"]);
    const Value index = iota(call_.builder(), dim_, {DType::Int64, shifted_.shape()});
    const Value chosen = eq(index, unsqueeze(labels, {dim_}));
    const auto pick = [&](Value x) { return sum(where(chosen, x, 0), {dim_}); };

    Value losses = log_total_ ? log_total_ - pick(shifted_) : -pick(shifted_);
    const Value shares =
        weight_ ? where(counted, pick(weight_), 0) : convert(counted, losses.dtype());
    if (weight_) losses = losses * shares;
    if (smoothing) {
      const Value rate = convert(smoothing, losses.dtype());
      const Value uniform = expected_surprise(full_like(shifted_, 1)) / classes_;
      // With no smoothing, a masked class at -inf must not make the loss NaN.
      losses = where(eq(rate, 0), losses, (1 - rate) * losses + rate * uniform);
    }
    return finish(where(counted, losses, 0), shares);
  }

  Value loss_for_probabilities(Value smoothing) const {
    const Value target = call_["target"];
    if (target.shape() != shifted_.shape()) {
      call_.refuse(
          "a floating-point target holds probabilities and must be {} like input, but is {}; class "
          "indices must be integers",
          shifted_.shape(), target.shape());
    }
    const Value rate = convert(smoothing, shifted_.dtype());
    const Value kept = convert(target, shifted_.dtype()) * (1 - rate);
    return finish(expected_surprise(kept + rate / classes_), {});
  }

 private:
  Value checked_labels() const {
    const Value target = call_["target"];
    if (is_floating_point(target.dtype()) || target.dtype() == DType::Bool) {
      call_.refuse("target must hold integer class indices, but is {}", target.dtype());
    }
    const Shape scores = shifted_.shape();
    Shape expected;
    for (const std::int64_t dim : other_dims({dim_}, scores.size()))
      expected.push_back(scores[dim]);
    if (target.shape() != expected) {
      call_.refuse("target is {}, but input {} expects {}", target.shape(), scores, expected);
    }
    const Value labels = convert(target, DType::Int64);
    const Value in_range = (labels >= 0) & (labels < classes_);
    check(in_range | eq(labels, call_["ignore_index"]),
          format_text("{}: a target is out of range; with {} classes, each must be in [0, {}) or "
                      "equal ignore_index",
                      call_.name(), classes_, classes_));
    return labels;
  }

  // -sum(weight * mass * log-probability) over the classes.
  Value expected_surprise(Value mass) const {
    if (weight_) mass = mass * weight_;
    const Value normalizer = sum(mass, {dim_}) * log_total_;
    return normalizer - sum(mass * shifted_, {dim_});
  }

  Value finish(Value losses, Value shares) const {
    return convert(reduce_loss(call_, losses, shares), call_["input"].dtype());
  }

  const Call& call_;
  Value shifted_;
  Value log_total_;  // Null when the scores are log-probabilities already.
  Value weight_;     // Null when the classes count alike.
  std::int64_t dim_ = 0;
  std::int64_t classes_ = 0;
};

Value cross_entropy(const Call& call) {
  const Scores scores(call, /*are_logits=*/true);
  const Value smoothing = call["label_smoothing"];
  return is_floating_point(call["target"].dtype()) ? scores.loss_for_probabilities(smoothing)
                                                   : scores.loss_for_labels(smoothing);
}

Value nll_loss(const Call& call) { return Scores(call, /*are_logits=*/false).loss_for_labels({}); }

}  // namespace

void list_losses(Table& table) {
  const AttributeSpec reduction = attribute<std::string>("reduction");
  table.add("mse_loss", {"input", "target"}, {attribute<DType>("dtype"), reduction}, mse_loss);
  table.add("nll_loss", {"input", "target", "ignore_index", {"weight", kOptional}}, {reduction},
            nll_loss);
  table.add("cross_entropy",
            {"input", "target", "ignore_index", "label_smoothing", {"weight", kOptional}},
            {reduction}, cross_entropy);
}

}  // namespace weft::ir::ops
