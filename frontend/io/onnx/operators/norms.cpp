#include <weft/manipulation.h>
#include <weft/norms.h>
#include <weft/ops.h>

#include <algorithm>

#include "frontend/io/onnx/operators/operators.h"

namespace weft::io::onnx {
namespace {

// Weight and bias may be undefined, and may broadcast in any way.
Tensor normalize_trailing(const Tensor& x, std::int64_t first, bool is_centred, double epsilon,
                          const Tensor& weight, const Tensor& bias) {
  const Shape shape = x.shape();
  const Shape trailing = Ints(shape.begin() + first, shape.end());
  const bool takes_weight = weight.defined() && weight.shape() == trailing;
  const bool takes_bias = takes_weight && is_centred && bias.defined() && bias.shape() == trailing;
  const Tensor own_weight = takes_weight ? weight : Tensor();
  Tensor y = is_centred ? layer_norm(x, trailing.to_vector(), own_weight,
                                     takes_bias ? bias : Tensor(), {epsilon})
                        : rms_norm(x, trailing.to_vector(), own_weight, {epsilon});
  if (weight.defined() && !takes_weight) y = y * weight;
  return bias.defined() && !takes_bias ? y + bias : y;
}

Results layer_normalization(const Call& call) {
  const Tensor x = call[0];
  const std::int64_t axis = call.axis(-1, x.dim());
  const double epsilon = call.real("epsilon", 1e-5);
  const Tensor y = normalize_trailing(x, axis, true, epsilon, call[1], call.optional(2));
  if (!call.wants(1) && !call.wants(2)) return y;
  const auto [variance, centre] =
      var_mean(x.to(call.dtype("stash_type", DType::Float32)), counting(axis, x.dim()),
               {.correction = 0, .keepdim = true});
  return Values{y, centre, rsqrt(variance + epsilon)};
}

Results rms_normalization(const Call& call) {
  const Tensor x = call[0];
  return normalize_trailing(x, call.axis(-1, x.dim()), false, call.real("epsilon", 1e-5), call[1],
                            {});
}

// What fuse_layers() makes of a norm's arithmetic. Its axes may be any.
Results fused_norm(const Call& call) {
  const Tensor x = call[0];
  Ints axes = checked_axes(call.ints("axes"), x.dim());
  std::ranges::sort(axes);
  const std::int64_t first = x.dim() - std::ssize(axes);
  const bool is_centred = call.flag("centred");
  const double epsilon = call.real("epsilon", 0);
  if (axes[0] == first) {
    return normalize_trailing(x, first, is_centred, epsilon, call.optional(1), call.optional(2));
  }
  const Ints last = counting(first, x.dim());
  Tensor y = normalize_trailing(movedim(x, axes, last), first, is_centred, epsilon, {}, {});
  y = movedim(y, last, axes);
  if (call.has(1)) y = y * call[1];
  return call.has(2) ? y + call[2] : y;
}

// A graph that uses the new statistics updates them by itself, and is run as it is written.
// Otherwise the module's mode decides.
Results batch_normalization(const Call& call) {
  const bool is_explicit = call.wants(1) || call.wants(2);
  const Tensor centre = call[3];
  const Tensor variance = call[4];
  const Tensor x = call[0];
  const BatchNormOptions options{.training = is_explicit || call.frame().training,
                                 .momentum = 1 - call.real("momentum", 0.9),
                                 .eps = call.real("epsilon", 1e-5)};
  if (!is_explicit) return batch_norm(x, centre, variance, call[1], call[2], options);
  Ints dims = counting(2, x.dim());
  dims.push_back(0);
  // ONNX keeps the biased variance, and batch_norm() the unbiased one.
  const auto [new_variance, new_centre] = var_mean(x, dims, {.correction = 0});
  return Values{batch_norm(x, {}, {}, call[1], call[2], options),
                lerp(centre, new_centre.to(centre.dtype()), options.momentum),
                lerp(variance, new_variance.to(variance.dtype()), options.momentum)};
}

// Before opset 21, the weight and the bias are for each group.
Results group_normalization(const Call& call) {
  const Tensor x = call[0];
  const std::int64_t groups = call.integer("num_groups");
  const auto for_channels = [&](const Tensor& given) {
    if (call.opset() >= 21 || groups < 1 || given.numel() != groups) return given;
    return repeat_interleave(given, x.size(1) / groups);
  };
  return group_norm(x, groups, for_channels(call[1]), for_channels(call[2]),
                    {call.real("epsilon", 1e-5)});
}

Results local_response_normalization(const Call& call) {
  const DType dtype = call.value(0).dtype();
  const Tensor x = call[0].to(compute_type(dtype));
  const std::int64_t size = call.integer("size");
  if (size < 1) fail("size must be positive, but is {}", size);
  const Tensor squares = pad(square(x).movedim(1, -1), {(size - 1) / 2, size / 2});
  const Tensor energy = mean(squares.unfold(-1, size, 1), -1).movedim(-1, 1);
  const Tensor base = energy * call.real("alpha", 1e-4) + call.real("bias", 1);
  return (x / pow(base, call.real("beta", 0.75))).to(dtype);
}

Results lp_normalization(const Call& call) {
  const Tensor x = call[0];
  const auto p = static_cast<double>(call.integer("p", 2));
  const Tensor length = norm(x, Dims(call.axis(-1, x.dim())), {.p = p, .keepdim = true});
  return x / where(length == 0, 1, length);
}

Results mean_variance_normalization(const Call& call) {
  const DType dtype = call.value(0).dtype();
  const Tensor x = call[0].to(compute_type(dtype));
  const Ints axes = call.ints("axes", {0, 2, 3});
  const auto [deviation, centre] =
      std_mean(x, axes.empty() ? counting(0, x.dim()) : axes, {.correction = 0, .keepdim = true});
  return ((x - centre) / (deviation + call.real("epsilon", 1e-9))).to(dtype);
}

}  // namespace

Operators norm_operators() {
  return {
      {"LayerNormalization", layer_normalization},
      {"RMSNormalization", rms_normalization},
      {"weft.fused.Norm", fused_norm},
      {"BatchNormalization", batch_normalization},
      {"InstanceNormalization",
       [](const Call& c) {
         return instance_norm(c[0], {}, {}, c[1], c[2], {.eps = c.real("epsilon", 1e-5)});
       }},
      {"GroupNormalization", group_normalization},
      {"LRN", local_response_normalization},
      {"LpNormalization", lp_normalization},
      {"MeanVarianceNormalization", mean_variance_normalization},
  };
}

}  // namespace weft::io::onnx
