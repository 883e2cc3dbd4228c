#include "tests/frontend/transforms/sized_programs/operations.h"

#include <weft/weft.h>

#include <algorithm>
#include <vector>

namespace weft::test {
namespace {

// A large epsilon keeps a norm well conditioned over two or three elements.
constexpr double kEps = 0.1;
// Interpreting this many multiplications takes about as long as one element of any other op.
constexpr std::int64_t kProductsPerElement = 8;

Shape with_size(const Tensor& x, std::int64_t dim, std::int64_t size) {
  Shape shape = x.shape();
  shape[dim] = size;
  Scope::afford(shape.numel());
  return shape;
}

// `x`, which is about to be repeated, or multiplied, that many times.
const Tensor& repeated(const Tensor& x, std::int64_t times) {
  Scope::afford(x.numel() * times);
  return x;
}
const Tensor& multiplied(const Tensor& x, std::int64_t times) {
  Scope::afford(x.numel() * times / kProductsPerElement);
  return x;
}

// No two elements are equal, so that rounding decides no tie.
Tensor untied(Scope& s, const Tensor& x) { return x + s.plain(x.shape()); }

Tensor rows_of(const Tensor& x) { return x.dim() == 1 ? x.unsqueeze(0) : x.flatten(0, -2); }

Tensor spread_along_new_dimension(Scope& s, const Tensor& x) {
  const std::int64_t size = s.size();
  const Tensor y = repeated(x, size).unsqueeze(s.d);
  return y.expand(with_size(y, s.d, size));
}

Tensor written_through_views(Scope& s, const Tensor& x) {
  Tensor y = x.clone();
  const Tensor tail = y.slice(s.d, s.n / 2);
  tail.add_(s.data(tail.shape()));
  y.slice(s.d, 0, None, 2).mul_(0.5);
  return y;
}

Tensor dense_layer(Scope& s, const Tensor& x) {
  const std::int64_t features = s.one_of({3, 16, 32, 48});
  const Tensor weight = s.weight({features, x.size(-1)});
  return linear(multiplied(x, features), s.flag() ? weight : weight * 0.5, s.weight({features}));
}

Tensor product_with_part_of_weight(Scope& s, const Tensor& x) {
  const Tensor part = s.weight({32, 72}).narrow(1, s.call_number() % 4, x.size(-1));
  return matmul(multiplied(x, 32), part.t());
}

Tensor product(Scope& s, const Tensor& x) {
  const std::int64_t columns = s.size();
  return matmul(multiplied(x, columns), s.data({x.size(-1), columns})).tanh();
}

Tensor attention(Scope& s, const Tensor& x) {
  const std::int64_t length = s.free_size();
  const std::int64_t queries = repeated(x, length / 4).size(-2);
  const Tensor both = s.data(with_size(x, x.dim() - 2, 2 * length));
  const Tensor key = both.narrow(-2, 0, length);
  const Tensor value = both.narrow(-2, length, length);
  const int kind = s.one_of({0, 1, 2});
  return scaled_dot_product_attention(
      x, key, value,
      {.attn_mask = kind == 1 ? s.plain({queries, length}) : Tensor(), .is_causal = kind == 2});
}

Tensor attention_with_heads(Scope& s, const Tensor& x) {
  const std::vector<Tensor> parts =
      linear(multiplied(x, 48), s.weight({48, x.size(-1)})).chunk(3, -1);
  const auto heads = [](const Tensor& part) {
    return part.unflatten(-1, {2, 8}).transpose(-2, -3);
  };
  repeated(parts[0], x.size(-2) / 4);
  return scaled_dot_product_attention(heads(parts[0]), heads(parts[1]), heads(parts[2]),
                                      {.is_causal = s.flag()})
      .transpose(-2, -3)
      .flatten(-2);
}

// Writes a few rows after those of the calls before, and attends to them all.
Tensor decode(Scope& s, const Tensor& x) {
  const Tensor rows = linear(multiplied(rows_of(x), 16), s.weight({16, x.size(-1)}));
  const std::int64_t count = std::min(rows.size(0), s.one_of<std::int64_t>({1, 3, 20}));
  const std::int64_t start = 2 + 3 * s.call_number();
  const Tensor fresh = rows.narrow(0, 0, count).view({count, 2, 8}).transpose(0, 1);
  const Tensor cache = s.cache({2, 64, 8});
  cache.narrow(1, start, count).copy_(fresh.detach());
  const Tensor seen = cache.narrow(1, 0, start + count);
  return scaled_dot_product_attention(fresh, seen, seen);
}

Tensor pass_messages(Scope& s, const Tensor& x) {
  const std::int64_t edges = s.free_size() * s.one_of({1, 5, 60});
  const Tensor messages =
      x.index_select(s.d, s.indices({with_size(x, s.d, edges)[s.d]}, s.n)).sin();
  return zeros_like(x).index_add(s.d, s.risky_indices({edges}, s.n), messages) / 8;
}

Tensor picked_by_nonzero(Scope& s, const Tensor& x) {
  return x.index_select(s.d, s.mask({s.n}).nonzero().select(1, 0));
}

Tensor assigned_through_mask(Scope& s, const Tensor& x) {
  const Tensor mask = s.mask(x.shape());
  return x.index_put({mask}, x[mask].sin());
}

Tensor convolved(Scope& s, const Tensor& x) {
  const std::int64_t filters = s.one_of({4, 16, 16, 32});
  const std::int64_t window = s.one_of({1, 3, 3});
  const std::int64_t stride = s.one_of({1, 1, 2});
  const Tensor weight = s.weight({filters, x.size(1), window, window});
  return conv2d(multiplied(x, filters * window * window / 2), weight, s.weight({filters}),
                {.stride = stride, .padding = s.flag() ? window / 2 : 1});
}

Tensor batch_normalized(Scope& s, const Tensor& x) {
  const Shape channels{x.size(1)};
  return batch_norm(x, s.cache(channels), s.cache(channels), s.weight(channels), s.weight(channels),
                    {.training = true, .eps = kEps});
}

Tensor classified(Scope& s, const Tensor& x) {
  const Tensor scores = rows_of(x);
  return cross_entropy(scores, s.risky_indices({scores.size(0)}, scores.size(1)),
                       {.reduction = s.one_of({Reduction::Mean, Reduction::Sum, Reduction::None}),
                        .label_smoothing = s.one_of({0.0, 0.1})});
}

Tensor sine(const Tensor& x) { return x.sin(); }
Tensor normalized_rows(const Tensor& x) { return softmax(x, -1) * x.sum(); }

#define CODE(...)                                                                           \
  #__VA_ARGS__, []([[maybe_unused]] Scope& s, [[maybe_unused]] const Tensor& x) -> Tensor { \
    return __VA_ARGS__;                                                                     \
  }
#define SMOOTH(...) \
  Operation { CODE(__VA_ARGS__) }
#define KINKED(...) \
  Operation { CODE(__VA_ARGS__), true }

}  // namespace

