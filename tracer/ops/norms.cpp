// Normalisations. All but batch norm are differentiated through their definitions, which gives two
// sibling sums and one pass, and saves only the operands and the statistics.
#include <algorithm>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/softmax.h"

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

// A weight, a bias or a statistic may be float32 beside a half input.
void expect_dtype_for_input(const Call& call, const char* name) {
  const DType input = call["input"].dtype();
  const DType dtype = call[name].dtype();
  if (dtype != input && dtype != compute_type(input)) {
    call.refuse("input is {}, but {} is {}; convert one of them with to()", input, name, dtype);
  }
}

void expect_channels(const Call& call, std::initializer_list<const char*> vectors) {
  const Type input = call.real("input").type();
  if (input.rank() < 2) call.refuse("input must be [N, C, ...], but is {}", input.shape);
  for (const char* name : vectors) {
    const Value vector = call[name];
    if (!vector) continue;
    if (vector.shape() != Extents{input.shape[1]}) {
      call.refuse("input has {} channels, but {} is {}", input.shape[1], name, vector.shape());
    }
    expect_dtype_for_input(call, name);
  }
}

Value moving_average(Value running, Value latest, Value momentum) {
  const Value rate = convert(momentum, latest.dtype());
  const Value kept = (1 - rate) * widen(running);
  return stop_gradient(convert(kept + rate * latest, running.dtype()));
}

Value unbiased(Value variance, Size count) {
  return variance * quotient_of_sizes(variance.builder(), count, count - 1, variance.dtype());
}

std::vector<Value> batch_norm(const Call& call, bool training) {
  expect_channels(call, {"weight", "bias", "running_mean", "running_var"});
  const Value input = call["input"];
  const Value x = widen(input);
  const Value weight = widen(call["weight"]);
  const Value bias = widen(call["bias"]);
  const Value eps = convert(call["eps"], x.dtype());
  const Value running_mean = call["running_mean"];
  const Value running_var = call["running_var"];

  if (!training) {
    if (!running_var) call.refuse("running_mean and running_var are needed outside training");
    const Value invstd = 1 / sqrt(widen(running_var) + eps);
    return {convert(normalize(x, widen(running_mean), invstd, weight, bias), input.dtype())};
  }

  const Size count = count_over(x.shape(), other_dims({1}, x.type().rank()));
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
          moving_average(running_var, unbiased(batch[2], count), call["momentum"])};
}

Value inverse_deviation(const Call& call, Value variance) {
  return 1 / sqrt(variance + convert(call["eps"], variance.dtype()));
}

Value standardize(const Call& call, Value x, const MeanAndVariance& statistics, const Dims& dims) {
  const Value centered = x - unsqueeze(statistics.mean, dims);
  return centered * unsqueeze(inverse_deviation(call, statistics.variance), dims);
}

// Applies the optional weight and bias, which start at dimension `dim`, and rounds.
Value affine(const Call& call, Value y, std::size_t dim) {
  const auto spread = [&](Value parameter) {
    const std::size_t rank = parameter.type().rank();
    return unsqueeze(widen(parameter), dim_range(rank, y.type().rank() - dim));
  };
  if (const Value weight = call["weight"]) y = y * spread(weight);
  if (const Value bias = call["bias"]) y = y + spread(bias);
  return convert(y, call["input"].dtype());
}

std::vector<Value> instance_norm(const Call& call) {
  if (!call.get<bool>("use_input_stats")) {
    if (!call["running_var"]) call.refuse("without use_input_stats, running statistics are needed");
    return batch_norm(call, /*training=*/false);
  }
  expect_channels(call, {"weight", "bias", "running_mean", "running_var"});
  const Value x = widen(call["input"]);
  const Dims dims = dim_range(2, x.type().rank());
  const Size count = count_over(x.shape(), dims);
  if (count == 1) {
    call.refuse("each instance needs more than one value, but input is {}", x.shape());
  }
  const MeanAndVariance statistics = moments(x, dims);
  const Value y = affine(call, standardize(call, x, statistics, dims), 1);
  if (!call["running_var"] || x.shape().numel() == 0) return {y};
  const auto update = [&](const char* running, Value latest) {
    return moving_average(call[running], sum(latest, {0}) / x.shape()[0], call["momentum"]);
  };
  return {y, update("running_mean", statistics.mean),
          update("running_var", unbiased(statistics.variance, count))};
}

