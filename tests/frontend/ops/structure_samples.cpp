// Creation, views, reductions and indexing.
#include <weft/ops.h>

#include <cmath>
#include <numbers>

#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

using enum DType;

// The first two words of Philox4x32-10 for a key and counter of 0, from the generator's published
// known answers. The tests seed with 0 before each call.
constexpr std::uint64_t kFirstDraw = 0xE169C58D'6627E8D5;

double first_normal() {
  const double u = static_cast<double>(kFirstDraw >> 33) * 0x1p-31 + 0x1p-32;
  const double v = static_cast<double>(kFirstDraw & 0xFFFFFFFF) * 0x1p-32;
  return std::sqrt(-2 * std::log(u)) * std::cos(2 * std::numbers::pi * v);
}

}  // namespace

SAMPLES(creation) {
  return {
      Row("zeros", CALL(zeros({2})), "torch.zeros(2)").gives({{2}, {0, 0}, Float32}),
      Row("ones", CALL(ones({1, 2}, {.dtype = Int8})), "torch.ones(1, 2, dtype=torch.int8)")
          .gives({{1, 2}, {1, 1}, Int8}),
      Row("full", CALL(full({2}, 7)), "torch.full([2], 7)").gives({{2}, {7, 7}, Int64}),
      Row("arange", CALL(arange(5, -2, -3)), "torch.arange(5, -2, -3)")
          .gives({{3}, {5, 2, -1}, Int64}),
      Row("arange", CALL(arange(1, 2.1, 0.5)), "torch.arange(1, 2.1, 0.5)")
          .gives({{3}, {1, 1.5, 2}, Float32}),
      Row("eye", CALL(eye(2)), "torch.eye(2)").gives({{2, 2}, {1, 0, 0, 1}, Float32}),
      Row("rand", CALL(rand({1})), "torch.rand(1)")
          .gives({{1}, {(kFirstDraw >> 40) * 0x1p-24}, Float32})
          .random(),
      Row("randn", CALL(randn({1})), "torch.randn(1)")
          .gives({{1}, {first_normal()}, Float32})
          .random(),
      Row("randint", CALL(randint(5, 1005, {1})), "torch.randint(5, 1005, [1])")
          .gives({{1}, {5 + (kFirstDraw >> 1) % 1000}, Int64})
          .random(),
  };
}

SAMPLES(views) {
  using Int = std::int64_t;
  const Data grid{{2, 3}, {1, 5, 3, 4, 2, 9}};
  const Data one{{}, {1}, Int64};
  return {
      Row("clone", CALL(x[0].clone()), "x[0].clone()", {grid}).gives(grid).elementwise(),
      Row("stop_gradient", CALL(apply_op("stop_gradient", x)[0]), "x[0].detach()", {grid})
          .gives(grid)
          .constant()
          .elementwise(),
      Row("to", CALL(x[0].to(Int32)), "x[0].to(torch.int32)", {{{2}, {-1.5, 2.5}}})
          .gives({{2}, {-1, 2}, Int32})
          .differs("nan inf", "PyTorch leaves such a conversion to the processor"),
      Row("copy", CALL(apply_op("copy", x, {x[0].dtype(), Shape{2}})[0]), "x[0].expand(2).clone()",
          {{{}, {3}}})
          .gives({{2}, {3, 3}}),
      Row("expand", CALL(x[0].expand({1, 2, 2})), "x[0].expand(1, 2, 2)", {{{2, 1}, {1, 2}}})
          .gives({{1, 2, 2}, {1, 1, 2, 2}}),
      Row("reshape", CALL(x[0].reshape({3, 2})), "x[0].reshape(3, 2)", {grid})
          .gives({{3, 2}, grid.values}),
      Row("permute", CALL(x[0].permute({2, 0, 1})), "x[0].permute(2, 0, 1)",
          {{{2, 1, 3}, grid.values}})
          .gives({{3, 2, 1}, {1, 4, 5, 2, 3, 9}}),
      Row("transpose", CALL(x[0].transpose(0, -1)), "x[0].transpose(0, -1)", {grid})
          .gives({{3, 2}, {1, 4, 5, 2, 3, 9}}),
      Row("slice", CALL(x[0].slice(1, 0, 3, 2)), "x[0][:, 0:3:2]", {grid})
          .gives({{2, 2}, {1, 3, 4, 9}}),
      Row("select", CALL(x[0].select(1, 1)), "x[0].select(1, 1)", {grid}).gives({{2}, {5, 2}}),
      Row("update_slice", CALL(apply_op("update_slice", x, {Int{1}, Int{1}})[0]),
          "x[0].slice_scatter(x[1], 1, 1, 2)", {grid, {{2, 1}, {-1, -2}}, one})
          .gives({{2, 3}, {1, -1, 3, 4, -2, 9}}),
      Row("with_layout", CALL(apply_op("with_layout", x, {Dims{1, 0}})[0]), "x[0].permute(0, 1)",
          {grid})
          .gives(grid)
          .without("scalar", "the layout is for two dimensions"),
  };
}

