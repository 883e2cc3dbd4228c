// Batch normalisation over every dimension but the second.
#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {
namespace {

// One multiply-add for each element; the rest is per channel.
Value normalize(Value x, Value mean, Value invstd, Value weight, Value bias) {
  const std::size_t rank = x.type().rank();
  const Value scale = weight * invstd;
  const Value shift = bias - mean * scale;
  const Value scaled = x * along(scale, 1, rank);
  return scaled + along(shift, 1, rank);
}

// The part of training that has a written-out derivative. The statistics are outputs so that the
// derivative can use them and still be differentiated. All operands have one wide dtype.
std::vector<Value> normalize_batch(const Call& call) {
  const Value x = call["input"];
  const auto [mean, variance] = moments(x, other_dims({1}, x.type().rank()));
  const Value invstd = 1 / sqrt(variance + call["eps"]);
  return {normalize(x, mean, invstd, call["weight"], call["bias"]), mean, variance, invstd};
}

void check_operands(const Call& call) {
  const Type input = call.real("input").type();
  if (input.rank() < 2) call.refuse("input must be [N, C, ...], but is {}", input.shape);
  for (const char* name : {"weight", "bias", "running_mean", "running_var"}) {
    const Value vector = call[name];
    if (!vector) continue;
    if (vector.shape() != Shape{input.shape[1]}) {
      call.refuse("input has {} channels, but {} is {}", input.shape[1], name, vector.shape());
    }
    if (vector.dtype() != input.dtype && vector.dtype() != compute_type(input.dtype)) {
      call.refuse("input is {}, but {} is {}; convert one of them with to()", input.dtype, name,
                  vector.dtype());
    }
  }
}

Value moving_average(Value running, Value latest, Value momentum) {
  const Value rate = convert(momentum, latest.dtype());
  const Value kept = (1 - rate) * widen(running);
  return stop_gradient(convert(kept + rate * latest, running.dtype()));
}

std::vector<Value> batch_norm(const Call& call) {
  check_operands(call);
  const Value input = call["input"];
  const Value x = widen(input);
  const Value weight = widen(call["weight"]);
  const Value bias = widen(call["bias"]);
  const Value eps = convert(call["eps"], x.dtype());
  const Value running_mean = call["running_mean"];
  const Value running_var = call["running_var"];

  if (!call.get<bool>("training")) {
    if (!running_var) call.refuse("running_mean and running_var are needed outside training");
    const Value invstd = 1 / sqrt(widen(running_var) + eps);
    return {convert(normalize(x, widen(running_mean), invstd, weight, bias), input.dtype())};
  }

  const auto count = static_cast<double>(count_over(x.shape(), other_dims({1}, x.type().rank())));
  if (count == 1) {
    call.refuse("training needs more than one value for each channel, but input is {}", x.shape());
  }
  if (count == 0) {
    // There are no statistics, and their NaN must reach neither the running ones nor a gradient.
    const Value empty = normalize(x, zeros_like(bias), full_like(weight, 1), weight, bias);
    return {convert(empty, input.dtype())};
  }
  const std::vector<Value> batch =
      call.builder().apply(table_op<"normalize_batch">(), std::vector{x, weight, bias, eps});
  const Value y = convert(batch[0], input.dtype());
  if (!running_var) return {y};
  return {y, moving_average(running_mean, batch[1], call["momentum"]),
          moving_average(running_var, batch[2] * (count / (count - 1)), call["momentum"])};
}

}  // namespace

void list_batch_norm(Table& table) {
  table.add("normalize_batch", {"input", "weight", "bias", "eps"},
            {"output", "mean", "variance", "invstd"}, {}, normalize_batch);
  // In training, running statistics come with a momentum, and any new values are outputs.
  table.add("batch_norm",
            {"input",
             "weight",
             "bias",
             "eps",
             {"running_mean", kOptional},
             {"running_var", kOptional},
             {"momentum", kOptional}},
            {"output", {"running_mean", kOptional}, {"running_var", kOptional}},
            {attribute<bool>("training")}, batch_norm);
}

}  // namespace weft::ir::ops
