// Long accumulations, half types, the ranges of draws, and numbers that do not fit a dtype.
#include <gmock/gmock.h>

#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "tests/frontend/modes.h"
#include "tests/frontend/ops/support.h"
#include "tests/frontend/ops/table.h"

namespace weft::test {
namespace {

using enum DType;
using testing::HasSubstr;
using Tensors = std::vector<Tensor>;
using Values = std::vector<double>;

class Precision : public ModeTest {
 protected:
  static TensorOptions in(DType dtype) { return {.dtype = dtype, .device = device()}; }
  static Tensor input(const Values& values, DType dtype) { return tensor(values, in(dtype)); }
  // Made on the host, which is quicker than the simulated device.
  static Tensor filled(const Shape& shape, double value, DType dtype = Float32) {
    return full(shape, value, {.dtype = dtype}).to(device());
  }
  // The simulated device takes 1.3 s for a scan of a million.
  static int scan_length(int wanted) {
    return GetParam().on_gpu && cuda_is_simulated() && !wants_every_variant() ? 50'000 : wanted;
  }
};
WEFT_IN_EVERY_MODE(Precision);

// `count` times the `dtype` that is nearest to 0.1, to within a rounding or two.
testing::AssertionResult holds_tenths(const Tensor& sums, Values counts) {
  const DType dtype = sums.dtype();
  for (double& count : counts) count *= as_real(round_to(dtype, 0.1));
  return has_values(sums, counts, dtype == Float64 ? 4e-16 : dtype == Float32 ? 2e-7 : 0x1p-8);
}

TEST_P(Precision, ALongCumsumDoesNotDrift) {
  const auto scan = jit([](const Tensor& x) { return cumsum(x, 0); });
  const auto last_sum = [&](const Tensor& x) { return scan(x)[-1]; };
  const int tenths = scan_length(1'000'000);
  for (const DType dtype : {Float32, Float64, BFloat16}) {
    EXPECT_TRUE(holds_tenths(last_sum(filled({tenths}, 0.1, dtype)), {1.0 * tenths})) << dtype;
  }
  const int units = scan_length(20'000'000);
  EXPECT_TRUE(has_values(last_sum(filled({units}, 1)), {1.0 * units}, 0));
  EXPECT_TRUE(has_values(scan(input({1, kInf, 1}, Float64)), {1, kInf, kInf}, 0));
}

TEST_P(Precision, ALongProductDoesNotDrift) {
  const int count = scan_length(1'000'000);
  constexpr double kFactor = 1 + 0x1p-23;
  const Tensors products = jit([](const Tensor& x) { return Tensors{cumprod(x, 0)[-1], prod(x)}; })(
      filled({count}, kFactor));
  for (const Tensor& product : products) {
    EXPECT_TRUE(has_values(product, {std::pow(kFactor, count)}, 2e-7));
  }
}

TEST(Interpreted, TheGradientOfALongCumprodDoesNotDrift) {
  const Interpreting interpreting;
  constexpr int kCount = 1 << 13;
  constexpr double kFactor = 1 + 0x1p-13;
  const Tensor x = full({kCount}, kFactor).requires_grad_();
  cumprod(x, 0)[-1].backward();
  EXPECT_TRUE(has_values(x.grad()[0], {std::pow(kFactor, kCount - 1)}, 2e-7));
}

// Destinations so few that all are summed in float64, and so many that it takes one table of
// samples, or two. Every other update goes to the last, and each of the rest to one of its own.
TEST_P(Precision, ManyUpdatesToOnePlaceDoNotDrift) {
  constexpr std::int64_t kCount = 2000;
  const auto add = jit([](const Tensor& x, const Tensor& ids, const Tensor& updates) {
    x.index_add_(0, ids, updates);
  });
  const std::pair<Shape, DType> cases[] = {{{kCount, 1}, Float16},
                                           {{kCount, 8}, Float32},
                                           {{20 * kCount, 1}, Float32},
                                           {{kCount, 8}, Float64}};
  for (const auto& [shape, dtype] : cases) {
    std::vector<std::int64_t> ids(kCount, shape[0] - 1);
    Values counts(shape[0]);
    for (std::int64_t i = 0; i < kCount; i += 2) ids[i] = i * (shape[0] / kCount);
    for (const std::int64_t id : ids) ++counts[id];
    const Tensor x = filled(shape, 0, dtype);
    add(x, tensor(ids, here()), filled({kCount, shape[1]}, 0.1, dtype));
    EXPECT_TRUE(holds_tenths(x.to(Device::cpu()).select(1, -1), counts)) << dtype << shape;
  }
}

TEST_P(Precision, TheGradientsOfManyReadsDoNotDrift) {
  constexpr std::int64_t kCount = 20'000;
  const Tensor ids = filled({kCount}, 1, Int64);
  const Tensor table = filled({100'000, 2}, 0).requires_grad_();
  const Tensor edge = filled({1, 2}, 0).requires_grad_();
  const Tensor tenths = filled({kCount, 2}, 0.1);
  jit([&] {
    embedding(ids, table).backward(tenths);
    pad(edge, {0, 0, kCount - 1, 0}, {.mode = PadMode::Replicate}).backward(tenths);
  })();
  EXPECT_TRUE(holds_tenths(table.grad().slice(0, 0, 2), {0, 0, kCount, kCount}));
  EXPECT_TRUE(holds_tenths(edge.grad(), {kCount, kCount}));
}

TEST_P(Precision, ALongProductWithAVectorDoesNotDrift) {
  constexpr int kCount = 40'000;
  const Tensor sums = jit([](const Tensor& a, const Tensor& b) { return matmul(a, b); })(
      filled({kCount}, 0.1), filled({kCount, 8}, 1));
  EXPECT_TRUE(has_values(sums, Values(8, 0.1 * kCount), 1e-5));
}

TEST(Interpreted, LongAccumulationsDoNotDrift) {
  const Interpreting interpreting;
  constexpr std::int64_t kCount = 100'000;
  for (const DType dtype : {Float32, Float64}) {
    const Tensor x = full({kCount}, 0.1, {.dtype = dtype});
    const Tensor ids = zeros({kCount}, {.dtype = Int64});
    const Tensor line = x.view({1, 1, -1});
    for (const Tensor& sum : {cumsum(x, 0)[-1], zeros({1}, {.dtype = dtype}).index_add(0, ids, x),
                              matmul(x, ones_like(x)), conv1d(line, ones_like(line))}) {
      EXPECT_TRUE(holds_tenths(sum, {kCount})) << dtype;
    }
  }
}

TEST_P(Precision, HalfAttentionKeepsItsScoresInFloat32) {
  const auto attend = jit([](const Tensor& q, const Tensor& k, const Tensor& v) {
    return scaled_dot_product_attention(q, k, v.unsqueeze(1));
  });
  const Tensor keys = filled({2, 64}, 4, BFloat16);
  keys[{1, 0}].fill_(5);
  const Tensor query = filled({1, 64}, 4, BFloat16).requires_grad_();
  EXPECT_TRUE(has_values(attend(query, keys, input({0, 1}, BFloat16)), {0.62109375}, 0));
  {
    const AutocastGuard autocast(BFloat16);
    EXPECT_TRUE(
        has_values(attend(query.to(Float32), keys, input({0, 1}, Float32)), {0.62109375}, 0));
  }

  // What the values and the keys have in common must cancel.
  attend(query, keys, input({100, 101}, BFloat16)).sum().backward();
  const double weight = 1 / (1 + std::exp(-0.5));
  EXPECT_TRUE(has_values(query.grad()[0].slice(0, 0, 2), {weight * (1 - weight) / 8, 0}, 2e-4));

  const auto rows = [](const Values& values) {
    return input(values, Float16).unsqueeze(1).expand({-1, 64});
  };
  EXPECT_TRUE(has_values(attend(rows({100}), rows({100, 50}), input({1, 3}, Float16)), {1}, 0));
  EXPECT_TRUE(has_values(attend(rows({-100}), rows({100, 100}), input({1, 3}, Float16)), {2}, 0));
}

TEST_P(Precision, AFloat32MaskIsNotRoundedForHalfAttention) {
  nn::MultiheadAttention attention(2, 1);
  attention.to(device());
  const Tensor x = filled({2, 2}, 0);
  const Tensor mask = input({-1e6, -1e6, 0, -1e6}, Float32).view({2, 2});
  const AutocastGuard autocast(Float16);
  const Tensor weights = jit([&] { return attention(x, x, x, {.attn_mask = mask}).weights; })();
  EXPECT_TRUE(has_values(weights, {0.5, 0.5, 1, 0}, 0));
}

TEST_P(Precision, ABiasIsAddedBeforeAProductIsRounded) {
  // 257 has too many digits for bfloat16, and 65,792 is too large for float16.
  for (const auto& [dtype, unit] : {std::pair{BFloat16, 1.0}, {Float16, 256.0}}) {
    const Tensor x = input({128, 128, 1, 0}, dtype).view({1, 4});
    const Tensor weight = filled({1, 4}, unit, dtype);
    const Tensor bias = input({-255 * unit}, dtype);
    const Tensors results = jit([&] {
      return Tensors{linear(x, weight, bias), addmm(bias, x, weight.t()),
                     conv1d(x.unsqueeze(2), weight.unsqueeze(2), bias)};
    })();
    for (const Tensor& y : results) EXPECT_TRUE(has_values(y, {2 * unit}, 0)) << dtype;
  }
}

TEST_P(Precision, UniformDrawsStayBelowTheirUpperBound) {
  const auto draw = jit([](const Tensor& x, double from, double to) { x.uniform_(from, to); });
  // In float32, one draw in 16 rounds up to the bound.
  for (const auto& [dtype, to] :
       {std::pair{BFloat16, 101.0}, {Float16, 101.0}, {Float32, 100 + 0x1p-14}}) {
    const Tensor x = filled({4000}, 0, dtype);
    draw(x, 100, to);
    const auto [least, greatest] = std::ranges::minmax(x.to_vector<double>());
    EXPECT_EQ(least, 100) << dtype;
    EXPECT_LT(greatest, to) << dtype;
  }
  // It has two values in that range, which are as likely.
  const Tensor x = filled({4000}, 0, BFloat16);
  draw(x, 100, 101);
  EXPECT_NEAR(x.to(Device::cpu(), Float32).mean().item<double>(), 100.25, 0.02);
  draw(x, 100.1, 100.9);
  EXPECT_TRUE(has_values(x, Values(4000, 100.5), 0));
  EXPECT_ERROR(draw(x, 100.1, 100.2), "uniform_: bfloat16 has no value between 100.1 and 100.2");
  EXPECT_EQ(draw.stats().programs, if_jitted(3));
}

TEST_P(Precision, OtherDrawsStayInTheirRanges) {
  const Tensor normal = filled({500}, 0, BFloat16);
  const Tensor waits = filled({500}, 0, Float16);
  jit([&] {
    nn::init::trunc_normal_(normal, {.mean = 100, .a = 99.6, .b = 100.9});
    waits.exponential_(1e8);
  })();
  EXPECT_THAT(normal.to_vector<double>(), testing::Each(testing::AnyOf(100, 100.5)));
  EXPECT_THAT(waits.to_vector<double>(), testing::Each(testing::Gt(0)));
  EXPECT_ERROR(normal.random_(0, 513), "bfloat16 cannot hold the range from 0 to 513");
  EXPECT_ERROR(randint((std::int64_t{1} << 53) + 2, {1}, in(Float64)), "float64 cannot hold");
}

TEST_P(Precision, ANumberThatDoesNotFitIsRefusedAtOnce) {
  const Tensor x = input({44, 200}, UInt8);
  const auto cap = jit([&](int most) { x.clamp_(0, most); });
  cap(255);
  EXPECT_ERROR(cap(256), "clamp: 256 does not fit uint8, whose range is 0 to 255");
  EXPECT_VALUES(x, 44, 200);
  cap(100);
  EXPECT_VALUES(x, 44, 100);
  EXPECT_EQ(cap.stats().programs, if_jitted(1));

  EXPECT_ERROR(jit([] { return full({2}, 300, in(UInt8)); })(), "full: 300 does not fit uint8");
  const Tensor half = input({1, 2}, Float16);
  EXPECT_ERROR(jit([&] { return half.masked_fill(x > 50, -1e9); })(),
               "masked_fill: -1000000000 does not fit float16, whose range is -65504 to 65504");
  EXPECT_ERROR(input({1, 300}, UInt8), "tensor: 300 does not fit uint8");
}

TEST_P(Precision, AnElementThatDoesNotFitIsNotRead) {
  const Tensor x = input({7, 0x1p40}, Int64);
  EXPECT_ERROR(jit([&] { return x[1].item<int>(); })(), "item: 1099511627776 does not fit int32");
  EXPECT_EQ(x[0].item<int>(), 7);
  EXPECT_ERROR(input({1e300}, Float64).to_vector<float>(),
               "to_vector: 1e+300 does not fit float32");
  EXPECT_ERROR(input({kInf}, Float32).item<std::int64_t>(), "item: inf does not fit int64");
  std::vector<int> out{1, 2};
  EXPECT_ERROR(x.copy_to(std::span(out)), "copy_to: 1099511627776 does not fit int32");
  EXPECT_THAT(out, testing::ElementsAre(1, 2));
}

TEST_P(Precision, AComparisonIsRightForANumberOutOfRange) {
  const Tensor x = input({44, 200}, UInt8);
  const auto compare = jit([&](int number) { return cat({x<number, x> number, x == number}); });
  EXPECT_VALUES(compare(256), 1, 1, 0, 0, 0, 0);
  EXPECT_VALUES(compare(-1), 0, 0, 1, 1, 0, 0);
  EXPECT_VALUES(compare(300), 1, 1, 0, 0, 0, 0);
  EXPECT_VALUES(compare(44), 0, 0, 0, 1, 1, 0);
  EXPECT_EQ(compare.stats().programs, if_jitted(1));

  const Tensor half = input({0, 0.1, 65504, kInf}, Float16);
  const auto is_below = jit([&](double number) { return half < number; });
  EXPECT_VALUES(is_below(1e-10), 1, 0, 0, 0);
  EXPECT_VALUES(is_below(0.1), 1, 0, 0, 0);
  EXPECT_VALUES(is_below(65510), 1, 1, 1, 0);
}

TEST(Scalars, ConvertOnlyToATypeThatTheyFit) {
  constexpr std::uint64_t kAllBits = std::numeric_limits<std::uint64_t>::max();
  static_assert(Scalar(255.9).to<std::uint8_t>() == 255 && Scalar(-128).to<std::int8_t>() == -128);
  static_assert(Scalar(kAllBits).to<std::uint64_t>() == kAllBits && Scalar(kInf).to<float>() > 0);
  static_assert(Scalar(-0x1p63).fits<std::int64_t>() && !Scalar(0x1p63).fits<std::int64_t>());
  EXPECT_ERROR(Scalar(std::int64_t{1} << 40).to<int>(), "1099511627776 does not fit int32");
  EXPECT_ERROR(Scalar(-1).to<std::size_t>(), "Scalar::to: -1 does not fit uint64");
  EXPECT_ERROR(Scalar(kAllBits).to<std::int64_t>(), "18446744073709551615 does not fit int64");
  EXPECT_ERROR(Scalar(std::nan("")).to<int>(), "nan does not fit int32");
  EXPECT_ERROR(Scalar(1e39).to<float>(), "1e+39 does not fit float32");

  const Tensor x = tensor({std::int64_t{5}, std::numeric_limits<std::int64_t>::max()});
  EXPECT_VALUES(x < std::uint64_t{1} << 63, 1, 1);
  EXPECT_TRUE(equal(x & kAllBits, x));
  EXPECT_VALUES(ones({1}) * kAllBits, 0x1p64);
  EXPECT_ERROR(full_like(x, kAllBits), "does not fit int64");
  manual_seed(kAllBits);
  EXPECT_NO_THROW(rand({1}));
}

// A warning comes once in a process, so each mode has a loss of its own.
TEST_P(Precision, ALossWarnsOnceThatItBroadcasts) {
  using Loss = std::function<Tensor(const Tensor&, const Tensor&)>;
  const std::pair<std::string, Loss> losses[] = {
      {"mse_loss", [](auto& x, auto& y) { return mse_loss(x, y); }},
      {"l1_loss", [](auto& x, auto& y) { return l1_loss(x, y); }},
      {"smooth_l1_loss", [](auto& x, auto& y) { return smooth_l1_loss(x, y); }},
      {"huber_loss", [](auto& x, auto& y) { return huber_loss(x, y); }}};
  const auto& [name, function] = losses[(GetParam().jitted ? 1 : 0) + (GetParam().on_gpu ? 2 : 0)];
  const auto loss = jit(function);
  const auto logged = [&](const Shape& x, const Shape& y) {
    testing::internal::CaptureStderr();
    loss(filled(x, 0), filled(y, 0));
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_EQ(logged({4}, {4}), "");
  EXPECT_THAT(logged({4, 1}, {4}),
              HasSubstr(name + ": the target's size [4] is different to the input's size [4, 1]"));
  EXPECT_EQ(logged({4, 1}, {4}), "");
}

TEST_P(Precision, FewerKeyHeadsSuggestGroupedQueries) {
  const Tensor keys = filled({1, 3, 2, 4}, 0);
  EXPECT_ERROR(
      jit([&] { return scaled_dot_product_attention(filled({1, 9, 2, 4}, 0), keys, keys); })(),
      "set enable_gqa");
}

class Costs : public Precision {};
WEFT_JITTED_ON_EACH_DEVICE(Costs);

// A GPU sorts the updates, and keeps their running totals and destinations.
std::size_t room_to_sort(const Tensor& updates) {
  return updates.device() == Device::cpu() ? 0 : 4 * updates.numel() * sizeof(float);
}

TEST_P(Costs, ALongScatterInPlaceTakesNoMemoryForItsTable) {
  const Tensor table = filled({200'000, 32}, 0);
  const Tensor ids = filled({600}, 7, Int64);
  const Tensor rows = filled({600, 32}, 1);
  const auto add = jit([&] { table.index_add_(0, ids, rows); });
  add();
  EXPECT_LT(add.stats().peak_bytes, rows.numel() * sizeof(float) + room_to_sort(rows))
      << add.explain();
  EXPECT_VALUES(table.index({Slice(6, 9), 3}), 0, 600, 0);
}

TEST_P(Costs, TheGradientOfManyIdsTakesOneTable) {
  const Tensor table = filled({8000, 16}, 0).requires_grad_();
  const Tensor ids = filled({600}, 7, Int64);
  const Tensor gradient = filled({600, 16}, 1);
  const auto step = jit([&] { embedding(ids, table).backward(gradient); });
  step();
  EXPECT_LT(step.stats().peak_bytes,
            (table.numel() + 2 * gradient.numel()) * sizeof(float) + room_to_sort(gradient));
  EXPECT_VALUES(table.grad().index({Slice(6, 9), 3}), 0, 600, 0);
}

TEST_P(Costs, AHalfLinearLayerMultipliesInItsHalfType) {
  const Tensor x = filled({16, 32}, 1, BFloat16).requires_grad_();
  const Tensor weight = filled({64, 32}, 1, BFloat16).requires_grad_();
  const Tensor bias = filled({64}, 1, BFloat16);
  const auto plain = jit([&] { return matmul(x, weight.t()); });
  plain();
  if (plain.explain().find("matmul bfloat16") == std::string::npos) GTEST_SKIP() << "no library";
  const auto step = jit([&] {
    Tensor y = linear(x, weight, bias);
    y.backward(y.detach());
    return y;
  });
  EXPECT_VALUES(step().index({3, 5}), 33);
  EXPECT_VALUES(weight.grad().index({3, 5}), 16 * 33);
  EXPECT_THAT(step.explain(), testing::Not(HasSubstr("matmul float32")));
  EXPECT_THAT(step.explain(), HasSubstr(GetParam().on_gpu ? "with bias" : "to float32"));
}

// Large enough that the algorithms are timed, in scratch memory that must hold the float32 result.
TEST(HalfProducts, AreTunedWithAFloat32Result) {
  const TensorOptions half{.dtype = BFloat16};
  const Tensor x = ones({1024, 64}, half);
  const Tensor y = jit([&] { return linear(x, x, ones({1024}, half)); })();
  EXPECT_TRUE(equal(y, full_like(y, 65)));
}

TEST_P(Costs, DecodingInAHalfTypeDoesNotCopyTheCache) {
  const Tensor cache = filled({1, 2, 8192, 32}, 1, BFloat16);
  const Tensor query = filled({1, 2, 1, 32}, 1, BFloat16);
  const auto attend = jit([&] { return scaled_dot_product_attention(query, cache, cache); });
  EXPECT_TRUE(holds(attend(), Values(64, 1)));
  EXPECT_LT(attend.stats().peak_bytes, cache.numel()) << attend.explain();
}

}  // namespace
}  // namespace weft::test
