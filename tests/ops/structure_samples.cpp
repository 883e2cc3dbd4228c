// Creation, views, reductions and indexing.
#include <weft/ops.h>

#include <cmath>
#include <numbers>

#include "tests/ops/samples.h"

namespace weft::test {
namespace {

// The first two words of Philox4x32-10 for a key and counter of 0, from the generator's published
// known answers. The tests seed with 0 before each call.
constexpr std::uint64_t kFirstDraw = 0xE169C58D'6627E8D5;

double first_normal() {
  const double u = static_cast<double>(kFirstDraw >> 33) * 0x1p-31 + 0x1p-32;
  const double v = static_cast<double>(kFirstDraw & 0xFFFFFFFF) * 0x1p-32;
  return std::sqrt(-2 * std::log(u)) * std::cos(2 * std::numbers::pi * v);
}

}  // namespace

OpSamples structure_samples() {
  using enum DType;
  using Int = std::int64_t;
  const Data grid{{2, 3}, {1, 5, 3, 4, 2, 9}};
  const Data flags{{2, 2}, {1, 0, 1, 1}, Bool};
  const Data one{{}, {1}, Int64};
  return {
      {"zeros", CALL(zeros({2})), {}, {{2}, {0, 0}, Float32}},
      {"ones", CALL(ones({1, 2}, {.dtype = Int8})), {}, {{1, 2}, {1, 1}, Int8}},
      {"full", CALL(full({2}, 7)), {}, {{2}, {7, 7}, Int64}},
      {"arange", CALL(arange(5, -2, -3)), {}, {{3}, {5, 2, -1}, Int64}},
      {"arange", CALL(arange(1, 2.1, 0.5)), {}, {{3}, {1, 1.5, 2}, Float32}},
      {"eye", CALL(eye(2)), {}, {{2, 2}, {1, 0, 0, 1}, Float32}},
      {"rand", CALL(rand({1})), {}, {{1}, {(kFirstDraw >> 40) * 0x1p-24}, Float32}},
      {"randn", CALL(randn({1})), {}, {{1}, {first_normal()}, Float32}},
      {"randint", CALL(randint(5, 1005, {1})), {}, {{1}, {5 + (kFirstDraw >> 1) % 1000}, Int64}},

      {"clone", CALL(x[0].clone()), {grid}, grid},
      {"stop_gradient", CALL(apply_op("stop_gradient", x)[0]), {grid}, grid, true},
      {"to", CALL(x[0].to(Int32)), {{{2}, {-1.5, 2.5}}}, {{2}, {-1, 2}, Int32}},
      {"copy", CALL(apply_op("copy", x, {x[0].dtype(), Shape{2}})[0]), {{{}, {3}}}, {{2}, {3, 3}}},
      {"expand", CALL(x[0].expand({1, 2, 2})), {{{2, 1}, {1, 2}}}, {{1, 2, 2}, {1, 1, 2, 2}}},
      {"reshape", CALL(x[0].reshape({3, 2})), {grid}, {{3, 2}, grid.values}},
      {"permute",
       CALL(x[0].permute({2, 0, 1})),
       {{{2, 1, 3}, grid.values}},
       {{3, 2, 1}, {1, 4, 5, 2, 3, 9}}},
      {"transpose", CALL(x[0].transpose(0, -1)), {grid}, {{3, 2}, {1, 4, 5, 2, 3, 9}}},
      {"slice", CALL(x[0].slice(1, 0, 3, 2)), {grid}, {{2, 2}, {1, 3, 4, 9}}},
      {"select", CALL(x[0].select(1, 1)), {grid}, {{2}, {5, 2}}},
      {"update_slice",
       CALL(apply_op("update_slice", x, {Int{1}, Int{1}})[0]),
       {grid, {{2, 1}, {-1, -2}}, one},
       {{2, 3}, {1, -1, 3, 4, -2, 9}}},
      {"with_layout", CALL(apply_op("with_layout", x, {Dims{1, 0}})[0]), {grid}, grid},

      {"sum", CALL(x[0].sum()), {grid}, {{}, {24}}},
      {"sum", CALL(x[0].sum({-1}, {.keepdim = true})), {grid}, {{2, 1}, {9, 15}}},
      {"sum", CALL(x[0].sum({0})), {flags}, {{2}, {2, 1}, Int64}},
      {"sum", CALL(x[0].sum({0}, {.keepdim = true})), {{{}, {3}}}, {{}, {3}}},
      {"prod", CALL(x[0].prod({0})), {{{3, 1, 2}, {2, 0, 0, 0, -1, 3}}}, {{1, 2}, {0, 0}}},
      {"prod", CALL(x[0].prod()), {{{2, 2}, {2, 0.5, -1, 3}}}, {{}, {-3}}},
      {"cumsum", CALL(x[0].cumsum(-1)), {grid}, {{2, 3}, {1, 6, 9, 4, 6, 15}}},
      {"cumsum", CALL(x[0].cumsum(0)), {flags}, {{2, 2}, {1, 0, 2, 1}, Int64}},
      {"cumprod", CALL(x[0].cumprod(0)), {{{5}, {2, -0.5, 3, 0, 1.5}}}, {{5}, {2, -1, -3, 0, 0}}},
      {"gather",
       CALL(x[0].gather(1, x[1])),
       {grid, {{1, 4}, {2, 0, 2, 1}, Int64}},
       {{1, 4}, {3, 1, 3, 5}}},
      {"scatter",
       CALL(x[0].scatter(1, x[1], x[2])),
       {grid, {{1, 3}, {2, 0, 2}, Int64}, {{1, 4}, {-1, -2, -3, -4}}},
       {{2, 3}, {-2, 5, -3, 4, 2, 9}}},
      {"scatter_add",
       CALL(x[0].scatter_add(0, x[1], x[2])),
       {grid, {{2, 2}, {1, 0, 1, 1}, Int32}, {{2, 2}, {-1, -2, -3, -4}}},
       {{2, 3}, {1, 3, 3, 0, -2, 9}}},
      {"mean", CALL(x[0].mean({0})), {grid}, {{3}, {2.5, 3.5, 6}}},
      {"var", CALL(x[0].var({1})), {grid}, {{2}, {4, 13}}},
      {"var", CALL(x[0].var({1, 0}, {.correction = 0})), {grid}, {{}, {40.0 / 6}}},
      {"std", CALL(x[0].std()), {grid}, {{}, {std::sqrt(8.0)}}},
      {"amax", CALL(x[0].amax({1})), {grid}, {{2}, {5, 9}}},
      {"amin", CALL(x[0].amin({0})), {grid}, {{3}, {1, 2, 3}}},
      {"argmax", CALL(x[0].argmax()), {grid}, {{}, {5}, Int64}},
      {"argmax", CALL(x[0].argmax({1})), {{{2, 3}, {1, 7, 7, 9, 1, NAN}}}, {{2}, {1, 2}, Int64}},
      {"argmin", CALL(x[0].argmin({1}, {.keepdim = true})), {grid}, {{2, 1}, {0, 1}, Int64}},
      {"all", CALL(x[0].all({1})), {flags}, {{2}, {0, 1}, Bool}},
      {"all", CALL(x[0].all()), {{{0}, {}}}, {{}, {1}, Bool}},
      {"any", CALL(x[0].any({1})), {{{2, 2}, {0, 0, 0, 0.5}}}, {{2}, {0, 1}, Bool}},
  };
}

}  // namespace weft::test
