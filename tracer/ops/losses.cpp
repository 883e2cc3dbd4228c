// Losses. Their `reduction` is "none", "mean", "sum" or, for kl_div, "batchmean".
#include <utility>

#include "tracer/ops/activations.h"
#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/slices.h"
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
  if (reduction == "batchmean") {
    if (call.name() != "kl_div") call.refuse("only kl_div takes Reduction::BatchMean");
    const Extents input = call["input"].shape();
    return input.empty() ? total : total / input[0];
  }
  WEFT_ASSERT(reduction == "mean");
  return shares ? total / sum_all(shares) : total / losses.shape().numel();
}

// A loss that is a formula in each element of the input and the target. The two are promoted to the
// attribute `dtype`, and the formula gets them in float32 or float64.
void add_elementwise(Table& table, const char* name, ArgTuple inputs,
                     Value (*formula)(const Call&, Value input, Value target),
                     std::vector<AttributeSpec> attributes = {}) {
  attributes.insert(attributes.begin(),
                    {attribute<DType>("dtype"), attribute<std::string>("reduction")});
  table.add(name, std::move(inputs), std::move(attributes), [formula](const Call& call) {
    call.expect_broadcastable();
    const DType dtype = call.get<DType>("dtype");
    if (!is_floating_point(dtype)) call.refuse("input must be floating-point, but is {}", dtype);
    const Value input = convert(call["input"], compute_type(dtype));
    const Value target = convert(call["target"], compute_type(dtype));
    return convert(reduce_loss(call, formula(call, input, target)), dtype);
  });
}

Value mse_loss(const Call&, Value input, Value target) {
  const Value error = input - target;
  return error * error;
}

Value l1_loss(const Call&, Value input, Value target) { return abs(input - target); }

// A parabola within `width` of 0, and beyond that lines of slope 1.
Value rounded_abs(Value error, Value width) {
  const Value is_near = abs(error) < width;
  // Selected first, so that a width of 0 puts no NaN in the gradient.
  const Value near = where(is_near, error, 0);
  const Value parabola = near * near / (width * 2);
  const Value distance = abs(error);
  return where(is_near, parabola, distance - width * 0.5);
}

Value smooth_l1_loss(const Call& call, Value input, Value target) {
  const Value beta = convert(call["beta"], input.dtype());
  return rounded_abs(input - target, beta);
}

Value huber_loss(const Call& call, Value input, Value target) {
  const Value delta = convert(call["delta"], input.dtype());
  return rounded_abs(input - target, delta) * delta;
}

Value kl_div(const Call& call, Value input, Value target) {
  if (call.get<bool>("log_target")) {
    const Value mass = exp(target);
    return mass * (target - input);
  }
  // 0 log 0 is 0.
  return target * (log(where(eq(target, 0), 1, target)) - input);
}

// `losses`, which are the input's elements, times the optional operand `name`.
Value weighted(const Call& call, Value losses, const char* name) {
  const Value weight = call[name];
  if (!weight) return losses;
  if (broadcast_shapes(losses.shape(), weight.shape()) != losses.shape()) {
    call.refuse("{} {} does not broadcast to input {}", name, weight.shape(), losses.shape());
  }
  return losses * convert(weight, losses.dtype());
}

// A broadcast here is nearly always [N] against [N, 1], by mistake.
void expect_same_shape(const Call& call, Value input, Value target) {
  if (input.shape() != target.shape()) {
    call.refuse("target is {}, but must be {} like input", target.shape(), input.shape());
  }
}

// The part of binary_cross_entropy that has a written-out derivative. Its operands have one type.
Value binary_surprise(const Call& call) {
  constexpr double kLeastLog = -100;
  const Value p = call["input"];
  const Value target = call["target"];
  const Value of_ones = target * maximum(log(p), kLeastLog);
  const Value log_complement = maximum(log1p(-p), kLeastLog);
  return (target - 1) * log_complement - of_ones;
}

