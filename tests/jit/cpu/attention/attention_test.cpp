// The CPU's fused attention, against the formula in float64.
#include <gtest/gtest.h>
#include <weft/weft.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/check.h"
#include "tests/support/dice.h"
#include "tests/support/differential.h"

namespace weft::test {
namespace {

using enum DType;
using Tensors = std::vector<Tensor>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Operands as [batch, heads, length, features], and the output's gradient.
struct Attention {
  Tensors operands;
  Tensor gradient;
  AttentionOptions options;

  Tensors results_of(const auto& attend, DType dtype) const {
    manual_seed(1);
    Tensors leaves;
    for (const Tensor& operand : operands)
      leaves.push_back(operand.to(dtype).detach().requires_grad_());
    const Tensor output = attend(leaves[0], leaves[1], leaves[2]);
    Tensors results = autograd::grad({output}, leaves, {.grad_outputs = {gradient.to(dtype)}});
    results.push_back(output.detach());
    return results;
  }

  Tensors fused() const {
    const auto attend = [&](const Tensor& query, const Tensor& key, const Tensor& value) {
      return scaled_dot_product_attention(query, key, value, options);
    };
    return results_of(attend, operands[0].dtype());
  }

  Tensors exact() const {
    const auto attend = [&](const Tensor& query, const Tensor& key, const Tensor& value) {
      const std::int64_t group = query.size(1) / key.size(1);
      Tensor scores = matmul(query, repeat_interleave(key, group, 1).transpose(2, 3)) *
                      options.scale.value_or(1 / std::sqrt(query.size(3)));
      if (const Tensor& mask = options.attn_mask; mask.defined()) {
        scores = mask.dtype() == Bool ? where(mask, scores, -kInfinity) : scores + mask.to(Float64);
      }
      if (options.is_causal) {
        scores =
            where(arange(key.size(2)) <= arange(query.size(2)).unsqueeze(1), scores, -kInfinity);
      }
      const Tensor sees_any = (scores > -kInfinity).any({3}).unsqueeze(3);
      const Tensor weights = softmax(where(sees_any, scores, 0), 3) * sees_any;
      return matmul(dropout(weights, options.dropout_p), repeat_interleave(value, group, 1));
    };
    return results_of(attend, Float64);
  }

