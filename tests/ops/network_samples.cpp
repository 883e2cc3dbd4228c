// Products, normalisation, losses, pools and the optimizer's step.
#include <weft/weft.h>

#include <cmath>

#include "tests/ops/samples.h"

namespace weft::test {
namespace {

OpSamples products() {
  const Data a{{2, 3}, {1, 2, 3, -1, 0, 2}};
  const Data b{{3, 2}, {1, 0, 2, 1, -1, 3}};
  const Data v{{3}, {1, -1, 2}};
  const Data bias{{2}, {0.5, -1}};
  return {
      {"matmul", CALL(matmul(x[0], x[1])), {a, b}, {{2, 2}, {2, 11, -3, 6}}},
      {"matmul", CALL(matmul(x[0], x[1])), {v, v}, {{}, {6}}},
      {"matmul", CALL(matmul(x[0], x[1])), {a, v}, {{2}, {5, 3}}},
      {"matmul", CALL(matmul(x[0], x[1])), {v, {{1, 3, 2}, b.values}}, {{1, 2}, {-3, 5}}},
      {"matmul",
       CALL(matmul(x[0], x[1])),
       {{{2, 1, 1, 3}, a.values}, {{2, 3, 1}, b.values}},
       {{2, 2, 1, 1}, {7, 8, 3, 5}}},
      {"linear",
       CALL(linear(x[0], x[1], x[2])),
       {{{1, 1, 3}, v.values}, a, bias},
       {{1, 1, 2}, {5.5, 2}}},
      {"conv1d",
       CALL(conv1d(x[0], x[1], x[2], {.dilation = 2, .groups = 2})),
       {{{2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}}, {{2, 1, 2}, {1, 2, -1, 1}}, bias},
       {{2, 2}, {7.5, 10.5, 1, 1}}},
      {"conv2d",
       CALL(conv2d(x[0], x[1], {.stride = 2, .padding = 1})),
       {{{1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}}, {{1, 1, 2, 2}, {1, 0, -1, 2}}},
       {{1, 1, 2, 2}, {2, 4, 14, 15}}},
      {"conv2d",
       CALL(conv2d(x[0], x[1], {.stride = {1, 2}})),
       {{{1, 2, 1, 3}, a.values}, {{3, 2, 1, 1}, b.values}},
       {{1, 3, 1, 2}, {1, 3, 1, 8, -4, 3}}},
      {"conv3d",
       CALL(conv3d(x[0], x[1])),
       {{{1, 1, 3, 1, 2}, b.values}, {{1, 1, 2, 1, 1}, {1, 2}}},
       {{1, 1, 2, 1, 2}, {5, 2, 0, 7}}},
  };
}

Tensor all_statistics(const Tensors& x) {
  const Tensors out =
      apply_op("normalize_batch", {x[0], x[1], x[2], zeros({}, {.dtype = x[0].dtype()})});
  return out[0] + out[1] + out[2] + out[3];
}

OpSamples normalisations() {
  // The channels have means 3 and 0, and variances 9 and 1.
  const Data batch{{2, 2, 2}, {0, 6, 1, -1, 6, 0, -1, 1}};
  const Data weight{{2}, {2, -1}};
  const Data bias{{2}, {0.5, 1}};
  const Data logits{{2, 2}, {0, 1, 2, 0}};
  const double e = std::exp(1.0);
  const double root = std::sqrt(2.0);
  return {
      {"batch_norm",
       CALL(batch_norm(x[0], {}, {}, x[1], x[2], {.training = true, .eps = 7})),
       {batch, weight, bias},
       {batch.shape, {-1, 2, 1 - root / 4, 1 + root / 4, 2, -1, 1 + root / 4, 1 - root / 4}}},
      {"batch_norm",
       CALL(batch_norm(x[0], {}, {}, {}, {}, {.training = true, .eps = 2})),
       {{{3, 1}, {1, 1, 4}}},
       {{3, 1}, {-0.5, -0.5, 1}}},
      {"batch_norm",
       CALL(batch_norm(x[0], x[1], x[2], x[3], x[4], {.eps = 1})),
       {{{1, 2}, {5, 2}}, {{2}, {1, -1}}, {{2}, {3, 8}}, weight, bias},
       {{1, 2}, {4.5, 0}}},
      {"normalize_batch",
       all_statistics,
       {{{4, 1}, {0, 4, 4, 0}}, {{1}, {2}}, {{1}, {1}}},
       {{4, 1}, {5.5, 9.5, 9.5, 5.5}}},
      {"softmax",
       CALL(softmax(x[0], -1)),
       {logits},
       {{2, 2}, {1 / (1 + e), e / (1 + e), e * e / (1 + e * e), 1 / (1 + e * e)}}},
      {"log_softmax",
       CALL(log_softmax(x[0], 0)),
       {logits},
       {{2, 2},
        {-std::log(1 + e * e), 1 - std::log(1 + e), 2 - std::log(1 + e * e), -std::log(1 + e)}}},
      // The first draw, 0.88, keeps its element.
      {"dropout", CALL(dropout(x[0], 0.75)), {{{1}, {3}}}, {{1}, {12}}},
      {"dropout", CALL(dropout(x[0], 1)), {weight}, {{2}, {0, 0}}},
      {"sgd_update",
       CALL(apply_op("sgd_update", x, {true, false})[0]),
       {{{1}, {4}}, {{1}, {1}}, {{}, {0.5}}, {{}, {0.25}}, {{1}, {2}}, {{}, {0.5}}, {{}, {0.5}}},
       {{1}, {2.5}}},
  };
}

OpSamples losses() {
  const Data logits{{3, 2}, {0, 1, 2, 0, 5, 5}};
  const Data labels{{3}, {0, 0, -100}, DType::Int64};
  const Data others{{3}, {1, 0, 1}, DType::Int64};
  const Data weight{{2}, {1, 3}};
  // Minus the log-probability of the likelier class, in each row.
  const double a = std::log1p(std::exp(-1.0));
  const double b = std::log1p(std::exp(-2.0));
  const double c = std::log(2.0);
  const double smooth = (a + 1 + 3 * a) + (b + 3 * (b + 2)) + 4 * c;
  return {
      {"mse_loss", CALL(mse_loss(x[0], x[1])), {weight, {{2}, {2, 0}}}, {{}, {5}}},
      {"nll_loss",
       CALL(nll_loss(x[0], x[1], {.weight = x[2], .reduction = Reduction::Sum})),
       {logits, others, weight},
       {{}, {-20}}},
      {"cross_entropy", CALL(cross_entropy(x[0], x[1])), {logits, labels}, {{}, {(a + 1 + b) / 2}}},
      {"cross_entropy",
       CALL(cross_entropy(x[0], x[1], {.reduction = Reduction::None})),
       {{{1, 2, 3}, {0, 2, 5, 1, 0, 5}}, {{1, 3}, labels.values, DType::Int64}},
       {{1, 3}, {a + 1, b, 0}}},
      {"cross_entropy",
       CALL(cross_entropy(x[0], x[1], {.weight = x[2], .label_smoothing = 0.25})),
       {logits, others, weight},
       {{}, {(0.75 * (3 * a + b + 3 * c) + 0.125 * smooth) / 7}}},
      {"cross_entropy",
       CALL(cross_entropy(x[0], x[1], {.label_smoothing = 0.5})),
       {{{2}, {0, 1}}, {{2}, {0.25, 0.75}}},
       {{}, {a + 0.375}}},
  };
}

Tensor window_max(const Tensors& x) {
  return apply_op("window_max", x, {Dims{1}, Dims{2}, Dims{1}, Dims{1}, Dims{0}, Dims{4}})[0];
}

OpSamples pools() {
  const Data line{{1, 5}, {1, 6, 2, 4, 3}};
  const Data plane{{1, 1, 3, 3}, {1, 8, 3, 6, 5, 4, 7, 2, 9}};
  const Data cube{{1, 2, 2, 2}, {1, 8, 3, 6, 5, 4, 7, 2}};
  const Data line_last{{1, 5, 1}, line.values};
  const Data plane_last{{1, 2, 2, 2}, cube.values};
  const Data cube_last{{2, 2, 2, 1}, cube.values};
  return {
      {"window_max", window_max, {line}, {{1, 4}, {6, 6, 4, 4}}},
      {"max_pool_1d",
       CALL(max_pool_1d(x[0], {.kernel_size = 2, .stride = 1, .dilation = 2})),
       {line},
       {{1, 3}, {2, 6, 3}}},
      {"max_pool_2d",
       CALL(max_pool_2d(x[0], {.kernel_size = 3, .stride = 2, .padding = 1})),
       {plane},
       {{1, 1, 2, 2}, {8, 8, 7, 9}}},
      {"max_pool_2d",
       CALL(max_pool_2d_with_indices(x[0], {.kernel_size = 3, .stride = 2, .padding = 1}).indices),
       {plane},
       {{1, 1, 2, 2}, {1, 1, 6, 8}, DType::Int64}},
      {"max_pool_3d",
       CALL(max_pool_3d(x[0], {.kernel_size = {2, 1, 2}})),
       {cube},
       {{1, 1, 2, 1}, {8, 7}}},
      {"avg_pool_1d",
       CALL(avg_pool_1d(x[0], {.kernel_size = 4, .stride = 3, .padding = 2, .ceil_mode = true})),
       {line},
       {{1, 3}, {1.75, 3.75, 1}}},
      {"avg_pool_2d",
       CALL(avg_pool_2d(x[0], {.kernel_size = 2, .padding = 1, .count_include_pad = false})),
       {plane},
       {{1, 1, 2, 2}, {1, 5.5, 6.5, 5}}},
      {"avg_pool_3d",
       CALL(avg_pool_3d(x[0], {.kernel_size = 2, .divisor_override = 3})),
       {cube},
       {{1, 1, 1, 1}, {12}}},
      {"adaptive_avg_pool_1d",
       CALL(adaptive_avg_pool_1d(x[0], 3)),
       {line},
       {{1, 3}, {3.5, 4, 3.5}}},
      {"adaptive_avg_pool_2d", CALL(adaptive_avg_pool_2d(x[0], 1)), {plane}, {{1, 1, 1, 1}, {5}}},
      {"adaptive_avg_pool_2d",
       CALL(adaptive_avg_pool_2d(x[0], {2, 1})),
       {plane},
       {{1, 1, 2, 1}, {4.5, 5.5}}},
      {"adaptive_avg_pool_3d",
       CALL(adaptive_avg_pool_3d(x[0], {1, 2, 1})),
       {cube},
       {{1, 1, 2, 1}, {4.5, 4.5}}},
      {"tf_max_pool_1d",
       CALL(tf_max_pool_1d(x[0], {.pool_size = 2, .padding = Padding::SameLower})),
       {line_last},
       {{1, 3, 1}, {1, 6, 4}}},
      {"tf_max_pool_2d",
       CALL(tf_max_pool_2d(x[0], {.pool_size = 2})),
       {plane_last},
       {{1, 1, 1, 2}, {7, 8}}},
      {"tf_max_pool_3d",
       CALL(tf_max_pool_3d(x[0], {.pool_size = {1, 2, 2}})),
       {cube_last},
       {{2, 1, 1, 1}, {8, 7}}},
      {"tf_avg_pool_1d",
       CALL(tf_avg_pool_1d(x[0], {.pool_size = 3,
                                  .strides = 2,
                                  .padding = Padding::Explicit,
                                  .padding_before = 2,
                                  .padding_after = 1})),
       {line_last},
       {{1, 3, 1}, {1, 3, 3}}},
      {"tf_avg_pool_2d",
       CALL(tf_avg_pool_2d(
           x[0],
           {.pool_size = 2, .padding = Padding::Same, .data_format = DataFormat::ChannelsFirst})),
       {plane},
       {{1, 1, 2, 2}, {5, 3.5, 4.5, 9}}},
      {"tf_avg_pool_3d",
       CALL(tf_avg_pool_3d(x[0], {.pool_size = {2, 2, 1}})),
       {cube_last},
       {{1, 1, 2, 1}, {4, 5}}},
  };
}

}  // namespace

OpSamples network_samples() {
  OpSamples samples;
  for (const OpSamples& part : {products(), normalisations(), losses(), pools()}) {
    samples.insert(samples.end(), part.begin(), part.end());
  }
  return samples;
}

}  // namespace weft::test