SAMPLES(reductions) {
  const Data grid{{2, 3}, {1, 5, 3, 4, 2, 9}};
  const Data truths{{2, 2}, {1, 0, 1, 1}, Bool};
  return {
      Row("sum", CALL(x[0].sum()), "x[0].sum()", {grid}).gives({{}, {24}}),
      Row("sum", CALL(x[0].sum({-1}, {.keepdim = true})), "x[0].sum(-1, keepdim=True)", {grid})
          .gives({{2, 1}, {9, 15}}),
      Row("sum", CALL(x[0].sum({0})), "x[0].sum(0)", {truths}).gives({{2}, {2, 1}, Int64}),
      Row("sum", CALL(x[0].sum({0}, {.keepdim = true})), "x[0].sum(0, keepdim=True)", {{{}, {3}}})
          .gives({{}, {3}}),
      Row("prod", CALL(x[0].prod({0})), "x[0].prod(0)", {{{3, 1, 2}, {2, 0, 0, 0, -1, 3}}})
          .gives({{1, 2}, {0, 0}}),
      Row("prod", CALL(x[0].prod()), "x[0].prod()", {{{2, 2}, {2, 0.5, -1, 3}}}).gives({{}, {-3}}),
      Row("cumsum", CALL(x[0].cumsum(-1)), "x[0].cumsum(-1)", {grid})
          .gives({{2, 3}, {1, 6, 9, 4, 6, 15}}),
      Row("cumsum", CALL(x[0].cumsum(0)), "x[0].cumsum(0)", {truths})
          .gives({{2, 2}, {1, 0, 2, 1}, Int64}),
      Row("cumprod", CALL(x[0].cumprod(0)), "x[0].cumprod(0)", {{{5}, {2, -0.5, 3, 0, 1.5}}})
          .gives({{5}, {2, -1, -3, 0, 0}}),
      Row("gather", CALL(x[0].gather(1, x[1])), "x[0].gather(1, x[1])",
          {grid, {{1, 4}, {2, 0, 2, 1}, Int64}})
          .gives({{1, 4}, {3, 1, 3, 5}}),
      Row("scatter", CALL(x[0].scatter(1, x[1], x[2])), "x[0].scatter(1, x[1], x[2])",
          {grid, {{1, 3}, {2, 0, 2}, Int64}, {{1, 4}, {-1, -2, -3, -4}}})
          .gives({{2, 3}, {-2, 5, -3, 4, 2, 9}}),
      Row("scatter_add", CALL(x[0].scatter_add(0, x[1], x[2])), "x[0].scatter_add(0, x[1], x[2])",
          {grid, {{2, 2}, {1, 0, 1, 1}, Int32}, {{2, 2}, {-1, -2, -3, -4}}})
          .gives({{2, 3}, {1, 3, 3, 0, -2, 9}}),
      Row("mean", CALL(x[0].mean({0})), "x[0].mean(0)", {grid}).gives({{3}, {2.5, 3.5, 6}}),
      Row("var", CALL(x[0].var({1})), "x[0].var(1)", {grid}).gives({{2}, {4, 13}}),
      Row("var", CALL(x[0].var({1, 0}, {.correction = 0})), "x[0].var((1, 0), correction=0)",
          {grid})
          .gives({{}, {40.0 / 6}}),
      Row("std", CALL(x[0].std()), "x[0].std()", {grid}).gives({{}, {std::sqrt(8.0)}}),
      Row("amax", CALL(x[0].amax({1})), "x[0].amax(1)", {grid}).gives({{2}, {5, 9}}),
      Row("amin", CALL(x[0].amin({0})), "x[0].amin(0)", {grid}).gives({{3}, {1, 2, 3}}),
      Row("argmax", CALL(x[0].argmax()), "x[0].argmax()", {grid})
          .gives({{}, {5}, Int64})
          .differs("bool", "bools are ordered"),
      Row("argmax", CALL(x[0].argmax({1})), "x[0].argmax(1)", {{{2, 3}, {1, 7, 7, 9, 1, NAN}}})
          .gives({{2}, {1, 2}, Int64})
          .differs("bool", "bools are ordered"),
      Row("argmin", CALL(x[0].argmin({1}, {.keepdim = true})), "x[0].argmin(1, keepdim=True)",
          {grid})
          .gives({{2, 1}, {0, 1}, Int64})
          .differs("bool", "bools are ordered"),
      Row("all", CALL(x[0].all({1})), "x[0].all(1)", {truths}).gives({{2}, {0, 1}, Bool}),
      Row("all", CALL(x[0].all()), "x[0].all()", {{{0}, {}}})
          .gives({{}, {1}, Bool})
          .differs("uint8", "the result is always bool"),
      Row("any", CALL(x[0].any({1})), "x[0].any(1)", {{{2, 2}, {0, 0, 0, 0.5}}})
          .gives({{2}, {0, 1}, Bool})
          .differs("uint8", "the result is always bool"),
  };
}

}  // namespace weft::test
