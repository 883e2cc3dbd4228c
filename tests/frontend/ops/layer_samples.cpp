// Activations, normalisations, losses and attention.
#include <weft/weft.h>

#include <cmath>
#include <limits>

#include <numbers>
#include "tests/frontend/ops/samples.h"

namespace weft::test {

constexpr char kCorners[] = "the inputs are the corners";
constexpr char kFloatSixth[] = "PyTorch's slope of hardsigmoid is 1/6 in float32";

SAMPLES(activations) {
  const Data wide = reals({2, 4}, -8, 8);
  const Data corners{{6}, {-3, -1, 0, 1, 3, 6}};
  const Data far{{3}, {-200, 0, 200}};
  const double e = std::exp(1.0);
  return {
      Row("gelu", CALL(gelu(x[0])), "F.gelu(x[0])", {reals()})
          .elementwise()
          .without("inf", "at infinity PyTorch gives NaN or infinity, depending on its kernel"),
      Row("gelu", CALL(gelu(x[0], {.approximate = Approximate::Tanh})),
          "F.gelu(x[0], approximate='tanh')", {reals()})
          .elementwise(),
      Row("gelu", CALL(gelu(x[0]), gelu(x[0], {.approximate = Approximate::Tanh})),
          "F.gelu(x[0]), F.gelu(x[0], approximate='tanh')", {far})
          .gives({{3}, {0, 0, 200}})
          .gives({{3}, {0, 0, 200}})
          .without("inf", "as above"),
      Row("silu", CALL(silu(x[0])), "F.silu(x[0])", {wide}).elementwise(),
      Row("silu", CALL(silu(x[0])), "F.silu(x[0])", {far}).gives({{3}, {0, 0, 200}}),
      Row("mish", CALL(mish(x[0])), "F.mish(x[0])", {wide}).elementwise(),
      Row("leaky_relu", CALL(leaky_relu(x[0], 0.25)), "F.leaky_relu(x[0], 0.25)", {reals()})
          .elementwise(),
      Row("prelu", CALL(prelu(x[0], x[1])), "F.prelu(*x)", {reals({kAny, 3, 2}), reals({3})}),
      Row("prelu", CALL(prelu(x[0], x[1])), "F.prelu(*x)", {{{2}, {-4, 2}}, {{1}, {0.25}}})
          .gives({{2}, {-1, 2}}),
      Row("prelu", CALL(prelu(x[0], x[1])), "F.prelu(*x)", {reals({2, 3}), reals({2})})
          .refused("prelu: weight must have one slope, or one for each of the 3 channels"),
      Row("elu", CALL(elu(x[0], 0.5)), "F.elu(x[0], 0.5)", {reals()}).elementwise(),
      Row("celu", CALL(celu(x[0], 0.5)), "F.celu(x[0], 0.5)", {reals()}).elementwise(),
      Row("celu", CALL(celu(x[0], 0)), "F.celu(x[0], 0)", {reals()}).refused("celu: alpha"),
      Row("selu", CALL(selu(x[0])), "F.selu(x[0])", {reals()}).elementwise(),
      Row("relu6", CALL(relu6(x[0])), "F.relu6(x[0])", {wide}).elementwise(),
      Row("hardtanh", CALL(hardtanh(x[0], 0, 2)), "F.hardtanh(x[0], 0, 2)", {reals()})
          .elementwise(),
      Row("hardtanh", CALL(hardtanh(x[0], 2, 1)), "F.hardtanh(x[0], 2, 1)", {reals()})
          .refused("hardtanh: min_val must not exceed max_val"),
      Row("hardsigmoid", CALL(hardsigmoid(x[0])), "F.hardsigmoid(x[0])", {wide})
          .elementwise()
          .differs("float64", kFloatSixth),
      Row("hardswish", CALL(hardswish(x[0])), "F.hardswish(x[0])", {wide}).elementwise(),
      Row("hardswish",
          CALL(hardswish(x[0]), hardsigmoid(x[0]), hardtanh(x[0]), relu6(x[0]), leaky_relu(x[0]),
               selu(x[0])),
          "[f(x[0]) for f in (F.hardswish, F.hardsigmoid, F.hardtanh, F.relu6, F.leaky_relu, "
          "F.selu)]",
          {corners})
          .without("differences", kCorners)
          .differs("float64", kFloatSixth),
      Row("softplus", CALL(softplus(x[0], {.beta = 2, .threshold = 5})), "F.softplus(x[0], 2, 5)",
          {wide})
          .elementwise(),
      Row("softplus", CALL(softplus(x[0])), "F.softplus(x[0])", {far})
          .gives({{3}, {0, std::log(2.0), 200}}),
      Row("softsign", CALL(softsign(x[0])), "F.softsign(x[0])", {reals()})
          .elementwise()
          .differs("limits", "PyTorch's abs() of -128 wraps"),
      Row("log_sigmoid", CALL(log_sigmoid(x[0])), "F.logsigmoid(x[0])", {wide}).elementwise(),
      Row("log_sigmoid", CALL(log_sigmoid(x[0])), "F.logsigmoid(x[0])", {far})
          .gives({{3}, {-200, -std::log(2.0), 0}}),
      Row("glu", CALL(glu(x[0], 1)), "F.glu(x[0], 1)", {reals({kAny, 4, 3})}),
      Row("glu", CALL(glu(x[0])), "F.glu(x[0])", {{{2}, {3, 1}}}).gives({{1}, {3 * e / (1 + e)}}),
      Row("glu", CALL(glu(x[0])), "F.glu(x[0])", {reals({2, 3})}).refused("glu: dimension 1"),
  };
}

// The output, and the running statistics after it.
static Tensors tracked_instance_norm(const Tensors& x) {
  const Tensor mean = x[1].detach().clone();
  const Tensor variance = x[2].detach().clone();
  return {instance_norm(x[0], mean, variance, {}, {}, {.momentum = 0.25}), mean, variance};
}

SAMPLES(norms) {
  const Data images = reals({kAny, 4, 3});
  const Data channels = reals({4});
  return {
      Row("layer_norm", CALL(layer_norm(x[0], 4, x[1], x[2])), "F.layer_norm(x[0], [4], *x[1:])",
          {reals({kAny, 4}), channels, channels}),
      Row("layer_norm", CALL(layer_norm(x[0], {4, 3}, {}, x[1], {.eps = 0.5})),
          "F.layer_norm(x[0], [4, 3], None, x[1], 0.5)", {images, reals({4, 3})}),
      Row("layer_norm", CALL(layer_norm(x[0], 2, {}, {}, {.eps = 7})),
          "F.layer_norm(x[0], [2], eps=7)", {{{2}, {0, 6}}})
          .gives({{2}, {-0.75, 0.75}}),
      Row("layer_norm", CALL(layer_norm(x[0], 2)), "F.layer_norm(x[0], [2])", {reals({2, 3})})
          .refused("layer_norm: input [2, 3] does not end in normalized_shape [2]"),
      Row("layer_norm", CALL(layer_norm(x[0], 3, x[1])), "F.layer_norm(x[0], [3], x[1])",
          {reals({2, 3}), channels})
          .refused("layer_norm: weight is [4], but normalized_shape is [3]"),
      Row("rms_norm", CALL(rms_norm(x[0], 4, x[1])), "F.rms_norm(x[0], [4], x[1])",
          {reals({kAny, 4}), channels}),
      Row("rms_norm", CALL(rms_norm(x[0], 2, {}, {.eps = 6})), "F.rms_norm(x[0], [2], eps=6)",
          {{{2}, {2, -4}}})
          .gives({{2}, {0.5, -1}}),
      Row("group_norm", CALL(group_norm(x[0], 2, x[1], x[2])), "F.group_norm(x[0], 2, *x[1:])",
          {images, channels, channels}),
      Row("group_norm", CALL(group_norm(x[0], 2, {}, {}, {.eps = 7})),
          "F.group_norm(x[0], 2, eps=7)", {{{1, 4}, {0, 6, 5, -1}}})
          .gives({{1, 4}, {-0.75, 0.75, 0.75, -0.75}}),
      Row("group_norm", CALL(group_norm(x[0], 3)), "F.group_norm(x[0], 3)", {reals({2, 4})})
          .refused("group_norm: num_groups=3 must be positive and divide the 4 channels"),
      Row("instance_norm", CALL(instance_norm(x[0], {}, {}, x[1], x[2])),
          "F.instance_norm(x[0], None, None, *x[1:])", {reals({2, 4, 3}), channels, channels}),
      Row("instance_norm", tracked_instance_norm,
          "(F.instance_norm(x[0], *(s := [t.detach().clone() for t in x[1:]]), momentum=0.25), *s)",
          {reals({2, 4, 3}), channels, positive({4})})
          .without("differences vmap", "the statistics are changed in place, with no gradient")
          .without("inf",
                   "compiled, the running mean of an infinity is NaN: see docs/guide/pytorch.md"),
      Row("instance_norm",
          CALL(instance_norm(x[0], x[1], x[2], {}, {}, {.use_input_stats = false, .eps = 1})),
          "F.instance_norm(x[0], x[1].detach(), x[2].detach(), use_input_stats=False, eps=1)",
          {{{1, 1, 2}, {5, 2}}, {{1}, {1}}, {{1}, {3}}})
          .gives({{1, 1, 2}, {2, 0.5}}),
      Row("instance_norm", CALL(instance_norm(x[0])), "F.instance_norm(x[0])", {reals({2, 3, 1})})
          .refused("instance_norm: each instance needs more than one value"),
      Row("normalize", CALL(normalize(x[0])), "F.normalize(x[0])", {reals({kAny, 3})}),
      Row("normalize", CALL(normalize(x[0], {.p = 1, .dim = -1, .eps = 2})),
          "F.normalize(x[0], 1, -1, 2)", {{{2, 2}, {1, -3, 0.5, 0.25}}})
          .gives({{2, 2}, {0.25, -0.75, 0.25, 0.125}}),
      Row("cosine_similarity", CALL(cosine_similarity(x[0], x[1])), "F.cosine_similarity(*x)",
          {reals({kAny, 3}), reals({1, 3})}),
      Row("cosine_similarity", CALL(cosine_similarity(x[0], x[1], {.dim = -1, .eps = 0.5})),
          "F.cosine_similarity(*x, -1, 0.5)", {{{2, 2}, {0, 0, 4, 3}}, {{2}, {0, 2}}})
          .gives({{2}, {0, 0.6}}),
      Row("dropout1d", CALL(dropout1d(x[0])), "F.dropout1d(x[0])", {reals({4, 3})}).random(),
      Row("dropout2d", CALL(dropout2d(x[0])), "F.dropout2d(x[0])", {reals({kAny, 3, 1, 2})})
          .random(),
      Row("dropout3d", CALL(dropout3d(x[0])), "F.dropout3d(x[0])", {reals({3, 1, 2, 2})}).random(),
      Row("dropout1d", CALL(dropout1d(x[0])), "F.dropout1d(x[0])", {reals({3})})
          .refused("dropout1d: input must have 2 or 3 dimensions"),
  };
}

SAMPLES(elementwise_losses) {
  constexpr Reduction kNone = Reduction::None;
  const Data errors{{2}, {0.5, -4}};
  const Data origin{{2}, {0, 0}};
  const Data chances = reals({kAny, 3}, 0.1, 0.9);
  const Data scores = reals({kAny, 3});
  return {
      Row("l1_loss", CALL(l1_loss(x[0], x[1])), "F.l1_loss(*x)", {scores, scores}),
      Row("smooth_l1_loss", CALL(smooth_l1_loss(x[0], x[1], {.reduction = kNone, .beta = 2})),
          "F.smooth_l1_loss(*x, reduction='none', beta=2)", {reals(), reals()})
          .elementwise(),
      Row("smooth_l1_loss", CALL(smooth_l1_loss(x[0], x[1], {.beta = 0})),
          "F.smooth_l1_loss(*x, beta=0)", {errors, origin})
          .gives({{}, {2.25}}),
      Row("huber_loss", CALL(huber_loss(x[0], x[1], {.reduction = Reduction::Sum, .delta = 2})),
          "F.huber_loss(*x, 'sum', 2)", {errors, origin})
          .gives({{}, {6.125}}),
      Row("huber_loss", CALL(huber_loss(x[0], x[1])), "F.huber_loss(*x)", {scores, scores}),
      Row("huber_loss", CALL(huber_loss(x[0], x[1], {.delta = 0})), "F.huber_loss(*x, delta=0)",
          {errors, origin})
          .refused("huber_loss: delta must be positive"),
      Row("l1_loss", CALL(l1_loss(x[0], x[1], {.reduction = Reduction::BatchMean})),
          "F.l1_loss(*x, reduction='batchmean')", {errors, origin})
          .refused("l1_loss: only kl_div takes"),
      Row("kl_div", CALL(kl_div(x[0], x[1], {.reduction = Reduction::BatchMean})),
          "F.kl_div(*x, reduction='batchmean')", {scores, chances})
          .differs("last_inf", "an infinite target gives NaN in PyTorch"),
      Row("kl_div", CALL(kl_div(x[0], x[1], {.log_target = true})), "F.kl_div(*x, log_target=True)",
          {scores, scores})
          .without("offset", "the target's exponential overflows float32"),
      Row("kl_div", CALL(kl_div(x[0], (x[0] < 0).to(x[0].dtype()), {.reduction = kNone})),
          "F.kl_div(x[0], (x[0] < 0).to(x[0].dtype), reduction='none')", {errors})
          .gives({{2}, {0, 4}}),
      Row("binary_surprise", CALL(apply_op("binary_surprise", x)), "",
          {{{1}, {0.25}}, {{1}, {0.5}}})
          .gives({{1}, {-std::log(0.1875) / 2}})
          .without("half integers bool", "it is handed wide operands"),
      Row("binary_cross_entropy", CALL(binary_cross_entropy(x[0], x[1], {.weight = x[2]})),
          "F.binary_cross_entropy(x[0], x[1], x[2].detach())", {chances, chances, positive({3})}),
      Row("binary_cross_entropy",
          CALL(binary_cross_entropy(x[0], x[1].detach(), {.reduction = kNone})),
          "F.binary_cross_entropy(x[0], x[1].detach(), reduction='none')",
          {{{4}, {0, 1, 0, 1}}, {{4}, {0, 1, 1, 0}}})
          .gives({{4}, {0, 0, 100, 100}})
          .without("differences half vmap", kCorners)
          .differs("float64", "PyTorch's floor of 1e-12 is in float32"),
      Row("binary_cross_entropy", CALL(binary_cross_entropy(x[0], x[1])),
          "F.binary_cross_entropy(*x)", {errors, origin})
          .refused("binary_cross_entropy: each element of input must be from 0 to 1"),
      Row("binary_cross_entropy_with_logits",
          CALL(binary_cross_entropy_with_logits(x[0], x[1], {.weight = x[2], .pos_weight = x[3]})),
          "F.binary_cross_entropy_with_logits(x[0], x[1], x[2].detach(), pos_weight=x[3].detach())",
          {scores, chances, positive({kAny, 1}), positive({3})})
          .differs("inf", "an infinite loss is NaN in PyTorch"),
      Row("binary_cross_entropy_with_logits",
          CALL(binary_cross_entropy_with_logits(x[0], x[1],
                                                {.reduction = kNone, .pos_weight = x[2]})),
          "F.binary_cross_entropy_with_logits(*x[:2], reduction='none', pos_weight=x[2].detach())",
          {{{3}, {-100, 0, 100}}, {{3}, {1, 0, 0}}, {{1}, {2}}})
          .gives({{3}, {200, std::log(2.0), 100}}),
      Row("binary_cross_entropy_with_logits", CALL(binary_cross_entropy_with_logits(x[0], x[1])),
          "F.binary_cross_entropy_with_logits(*x)", {reals({3, 1}), reals({3})})
          .refused("target is [3], but must be [3, 1] like input"),
  };
}

static Tensor attend(const Tensors& x, AttentionOptions options = {}) {
  if (x.size() > 3) options.attn_mask = x[3];
  return scaled_dot_product_attention(x[0], x[1], x[2], options);
}

static Tensor softmax_of_first_row(const Tensor& x) {
  const Tensor first = arange(2, {.device = x.device()}).unsqueeze(1) == 0;
  const Tensor masked = where(first, x, -std::numeric_limits<double>::infinity());
  return apply_op("safe_softmax", {masked}, {std::int64_t{1}})[0];
}

// The two inner ops, with an additive mask and a scale of 1. The backward one is given the query as
// the output's gradient.
static Tensors attend_operands(const Tensors& x) {
  return {x[0], x[1], x[2], ones({}, {.dtype = x[0].dtype(), .device = x[0].device()}), x[3]};
}

static Tensor output_and_logsumexp(const Tensors& x) {
  const Tensors out = apply_op("attend", attend_operands(x), {true, false, false});
  return out[0] + (out[1] + out[2]).unsqueeze(-1);
}

static Tensor summed_gradients(const Tensors& x) {
  Tensors operands = attend_operands(x);
  for (const Tensor& result : apply_op("attend", operands, {true, false, false})) {
    operands.push_back(result);
  }
  operands.push_back(x[0]);
  const Tensors out = apply_op("attend_backward", operands, {true, false, false});
  return out[0] + out[1] + out[2];
}

SAMPLES(attention) {
  constexpr char kName[] = "scaled_dot_product_attention";
  const Data query = reals({kAny, 2, 3, 2}, -1, 1);
  const Data key = reals({kAny, 2, 2, 2}, -1, 1);
  const Data value = reals({kAny, 2, 2, 1});
  const Data zeros{{2, 1}, {0, 0}};
  const Data pair{{2, 1}, {2, 4}};
  // Each query weighs both keys alike.
  const Shape column{1, 1, 2, 1};
  const std::vector<Data> inner{
      {column, {1, 2}}, {column, {3, 3}}, {column, {2, 4}}, {{1, 1, 1, 2}, {1, 1}}};
  constexpr char kNotInner[] = "half integers bool scalar empty broadcast offset";
  return {
      Row("attend", CALL(output_and_logsumexp(x)), "", inner)
          .gives({column, {7 + std::numbers::ln2, 10 + std::numbers::ln2}})
          .without(kNotInner, "it is handed checked operands"),
      Row("attend_backward", CALL(summed_gradients(x)), "", inner)
          .gives({column, {-1, 4}})
          .without(kNotInner, "it is handed checked operands"),
      Row("safe_softmax", CALL(softmax_of_first_row(x[0])), "", {{{2, 2}, {1, 1, 2, 3}}})
          .gives({{2, 2}, {0.5, 0.5, 0, 0}})
          .without("integers bool scalar empty", "it is handed real scores"),
      Row(kName, CALL(attend(x)), "F.scaled_dot_product_attention(*x)",
          {query, key, value, reals({3, 2})})
          .without("offset",
                   "the gradient multiplies a cancelled sum by the offset, as PyTorch's does"),
      Row(kName, CALL(attend(x, {.is_causal = true, .scale = 0.25})),
          "F.scaled_dot_product_attention(*x, is_causal=True, scale=0.25)",
          {reals({2, 2, 2}), reals({1, 3, 2}), reals({3, 2})}),
      Row(kName, CALL(attend(x, {.is_causal = true, .enable_gqa = true})),
          "F.scaled_dot_product_attention(*x, is_causal=True, enable_gqa=True)",
          {reals({1, 4, 2, 2}, -1, 1), reals({1, 2, 3, 2}), reals({1, 2, 3, 2})})
          .differs("nan", "PyTorch's fused kernel can take a row of NaN for a masked one"),
      Row(kName, CALL(attend(x, {.is_causal = true})),
          "F.scaled_dot_product_attention(*x, is_causal=True)", {zeros, pair, pair})
          .gives({{2, 1}, {2, 3}}),
      // The first query may attend to nothing.
      Row(kName, CALL(attend(x)), "F.scaled_dot_product_attention(*x)",
          {zeros, pair, pair, {{2, 2}, {0, 0, 1, 1}, DType::Bool}})
          .gives({{2, 1}, {0, 3}}),
      Row(kName, CALL(attend(x, {.dropout_p = 0.25})),
          "F.scaled_dot_product_attention(*x, dropout_p=0.25)",
          {reals({3, 2}), reals({3, 2}, -1, 1), reals({3, 1})})
          .random(),
      Row(kName, CALL(attend(x)), "F.scaled_dot_product_attention(*x)",
          {reals({2, 3}), reals({2, 2}), reals({2, 2})})
          .refused("query [2, 3] and key [2, 2] must have the same features"),
      Row(kName, CALL(attend(x)), "F.scaled_dot_product_attention(*x)",
          {reals({4, 1, 2}), reals({2, 1, 2}), reals({2, 1, 2})})
          .refused("the batch dimensions of query [4, 1, 2] and key [2, 1, 2] do not broadcast"),
      Row(kName, CALL(attend(x, {.enable_gqa = true})),
          "F.scaled_dot_product_attention(*x, enable_gqa=True)",
          {reals({3, 1, 2}), reals({2, 1, 2}), reals({2, 1, 2})})
          .refused("the heads of key [2, 1, 2] must divide"),
      Row(kName, CALL(attend(x)), "F.scaled_dot_product_attention(*x)",
          {zeros, pair, pair, flags({2, 3})})
          .refused("attn_mask [2, 3] does not broadcast to the scores [2, 2]"),
  };
}

}  // namespace weft::test
