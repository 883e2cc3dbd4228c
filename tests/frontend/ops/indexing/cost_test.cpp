// What joining, embedding and writing to a cache cost, in launches, bytes, programs and breaks.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <weft/indexing.h>
#include <weft/manipulation.h>
#include <weft/weft.h>

#include <cstdint>
#include <functional>
#include <source_location>
#include <string>
#include <vector>

#include "frontend/tensor/dispatch.h"
#include "tests/frontend/modes.h"
#include "tests/frontend/ops/indexing/expression.h"

namespace weft::test {
namespace {

std::size_t bytes_of(const Tensor& tensor) { return tensor.numel() * element_size(tensor.dtype()); }

class Cost : public ModeTest {
 protected:
  static Tensor counted(const Shape& shape) { return counting(shape, 0, device()); }
};

TEST_P(Cost, CatIsOnePassHoweverManyPieces) {
  const Tensor whole = counted({3, 1600});
  std::vector<Tensor> pieces;
  for (const Tensor& piece : whole.split(8, 1)) pieces.push_back(piece.clone());
  const auto join = jit([&] { return cat(pieces, 1); });
  EXPECT_TRUE(holds(join(), whole.to_vector<double>()));
  EXPECT_EQ(join.stats().bytes_moved, 2 * bytes_of(whole)) << join.explain();
  EXPECT_LE(join.stats().kernels, 2);
  EXPECT_EQ(join.stats().peak_bytes, bytes_of(whole));
}

TEST_P(Cost, PiecesAreComputedInTheirPlacesAndMayBeShared) {
  const Tensor x = counted({64, 32});
  const auto join = jit([&] { return std::pair(cat({x, x + 1, -x}), cat({x, x + 1, x * 2})); });
  const auto [first, second] = join();
  EXPECT_EQ(join.stats().bytes_moved, 12 * bytes_of(x)) << join.explain();
  EXPECT_VALUES(first.index({Slice(0, None, 64), 5}), 5, 6, -5);
  EXPECT_VALUES(second.index({Slice(0, None, 64), 5}), 5, 6, 10);
}

TEST_P(Cost, TheGradientsOfRowsCostTheRows) {
  const Tensor x = counted({60, 64}).requires_grad_();
  for (const std::int64_t window : {1, 3}) {
    const auto slope = jit([&] {
      std::vector<Tensor> pieces;
      for (std::int64_t t = 0; t + window <= 60; ++t) pieces.push_back(x.narrow(0, t, window));
      return autograd::grad(pieces, {x}, {.grad_outputs = pieces})[0];
    });
    const Tensor rows = arange(60, here()).unsqueeze(1);
    EXPECT_TRUE(equal(slope(), x * (minimum(rows, 59 - rows) + 1).clamp(1, window)));
    EXPECT_LE(slope.stats().bytes_moved, (window == 1 ? 2 : 20) * bytes_of(x)) << slope.explain();
  }
}

TEST_P(Cost, RowsInAnotherOrderNeedNoNewProgram) {
  const Tensor x = counted({8, 2}).requires_grad_();
  const auto slope = jit([&](std::int64_t first) {
    Tensor total = x[first].sum();
    for (std::int64_t i = 1; i < 6; ++i) total = total + x[(first + 2 * i) % 8].sum() * (i + 1);
    return autograd::grad({total}, {x})[0].select(1, 0);
  });
  EXPECT_VALUES(slope(0), 6, 0, 8, 0, 3, 0, 4, 0);
  EXPECT_VALUES(slope(3), 0, 4, 0, 6, 0, 8, 0, 3);
  EXPECT_EQ(slope.stats().programs, 1);
}

TEST_P(Cost, ASmallCatFusesIntoItsConsumer) {
  const auto rotate = jit([](const Tensor& x) {
    const std::vector<Tensor> halves = x.chunk(2, -1);
    return cat({-halves[1], halves[0]}, -1) + x;
  });
  EXPECT_VALUES(rotate(floats({1, 2, 3, 4})), -2, -2, 4, 6);
  EXPECT_EQ(rotate.stats().kernels, 1);
}

TEST_P(Cost, CatKeepsChannelsLast) {
  const Layout layout = Layout::channels_last(4);
  const Tensor x = dispatch::with_layout(counted({2, 8, 16, 16}), layout);
  const Tensor joined = jit([&] { return cat({x, x}, 1); })();
  EXPECT_TRUE(dispatch::layout_of(joined) == layout);
  EXPECT_TRUE(holds(joined.narrow(1, 8, 8), x.to_vector<double>()));
}

TEST_P(Cost, TheGradientOfCatIsSlices) {
  const Tensor gradient = counted({40, 128});
  std::vector<Tensor> pieces(40);
  for (Tensor& piece : pieces) piece = zeros({1, 128}, here()).requires_grad_();
  const auto step = jit([&] { cat(pieces).backward(gradient); });
  step();
  EXPECT_EQ(step.stats().bytes_moved, 2 * bytes_of(gradient)) << step.explain();
  EXPECT_LE(step.stats().kernels, 2);
  EXPECT_TRUE(holds(pieces[17].grad(), gradient[17].to_vector<double>()));
}

TEST_P(Cost, TheGradientOfEmbeddingIsTheTableAndTheRows) {
  const Tensor table = zeros({1000, 16}, here()).requires_grad_();
  const Tensor ids = tensor(std::vector<std::int64_t>(64, 7), here());
  const Tensor gradient = ones({64, 16}, here());
  const auto step = jit([&] { embedding(ids, table, {.padding_idx = 0}).backward(gradient); });
  step();
  // On a GPU each of the threads that share a column is counted as if it wrote every row.
  const std::size_t scattered = GetParam().on_gpu ? 2 * bytes_of(table) : 2 * bytes_of(gradient);
  EXPECT_LE(step.stats().bytes_moved, bytes_of(table) + scattered + 2 * bytes_of(gradient))
      << step.explain();
  EXPECT_VALUES(table.grad().index({Slice(6, 9), 3}), 0, 64, 0);
}

// Layers, batch, heads, positions and features.
TEST_P(Cost, WritingOnePositionOfACacheCostsThatPosition) {
  const Tensor key = ones({2, 3, 1, 8}, here());
  const Tensor both = tensor({0, 1}, here());
  const auto at = [&](std::int64_t position) { return full({1}, position, here()); };
  using Write = std::function<void(const Tensor& one, const Tensor& all, std::int64_t position)>;
  const std::vector<Write> writes = {
      [&](auto& one, auto&, auto i) { one.narrow(2, i, 1).copy_(key); },
      [&](auto& one, auto&, auto i) { one.index_put_({Ellipsis, Slice(i, i + 1), Slice()}, key); },
      [&](auto& one, auto&, auto i) { one.index_copy_(2, at(i), key); },
      [&](auto& one, auto&, auto i) { one.index_put_({both, Slice(), at(i)}, key.squeeze(2)); },
      [&](auto&, auto& all, auto i) { all[i % 2].narrow(2, i, 1).copy_(key); },
      [&](auto&, auto& all, auto i) { all.index_put_({i % 2, Slice(), Slice(), at(i)}, key); },
  };
  for (std::size_t form = 0; form < writes.size(); ++form) {
    const auto write = jit(writes[form]);
    const Tensor one = zeros({2, 3, 4096, 8}, here());
    const Tensor all = zeros({2, 2, 3, 4096, 8}, here());
    for (const std::int64_t position : {0, 1, 4095}) write(one, all, position);
    SCOPED_TRACE(format_text("form {}: {}", form, write.explain()));
    EXPECT_EQ(write.stats().programs, 1);
    EXPECT_LE(write.stats().bytes_moved, 3 * bytes_of(key));
    EXPECT_LE(write.stats().peak_bytes, 1024);
    const Tensor counts = one.sum({0, 1, 3}) + all.sum({0, 1, 2, 4});
    std::vector<double> expected(4096);
    expected[0] = expected[1] = expected[4095] = 48;
    EXPECT_TRUE(holds(counts, expected));
  }
}

TEST_P(Cost, NumbersCompileNothingNew) {
  const Tensor x = counted({4, 4});
  const Tensor ids = tensor({2, 0}, here());
  const auto f = jit([&](std::int64_t i) {
    const Tensor mixed =
        pad(tril(x, i).roll(i, 1), {1, 0}, {.value = i}).masked_fill(x[0][0] > 0, i);
    return mixed[{i, ids}];
  });
  EXPECT_VALUES(f(0), 0, 0);
  EXPECT_VALUES(f(1), 4, 1);
  EXPECT_VALUES(f(-1), 14, -1);
  EXPECT_EQ(f.stats().programs, 1);
}

TEST_P(Cost, AssigningThroughAMaskNeedsNoBreak) {
  const Tensor x = counted({3, 2});
  const Tensor row = floats({7, 8});
  const auto f = jit(
      [&] {
        x.index_put_({x > 3}, -1);
        x.index_put_({x[{Slice(), 0}] == 0}, row);
        x.index_put_({1, x[1] == 2}, 10, {.accumulate = true});
      },
      {.error_on_break = true});
  f();
  EXPECT_VALUES(x, 7, 8, 12, 3, -1, -1);
}

TEST(Breaks, ASizeThatDependsOnDataIsReportedAtTheUsersLine) {
  const Tensor x = tensor({0.0, 2.0, 0.0, 3.0});
  const auto expect_break = [&](const std::function<Tensor()>& body, const char* cause,
                                std::source_location at = std::source_location::current()) {
    const auto f = jit(body);
    f();
    EXPECT_EQ(f.stats().breaks, 1);
    EXPECT_THAT(f.explain(), testing::ContainsRegex(
                                 format_text("break: {}.*cost_test.cpp:{}", cause, at.line())));
  };
  expect_break([&] { return x.nonzero(); }, "nonzero");
  expect_break([&] { return where(x > 0)[0]; }, "where");
  expect_break([&] { return x[x > 0]; }, "indexing with a mask");
  expect_break([&] { return x.masked_select(x > 0); }, "masked_select");
  expect_break([&] { return one_hot(x.to(DType::Int64)); }, "one_hot");
  expect_break([&] { return x.repeat_interleave(x.to(DType::Int64)); }, "repeat_interleave");
}

WEFT_JITTED_ON_EACH_DEVICE(Cost);

}  // namespace
}  // namespace weft::test