Value binary_cross_entropy(const Call& call, Value input, Value target) {
  expect_same_shape(call, input, target);
  for (const auto& [name, p] : {std::pair{"input", input}, std::pair{"target", target}}) {
    const Value not_negative = p >= 0;
    check(not_negative & (p <= 1), p,
          format_text("{}: each element of {} must be from 0 to 1, but one is {{}}", call.name(),
                      name));
  }
  return weighted(call, ir::call(table_op<"binary_surprise">(), {input, target}), "weight");
}

Value binary_cross_entropy_with_logits(const Call& call, Value input, Value target) {
  expect_same_shape(call, input, target);
  const Value of_ones = weighted(call, target * log_sigmoid(input), "pos_weight");
  const Value surprise_of_zero = softplus(input);
  return weighted(call, (1 - target) * surprise_of_zero - of_ones, "weight");
}

// Scores for classes, whose log-probabilities are `shifted - log_total`. The two stay apart so that
// sums over the classes are siblings of the one that gives `log_total`, and so that the derivative
// is softmax less the target, with no sum of its own.
class Scores {
 public:
  Scores(const Call& call, bool are_logits) : call_(call), shifted_(widen(call.real("input"))) {
    const Extents shape = shifted_.shape();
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
    // With logits, a sum over the classes joins the kernel that reads them all anyway.
    const auto pick = [&](Value x) {
      if (log_total_ || classes_ == 0) return sum(where(chosen, x, 0), {dim_});
      const Value each = broadcast_to(x, shifted_.shape());
      return reshape(gather(each, unsqueeze(labels, {dim_}), dim_), labels.shape());
    };

    Value losses = log_total_ ? log_total_ - pick(shifted_) : -pick(shifted_);
    const Value shares =
        weight_ ? where(counted, pick(weight_), 0) : convert(counted, losses.dtype());
    if (weight_) losses = losses * shares;
    if (smoothing) {
      const Value rate = convert(smoothing, losses.dtype());
      const Value uniform = weight_ ? expected_surprise(full_like(shifted_, 1)) / classes_
                                    : log_total_ - sum(shifted_, {dim_}) / classes_;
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
    const Extents scores = shifted_.shape();
    const Extents expected = sizes_of(scores, other_dims({dim_}, scores.size()));
    if (target.shape() != expected) {
      call_.refuse("target is {}, but input {} expects {}", target.shape(), scores, expected);
    }
    const Value labels = convert(target, DType::Int64);
    const Value in_range = (labels >= 0) & (labels < classes_);
    check(in_range | eq(labels, call_["ignore_index"]), labels,
          format_text("{}: the target {{}} is out of range; with {{size}} classes, each must be in "
                      "[0, {{size}}) or equal ignore_index",
                      call_.name()),
          {classes_, classes_});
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
  Size classes_ = 0;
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
  add_elementwise(table, "mse_loss", {"input", "target"}, mse_loss);
  add_elementwise(table, "l1_loss", {"input", "target"}, l1_loss);
  add_elementwise(table, "smooth_l1_loss", {"input", "target", "beta"}, smooth_l1_loss);
  add_elementwise(table, "huber_loss", {"input", "target", "delta"}, huber_loss);
  add_elementwise(table, "kl_div", {"input", "target"}, kl_div, {attribute<bool>("log_target")});
  table.add("binary_surprise", {"input", "target"}, {}, binary_surprise);
  add_elementwise(table, "binary_cross_entropy", {"input", "target", {"weight", kOptional}},
                  binary_cross_entropy);
  add_elementwise(table, "binary_cross_entropy_with_logits",
                  {"input", "target", {"weight", kOptional}, {"pos_weight", kOptional}},
                  binary_cross_entropy_with_logits);

  const AttributeSpec reduction = attribute<std::string>("reduction");
  table.add("nll_loss", {"input", "target", "ignore_index", {"weight", kOptional}}, {reduction},
            nll_loss);
  table.add("cross_entropy",
            {"input", "target", "ignore_index", "label_smoothing", {"weight", kOptional}},
            {reduction}, cross_entropy);
}

}  // namespace weft::ir::ops
