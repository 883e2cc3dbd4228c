// Bad operands throw an Error that names the op and the cause.
#include <weft/weft.h>

#include <cstdint>
#include <limits>

#include "tests/support/errors.h"

namespace weft::test {
namespace {

using enum DType;

Tensor of(DType dtype, const Shape& shape = {2}) { return zeros(shape, {.dtype = dtype}); }

TEST(OpErrors, Creation) {
  const RngState before = get_rng_state();
  EXPECT_ERROR(zeros({2, -1}), "zeros: the shape [2, -1] has a negative size");
  EXPECT_ERROR(ones({1LL << 40, 1LL << 40}),
               "ones: the shape [1099511627776, 1099511627776] is too large");
  if (WEFT_WITH_CPU) {
    EXPECT_OUT_OF_MEMORY(zeros({1LL << 59}), "576460752303423488 elements");
  }
  EXPECT_ERROR(arange(0, 1, 0), "arange: steps of 0 do not lead from 0 to 1");
  EXPECT_ERROR(arange(3, 1), "arange: steps of 1 do not lead from 3 to 1");
  EXPECT_ERROR(randn({-1}), "randn: the shape [-1] has a negative size");
  EXPECT_ERROR(rand({2}, {.dtype = Int32}), "rand: the dtype must be floating-point");
  EXPECT_ERROR(randint(3, 3, {2}), "randint: low=3 must be less than high=3");
  EXPECT_ERROR(randint(0, 300, {2}, {.dtype = UInt8}), "randint: uint8 cannot hold");
  EXPECT_ERROR(dropout(of(Float32), 1.5), "dropout: p must be from 0 to 1");
  EXPECT_ERROR(dropout(of(Int32)), "dropout: input must be floating-point");
  EXPECT_EQ(get_rng_state(), before);
}

TEST(OpErrors, Elementwise) {
  EXPECT_ERROR(ones({2, 3}) + ones({2}), "add: input [2, 3] and other [2] do not broadcast");
  EXPECT_ERROR(ones({2}) * Tensor(), "mul: other");
  EXPECT_ERROR(-of(Bool), "neg: input must be a number, but is bool");
  EXPECT_ERROR(of(Bool) - of(Bool), "sub: the operands must be numbers");
  EXPECT_ERROR(of(Float32) & 1, "bitwise_and: the operands must be integers or bool");
  EXPECT_ERROR(add(of(Int32), of(Int32), {.alpha = 0.5}), "add: alpha must be an integer");
  EXPECT_ERROR(pow(of(Int32), -1), "pow: int32 cannot be raised to the negative integer -1");
  EXPECT_ERROR(where(of(Float32), 1, 2), "where: condition must be bool, but is float32");
  EXPECT_ERROR(clamp(of(Float32), std::nullopt), "clamp: at least one of min and max");
}

TEST(OpErrors, Reductions) {
  EXPECT_ERROR(ones({2, 3}).sum({2}), "sum: dimension 2 is out of range for a tensor of rank 2");
  EXPECT_ERROR(ones({2, 3}).sum({1, -1}), "sum: dimension 1 appears twice");
  EXPECT_ERROR(of(Int64).mean(), "mean: input must be floating-point, but is int64");
  EXPECT_ERROR(ones({0}).argmax(), "argmax: there are no elements");
  EXPECT_ERROR(softmax(ones({2}), -2), "softmax: dimension -2 is out of range");
}

TEST(OpErrors, Indexing) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(gather(x, 0, of(Float32, {1, 1})), "gather: index must hold integers");
  EXPECT_ERROR(gather(x, 0, of(Int64)), "gather: index [2] must have as many dimensions");
  EXPECT_ERROR(gather(x, 0, of(Int64, {1, 4})), "gather: index [1, 4] is larger than input [2, 3]");
  EXPECT_ERROR(gather(ones({0}), 0, of(Int64)), "gather: dimension 0 of input [0] has no element");
  EXPECT_ERROR(gather(x, 0, tensor({2}).unsqueeze(0)).to_vector<float>(),
               "gather: the index 2 is out of range for dimension 0, of size 2");
  EXPECT_ERROR(scatter(x, 1, tensor({-1}).unsqueeze(0), x).to_vector<float>(),
               "scatter: the index -1 is out of range");
  EXPECT_ERROR(scatter_add(x, 0, of(Int64, {3, 1}), x),
               "scatter_add: index [3, 1] is larger than src");
  EXPECT_ERROR(scatter(x, 0, of(Int64, {1, 1}), x.to(Float64)),
               "scatter: input is float32, but src");
}

TEST(OpErrors, Products) {
  const Tensor image = ones({8, 4, 5, 5});
  EXPECT_ERROR(matmul(ones({2, 3}), ones({2, 3})), "matmul: cannot multiply [2, 3] by [2, 3]");
  EXPECT_ERROR(matmul(ones({2, 1, 1}), ones({3, 1, 1})), "matmul: the batch dimensions");
  EXPECT_ERROR(matmul(ones({}), ones({1})), "matmul: both operands need a dimension");
  EXPECT_ERROR(matmul(of(Float32), of(Float64)), "matmul: input is float32, but other is float64");
  EXPECT_ERROR(linear(ones({3}), ones({2, 4})),
               "linear: input is [3], but weight [2, 4] expects 4");
  EXPECT_ERROR(linear(ones({4}), ones({2, 4}), ones({4})), "linear: bias is [4]");
  EXPECT_ERROR(conv2d(image, ones({64, 3, 3, 3})),
               "conv2d: input has 4 channels, but weight [64, 3, 3, 3] with groups=1 expects 3");
  EXPECT_ERROR(conv2d(image, ones({1, 4, 7, 7})), "conv2d: the kernel of weight [1, 4, 7, 7]");
  EXPECT_ERROR(conv2d(image, ones({3, 2, 1, 1}), {.groups = 2}), "conv2d: groups=2 must");
  EXPECT_ERROR(conv2d(image, ones({1, 4, 1, 1}), {.stride = 0}),
               "conv2d: stride must be at least 1");
  EXPECT_ERROR(conv2d(image, ones({1, 4, 1, 1}), {.padding = {1, 1, 1}}),
               "conv2d: padding must be one number");
  EXPECT_ERROR(conv1d(image, ones({1, 4, 1})), "conv1d: input must have 3 dimensions");
}

TEST(OpErrors, HugeWindows) {
  constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
  const Tensor x = ones({1, 1, 4});
  EXPECT_ERROR(conv1d(x, x, {.padding = kHuge}), "conv1d: padding must be at most");
  EXPECT_ERROR(conv1d(x, x, {.dilation = kHuge}), "conv1d: dilation must be at most");
  EXPECT_ERROR(max_pool_1d(x, {.kernel_size = 2, .stride = kHuge, .ceil_mode = true}),
               "max_pool_1d: stride must be at most");
  EXPECT_ERROR(tf_max_pool_1d(x, {.pool_size = kHuge, .padding = Padding::Same}),
               "tf_max_pool_1d: pool_size must be at most");
  EXPECT_ERROR(adaptive_avg_pool_1d(x, kHuge), "adaptive_avg_pool_1d: output_size must be at most");
}

TEST(OpErrors, BatchNorm) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(batch_norm(x, ones({2}), ones({2})),
               "batch_norm: input has 3 channels, but running_mean is [2]");
  EXPECT_ERROR(batch_norm(x, {}, {}), "batch_norm: running_mean and running_var are needed");
  EXPECT_ERROR(batch_norm(x, ones({3}), {}),
               "batch_norm: running_mean and running_var must be given");
  EXPECT_ERROR(batch_norm(x, of(Float64, {3}), ones({3})),
               "batch_norm: input is float32, but running_mean is float64");
  EXPECT_ERROR(batch_norm(ones({3}), ones({3}), ones({3})),
               "batch_norm: input must be [N, C, ...]");
  EXPECT_ERROR(batch_norm(ones({1, 3}), {}, {}, {}, {}, {.training = true}),
               "batch_norm: training needs more than one value");
}

