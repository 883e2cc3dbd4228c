// Values too large for the interpreter, and so for random graphs. None of them is ever stored.
#include <gtest/gtest.h>

#include <array>

#include "jit/executors.h"
#include "jit/reference/array.h"
#include "tracer/ops/common/math.h"

namespace weft {
namespace {

using ir::Primitive;
using ir::Value;

// Whether kernels take their sizes as arguments.
class LargeValues : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (!WEFT_WITH_CPU) GTEST_SKIP() << "without its back end, the CPU interprets";
  }

  reference::Array run(Value result, Number argument) {
    const ir::TensorType type = result.type().pinned();
    const auto program = compiler::compiling_executor().compile(
        std::move(builder).finish(std::array{result}),
        {.inputs = {std::nullopt}, .generic_sizes = GetParam()});
    const ir::Storage stored = program->run(std::array{ir::Argument(argument)})[0];
    return reference::load(type, *stored.buffer, stored.layout);
  }

  ir::Builder builder;
  Value number = builder.input({DType::Int64, {}});
};

TEST_P(LargeValues, AreIndexedPast32Bits) {
  const Value rows = iota(builder, 0, {DType::Int64, {std::int64_t{1} << 33, 3}});
  const Value flat = reshape(rows, {rows.shape().numel()});
  const Value cut = builder.apply(Primitive::Slice, {flat, number}, {0, 4, 2});
  EXPECT_EQ(run(cut, 15'000'000'001).integers(),
            (reference::Integers{5'000'000'000, 5'000'000'001, 5'000'000'001, 5'000'000'002}));
}

TEST_P(LargeValues, AreReducedPast31Bits) {
  const Value positions = iota(builder, 0, {DType::Int64, {(std::int64_t{1} << 31) + 5}});
  EXPECT_EQ(run(amax(positions + number, {0}), 1).integers()[0], (std::int64_t{1} << 31) + 5);
}

// A running float32 sum of ones stops at 2^24.
TEST_P(LargeValues, AreSummedInBlocks) {
  const Value ones = broadcast_to(convert(number, DType::Float32), {1 << 26, 2});
  EXPECT_EQ(run(sum(ones, {0}), 1).reals(), (reference::Reals{0x1p26, 0x1p26}));
}

INSTANTIATE_TEST_SUITE_P(, LargeValues, testing::Bool());

}  // namespace
}  // namespace weft
