// Inputs large enough for the schedules that the table's small ones never get: merged axes, tiles,
// wide scatters and split scans.
#include <gtest/gtest.h>
#include <weft/weft.h>

#include <cmath>
#include <functional>

#include "runtime/base/check.h"
#include "tests/frontend/ops/support.h"

namespace weft::test {
namespace {

// Small integers, whose sums are exact in any order.
Tensor whole_numbers(const Shape& shape, DType dtype = DType::Float32) {
  std::vector<std::int64_t> values(shape.numel());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::int64_t(i * i % 251 % 9) - 4;
  return tensor(values, {.dtype = dtype}).reshape(shape);
}

void expect_as_interpreted(const Tensor& x, const std::function<Tensor(const Tensor&)>& function) {
  SCOPED_TRACE(format_text("{}{}", x.dtype(), x.shape()));
  const std::vector<double> expected = [&] {
    const Interpreting interpreting;
    return function(x).to_vector<double>();
  }();
  EXPECT_TRUE(function(x).to_vector<double>() == expected) << "eager";
  EXPECT_TRUE(jit(function)(x).to_vector<double>() == expected) << "jitted";
}

TEST(LargeInputs, ShortRowsBroadcastBothWays) {
  for (const auto& [columns, dtype] :
       {std::pair{3, DType::Float32}, {7, DType::Float64}, {11, DType::BFloat16}}) {
    expect_as_interpreted(whole_numbers({33'000 / columns + 1, columns}, dtype),
                          [](const Tensor& x) { return x * x[5] + x.narrow(1, 1, 1); });
  }
}

TEST(LargeInputs, TransposesWithPartialTiles) {
  for (const auto& [shape, dtype] : {std::pair{Shape{203, 171}, DType::Float32},
                                     {{3, 11'003}, DType::Int8},
                                     {{5, 6'701}, DType::Float64},
                                     {{5'501, 6}, DType::BFloat16},
                                     {{171, 203}, DType::Bool}}) {
    expect_as_interpreted(whole_numbers(shape, dtype),
                          [](const Tensor& x) { return x.mT().contiguous(); });
  }
  expect_as_interpreted(whole_numbers({203, 171}), [](const Tensor& x) { return x.rot90(); });
}

// The terms of such an address that differ from lane to lane may add up to less than 0.
TEST(LargeInputs, AReshapedTransposeIsReadWhole) {
  expect_as_interpreted(whole_numbers({2, 3}),
                        [](const Tensor& x) { return x.t().reshape({2, 3}) + x; });
}

TEST(LargeInputs, SparseWrites) {
  expect_as_interpreted(whole_numbers({301}), [](const Tensor& x) { return x.diag(-2) + 1; });
  expect_as_interpreted(whole_numbers({70'001}), [](const Tensor& x) { return (x > 1).nonzero(); });
}

TEST(LargeInputs, ImagesAreRearranged) {
  const Tensor image = whole_numbers({2, 12, 38, 37});
  expect_as_interpreted(image, [](const Tensor& x) { return pixel_shuffle(x, 2); });
  expect_as_interpreted(image, [](const Tensor& x) { return stack({x, -x}, -1); });
  expect_as_interpreted(image, [](const Tensor& x) { return x.roll({5, -9}, {2, 3}); });
  expect_as_interpreted(image,
                        [](const Tensor& x) { return pad(x, {2, 5, 1, 3}, {PadMode::Reflect}); });
}

TEST(LargeInputs, Scans) {
  for (const auto& [shape, dtype] : {std::pair{Shape{100'003}, DType::Float32},
                                     {{70'001}, DType::Float64},
                                     {{66'001, 2}, DType::Int64},
                                     {{1'801, 19}, DType::Float32}}) {
    expect_as_interpreted(whole_numbers(shape, dtype), [](const Tensor& x) { return x.cumsum(0); });
  }
  expect_as_interpreted(whole_numbers({19, 1'801}),
                        [](const Tensor& x) { return x.flip({1}).cumsum(1); });
}

TEST(LargeInputs, ScattersOfWideRows) {
  const Tensor index = whole_numbers({50}, DType::Int64) + 4;
  expect_as_interpreted(whole_numbers({50, 1'031}),
                        [&](const Tensor& x) { return x.index_add(0, index, x); });
}

// Vectors divide through reals where that is exact, and lane by lane where it is not.
TEST(LargeInputs, DivisionsAreExactAtEveryMagnitude) {
  std::vector<double> reals;
  std::vector<std::int64_t> integers;
  for (int i = 0; i < 62 * 32; ++i) {
    reals.push_back(std::ldexp(0.1 * (i % 32 - 15), i / 32));
    integers.push_back((std::int64_t{1} << i / 32) - i % 32 / 16);
  }
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    expect_as_interpreted(tensor(reals, {.dtype = dtype}),
                          [](const Tensor& x) { return fmod(x, full_like(x, -0.1)); });
  }
  for (const DType dtype : {DType::Int32, DType::Int64}) {
    expect_as_interpreted(tensor(integers).to(dtype),
                          [](const Tensor& x) { return x % (x % 1000 + 3); });
  }
}

}  // namespace
}  // namespace weft::test
