// Devices, shapes, layouts and numbers.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>

#include "runtime/base/check.h"
#include "runtime/base/hash.h"
#include "runtime/types/elements.h"
#include "runtime/types/layout.h"
#include "runtime/types/number.h"
#include "tests/support/errors.h"

namespace weft {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::int64_t as_integer(DType dtype, Number value) {
  return std::get<std::int64_t>(round_to(dtype, value));
}
double rounded(DType dtype, Number value) { return std::get<double>(round_to(dtype, value)); }

TEST(Device, ParsesAndPrintsItsName) {
  EXPECT_EQ(Device("cpu"), Device());
  EXPECT_EQ(Device("cuda"), Device::cuda(0));
  EXPECT_EQ(Device("cuda:12").index(), 12);
  EXPECT_NE(Device::cuda(0), Device::cpu());
  EXPECT_EQ(to_string(Device::cpu()), "cpu");
  EXPECT_EQ(to_string(Device::cuda(3)), "cuda:3");
}

TEST(Device, RefusesOtherNames) {
  for (const char* name :
       {"", "gpu", "CPU", "cpu:0", "cuda:", "cuda:-1", "cuda:1x", "cuda: 1", "cuda:99999999999"}) {
    EXPECT_ERROR(Device(name), format_text("'{}' is not a device", name));
  }
  EXPECT_ERROR(Device::cuda(-1), "cannot be negative");
}

TEST(Shape, TakesAnyIntegers) {
  const Shape shape = {2, std::size_t{3}, std::int64_t{4}};
  EXPECT_EQ(shape, Shape(std::vector<int>{2, 3, 4}));
  EXPECT_EQ(shape.numel(), 24);
  EXPECT_EQ(Shape().numel(), 1);
  EXPECT_EQ((Shape{5, 0}).numel(), 0);
  EXPECT_EQ(format_text("{}{} {}", DType::BFloat16, shape, Shape()), "bfloat16[2, 3, 4] []");
}

TEST(Shape, GrowsPastItsInlineSpace) {
  Shape shape;
  for (int size = 1; size <= 8; ++size) shape.push_back(size);
  Shape copy = shape;
  copy[7] = 1;
  EXPECT_EQ(shape, (Shape{1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_EQ(copy.numel(), 5040);
}

TEST(Layout, GivesStrides) {
  const Shape shape = {2, 3, 4, 5};
  EXPECT_EQ(Layout::row_major(4).strides(shape), (Dims{60, 20, 5, 1}));
  EXPECT_EQ(Layout::channels_last(4).order, (Dims{0, 2, 3, 1}));
  EXPECT_EQ(Layout::channels_last(4).strides(shape), (Dims{60, 1, 15, 3}));
  EXPECT_EQ(Layout::channels_last(2), Layout::row_major(2));
  EXPECT_EQ(Layout::row_major(0).strides({}), Dims());
}

TEST(Layout, IgnoresWhereSizesOfOneStand) {
  const Layout nchw = Layout::row_major(4);
  const Layout nhwc = Layout::channels_last(4);
  EXPECT_TRUE(same_bytes({2, 3, 1, 1}, nchw, nhwc));
  EXPECT_TRUE(same_bytes({2, 1, 4, 5}, nchw, nhwc));
  EXPECT_TRUE(same_bytes({0, 3, 4, 5}, nchw, nhwc));
  EXPECT_FALSE(same_bytes({1, 3, 1, 5}, nchw, nhwc));
}

TEST(Number, RealsTruncateAndSaturateThroughInt64) {
  EXPECT_EQ(as_integer(DType::Int64, -2.9), -2);
  EXPECT_EQ(as_integer(DType::Int64, 1e30), INT64_MAX);
  EXPECT_EQ(as_integer(DType::Int64, -kInfinity), INT64_MIN);
  EXPECT_EQ(as_integer(DType::Int32, std::nan("")), 0);
  EXPECT_EQ(as_integer(DType::UInt8, 300.5), 44);
}

TEST(Number, IntegersWrap) {
  EXPECT_EQ(as_integer(DType::UInt8, -1), 255);
  EXPECT_EQ(as_integer(DType::Int8, 128), -128);
  EXPECT_EQ(as_integer(DType::Int16, 65'537), 1);
  EXPECT_EQ(as_integer(DType::Int32, std::int64_t{1} << 31), INT32_MIN);
}

TEST(Number, AnythingButZeroIsTrue) {
  EXPECT_EQ(as_integer(DType::Bool, 256), 1);
  EXPECT_EQ(as_integer(DType::Bool, 0.25), 1);
  EXPECT_EQ(as_integer(DType::Bool, std::nan("")), 1);
  EXPECT_EQ(as_integer(DType::Bool, -0.0), 0);
}

TEST(Number, HalfTypesRoundToNearestEven) {
  EXPECT_EQ(rounded(DType::Float16, 2049), 2048);
  EXPECT_EQ(rounded(DType::Float16, 2051), 2052);
  EXPECT_EQ(rounded(DType::Float16, 65'519), 65'504);
  EXPECT_EQ(rounded(DType::Float16, 65'520), kInfinity);
  EXPECT_EQ(rounded(DType::Float16, 0x1p-24), 0x1p-24);
  EXPECT_EQ(rounded(DType::BFloat16, 257), 256);
  EXPECT_EQ(rounded(DType::BFloat16, 259), 260);
  EXPECT_TRUE(std::isnan(rounded(DType::BFloat16, std::nan(""))));
  EXPECT_TRUE(std::signbit(rounded(DType::BFloat16, -0.0)));
}

TEST(Number, HalfTypesGoThroughFloat32) {
  // Just above a tie, and on it once in float32.
  EXPECT_EQ(rounded(DType::Float16, 2049 + 0x1p-20), 2048);
  EXPECT_EQ(rounded(DType::BFloat16, 257 + 0x1p-20), 256);
}

TEST(Number, AnInt64RoundsToFloat32Once) {
  const std::int64_t above_a_tie = (std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1;
  EXPECT_EQ(rounded(DType::Float32, above_a_tie), 0x1p60 + 0x1p37);
}

TEST(Elements, AreStoredAndLoadedInBulk) {
  std::array<std::uint16_t, 3> stored{};
  store_elements(DType::Float16, stored.data(), std::array{1.0, -2.5, kInfinity});
  EXPECT_EQ(stored, (std::array<std::uint16_t, 3>{0x3C00, 0xC100, 0x7C00}));
  EXPECT_EQ(load_element(DType::Float16, stored.data(), 1), Number(-2.5));
  std::array<std::int64_t, 3> integers{};
  load_elements(DType::Float16, stored.data(), integers);
  EXPECT_EQ(integers, (std::array<std::int64_t, 3>{1, -2, INT64_MAX}));
}

TEST(Hash, DependsOnEveryByte) {
  EXPECT_EQ(hash_text("weft"), hash_text(std::string("weft")));
  EXPECT_NE(hash_text("weft"), hash_text(std::string_view("weft\0", 5)));
  EXPECT_EQ(to_string(Hash{.low = 1, .high = 0xAB}), "00000000000000ab0000000000000001");
}

}  // namespace
}  // namespace weft