Value group_norm(const Call& call) {
  expect_channels(call, {"weight", "bias"});
  const Extents shape = call["input"].shape();
  const auto groups = call.get<std::int64_t>("num_groups");
  if (groups < 1 || shape[1] % groups != 0) {
    call.refuse("num_groups={} must be positive and divide the {} channels of input {}", groups,
                shape[1], shape);
  }
  // Only the channels are split, which moves no bytes in any layout.
  Extents grouped{shape[0], groups, shape[1] / groups};
  for (std::size_t dim = 2; dim < shape.size(); ++dim) grouped.push_back(shape[dim]);
  const Value x = reshape(widen(call["input"]), grouped);
  const Dims dims = dim_range(2, grouped.size());
  return affine(call, reshape(standardize(call, x, moments(x, dims), dims), shape), 1);
}

// The input's last dimensions, which must be `normalized_shape`.
Dims trailing_dims(const Call& call) {
  const Extents shape = call.real("input").shape();
  const Extents sizes = call.get<Extents>("normalized_shape");
  if (sizes.empty()) call.refuse("normalized_shape must have a dimension");
  if (sizes.size() > shape.size() ||
      !std::equal(sizes.begin(), sizes.end(), shape.end() - sizes.size())) {
    call.refuse("input {} does not end in normalized_shape {}", shape, sizes);
  }
  for (const char* name : {"bias", "weight"}) {
    if (!call[name]) continue;
    if (call[name].shape() != sizes) {
      call.refuse("{} is {}, but normalized_shape is {}", name, call[name].shape(), sizes);
    }
    expect_dtype_for_input(call, name);
  }
  return dim_range(shape.size() - sizes.size(), shape.size());
}

Value layer_norm(const Call& call) {
  const Dims dims = trailing_dims(call);
  const Value x = widen(call["input"]);
  return affine(call, standardize(call, x, moments(x, dims), dims), dims[0]);
}

Value rms_norm(const Call& call) {
  const Dims dims = trailing_dims(call);
  const Value x = widen(call["input"]);
  const Value mean_square = sum(x * x, dims) / count_over(x.shape(), dims);
  return affine(call, x * unsqueeze(inverse_deviation(call, mean_square), dims), dims[0]);
}

Value cosine_similarity(const Call& call) {
  call.expect_broadcastable();
  const DType dtype = call.get<DType>("dtype");
  if (!is_floating_point(dtype)) call.refuse("x1 or x2 must be floating-point, but is {}", dtype);
  const Extents shape = broadcast_shapes(call["x1"].shape(), call["x2"].shape()).value();
  const Dims dims =
      softmax_dims(call.wrap_dim(call.get<std::int64_t>("dim"), shape.size()), shape.size());
  const Value a = broadcast_to(convert(call["x1"], compute_type(dtype)), shape);
  const Value b = broadcast_to(convert(call["x2"], compute_type(dtype)), shape);
  const Value eps = convert(call["eps"], a.dtype());
  // The floor goes under the root, whose slope at 0 would make the gradient NaN.
  const auto length = [&](Value x) {
    const Value least = eps * eps;
    return sqrt(maximum(sum(x * x, dims), least));
  };
  const Value a_length = length(a);
  const Value lengths = a_length * length(b);
  return convert(sum(a * b, dims) / lengths, dtype);
}

}  // namespace

void list_norms(Table& table) {
  table.add("normalize_batch", {"input", "weight", "bias", "eps"},
            {"output", "mean", "variance", "invstd"}, {}, normalize_batch);
  // In training, running statistics come with a momentum, and any new values are outputs.
  const ArgTuple tracking = {"input",
                             "weight",
                             "bias",
                             "eps",
                             {"running_mean", kOptional},
                             {"running_var", kOptional},
                             {"momentum", kOptional}};
  const ArgTuple tracked = {"output", {"running_mean", kOptional}, {"running_var", kOptional}};
  table.add("batch_norm", tracking, tracked, {attribute<bool>("training")},
            [](const Call& call) { return batch_norm(call, call.get<bool>("training")); });
  table.add("instance_norm", tracking, tracked, {attribute<bool>("use_input_stats")},
            instance_norm);

  const ArgTuple plain = {"input", "eps", {"weight", kOptional}, {"bias", kOptional}};
  table.add("group_norm", plain, {attribute<std::int64_t>("num_groups")}, group_norm);
  table.add("layer_norm", plain, {size_attribute<Dims>("normalized_shape")}, layer_norm);
  table.add("rms_norm", plain, {size_attribute<Dims>("normalized_shape")}, rms_norm);
  table.add("cosine_similarity", {"x1", "x2", "eps"},
            {attribute<DType>("dtype"), attribute<std::int64_t>("dim")}, cosine_similarity);
}

}  // namespace weft::ir::ops