std::span<const Operation> sources() {
  static const std::vector kSources = {
      SMOOTH(s.data({s.free_size()})),
      SMOOTH(s.data({s.free_size(), s.size()})),
      SMOOTH(s.data({s.size(), s.free_size()})),
      SMOOTH(s.data({s.free_size(), s.one_of({16, 32})})),
      SMOOTH(s.data({s.size(), s.free_size(), s.one_of({4, 16})})),
      SMOOTH(s.data({s.size(), s.size(), s.free_size()})),
      SMOOTH(s.data({s.one_of({1, 2}), s.one_of({2, 4, 16}), s.free_size(), s.free_size()})),
      SMOOTH(s.data({s.free_size(), 2, s.free_size(), s.size()})),
      SMOOTH(embedding(s.risky_indices({s.size(), s.free_size()}, 20), s.weight({20, 16}))),
      SMOOTH(s.weight({72, 16}).narrow(0, 0, s.free_size())),
  };
  return kSources;
}

std::span<const Operation> operations() {
  static const std::vector kOperations = {
      // Views.
      SMOOTH(x.transpose(s.d, -1)),
      SMOOTH(x.movedim(s.d, 0).contiguous()),
      SMOOTH(x.flatten(s.d)),
      SMOOTH(x.transpose(0, -1).reshape(x.shape())),
      SMOOTH(x.reshape({s.n, -1})),
      SMOOTH(x.slice(s.d, 1)),
      SMOOTH(x.slice(s.d, s.one_of({0, 1, -3}), None, s.one_of({1, 2, 3}))),
      SMOOTH(x.slice(s.d, 0, s.free_size())),
      SMOOTH(x.slice(s.d, 1) - x.slice(s.d, 0, -1)),
      SMOOTH(x.narrow(s.d, s.n / 3, (s.n + 1) / 2)),
      SMOOTH(x.select(s.d, s.one_of({0, -1}))),
      SMOOTH(x.chunk(2, s.d).back()),
      SMOOTH(x.unfold(s.d, 2, s.one_of({1, 2}))),
      SMOOTH(x.diagonal(s.one_of({0, 1}), 0, -1)),
      SMOOTH(spread_along_new_dimension(s, x)),
      SMOOTH(written_through_views(s, x)),
      // Broadcasting.
      SMOOTH(x * s.data(x.shape())),
      SMOOTH(x * s.data(with_size(x, s.d, 1))),
      SMOOTH(x * s.data(with_size(x, s.d, s.at_times_one(s.n)))),
      SMOOTH(x + s.weight({x.size(-1)})),
      SMOOTH(repeated(x, s.other.numel() / 64) * s.other),
      SMOOTH(x + s.other.mean()),
      SMOOTH(repeated(x, s.n).unsqueeze(s.d) - x.unsqueeze(s.d + 1).sin()),
      SMOOTH(where(s.mask(with_size(x, s.d, s.at_times_one(s.n))), x, 0.5)),
      SMOOTH(x / (s.n + 1) + arange(x.size(-1), s.options()).cos()),
      SMOOTH(x * linspace(0, 1, x.size(-1), s.options())),
      SMOOTH(gelu(x)),
      SMOOTH(dropout(x, 0.25)),
      SMOOTH(x + randn_like(x)),
      KINKED(relu(x - 0.123)),
      // Joining and rearranging.
      SMOOTH(cat({x, s.data(with_size(x, s.d, s.size()))}, s.d)),
      SMOOTH(cat({s.data(with_size(x, s.d, s.free_size())), x.sin(), x}, s.d)),
      SMOOTH(cat({x.flatten(), s.other.flatten()})),
      SMOOTH(stack({x, x.cos()}, s.d)),
      SMOOTH(pad(x, {s.one_of({0, 2, -1}), s.size() % 64})),
      SMOOTH(pad(x, {0, (8 - x.size(-1) % 8) % 8})),
      SMOOTH(pad(x, {1, 2},
                 {.mode = s.one_of({PadMode::Reflect, PadMode::Replicate, PadMode::Circular})})),
      SMOOTH(x.flip({s.d})),
      SMOOTH(x.roll(s.one_of({1, -2}), s.d)),
      SMOOTH(x.roll(s.n / 2, s.d)),
      SMOOTH(x.tile({2})),
      SMOOTH(x.repeat_interleave(2, s.d)),
      SMOOTH(x.tril(s.one_of({0, 1}))),
      SMOOTH(x.triu(x.size(-1) - x.size(-2))),
      SMOOTH(repeated(x, x.size(-1)).diag_embed()),
      // Reductions and scans.
      SMOOTH(x.sum({s.d}, {.keepdim = s.flag()}).tanh()),
      SMOOTH(x - x.mean({s.d}, {.keepdim = true})),
      SMOOTH(x.var({s.d}, {.correction = s.one_of({0, 1})})),
      SMOOTH(x.logsumexp({s.d})),
      SMOOTH((x.tanh() / 8 + 1).slice(s.d, 0, 20).prod({s.d})),
      SMOOTH(x.cumsum(s.d) / (s.n + 1)),
      SMOOTH(softmax(x, s.d)),
      SMOOTH(log_softmax(x, s.d)),
      KINKED(untied(s, x).amax({s.d})),
      KINKED(untied(s, x).min(s.d).values),
      KINKED(x.take_along_dim(untied(s, x).argmax({s.d}, {.keepdim = true}), s.d)),
      KINKED(untied(s, repeated(x, 64)).sort(s.d).values),
      KINKED(untied(s, repeated(x, 64)).topk(2, s.d).values),
      // Indexing.
      SMOOTH(x.index_select(s.d, s.risky_indices({with_size(x, s.d, s.size())[s.d]}, s.n))),
      SMOOTH(x.gather(s.d, s.risky_indices(with_size(x, s.d, s.size()), s.n))),
      SMOOTH(x.scatter_add(s.d, s.risky_indices(x.shape(), s.n), x.sin())),
      SMOOTH(x.index_fill(s.d, s.risky_indices({s.size()}, s.n), 0.5)),
      SMOOTH(x.index({s.risky_indices({2, 3}, x.size(0))})),
      SMOOTH(x.index({Ellipsis, s.indices({3}, x.size(-1))})),
      SMOOTH(x.clone().index_put_({s.risky_indices({x.size(0)}, x.size(0))}, x.cos(),
                                  {.accumulate = true})),
      SMOOTH(x * one_hot(s.risky_indices({1}, x.size(-1)), x.size(-1))),
      SMOOTH(x.masked_fill(s.mask({x.size(-1)}), -1)),
      SMOOTH(pass_messages(s, x)),
      // Sizes that come from data.
      SMOOTH(x[s.mask(x.shape())]),
      SMOOTH(x[s.mask({x.size(0)})]),
      KINKED(x.masked_select(x > -0.321)),
      SMOOTH(picked_by_nonzero(s, x)),
      SMOOTH(assigned_through_mask(s, x)),
      SMOOTH(x.repeat_interleave(s.indices({s.n}, 3), s.d)),
      // Products.
      SMOOTH(dense_layer(s, x)),
      SMOOTH(gelu(dense_layer(s, x))),
      SMOOTH(product(s, x)),
      SMOOTH(product_with_part_of_weight(s, x)),
      SMOOTH(matmul(multiplied(x, x.size(-2)), x.mT()).tanh()),
      SMOOTH(matmul(x.mT(), multiplied(x, x.size(-1)).sin()).tanh()),
      SMOOTH(einsum("...i,i->...", {x, s.data({x.size(-1)})}).tanh()),
      SMOOTH(attention(s, x)),
      SMOOTH(attention_with_heads(s, x)),
      SMOOTH(decode(s, x)),
      // Norms and losses.
      SMOOTH(layer_norm(x, {x.size(-1)}, s.weight({x.size(-1)}), {}, {.eps = kEps})),
      SMOOTH(rms_norm(x, {x.size(-1)}, {}, {.eps = kEps})),
      SMOOTH(group_norm(x, s.one_of({1, 2}), {}, {}, {.eps = kEps})),
      SMOOTH(batch_normalized(s, x)),
      SMOOTH(classified(s, x)),
      SMOOTH(mse_loss(x, s.data(x.shape()))),
      SMOOTH(binary_cross_entropy_with_logits(x, s.plain(x.shape()).abs())),
      SMOOTH(kl_div(x, s.plain(x.shape()).exp(), {.reduction = Reduction::BatchMean})),
      // Images and sequences.
      SMOOTH(convolved(s, x)),
      SMOOTH(convolved(s, x).tanh()),
      SMOOTH(conv2d(x, s.weight({x.size(1), 1, 3, 3}), {.padding = 1, .groups = x.size(1)})),
      SMOOTH(conv1d(multiplied(x, 12), s.weight({4, x.size(1), 3}), {.padding = "same"})),
      SMOOTH(conv_transpose2d(multiplied(x, 16), s.weight({x.size(1), 2, 3, 3}), {.stride = 2})),
      KINKED(max_pool_2d(untied(s, x),
                         {.kernel_size = 3, .stride = 2, .padding = 1, .ceil_mode = s.flag()})),
      SMOOTH(avg_pool_2d(x, {.kernel_size = 2,
                             .padding = s.one_of({0, 1}),
                             .ceil_mode = s.flag(),
                             .count_include_pad = s.flag()})),
      SMOOTH(adaptive_avg_pool_2d(x, s.one_of({1, 1, 3}))),
      SMOOTH(interpolate(repeated(x, 4), {.scale_factor = 2})),
      SMOOTH(interpolate(repeated(x, 4), {.size = {s.size() % 16, 5},
                                          .mode = InterpolationMode::Bilinear,
                                          .align_corners = s.flag()})),
      // Transforms.
      SMOOTH(checkpoint(normalized_rows, x).tanh()),
      SMOOTH(vmap(normalized_rows, {.in_dims = s.d})(x).tanh()),
      SMOOTH(jvp(sine, x, s.plain(x.shape())).second),
  };
  return kOperations;
}

}  // namespace weft::test
