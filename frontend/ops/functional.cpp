#include <weft/functional.h>
#include <weft/ops.h>

#include <string>
#include <vector>

#include "frontend/ops/affine.h"
#include "frontend/ops/promotion.h"
#include "frontend/ops/record.h"
#include "runtime/check.h"

namespace weft {
namespace {

using ops::affine;
using ops::autocast_down;
using ops::autocast_up;
using ops::record;
using ops::record_with_optional;

std::string name_of(Reduction reduction) {
  if (reduction == Reduction::None) return "none";
  return reduction == Reduction::Sum ? "sum" : "mean";
}

void expect_fraction(const char* op, const char* name, double value) {
  if (!(value >= 0 && value <= 1)) fail("{}: {} must be from 0 to 1, but is {}", op, name, value);
}

// `vector`, or in its absence what `make` gives for each channel of `input`.
Tensor or_else(const Tensor& vector, const Tensor& input,
               Tensor (*make)(const Shape&, const TensorOptions&)) {
  if (vector.defined() || !input.defined()) return vector;
  return make({input.dim() < 2 ? 0 : input.size(1)},
              {.dtype = input.dtype(), .device = input.device()});
}

}  // namespace

Tensor relu(const Tensor& input) { return record<"relu">({input}); }

Tensor softmax(const Tensor& input, std::int64_t dim) {
  return record<"softmax">({autocast_up(input)}, {dim});
}

Tensor log_softmax(const Tensor& input, std::int64_t dim) {
  return record<"log_softmax">({autocast_up(input)}, {dim});
}

Tensor matmul(const Tensor& input, const Tensor& other) {
  return record<"matmul">({autocast_down(input), autocast_down(other)});
}

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return affine<"linear">(input, weight, bias);
}

Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  if (running_mean.defined() != running_var.defined()) {
    fail("batch_norm: running_mean and running_var must be given together");
  }
  if (!(options.eps >= 0)) fail("batch_norm: eps must not be negative, but is {}", options.eps);
  Tensor output;
  dispatch::as_one_program([&] {
    const Tensor scale = or_else(weight, input, ones);
    const Tensor shift = or_else(bias, input, zeros);
    const dispatch::Operand operands[] = {input,
                                          scale,
                                          shift,
                                          Scalar(options.eps),
                                          running_mean,
                                          running_var,
                                          Scalar(options.momentum)};
    std::vector<Tensor> results = dispatch::apply_all(
        ir::table_op<"batch_norm">(), std::span(operands, running_mean.defined() ? 7 : 4),
        {options.training});
    if (results.size() > 1) {
      dispatch::assign("batch_norm", running_mean, std::move(results[1]));
      dispatch::assign("batch_norm", running_var, std::move(results[2]));
    }
    output = results[0];
  });
  return output;
}

Tensor dropout(const Tensor& input, double p, const DropoutOptions& options) {
  expect_fraction("dropout", "p", p);
  if (!options.training) return input;
  // Refused here, before the generator moves.
  if (!input.is_floating_point()) {
    fail("dropout: input must be floating-point, but is {}", input.dtype());
  }
  const auto [seed, offset] = dispatch::reserve_random(input.numel());
  return record<"dropout">({input, Scalar(p), seed, offset});
}

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  const Tensor x = autocast_up(input);
  const Tensor y = autocast_up(target);
  return record<"mse_loss">({x, y}, {ops::result_type(x, y), name_of(options.reduction)});
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options) {
  const Tensor x = autocast_up(input);
  return record_with_optional<"nll_loss">(autocast_up(options.weight), {name_of(options.reduction)},
                                          x, target, Scalar(options.ignore_index));
}

Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyOptions& options) {
  expect_fraction("cross_entropy", "label_smoothing", options.label_smoothing);
  const Tensor x = autocast_up(input);
  return record_with_optional<"cross_entropy">(
      autocast_up(options.weight), {name_of(options.reduction)}, x, target,
      Scalar(options.ignore_index), Scalar(options.label_smoothing));
}

}  // namespace weft
