// Rows for ops whose samples fix a size, or make several calls at once. They take the place of
// those ops' rows in the benchmark. Their inputs give only a dtype and a range: scaling.py has the
// shapes.
#include <weft/interpolate.h>
#include <weft/weft.h>

#include <cstdint>

#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

using Int = std::int64_t;

// The image's height and width, times 5 / `denominator`.
Shape scaled_image(const Tensor& image, Int denominator) {
  return {image.size(2) * 5 / denominator + 1, image.size(3) * 5 / denominator + 1};
}

Tensor resize(const Tensor& image, Int denominator, InterpolateOptions options) {
  const Shape size = scaled_image(image, denominator);
  options.size = {size[0], size[1]};
  return interpolate(image, options);
}

// Every sequence has its full length.
Tensor whole_ctc_loss(const Tensor& scores, const Tensor& targets) {
  const auto each = [&](Int length) { return full({targets.size(0)}, length, like(targets)); };
  return ctc_loss(log_softmax(scores, 2), clamp_min(targets, 1), each(scores.size(0)),
                  each(targets.size(1)));
}

}  // namespace

SAMPLES(timed_creation) {
  const Data real = reals();
  return {
      Row("zeros", CALL(zeros_like(x[0])), "torch.zeros_like(x[0])", {real}),
      Row("ones", CALL(ones_like(x[0])), "torch.ones_like(x[0])", {real}),
      Row("full", CALL(full_like(x[0], 7)), "torch.full_like(x[0], 7)", {real}),
      Row("arange", CALL(arange(x[0].numel(), {.device = x[0].device()})),
          "torch.arange(x[0].numel(), device=x[0].device)", {real}),
      Row("eye", CALL(eye(x[0].size(0), x[0].size(1), like(x[0]))),
          "torch.eye(*x[0].shape, **like(x[0]))", {real}),
      Row("linspace", CALL(linspace(2, 11, x[0].numel(), like(x[0]))),
          "torch.linspace(2, 11, x[0].numel(), **like(x[0]))", {real}),
      Row("logspace", CALL(logspace(0, 2, x[0].numel(), like(x[0]))),
          "torch.logspace(0, 2, x[0].numel(), **like(x[0]))", {real}),
      Row("rand", CALL(rand_like(x[0])), "torch.rand_like(x[0])", {real}).random(),
      Row("randn", CALL(randn_like(x[0])), "torch.randn_like(x[0])", {real}).random(),
      Row("randint", CALL(randint_like(x[0], 3, 100)), "torch.randint_like(x[0], 3, 100)", {real})
          .random(),
      Row("randperm", CALL(randperm(x[0].numel(), {.device = x[0].device()})),
          "torch.randperm(x[0].numel(), device=x[0].device)", {real})
          .random(),
      Row("exponential", CALL(exponential(x[0].shape(), 2, like(x[0]))),
          "torch.empty_like(x[0]).exponential_(2)", {real})
          .random(),
      Row("fixed_bernoulli", CALL(bernoulli(x[0], 0.3)), "torch.bernoulli(x[0].detach(), 0.3)",
          {real})
          .random(),
      Row("normal", CALL(normal(x[0], x[1])), "torch.normal(*x).detach()", {real, positive()})
          .random(),
  };
}