TEST(OpErrors, Losses) {
  const Tensor logits = ones({2, 3});
  EXPECT_ERROR(cross_entropy(logits, of(Int64, {3})),
               "cross_entropy: target is [3], but input [2, 3] expects [2]");
  EXPECT_ERROR(cross_entropy(logits, of(Float32)), "cross_entropy: a floating-point target");
  EXPECT_ERROR(cross_entropy(logits, of(Int64), {.weight = ones({2})}),
               "cross_entropy: weight must be float32[3]");
  EXPECT_ERROR(nll_loss(logits, of(Bool)), "nll_loss: target must hold integer class indices");
  for (const int label : {3, -1}) {
    EXPECT_ERROR(cross_entropy(logits, tensor({0, label})).item<float>(),
                 "cross_entropy: the target " + std::to_string(label) + " is out of range");
  }
}

TEST(OpErrors, Pools) {
  const Tensor x = ones({1, 1, 4});
  EXPECT_ERROR(max_pool_1d(x, {}), "max_pool_1d: kernel_size must be one number");
  EXPECT_ERROR(max_pool_1d(x, {.kernel_size = 5}), "max_pool_1d: input [1, 1, 4] is too small");
  EXPECT_ERROR(avg_pool_1d(x, {.kernel_size = 3, .padding = 2}),
               "avg_pool_1d: padding [2] must be at most half");
  EXPECT_ERROR(avg_pool_1d(x, {.kernel_size = 2, .divisor_override = 0}),
               "avg_pool_1d: divisor_override");
  EXPECT_ERROR(max_pool_3d(x, {.kernel_size = 1}), "max_pool_3d: input must have 5 dimensions");
  EXPECT_ERROR(tf_max_pool_1d(x, {.pool_size = 1, .padding_after = 1}),
               "tf_max_pool_1d: padding_before and padding_after need");
  EXPECT_ERROR(adaptive_avg_pool_1d(ones({1, 0}), 2),
               "adaptive_avg_pool_1d: input [1, 0] has an empty");
}

}  // namespace
}  // namespace weft::test
