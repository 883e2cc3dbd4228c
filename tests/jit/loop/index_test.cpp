#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "jit/loop/index.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::loop {
namespace {

using Coordinates = std::array<std::int64_t, 3>;

std::int64_t floor_div(std::int64_t a, std::int64_t n) { return (a - (a % n + n) % n) / n; }

std::int64_t value_at(const Indexer& indexer, const Index& index, const Coordinates& at) {
  std::int64_t sum = index.offset.pinned();
  for (const auto& [id, coefficient] : index.terms) {
    const Atom& atom = indexer.atom(id);
    const std::int64_t inner = value_at(indexer, atom.inner, at);
    if (atom.kind == Atom::Kind::Div || atom.kind == Atom::Kind::Mod) {
      EXPECT_GE(inner, 0);
    }
    std::int64_t value = at[atom.id];
    if (atom.kind == Atom::Kind::Div) value = inner / atom.n.pinned();
    if (atom.kind == Atom::Kind::Mod) value = inner % atom.n.pinned();
    if (atom.kind == Atom::Kind::Clamp)
      value = std::clamp<std::int64_t>(inner, 0, atom.n.pinned() - 1);
    sum += coefficient.pinned() * value;
  }
  return sum;
}

TEST(Index, SimplifyingKeepsEveryValueAndItsBounds) {
  std::mt19937 random(1);
  const auto pick = [&](std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random() % (high - low + 1));
  };
  for (int trial = 0; trial < 2000; ++trial) {
    Indexer indexer;
    Coordinates at{};
    std::vector<std::pair<Index, std::int64_t>> pool;
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t extent = pick(1, 12);
      at[axis] = pick(0, extent - 1);
      pool.emplace_back(indexer.axis(axis, extent), at[axis]);
    }
    for (int step = 0; step < 8; ++step) {
      const auto [a, x] = pool[random() % pool.size()];
      const auto [b, y] = pool[random() % pool.size()];
      const std::int64_t n = pick(1, 12);
      const std::int64_t k = pick(-4, 12);
      switch (pick(0, 4)) {
        case 0: pool.emplace_back(indexer.div(a, n), floor_div(x, n)); break;
        case 1: pool.emplace_back(indexer.mod(a, n), x - floor_div(x, n) * n); break;
        case 2:
          pool.emplace_back(indexer.clamp(a, n), std::clamp<std::int64_t>(x, 0, n - 1));
          break;
        case 3: pool.emplace_back(a + k, x + k); break;
        default: pool.emplace_back(indexer.flatten(std::array{a, b}, {k, 1}), x * k + y);
      }
      const auto& [index, expected] = pool.back();
      ASSERT_EQ(value_at(indexer, index, at), expected) << "trial " << trial;
      ASSERT_LE(indexer.bounds(index).min, expected);
      ASSERT_GE(indexer.bounds(index).max, expected);
    }
  }
}

TEST(Index, SplittingAndFlatteningAgainLeavesNoDivision) {
  Indexer indexer;
  const Index flat = indexer.axis(0, 7) * 30 + indexer.axis(1, 30);
  const std::array parts = {indexer.div(flat, 35), indexer.mod(indexer.div(flat, 7), 5),
                            indexer.mod(flat, 7)};
  EXPECT_EQ(indexer.flatten(parts, {35, 7, 1}), flat);
}

TEST(Index, SizesThatVarySimplifyAsConstantsDo) {
  ir::Symbols symbols(ir::Heuristics::Estimated);
  const Size batch = symbols.add(4, 256);
  const Size length = symbols.add(64, 256);
  Indexer indexer;
  const Index row = indexer.axis(0, batch * length);
  const Index lane = indexer.axis(1, 64);
  const Index flat = row * 64 + lane;
  const std::array parts = {indexer.mod(indexer.div(flat, length * 64), batch),
                            indexer.mod(indexer.div(flat, 64), length), indexer.mod(flat, 64)};
  EXPECT_EQ(parts[0], indexer.div(row, length));
  EXPECT_EQ(parts[2], lane);
  EXPECT_EQ(indexer.flatten(parts, {length * 64, 64, 1}), flat);
  EXPECT_TRUE(symbols.describe_guards().empty());
}

TEST(Index, AnInnerAxisStaysOutOfADivisionThatItCannotAffect) {
  Indexer indexer;
  const Index row = indexer.axis(0, 12);
  const Index lane = indexer.axis(1, 16);
  EXPECT_EQ(indexer.div(row * 16 + lane, 48), indexer.div(row, 3));
  EXPECT_EQ(indexer.mod(row * 16 + lane, 48), indexer.mod(row, 3) * 16 + lane);
}

}  // namespace
}  // namespace weft::loop