SAMPLES(timed_moves) {
  const Data real = reals();
  const Data at = indices({}, 1);
  return {
      Row("to", CALL(x[0].to(DType::Float16)), "x[0].to(torch.float16)", {real}).elementwise(),
      Row("expand", CALL(x[0].expand(x[1].shape())), "x[0].expand(x[1].shape)", {real, flags()}),
      Row("reshape", CALL(x[0].reshape({-1}).clone()), "x[0].reshape(-1).clone()", {real}),
      Row("permute", CALL(x[0].permute({0, 2, 3, 1})), "x[0].permute(0, 2, 3, 1)", {real}),
      Row("slice", CALL(x[0].slice(1, 1, {}, 2)), "x[0][:, 1::2]", {real}),
      Row("split", CALL(x[0].split(x[0].size(1) / 3 + 1, 1)),
          "x[0].split(x[0].size(1) // 3 + 1, 1)", {real}),
      Row("movedim", CALL(x[0].movedim({1}, {-1})), "x[0].movedim(1, -1)", {real}),
      Row("broadcast_tensors", CALL(broadcast_tensors(x)), "torch.broadcast_tensors(*x)",
          {real, real}),
      Row("diagonal", CALL(x[0].diagonal(0, -2, -1)), "x[0].diagonal(0, -2, -1)", {real}),
      Row("diag", CALL(x[0].diag()), "x[0].diag()", {real}),
      Row("update_diagonal", CALL(x[0].diag_embed()), "x[0].diag_embed()", {real}),
      Row("cat", CALL(cat(x, 1)), "torch.cat(x, 1)", {real, real}),
      Row("stack", CALL(stack(x)), "torch.stack(x)", {real, real}),
      Row("stack", CALL(stack(x, -1)), "torch.stack(x, -1)", {real, real}),
      Row("pad", CALL(pad(x[0], {2, 1, 1, 2})), "F.pad(x[0], (2, 1, 1, 2))", {real}),
      Row("pad", CALL(pad(x[0], {2, 1, 1, 2}, {PadMode::Reflect})),
          "F.pad(x[0], (2, 1, 1, 2), 'reflect')", {real}),
      Row("pad", CALL(pad(x[0], {2, 1, 1, 2}, {PadMode::Replicate})),
          "F.pad(x[0], (2, 1, 1, 2), 'replicate')", {real}),
      Row("pad", CALL(pad(x[0], {2, 1, 1, 2}, {PadMode::Circular})),
          "F.pad(x[0], (2, 1, 1, 2), 'circular')", {real}),
      Row("repeat_interleave", CALL(x[0].repeat_interleave(2, 1)), "x[0].repeat_interleave(2, 1)",
          {real}),
      Row("repeat_each", CALL(x[0].repeat_interleave(x[1], 0)), "x[0].repeat_interleave(x[1], 0)",
          {real, at}),
      Row("roll", CALL(x[0].roll({-7, 1}, {1, 0})), "x[0].roll((-7, 1), (1, 0))", {real}),
      Row("rot90", CALL(x[0].rot90()), "x[0].rot90()", {real}),
      Row("index_select", CALL(x[0].index_select(0, x[1])), "x[0].index_select(0, x[1])",
          {real, at}),
      Row("index_select", CALL(x[0].index_select(1, x[1])), "x[0].index_select(1, x[1])",
          {real, at}),
      Row("index_add", CALL(x[0].index_add(0, x[1], x[2])), "x[0].index_add(0, x[1], x[2])",
          {real, at, real}),
      Row("index_fill", CALL(x[0].index_fill(1, x[1], 7)), "x[0].index_fill(1, x[1], 7)",
          {real, at}),
      Row("take_along_dim", CALL(x[0].take_along_dim(x[1], 1)), "x[0].take_along_dim(x[1], 1)",
          {real, at}),
      Row("scatter", CALL(x[0].scatter(1, x[1], x[2])), "x[0].scatter(1, x[1], x[2])",
          {real, at, real}),
      Row("index", CALL(x[0].index({x[1], x[2]})), "x[0][x[1], x[2]]", {real, at, at}),
      Row("nonzero", CALL((x[0] > 0).nonzero()), "(x[0] > 0).nonzero()", {real}),
  };
}

SAMPLES(timed_reductions) {
  const Data real = reals();
  const Data near_one = reals({}, 0.999, 1.001);
  return {
      Row("sum", CALL(x[0].sum()), "x[0].sum()", {real}),
      Row("sum", CALL(x[0].sum({0})), "x[0].sum(0)", {real}),
      Row("sum", CALL(x[0].sum({1})), "x[0].sum(1)", {real}),
      Row("prod", CALL(x[0].prod({1})), "x[0].prod(1)", {near_one}),
      Row("cumsum", CALL(x[0].cumsum(0)), "x[0].cumsum(0)", {real}),
      Row("cumsum", CALL(x[0].cumsum(-1)), "x[0].cumsum(-1)", {real}),
      Row("cumprod", CALL(x[0].cumprod(-1)), "x[0].cumprod(-1)", {near_one}),
      Row("argmax", CALL(x[0].argmax({1})), "x[0].argmax(1)", {real}),
      Row("count_nonzero", CALL(count_nonzero(x[0], {1})), "x[0].count_nonzero(1)", {real}),
      Row("power_norm", CALL(norm(x[0], {1}, {.p = 3})), "x[0].norm(3, 1)", {real}),
      Row("argsort", CALL(argsort(x[0])), "x[0].argsort(stable=True)", {real}),
      Row("topk", CALL(topk(x[0], std::min<Int>(50, x[0].size(1) / 2))),
          "x[0].topk(min(50, x[0].size(1) // 2))", {real}),
      Row("bucketize", CALL(bucketize(x[0], x[1])), "torch.bucketize(*x)", {real, real}),
  };
}

