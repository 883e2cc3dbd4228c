// Modules against their definitions. `./dev parity modules` compares them with PyTorch's.
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "autograd/differentiate.h"
#include "tests/frontend/nn/expect.h"
#include "tracer/ops/common/op_table.h"

namespace weft {
namespace {

using Names = std::vector<std::string>;

Names parameter_names(const nn::Module& module) {
  Names names;
  for (const auto& [name, parameter] : module.named_parameters()) names.push_back(name);
  return names;
}

void expect_close(const Tensor& actual, const Tensor& expected) {
  EXPECT_EQ(actual.shape(), expected.shape());
  expect_values(actual, expected.to_vector<double>());
}

// The elements that the backward pass keeps of what `op` itself computes.
std::int64_t saved_elements(const char* op, const ir::Attributes& attributes,
                            const std::vector<ir::TensorType>& types) {
  const bool needs_gradient[8] = {true};
  const auto derivative = autograd::differentiate(ir::find_op(op), attributes, types,
                                                  std::span(needs_gradient, types.size()));
  std::int64_t count = 0;
  for (const auto [kind, index] : derivative->saved()) {
    if (kind == autograd::Saved::Kind::Output)
      count += derivative->output_types()[index].shape.numel();
  }
  return count;
}

TEST(Layers, BackwardPassesSaveLittle) {
  const ir::TensorType rows{DType::Float32, {4, 100}};
  const ir::TensorType real{DType::Float64, {}};
  const ir::TensorType integer{DType::Int64, {}};
  EXPECT_EQ(saved_elements("gelu", {std::string("none")}, {rows}), 0);
  EXPECT_EQ(saved_elements("gelu", {std::string("tanh")}, {rows}), 0);
  for (const char* op : {"silu", "mish", "selu", "hardswish", "relu6", "log_sigmoid"}) {
    EXPECT_EQ(saved_elements(op, {}, {rows}), 0) << op;
  }
  EXPECT_EQ(saved_elements("layer_norm", {Dims{100}}, {rows, real}), 2 * 4);
  EXPECT_EQ(saved_elements("rms_norm", {Dims{100}}, {rows, real}), 4);
  // With dropout, and causal: the result, and one number for each query.
  EXPECT_EQ(saved_elements("scaled_dot_product_attention", {true, true, false, false},
                           {rows, rows, rows, real, real, integer, integer}),
            4 * 100 + 4);
}

TEST(Layers, ChannelDropoutKeepsOrDropsWholeChannels) {
  manual_seed(0);
  nn::Dropout2d drop(0.75);
  const Tensor y = drop(ones({20, 20, 2, 3})).flatten(2);
  EXPECT_TRUE(equal(y.amin({2}), y.amax({2})));
  EXPECT_EQ(y.amax().item<float>(), 4);
  EXPECT_NEAR(y.mean().item<double>(), 1, 0.3);
  drop.eval();
  expect_values(drop(ones({1, 2, 1, 1})), {1, 1});
}

TEST(Layers, AnEmbeddingsPaddingRowIsZeroAndStaysSo) {
  const nn::Embedding table(3, 1, {.padding_idx = -1});
  const Tensor rows = table(tensor({2, 0, 0}));
  rows.sum().backward();
  EXPECT_EQ(rows[0].item<float>(), 0);
  expect_values(table.weight.grad(), {2, 0, 0});
}

TEST(Layers, ALossOwnsItsWeights) {
  const Tensor weight = tensor({1.0, 3.0});
  nn::CrossEntropyLoss loss({.weight = weight, .reduction = Reduction::Sum});
  loss.to(DType::Float64);
  EXPECT_EQ(weight.dtype(), DType::Float32);
  expect_values(loss(zeros({1, 2}, {.dtype = DType::Float64}), tensor({1})), {3 * std::log(2.0)});
}

TEST(Layers, AutocastFollowsPyTorch) {
  const Tensor x = ones({2, 2});
  const Tensor half = x.to(DType::BFloat16);
  const AutocastGuard autocast(DType::BFloat16);
  jit([&] {
    for (const Tensor& y : {layer_norm(half, 2), rms_norm(half, 2), group_norm(half, 1),
                            softplus(half), cosine_similarity(half, half), l1_loss(half, half),
                            binary_cross_entropy_with_logits(half, half)}) {
      EXPECT_EQ(y.dtype(), DType::Float32);
    }
    for (const Tensor& y : {gelu(half), prelu(x, x[0]), scaled_dot_product_attention(x, half, x)}) {
      EXPECT_EQ(y.dtype(), DType::BFloat16);
    }
  })();
}

TEST(Attention, Float16ScoresAreScaledBeforeTheyCanOverflow) {
  const Tensor x = full({1, 64}, 40, {.dtype = DType::Float16});
  expect_close(scaled_dot_product_attention(x, x, x), x);
}

TEST(Attention, ARefusedCallDrawsNothing) {
  manual_seed(0);
  const Tensor expected = rand({2});
  manual_seed(0);
  const Tensor x = ones({2, 2});
  EXPECT_ERROR(scaled_dot_product_attention(x, x, ones({3, 2}), {.dropout_p = 0.5}), "same length");
  expect_close(rand({2}), expected);
}

TEST(Attention, HeadsAttendApartWithTheirMasks) {
  manual_seed(0);
  const nn::MultiheadAttention attention(4, 2);
  nn::init::normal_(attention.in_proj_bias);
  const Tensor x = randn({3, 2, 4});
  const Tensor padding = tensor({{false, false, false}, {false, true, false}});
  const auto [output, weights] = jit([&] {
    return attention(
        x, x, x, {.key_padding_mask = padding, .average_attn_weights = false, .is_causal = true});
  })();
  // The second head of the second sequence, and then the whole of that sequence.
  const Tensor sequence = x.select(1, 1);
  const Tensor expected = jit([&] {
    const Tensor parts = linear(sequence, attention.in_proj_weight, attention.in_proj_bias);
    const Tensor scores = matmul(parts.narrow(1, 2, 2), parts.narrow(1, 6, 2).t()) / std::sqrt(2.0);
    const Tensor allowed =
        tensor({{true, false, false}, {true, false, false}, {true, false, true}});
    return softmax(where(allowed, scores, -std::numeric_limits<double>::infinity()), 1);
  })();
  expect_close(weights[1][1], expected);
  expect_close(output.select(1, 1), jit([&] {
                 return attention(sequence, sequence.clone(), sequence,
                                  {.need_weights = false, .attn_mask = expected == 0})
                     .output;
               })());
}

TEST(Attention, ParametersHavePyTorchsNamesAndOrder) {
  EXPECT_EQ(parameter_names(nn::MultiheadAttention(2, 1, {.add_bias_kv = true, .vdim = 3})),
            (Names{"q_proj_weight", "k_proj_weight", "v_proj_weight", "in_proj_bias", "bias_k",
                   "bias_v", "out_proj.weight", "out_proj.bias"}));
  EXPECT_EQ(parameter_names(nn::Transformer(2, 1, 1, 0, {.dim_feedforward = 2, .bias = false})),
            (Names{"encoder.layers.0.self_attn.in_proj_weight",
                   "encoder.layers.0.self_attn.out_proj.weight", "encoder.layers.0.linear1.weight",
                   "encoder.layers.0.linear2.weight", "encoder.layers.0.norm1.weight",
                   "encoder.layers.0.norm2.weight", "encoder.norm.weight", "decoder.norm.weight"}));
}

TEST(Attention, ATransformerSeesNeitherPaddingNorTheFuture) {
  manual_seed(0);
  nn::Transformer net(4, 2, 1, 1, {.dim_feedforward = 4});
  net.eval();
  const Tensor padding = tensor({false, false, true});
  const auto run = jit([&](const Tensor& src, const Tensor& tgt) {
    return net(src, tgt, {.src_key_padding_mask = padding},
               {.tgt_mask = nn::Transformer::generate_square_subsequent_mask(2),
                .memory_key_padding_mask = padding});
  });
  const Tensor src = randn({3, 4});
  const Tensor tgt = randn({2, 4});
  const Tensor before = run(src, tgt);
  src[2].normal_();
  tgt[1].normal_();
  expect_close(run(src, tgt)[0], before[0]);
  src[1].normal_();
  EXPECT_FALSE(allclose(run(src, tgt)[0], before[0]));
}

TEST(Layers, BadArgumentsAreNamed) {
  const Tensor x = ones({3, 2, 4});
  const nn::MultiheadAttention attention(4, 2);
  EXPECT_ERROR(nn::MultiheadAttention(4, 3), "num_heads=3 must divide embed_dim=4");
  EXPECT_ERROR(attention(x, x[0], x), "must be [L, N, 4], [S, N, 4] and [S, N, 4]");
  EXPECT_ERROR(attention(x, x, x, {.key_padding_mask = ones({3, 2})}), "must be [2, 3]");
  EXPECT_ERROR(attention(x, x, x, {.attn_mask = ones({2, 3, 3})}), "must be [3, 3] or [4, 3, 3]");
  EXPECT_ERROR(nn::Embedding(3, 1, {.padding_idx = 3}), "padding_idx=3 is not among the 3 rows");
  EXPECT_ERROR(nn::GroupNorm(3, 4), "num_groups=3 must divide num_channels=4");
  EXPECT_ERROR(nn::LayerNorm({2, -1}), "normalized_shape must be at least 0");
  EXPECT_ERROR(nn::InstanceNorm3d(2)(x), "InstanceNorm3d: input must have 5 dimensions");
  EXPECT_ERROR(nn::BatchNorm3d(2)(x), "must be [N, C, D, H, W]");
  EXPECT_ERROR(layer_norm(x, 4, {}, {}, {.eps = -1}), "layer_norm: eps must not be negative");
}

}  // namespace
}  // namespace weft
