#include "tracer/ir/range_analysis.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "jit/executors.h"
#include "runtime/types/elements.h"
#include "tracer/ir/executor.h"
#include "tracer/ops/common/math.h"

namespace weft::ir {
namespace {

constexpr std::int64_t kCount = 6;

bool contains(const ValueRange& range, std::int64_t value) {
  return std::ranges::any_of(
      range.pieces, [&](Interval piece) { return piece.low <= value && value <= piece.high; });
}

Value some_op(Value a, Value b, std::mt19937_64& random) {
  const DType dtype = a.dtype();
  const auto small = static_cast<std::int64_t>(random() % 9);
  switch (random() % 16) {
    case 0: return a + b;
    case 1: return a - b;
    case 2: return a * b;
    case 3: return a / b;
    case 4: return a % b;
    case 5: return a % (small + 1);
    case 6: return a / (small + 1);
    case 7: return a >> small;
    case 8: return a & b;
    case 9: return maximum(a, b);
    case 10: return minimum(-a, b);
    case 11: return where(a < b, a, small);
    case 12: return where(eq(a, small) | ~(a <= b), b, a);
    case 13: return convert(convert(a, random() % 2 == 0 ? DType::UInt8 : DType::Bool), dtype);
    case 14: return convert(ne(a, b) & (a < small), dtype);
    default: return a + iota(a.builder(), 0, a.type());
  }
}

TEST(Ranges, HoldEveryValueOfRandomGraphs) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937_64 random(seed);
    const DType dtype = std::array{DType::UInt8, DType::Int8, DType::Int64}[seed % 3];
    Builder builder;
    std::vector<Value> values;
    std::vector<std::unique_ptr<Buffer>> buffers;
    std::vector<Argument> arguments;
    std::vector<ValueRange> inputs;
    Signature signature;
    for (int i = 0; i < 2; ++i) {
      values.push_back(builder.input({dtype, {kCount}}));
      std::vector<std::int64_t> given(kCount);
      const std::uint64_t spread = std::array<std::uint64_t, 3>{4, 200, UINT64_MAX}[random() % 3];
      const std::uint64_t below = random() % 3;
      for (std::int64_t& value : given)
        value = static_cast<std::int64_t>(random() % spread - below);
      Buffer& buffer = *buffers.emplace_back(
          std::make_unique<Buffer>(Device::cpu(), kCount * element_size(dtype)));
      store_elements(dtype, buffer.data(), std::span<const std::int64_t>(given));
      arguments.emplace_back(&buffer);
      signature.inputs.emplace_back(Layout::row_major(1));
      inputs.push_back(measure_range(dtype, buffer.data(), kCount));
    }
    for (int i = 0; i < 6; ++i) {
      const Value a = values[random() % values.size()];
      values.push_back(some_op(a, values[random() % values.size()], random));
    }
    const Graph graph = std::move(builder).finish(values);
    const std::vector<ValueRange> ranges = infer_ranges(graph, inputs);
    const std::vector<Storage> results =
        compiler::interpreting_executor().compile(graph, signature)->run(arguments);
    for (std::size_t i = 0; i < results.size(); ++i) {
      std::vector<std::int64_t> actual(kCount);
      load_elements(dtype, results[i].buffer->data(), std::span(actual));
      for (const std::int64_t value : actual) {
        ASSERT_TRUE(contains(ranges[graph.outputs()[i]], value))
            << "seed " << seed << ", output " << i << ": " << value << '\n'
            << to_string(graph);
      }
    }
  }
}

TEST(Ranges, ProveLabelsApartFromTheOneThatIsIgnored) {
  const auto proves = [](const std::vector<std::int64_t>& given, std::int64_t ignored) {
    Builder builder;
    const Value labels = builder.input({DType::Int64, {std::ssize(given)}});
    check(((labels >= 0) & (labels < 3)) | eq(labels, ignored), labels, "");
    const Graph graph = std::move(builder).finish({});
    const ValueRange range = measure_range(DType::Int64, given.data(), std::ssize(given));
    return checks_must_pass(graph, infer_ranges(graph, {&range, 1}));
  };
  EXPECT_TRUE(proves({0, 1, 2}, -100));
  EXPECT_TRUE(proves({-100, 1, -100, 2}, -100));
  EXPECT_TRUE(proves({-100, 2}, -100));
  EXPECT_TRUE(proves({0, 255}, 255));
  EXPECT_TRUE(proves({0, 255, 2, 1}, 255));
  EXPECT_FALSE(proves({-100, -1, 2}, -100));
  EXPECT_FALSE(proves({0, 3, 255}, 255));
}

}  // namespace
}  // namespace weft::ir
