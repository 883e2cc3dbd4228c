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