  std::string describe() const {
    const Tensor& mask = options.attn_mask;
    return format_text("{} {} {} {}, causal {}, dropout {}, mask {}", operands[0].dtype(),
                       operands[0].shape(), operands[1].shape(), operands[2].shape(),
                       options.is_causal, options.dropout_p,
                       mask.defined() ? format_text("{} {}", mask.dtype(), mask.shape()) : "none");
  }
};

// With the heads side by side, as a projection writes them.
Tensor heads_of(std::int64_t batch, std::int64_t heads, std::int64_t length, std::int64_t features,
                DType dtype) {
  return randn({batch, length, heads, features}).to(dtype).transpose(1, 2);
}

Attention attention_of(std::int64_t heads, std::int64_t key_heads, std::int64_t queries,
                       std::int64_t keys, DType dtype, std::int64_t features = 16,
                       std::int64_t value_features = 16, std::int64_t batch = 1) {
  return {{heads_of(batch, heads, queries, features, dtype),
           heads_of(batch, key_heads, keys, features, dtype),
           heads_of(batch, key_heads, keys, value_features, dtype)},
          heads_of(batch, heads, queries, value_features, dtype),
          {.enable_gqa = true}};
}

Tensor random_mask(Dice& dice, const Attention& attention) {
  const Tensor& query = attention.operands[0];
  Shape shape{query.size(0), query.size(1), query.size(2), attention.operands[1].size(2)};
  for (std::int64_t& size : shape) size = dice.chance(0.3) ? 1 : size;
  // Each row hides some keys here and there, and all outside a window, which may be empty.
  const Tensor keys = arange(shape[3]);
  const Shape rows{shape[0], shape[1], shape[2], 1};
  const Tensor open = (rand(shape) < 0.9) & (keys < randint(0, shape[3] + 1, rows)) &
                      (keys >= randint(-shape[3], shape[3], rows));
  if (dice.chance(0.5)) return open;
  return where(open, randn(shape), -kInfinity).to(dice.chance(0.5) ? Float32 : query.dtype());
}

Attention random_attention(std::uint32_t seed) {
  Dice dice(seed);
  manual_seed(seed);
  const auto one_of = [&](const std::vector<std::int64_t>& sizes) { return dice.pick(sizes); };
  const std::int64_t key_heads = one_of({1, 2});
  const std::int64_t heads = key_heads * one_of({1, 1, 3, 4});
  const std::int64_t queries = one_of({1, 2, 7, 64, 131, 401});
  const std::int64_t keys = one_of({1, 5, 64, 67, 300, 1100});
  const std::int64_t features = one_of({1, 7, 16, 40, 64, 80});
  const std::int64_t value_features = dice.chance(0.5) ? features : one_of({1, 6, 33, 72});
  const DType dtype =
      dice.pick(std::vector{Float32, Float32, BFloat16, BFloat16, Float16, Float64});
  Attention attention = attention_of(heads, key_heads, queries, keys, dtype, features,
                                     value_features, one_of({1, 2}));
  attention.options.is_causal = dice.chance(0.5);
  if (dice.chance(0.25)) attention.options.dropout_p = 0.3;
  if (dice.chance(0.25)) attention.options.scale = -0.2;
  if (dice.chance(0.5)) attention.options.attn_mask = random_mask(dice, attention);
  return attention;
}

// In the L2 norm. A result that cancels to 0, as the query's gradient does with one key, is judged
// by the size of its terms.
void expect_close(const Tensors& found, const Tensors& exact) {
  const DType dtype = found[0].dtype();
  const double bound = dtype == Float64   ? 1e-13
                       : dtype == Float32 ? 3e-6
                       : dtype == Float16 ? 1e-3
                                          : 6e-3;
  const auto norm = [](const Tensor& x) { return sqrt(square(x).sum()).item<double>(); };
  for (std::size_t i = 0; i < exact.size(); ++i) {
    const double size = norm(exact[i]) > 1e-6 ? norm(exact[i]) : 10 * norm(exact[2]);
    EXPECT_LE(norm(found[i].to(Float64) - exact[i]), bound * size) << "result " << i;
  }
}

void expect_equal(const Tensors& found, const Tensors& wanted) {
  for (std::size_t i = 0; i < wanted.size(); ++i)
    EXPECT_TRUE(equal(found[i], wanted[i])) << "result " << i;
}

TEST(CpuAttention, MatchesTheFormulaWithTheSameBitsOnAnyThreads) {
  const int usual = get_num_threads();
  const auto [first, count] = chosen_seeds({0, 24});
  for (std::uint32_t seed = first; seed < first + count; ++seed) {
    const Attention attention = random_attention(seed);
    SCOPED_TRACE(format_text("seed {}: {}", seed, attention.describe()));
    set_num_threads(1);
    const Tensors found = attention.fused();
    set_num_threads(3);
    expect_equal(jit([&] { return attention.fused(); })(), found);
    set_num_threads(usual);
    expect_close(found, attention.exact());
  }
}

TEST(CpuAttention, TakesMemoryInProportionToTheLength) {
  for (const DType dtype : {Float32, BFloat16}) {
    const auto peak_at = [&](std::int64_t length) {
      Attention attention = attention_of(2, 1, length, length, dtype);
      attention.options.is_causal = true;
      attention.options.attn_mask = ones({length, 1}, {.dtype = Bool});
      const auto step = jit([&] { return attention.fused(); });
      step();
      return step.stats().peak_bytes;
    };
    EXPECT_LE(peak_at(3000), 10 * peak_at(300)) << to_string(dtype);
  }
}

// Every score of such a row rounds to the mask's value, so all its keys weigh the same.
TEST(CpuAttention, ARowOfTheLowestFloatHasTheGradientsOfEqualWeights) {
  Attention attention = attention_of(1, 1, 3, 20, Float32);
  attention.options.attn_mask = full({3, 20}, std::numeric_limits<float>::lowest());
  expect_close(attention.fused(), attention.exact());
}

TEST(CpuAttention, HugeScoresPickOneKey) {
  Attention attention = attention_of(1, 1, 8, 20, Float32);
  attention.options.scale = 1.2345e9;
  const Tensors found = attention.fused();
  const Tensors exact = attention.exact();
  expect_close({found[2], found[3], found[3]}, {exact[2], exact[3], exact[3]});
}

// The output rounds to a multiple of 0.5, which is far more than the values' mean varies.
TEST(CpuAttention, WhatHalfValuesHaveInCommonCancels) {
  Attention attention = attention_of(1, 1, 40, 600, BFloat16);
  attention.operands[2] = attention.operands[2] + 100;
  expect_close(attention.fused(), attention.exact());
}

TEST(CpuAttention, ANanReachesOnlyTheRowsThatSeeIt) {
  Attention attention = attention_of(1, 1, 20, 20, Float32);
  attention.options.is_causal = true;
  attention.operands[1][{0, 0, 9, 0}].fill_(NAN);
  EXPECT_TRUE(equal(isnan(attention.fused()[3]).any({3}).flatten(), arange(20) >= 9));
}

TEST(CpuAttention, ReadsAGrowingCacheInPlaceWithOneProgram) {
  const Attention whole = attention_of(6, 2, 1, 2000, Float32);
  const auto attend = [&](std::int64_t length) {
    return scaled_dot_product_attention(whole.operands[0], whole.operands[1].narrow(2, 0, length),
                                        whole.operands[2].narrow(2, 0, length), whole.options);
  };
  const auto decode = jit(attend);
  for (const std::int64_t length : {5, 6, 64, 513, 2000})
    EXPECT_TRUE(equal(decode(length), attend(length)));
  EXPECT_EQ(decode.stats().programs, 2);
  EXPECT_LT(decode.stats().bytes_moved, 3 * whole.operands[1].numel() * sizeof(float))
      << decode.explain();
}

TEST(CpuAttention, StaysFusedUnderVmap) {
  const auto loss = [](const Tensor& x) {
    return square(scaled_dot_product_attention(x, x, x)).sum();
  };
  const Tensor examples = randn({3, 2, 400, 8});
  const auto each = jit([&] { return vmap(grad(loss))(examples); });
  EXPECT_TRUE(allclose(each()[1], grad(loss)(examples[1]), {.atol = 1e-5}));
  EXPECT_EQ(each.explain().find("matmul"), std::string::npos) << each.explain();
}

}  // namespace
}  // namespace weft::test
