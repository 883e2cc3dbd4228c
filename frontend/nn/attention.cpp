#include <weft/manipulation.h>
#include <weft/nn/attention.h>
#include <weft/nn/init.h>
#include <weft/ops.h>

#include <limits>
#include <vector>

#include "frontend/nn/construction.h"
#include "frontend/ops/attention.h"
#include "frontend/tensor/checks.h"
#include "runtime/base/check.h"
#include "runtime/types/number.h"

namespace weft::nn {
namespace {

constexpr char kName[] = "MultiheadAttention";

std::int64_t checked_features(std::int64_t features, std::int64_t heads) {
  detail::check_at_least(kName, "embed_dim", features, 1);
  detail::check_at_least(kName, "num_heads", heads, 1);
  if (features % heads != 0) {
    fail("{}: num_heads={} must divide embed_dim={}", kName, heads, features);
  }
  return features;
}

Parameter drawn(const Shape& shape, Tensor (*draw)(const Tensor&, double gain)) {
  Parameter parameter(empty(shape));
  draw(parameter, 1);
  return parameter;
}

void check_inputs(const MultiheadAttention& layer, const Tensor& query, const Tensor& key,
                  const Tensor& value) {
  const auto features = [&](const Tensor& weight) {
    return weight.defined() ? weight.size(1) : layer.embed_dim;
  };
  const std::int64_t kdim = features(layer.k_proj_weight);
  const std::int64_t vdim = features(layer.v_proj_weight);
  const std::int64_t rank = query.dim();
  const std::int64_t batch = layer.batch_first ? 0 : 1;
  if ((rank == 2 || rank == 3) && key.dim() == rank && value.dim() == rank &&
      query.size(-1) == layer.embed_dim && key.size(-1) == kdim && value.size(-1) == vdim &&
      key.size(0) == value.size(0) && key.size(-2) == value.size(-2) &&
      (rank == 2 || query.size(batch) == key.size(batch))) {
    return;
  }
  const char* keys = layer.batch_first ? "N, S" : "S, N";
  fail(
      "{}: query, key and value must be [{}, {}], [{}, {}] and [{}, {}], all with or all without "
      "N, but are {}, {} and {}",
      kName, layer.batch_first ? "N, L" : "L, N", layer.embed_dim, keys, kdim, keys, vdim,
      query.shape(), key.shape(), value.shape());
}

// The three inputs, through their input projections.
std::vector<Tensor> project(const MultiheadAttention& layer, std::vector<Tensor> inputs) {
  const bool packed = layer.in_proj_weight.defined();
  if (packed && inputs[0].is_same(inputs[1]) && inputs[0].is_same(inputs[2])) {
    return chunk(linear(inputs[0], layer.in_proj_weight, layer.in_proj_bias), 3, -1);
  }
  const std::vector<Tensor> weights =
      packed ? chunk(layer.in_proj_weight, 3)
             : std::vector<Tensor>{layer.q_proj_weight, layer.k_proj_weight, layer.v_proj_weight};
  const std::vector<Tensor> biases =
      layer.in_proj_bias.defined() ? chunk(layer.in_proj_bias, 3) : std::vector<Tensor>(3);
  for (std::size_t i = 0; i < 3; ++i) inputs[i] = linear(inputs[i], weights[i], biases[i]);
  return inputs;
}

Tensor additive(const char* name, const Tensor& mask, DType dtype) {
  if (mask.is_floating_point()) return mask.to(dtype);
  if (mask.dtype() != DType::Bool) {
    fail("{}: {} must be bool or floating-point, but is {}", kName, name, mask.dtype());
  }
  return where(mask, -std::numeric_limits<double>::infinity(), 0.0).to(dtype);
}

// What the masks add to the scores, [N, heads, L, S]. Undefined when there are none.
Tensor joint_mask(const MultiheadAttentionCallOptions& options, const Shape& scores, bool batched,
                  DType dtype) {
  const std::int64_t batch = scores[0];
  const std::int64_t keys = scores[3];
  Tensor joint;
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    const Shape shared{scores[2], keys};
    const Shape each{batch * scores[1], scores[2], keys};
    if (mask.shape() != shared && mask.shape() != each) {
      fail("{}: attn_mask must be {} or {}, but is {}", kName, shared, each, mask.shape());
    }
    joint = additive("attn_mask", mask.dim() == 2 ? mask : mask.reshape(scores), dtype);
  }
  if (const Tensor& mask = options.key_padding_mask; mask.defined()) {
    const Shape expected = batched ? Shape{batch, keys} : Shape{keys};
    if (mask.shape() != expected) {
      fail("{}: key_padding_mask must be {}, but is {}", kName, expected, mask.shape());
    }
    const Tensor padding = additive("key_padding_mask", mask.reshape({batch, 1, 1, keys}), dtype);
    joint = joint.defined() ? joint + padding : padding;
  }
  return joint;
}

// Keys or values, [N, S, E], with the layer's own appended.
Tensor extended(const MultiheadAttention& layer, Tensor x, const Tensor& learned) {
  if (learned.defined()) x = cat({x, learned.to(x.dtype()).expand({x.size(0), 1, -1})}, 1);
  return layer.add_zero_attn ? pad(x, {0, 0, 0, 1}) : x;
}

}  // namespace

