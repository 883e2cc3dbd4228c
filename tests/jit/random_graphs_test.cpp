// The compiler and the CPU back end, against the interpreter.
#include "tests/support/random_graphs.h"

#include <gmock/gmock.h>

#include <array>

#include "tracer/ops/common/math.h"

namespace weft::test {
namespace {

TEST(RandomGraphs, MatchTheInterpreter) {
  if (!WEFT_WITH_CPU) GTEST_SKIP() << "without its back end, the CPU interprets";
  const auto outcome = expect_random_graphs_to_match(Device::cpu(), {.first = 0, .count = 500});
  if (!outcome) return;
  for (const char* name : {"oneDNN", "generated GEMM", "generated Winograd", "with an epilogue"}) {
    EXPECT_THAT(outcome->launches, testing::Contains(testing::HasSubstr(name)));
  }
}

TEST(RandomGraphsWithSymbols, MatchTheInterpreterAtManySizes) {
  if (!WEFT_WITH_CPU) GTEST_SKIP() << "without its back end, the CPU interprets";
  const auto outcome =
      expect_random_graphs_to_match_at_many_sizes(Device::cpu(), {.first = 0, .count = 80});
  if (!outcome) return;
  EXPECT_GT(outcome->tight_share, 0.8);
  for (const char* name : {"generated GEMM", "with an epilogue"}) {
    EXPECT_THAT(outcome->launches, testing::Contains(testing::HasSubstr(name)));
  }
}

TEST(HalfSigns, ComeFromANumberWithoutALibraryCall) {
  ir::Builder builder;
  const ir::Value number = builder.input({DType::Float64, {}});
  const ir::Type type{DType::Float16, {2}};
  const ir::Value sign = broadcast_to(reshape(convert(number, DType::Float16), {1}), type.shape);
  const ir::Value x =
      builder.apply(ir::Primitive::CopySign,
                    {broadcast_to(builder.input({DType::Float16, {1}}), type.shape), sign});
  const Sample sample{std::move(builder).finish(std::array{x}),
                      {.inputs = {std::nullopt, Layout::row_major(1)}},
                      {reference::make_array({DType::Float64, {}}, reference::Reals{-3.0}),
                       stock_data({DType::Float16, {1}}, 0)}};
  EXPECT_EQ(check_sample(compiler::compiling_executor(), sample).fault, "");
}

// Each tap reaches only some lanes of a short row, at places that are known when it is compiled.
TEST(ShortRows, OfFloat64AreReadAtKnownPlaces) {
  for (const std::int64_t dilation : {1, 2}) {
    for (const std::int64_t outputs : {2, 3}) {
      const Shape x{1, 16, 2 * (outputs + dilation - 1), 1};
      const ir::TensorType dy{DType::Float64, {1, 48, outputs, 1}};
      const ir::TensorType w{DType::Float64, {48, 1, 3, 2}};
      ir::Builder builder;
      const ir::Value dx = builder.apply(
          ir::Primitive::ConvolutionDataGradient, {builder.input(dy), builder.input(w)},
          {Dims{2, 2}, Dims{1, 1}, Dims{dilation, 1}, std::int64_t{16}, x});
      const Sample sample{std::move(builder).finish(std::array{dx}),
                          {.inputs = {Layout::row_major(4), Layout::row_major(4)}},
                          {stock_data(dy, 0), stock_data(w, 1)}};
      EXPECT_EQ(check_sample(compiler::compiling_executor(), sample).fault, "") << to_string(x);
    }
  }
}

// Longer than any that the generator makes, so that the compiler has to cut it.
TEST(ChainsOfViews, MatchTheInterpreter) {
  const ir::Type type{DType::Int32, {3, 5, 7}};
  ir::Builder builder;
  ir::Value x = builder.input(type);
  for (int i = 0; i < 20; ++i) x = reshape(permute(x, {2, 1, 0}), type.shape) * 3;
  const Sample sample{std::move(builder).finish(std::array{x}),
                      {.inputs = {Layout::row_major(3)}},
                      {stock_data(type.pinned(), 0)}};
  EXPECT_EQ(check_sample(compiler::compiling_executor(), sample).fault, "");
}

}  // namespace
}  // namespace weft::test