SAMPLES(timed_layers) {
  using enum InterpolationMode;
  const Data chance = reals({}, 0.1, 0.9);
  const Data real = reals();
  return {
      Row("layer_norm", CALL(layer_norm(x[0], x[0].size(1), x[1], x[2])),
          "F.layer_norm(x[0], x[1].shape, *x[1:])", {real, real, real}),
      Row("rms_norm", CALL(rms_norm(x[0], x[0].size(1), x[1])),
          "F.rms_norm(x[0], x[1].shape, x[1])", {real, real}),
      Row("nll_loss", CALL(nll_loss(x[0], x[1])), "F.nll_loss(*x)", {real, indices({}, 1)}),
      Row("binary_cross_entropy", CALL(binary_cross_entropy(x[0], x[1].detach())),
          "F.binary_cross_entropy(x[0], x[1].detach())", {chance, chance}),
      Row("binary_cross_entropy_with_logits",
          CALL(binary_cross_entropy_with_logits(x[0], x[1].detach())),
          "F.binary_cross_entropy_with_logits(x[0], x[1].detach())", {real, chance}),
      Row("scaled_dot_product_attention",
          CALL(scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true})),
          "F.scaled_dot_product_attention(*x, is_causal=True)", {real, real, real}),
      Row("conv1d", CALL(conv1d(x[0], x[1], {.padding = 1})), "F.conv1d(*x, padding=1)",
          {real, real}),
      Row("conv2d", CALL(conv2d(x[0], x[1], {.padding = 1, .groups = x[0].size(1) / x[1].size(1)})),
          "F.conv2d(*x, padding=1, groups=x[0].size(1) // x[1].size(1))", {real, real}),
      Row("conv_transpose2d", CALL(conv_transpose2d(x[0], x[1], {.stride = 2})),
          "F.conv_transpose2d(*x, stride=2)", {real, real}),
      Row("col2im",
          CALL(fold(x[0], {x[1].size(2), x[1].size(3)}, {.kernel_size = 3, .padding = 1})),
          "F.fold(x[0], x[1].shape[2:], 3, padding=1)", {real, flags()}),
      Row("max_pool_2d", CALL(max_pool_2d(x[0], {.kernel_size = 2})), "F.max_pool2d(x[0], 2)",
          {real}),
      Row("max_pool_2d", CALL(max_pool_2d(x[0], {.kernel_size = 3, .stride = 2, .padding = 1})),
          "F.max_pool2d(x[0], 3, 2, 1)", {real}),
      Row("max_pool_2d", CALL(max_pool_2d(x[0], {.kernel_size = 7, .stride = 1, .padding = 3})),
          "F.max_pool2d(x[0], 7, 1, 3)", {real}),
      Row("adaptive_avg_pool_2d", CALL(adaptive_avg_pool_2d(x[0], 1)),
          "F.adaptive_avg_pool2d(x[0], 1)", {real}),
      Row("adaptive_avg_pool_2d", CALL(adaptive_avg_pool_2d(x[0], 7)),
          "F.adaptive_avg_pool2d(x[0], 7)", {real}),
      Row("tf_max_pool_2d", CALL(tf_max_pool_2d(x[0], {.pool_size = 2})),
          "F.max_pool2d(x[0].movedim(3, 1), 2).movedim(1, 3)", {real}),
      Row("tf_avg_pool_2d", CALL(tf_avg_pool_2d(x[0], {.pool_size = 2})),
          "F.avg_pool2d(x[0].movedim(3, 1), 2).movedim(1, 3)", {real}),
      Row("max_unpool_1d", CALL(max_unpool_1d(x[0], x[1], {.kernel_size = 2})),
          "F.max_unpool1d(*x, 2)", {real, indices({}, 1)}),
      Row("interpolate", CALL(interpolate(x[0], {.scale_factor = 2})),
          "F.interpolate(x[0], scale_factor=2)", {real}),
      Row("interpolate", CALL(interpolate(x[0], {.scale_factor = 2, .mode = Bilinear})),
          "F.interpolate(x[0], scale_factor=2, mode='bilinear')", {real}),
      Row("interpolate", CALL(resize(x[0], 4, {.mode = Bicubic})),
          "F.interpolate(x[0], [n * 5 // 4 + 1 for n in x[0].shape[2:]], mode='bicubic')", {real}),
      Row("interpolate", CALL(resize(x[0], 12, {.mode = Bilinear, .antialias = true})),
          "F.interpolate(x[0], [n * 5 // 12 + 1 for n in x[0].shape[2:]], mode='bilinear', "
          "antialias=True)",
          {real}),
  };
}

SAMPLES(timed_science) {
  const Data real = reals();
  const Data label = indices({2}, 2);
  return {
      Row("affine_grid", CALL(affine_grid(x[0], x[1].shape())),
          "F.affine_grid(x[0], x[1].shape, False)", {real, real}),
      Row("ctc_loss", CALL(whole_ctc_loss(x[0], x[1])),
          "F.ctc_loss(x[0].log_softmax(2), x[1].clamp_min(1), x[1].new_full(x[1].shape[:1], "
          "len(x[0])), x[1].new_full(x[1].shape[:1], x[1].shape[1]))",
          {real, label}),
  };
}

// Vectors, whose signs differ, are computed and dropped.
SAMPLES(timed_linalg) {
  using namespace linalg;
  const Data real = reals();
  return {
      Row("slogdet", CALL(slogdet(x[0]).logabsdet), "torch.linalg.slogdet(x[0])[1]", {real}),
      Row("det", CALL(det(x[0] / 16)), "torch.linalg.det(x[0] / 16)", {real}),
      Row("eigh", CALL(eigh(x[0]).eigenvalues), "torch.linalg.eigh(x[0])[0]", {real}),
      Row("svd", CALL(svd(x[0], {.full_matrices = false}).S), "torch.linalg.svd(x[0], False)[1]",
          {real}),
  };
}

}  // namespace weft::test