MultiheadAttention::MultiheadAttention(std::int64_t features, std::int64_t heads,
                                       const MultiheadAttentionOptions& options)
    : embed_dim(checked_features(features, heads)),
      num_heads(heads),
      dropout(options.dropout),
      add_zero_attn(options.add_zero_attn),
      batch_first(options.batch_first),
      out_proj(features, features, {.bias = options.bias}) {
  detail::check_fraction(kName, "dropout", dropout);
  const std::int64_t kdim = options.kdim.value_or(features);
  const std::int64_t vdim = options.vdim.value_or(features);
  detail::check_at_least(kName, "kdim", kdim, 1);
  detail::check_at_least(kName, "vdim", vdim, 1);
  if (kdim == features && vdim == features) {
    in_proj_weight = drawn({3 * features, features}, init::xavier_uniform_);
  } else {
    q_proj_weight = drawn({features, features}, init::xavier_uniform_);
    k_proj_weight = drawn({features, kdim}, init::xavier_uniform_);
    v_proj_weight = drawn({features, vdim}, init::xavier_uniform_);
  }
  if (options.bias) {
    in_proj_bias = constant_parameter({3 * features}, 0);
    init::zeros_(out_proj.bias);
  }
  if (options.add_bias_kv) {
    bias_k = drawn({1, 1, features}, init::xavier_normal_);
    bias_v = drawn({1, 1, features}, init::xavier_normal_);
  }
}

AttentionResult MultiheadAttention::operator()(const Tensor& query, const Tensor& key,
                                               const Tensor& value,
                                               const MultiheadAttentionCallOptions& options) const {
  check_inputs(*this, query, key, value);
  const bool batched = query.dim() == 3;
  std::vector<Tensor> parts = project(*this, {query, key, value});
  for (Tensor& part : parts) {
    if (!batched) part = part.unsqueeze(0);
    if (batched && !batch_first) part = part.transpose(0, 1);
  }
  const Shape scores{parts[0].size(0), num_heads, parts[0].size(1), parts[1].size(1)};
  Tensor mask = joint_mask(options, scores, batched, compute_type(parts[0].dtype()));
  parts[1] = extended(*this, parts[1], bias_k);
  parts[2] = extended(*this, parts[2], bias_v);
  if (const std::int64_t added = parts[1].size(1) - scores[3]; added > 0 && mask.defined()) {
    mask = pad(mask, {0, added});
  }
  for (Tensor& part : parts) {
    part = unflatten(part, 2, {num_heads, embed_dim / num_heads}).transpose(1, 2);
  }

  const std::vector<Tensor> attended =
      ops::attend(parts[0], parts[1], parts[2],
                  {.attn_mask = mask,
                   .dropout_p = is_training() ? dropout : 0,
                   .is_causal = options.is_causal && !options.attn_mask.defined()},
                  options.need_weights);
  const Dims order = batched && !batch_first ? Dims{2, 0, 1, 3} : Dims{0, 2, 1, 3};
  AttentionResult result{out_proj(attended[0].permute(order).reshape(query.shape()))};
  if (options.need_weights) {
    result.weights = options.average_attn_weights ? attended[1].mean({1}) : attended[1];
    if (!batched) result.weights = result.weights.squeeze(0);
  }
  return result;
}

}  // namespace weft::nn
