// Joining, padding, rearranging, the derived views and indexing.
#include <weft/from_host.h>
#include <weft/indexing.h>
#include <weft/manipulation.h>
#include <weft/ops.h>
#include <weft/tensor_index.h>

#include <cmath>
#include <cstdint>

#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

using enum DType;
using Int = std::int64_t;

Data grid() { return {{2, 3}, {1, 5, 3, 4, 2, 9}}; }
Data at(const Shape& shape, const std::vector<double>& positions) {
  return {shape, positions, Int64};
}
Data checkers() { return {{2, 3}, {1, 0, 1, 0, 1, 0}, Bool}; }

Tensor extended(const Tensor& x) {
  const Tensor index = tensor(std::vector<Int>{1, 0, 1, 2, 2}, {.device = x.device()});
  return apply_op("extend", {x, index}, {Int{1}, Int{1}})[0];
}

constexpr const char* kNoChannels = "PyTorch refuses an input with no channels";
constexpr const char* kReadsASize = "it reads a size from the values";

}  // namespace

SAMPLES(joining) {
  return {
      Row("cat", CALL(cat(x, -1)), "torch.cat(x, -1)", {grid(), {{2, 1}, {7, 8}}})
          .gives({{2, 4}, {1, 5, 3, 7, 4, 2, 9, 8}}),
      Row("cat", CALL(cat(x)), "torch.cat(x)",
          {reals({0}), reals({kAny, 2}), reals({0, 2}), flags({1, 2}), reals({1, 2})}),
      Row("cat", CALL(cat({x[0], x[1], x[0], -x[1], x[1]}, 1)),
          "torch.cat([x[0], x[1], x[0], -x[1], x[1]], 1)", {reals({kAny, 3}), reals({kAny, 1})}),
      Row("cat", CALL(cat(x)), "torch.cat(x)", {grid(), reals({2, 2})})
          .refused("cat: tensors[1] is [2, 2], which does not match [2, 3] apart from dimension 0"),
      Row("cat", CALL(cat(x)), "torch.cat(x)", {reals({})}).refused("use stack()"),
      Row("cat", CALL(cat(x)), "torch.cat(x)").refused("cat: expected at least one tensor"),
      Row("stack", CALL(stack({x[0], x[0] * x[0]}, -1)), "torch.stack([x[0], x[0] * x[0]], -1)",
          {grid()})
          .gives({{2, 3, 2}, {1, 1, 5, 25, 3, 9, 4, 16, 2, 4, 9, 81}}),
      Row("stack", CALL(stack(x)), "torch.stack(x)", {grid(), reals({3})})
          .refused("stack: tensors[1] is [3], but tensors[0] is [2, 3]"),

      Row("pad", CALL(pad(x[0], {-1, 1, 1, 0}, {.value = 7})),
          "F.pad(x[0], (-1, 1, 1, 0), value=7)", {grid()})
          .gives({{3, 3}, {7, 7, 7, 5, 3, 7, 2, 9, 7}}),
      Row("pad", CALL(pad(x[0], {2, 1}, {PadMode::Reflect})), "F.pad(x[0], (2, 1), 'reflect')",
          {grid()})
          .gives({{2, 6}, {3, 5, 1, 5, 3, 5, 9, 2, 4, 2, 9, 2}})
          .differs("empty", kNoChannels),
      Row("pad", CALL(pad(x[0], {2, 1}, {PadMode::Replicate})), "F.pad(x[0], (2, 1), 'replicate')",
          {grid()})
          .gives({{2, 6}, {1, 1, 1, 5, 3, 3, 4, 4, 4, 2, 9, 9}})
          .differs("empty", kNoChannels),
      Row("pad", CALL(pad(x[0], {2, 1}, {PadMode::Circular})), "F.pad(x[0], (2, 1), 'circular')",
          {grid()})
          .gives({{2, 6}, {5, 3, 1, 5, 3, 1, 2, 9, 4, 2, 9, 4}}),
      Row("pad",
          CALL(pad(x[0], {-1, 2, 1, -1}, {PadMode::Reflect}),
               pad(x[0], {-1, 2, 1, -1}, {PadMode::Replicate}),
               pad(x[0], {-1, 2, 1, -1}, {PadMode::Circular})),
          "[F.pad(x[0], (-1, 2, 1, -1), m) for m in ('reflect', 'replicate', 'circular')]",
          {reals({kAny, 1, 3, 3})}),
      Row("pad", CALL(pad(x[0], {3, 0}, {PadMode::Reflect})), "F.pad(x[0], (3, 0), 'reflect')",
          {grid()})
          .refused("pad: padding dimension 1 of [2, 3] by 3 and 0 reflects past the other end"),
      Row("pad", CALL(pad(x[0], {0, 4}, {PadMode::Circular})), "F.pad(x[0], (0, 4), 'circular')",
          {grid()})
          .refused("wraps more than once"),
      Row("pad", CALL(pad(x[0], {-2, -2})), "F.pad(x[0], (-2, -2))", {grid()})
          .refused("removes more than there is"),
      Row("pad", CALL(pad(x[0], {1, 1, 1})), "F.pad(x[0], (1, 1, 1))", {grid()})
          .refused("must have two entries for each"),
      Row("pad", CALL(pad(x[0], {1, 1}, {PadMode::Reflect, 2})),
          "F.pad(x[0], (1, 1), 'reflect', 2)", {grid()})
          .refused("pad: the mode reflect takes no value"),
      Row("extend", CALL(extended(x[0])), "x[0][:, [1, 0, 1, 2, 2]]", {grid()})
          .gives({{2, 5}, {5, 1, 5, 3, 3, 2, 4, 2, 9, 9}})
          .without("scalar empty long", "the index fits one size"),

      Row("repeat", CALL(x[0].repeat({2, 2})), "x[0].repeat(2, 2)", {{{2}, {1, 5}}})
          .gives({{2, 4}, {1, 5, 1, 5, 1, 5, 1, 5}}),
      Row("repeat", CALL(x[0].repeat({2})), "x[0].repeat(2)", {grid()}).refused("repeat: repeats"),
      Row("repeat", CALL(x[0].repeat({1, -1})), "x[0].repeat(1, -1)", {grid()})
          .refused("repeat: cannot repeat -1 times"),
      Row("tile", CALL(x[0].tile({2})), "x[0].tile(2)", {grid()})
          .gives({{2, 6}, {1, 5, 3, 1, 5, 3, 4, 2, 9, 4, 2, 9}}),
      Row("repeat_interleave", CALL(x[0].repeat_interleave(2, 0), x[0].repeat_interleave(1)),
          "x[0].repeat_interleave(2, 0), x[0].repeat_interleave(1)", {grid()})
          .gives({{4, 3}, {1, 5, 3, 1, 5, 3, 4, 2, 9, 4, 2, 9}})
          .gives({{6}, grid().values}),
      Row("repeat_each", CALL(x[0].repeat_interleave(x[1], 1, {.output_size = 3})),
          "x[0].repeat_interleave(x[1], 1, output_size=3)", {grid(), at({3}, {2, 0, 1})})
          .gives({{2, 3}, {1, 1, 3, 4, 4, 9}}),
      Row("repeat_each", CALL(x[0].repeat_interleave(x[1]), x[0].repeat_interleave(x[2], 0)),
          "x[0].repeat_interleave(x[1]), x[0].repeat_interleave(x[2], 0)",
          {grid(), at({6}, {0, 0, 3, 1, 0, 0}), at({1}, {2})})
          .without("vmap", kReadsASize),
      Row("repeat_each", CALL(x[0].repeat_interleave(x[1], 0)), "x[0].repeat_interleave(x[1], 0)",
          {grid(), at({2}, {3, -1})})
          .refused("repeat_interleave: the count -1 in repeats is negative"),
      Row("repeat_each", CALL(x[0].repeat_interleave(x[1], 0, {.output_size = 4})),
          "x[0].repeat_interleave(x[1], 0, output_size=4)", {grid(), at({2}, {2, 1})})
          .refused("add up to 3, not to output_size, 4"),
  };
}

SAMPLES(rearranging) {
  return {
      Row("flip", CALL(x[0].flip({0, -1})), "x[0].flip(0, -1)", {grid()})
          .gives({{2, 3}, {9, 2, 4, 3, 5, 1}}),
      Row("flip", CALL(x[0].flip({1, -1})), "x[0].flip(1, -1)", {grid()})
          .refused("flip: dims [1, -1] repeats dimension 1"),
      Row("roll", CALL(x[0].roll(1), x[0].roll({-7, 1}, {1, 0})),
          "x[0].roll(1), x[0].roll((-7, 1), (1, 0))", {grid()})
          .gives({{2, 3}, {9, 1, 5, 3, 4, 2}})
          .gives({{2, 3}, {2, 9, 4, 5, 3, 1}}),
      Row("roll", CALL(x[0].roll({1, 2}, {0})), "x[0].roll((1, 2), 0)", {grid()})
          .refused("roll: 2 shifts do not go with dims [0]"),
      Row("rot90", CALL(x[0].rot90(), x[0].rot90(2), x[0].rot90(-1), x[0].rot90(4)),
          "[x[0].rot90(k) for k in (1, 2, -1, 4)]", {grid()})
          .gives({{3, 2}, {3, 9, 5, 2, 1, 4}})
          .gives({{2, 3}, {9, 2, 4, 3, 5, 1}})
          .gives({{3, 2}, {4, 1, 2, 5, 9, 3}})
          .gives(grid()),
      Row("tril", CALL(x[0].tril()), "x[0].tril()", {grid()}).gives({{2, 3}, {1, 0, 0, 4, 2, 0}}),
      Row("triu", CALL(x[0].triu(1)), "x[0].triu(1)", {grid()}).gives({{2, 3}, {0, 5, 3, 0, 0, 9}}),
      Row("triu", CALL(x[0].triu(-1)), "x[0].triu(-1)", {reals({kAny, 3, 2})}),
      Row("pixel_shuffle", CALL(pixel_shuffle(x[0], 2)), "F.pixel_shuffle(x[0], 2)",
          {{{4, 1, 2}, {1, 2, 3, 4, 5, 6, 7, 8}}})
          .gives({{1, 2, 4}, {1, 3, 2, 4, 5, 7, 6, 8}}),
      Row("pixel_shuffle", CALL(pixel_shuffle(x[0], 2)), "F.pixel_shuffle(x[0], 2)",
          {reals({3, 1, 1})})
          .refused("pixel_shuffle: the 3 channels must be a multiple of the factor's square, 4"),
      Row("pixel_unshuffle", CALL(pixel_unshuffle(x[0], 2)), "F.pixel_unshuffle(x[0], 2)",
          {{{1, 2, 4}, {1, 3, 2, 4, 5, 7, 6, 8}}})
          .gives({{4, 1, 2}, {1, 2, 3, 4, 5, 6, 7, 8}})
          .differs("empty", "PyTorch keeps the shape of an empty input"),
      Row("pixel_unshuffle", CALL(pixel_shuffle(x[0], 2), pixel_unshuffle(x[0], 2)),
          "F.pixel_shuffle(x[0], 2), F.pixel_unshuffle(x[0], 2)", {reals({2, 8, 2, 2})})
          .without("empty", "PyTorch keeps the shape of an empty input"),
  };
}

SAMPLES(derived_views) {
  return {
      Row("split", CALL(x[0].split(2, 1), x[0].split({0, 2})),
          "*x[0].split(2, 1), *x[0].split([0, 2])", {grid()}),
      Row("split", CALL(x[0].split({1, 1}, 1)), "x[0].split([1, 1], 1)", {grid()})
          .refused("must add up to dimension 1 of [2, 3]"),
      Row("chunk", CALL(x[0].chunk(4)), "x[0].chunk(4)", {reals({6})}),
      Row("unbind", CALL(x[0].unbind(-1)), "x[0].unbind(-1)", {grid()}),
      Row("movedim", CALL(x[0].movedim({0, 1}, {-1, 0}), x[0].swapaxes(0, 2), x[0].mT()),
          "x[0].movedim((0, 1), (-1, 0)), x[0].swapaxes(0, 2), x[0].mT", {reals({kAny, 3, 2})}),
      Row("unflatten", CALL(x[0].unflatten(-1, {-1, 2}), x[0].squeeze({1, 2})),
          "x[0].unflatten(-1, (-1, 2)), x[0].squeeze((1, 2))", {reals({kAny, 1, 4})}),
      Row("broadcast_tensors", CALL(broadcast_tensors(x), x[1].broadcast_to({2, 3})),
          "*torch.broadcast_tensors(*x), x[1].broadcast_to(2, 3)", {reals({kAny, 1}), reals({3})}),
      Row("diagonal", CALL(x[0].diagonal(1), x[0].diagonal(-1), x[0].diagonal(5)),
          "[x[0].diagonal(k) for k in (1, -1, 5)]", {grid()})
          .gives({{2}, {5, 9}})
          .gives({{1}, {4}})
          .gives({{0}, {}}),
      Row("diagonal", CALL(x[0].diagonal(-1, 2, 0)), "x[0].diagonal(-1, 2, 0)",
          {reals({2, kAny, 3})}),
      Row("diagonal", CALL(x[0].diagonal(0, 1, -1)), "x[0].diagonal(0, 1, -1)", {grid()})
          .refused("diagonal: [1, -1] repeats dimension 1"),
      Row("diag", CALL(x[0].diag(), x[0].diag().diag(-1)), "x[0].diag(), x[0].diag().diag(-1)",
          {grid()})
          .gives({{2}, {1, 2}})
          .gives({{3, 3}, {0, 0, 0, 1, 0, 0, 0, 2, 0}}),
      Row("update_diagonal", CALL(x[0].diag_embed(1, 2, 0)), "x[0].diag_embed(1, 2, 0)", {grid()}),
      Row("trace", CALL(x[0].trace()), "x[0].trace()", {grid()}).gives({{}, {3}}),
      Row("windows", CALL(x[0].unfold(-1, 2, 1)), "x[0].unfold(-1, 2, 1)", {grid()})
          .gives({{2, 2, 2}, {1, 5, 5, 3, 4, 2, 2, 9}}),
      Row("windows", CALL(x[0].unfold(0, 3, 1)), "x[0].unfold(0, 3, 1)", {grid()})
          .refused("unfold: a window of 3 does not fit in dimension 0 of [2, 3]"),
      Row("update_windows", CALL(apply_op("update_windows", x, {Int{1}, Int{1}, Int{2}})),
          "x[0].slice_scatter(x[1][..., 0], 1, step=2)", {grid(), {{2, 2, 1}, {-1, -2, -3, -4}}})
          .gives({{2, 3}, {-1, 5, -2, -3, 2, -4}})
          .without("long", "the peer writes to every other element"),
      Row("update_region", CALL(apply_op("update_region", x, {Int{0}, Dims{1, 2}})),
          "x[0].select_scatter(x[0][1].slice_scatter(x[1][0], step=2), 0, 1)",
          {grid(), {{1, 2}, {-1, -2}}, at({}, {1}), at({}, {0})})
          .gives({{2, 3}, {1, 5, 3, -1, 2, -2}})
          .without("long", "the peer writes to every other element"),
      Row("sum_of_slices", CALL(apply_op("sum_of_slices", x, {Int{0}, Shape{4}, Dims{2, 1}})), "",
          {line({1, 2}), {{}, {4}}, at({}, {0}), at({}, {2})})
          .gives(line({1, 0, 6, 0}))
          .without("integers bool long empty scalar broadcast",
                   "it is handed the gradients of slices"),
  };
}

SAMPLES(indexing) {
  const Data source{{2, 2}, {-1, -2, -3, -4}};
  return {
      Row("index_select", CALL(x[0].index_select(-1, x[1])), "x[0].index_select(-1, x[1])",
          {grid(), {{3}, {2, 0, 2}, Int32}})
          .gives({{2, 3}, {3, 1, 3, 9, 4, 9}}),
      Row("index_select", CALL(x[0].index_select(0, x[1])), "x[0].index_select(0, x[1])",
          {grid(), at({1}, {-1})})
          .refused("index_select: the index -1 is out of range for dimension 0, of size 2"),
      Row("index_select", CALL(x[0].index_select(0, x[0])), "x[0].index_select(0, x[0])", {grid()})
          .refused("index_select: index must hold integers"),
      Row("index_copy", CALL(x[0].index_copy(1, x[1], x[2])), "x[0].index_copy(1, x[1], x[2])",
          {grid(), at({2}, {2, 0}), source})
          .gives({{2, 3}, {-2, 5, -1, -4, 2, -3}}),
      Row("index_copy", CALL(x[0].index_copy(0, x[1], x[2])), "x[0].index_copy(0, x[1], x[2])",
          {grid(), at({2}, {1, 0}), source})
          .refused("index_copy: source must be [2, 3]"),
      Row("index_add", CALL(x[0].index_add(1, x[1], x[2], {.alpha = 2})),
          "x[0].index_add(1, x[1], x[2], alpha=2)", {grid(), at({2}, {1, 1}), source})
          .gives({{2, 3}, {1, -1, 3, 4, -12, 9}}),
      Row("index_fill", CALL(x[0].index_fill(1, x[1], 7), x[0].index_fill(1, x[1], x[2])),
          "x[0].index_fill(1, x[1], 7), x[0].index_fill(1, x[1], x[2])",
          {grid(), at({3}, {-1, 0, 0}), {{}, {6}}})
          .gives({{2, 3}, {7, 5, 7, 7, 2, 7}})
          .gives({{2, 3}, {6, 5, 6, 6, 2, 6}}),
      Row("take_along_dim", CALL(x[0].take_along_dim(x[1], 1), x[0].take_along_dim(x[1])),
          "x[0].take_along_dim(x[1], 1), x[0].take_along_dim(x[1])", {grid(), at({1, 2}, {2, 1})})
          .gives({{2, 2}, {3, 5, 9, 2}})
          .gives({{2}, {3, 5}})
          .differs("transposed", "with no dim, PyTorch takes only a contiguous input"),
      Row("take_along_dim", CALL(x[0].take_along_dim(x[1], 1)), "x[0].take_along_dim(x[1], 1)",
          {grid(), at({2, 1}, {-1, -3})}),
      Row("scatter", CALL(x[0].scatter(1, x[1], 7)), "x[0].scatter(1, x[1], 7)",
          {grid(), at({1, 1}, {2})})
          .gives({{2, 3}, {1, 5, 7, 4, 2, 9}}),
      Row("embedding", CALL(embedding(x[0], x[1])), "F.embedding(*x)", {at({2, 1}, {1, 1}), grid()})
          .gives({{2, 1, 3}, {4, 2, 9, 4, 2, 9}}),
      Row("embedding", CALL(embedding(x[0], x[1], {.padding_idx = -1})),
          "F.embedding(*x, padding_idx=-1)", {indices({kAny, 4}, 3), reals({3, 2})})
          .without("differences", "the padding row has no gradient by design"),
      Row("embedding", CALL(embedding(x[0], x[1])), "F.embedding(*x)", {at({1}, {2}), grid()})
          .refused("embedding: the id 2 is out of range for a table of 2 rows"),
      Row("embedding", CALL(embedding(x[0], x[1], {.padding_idx = 2})),
          "F.embedding(*x, padding_idx=2)", {at({1}, {0}), grid()})
          .refused("embedding: padding_idx 2 is out of range"),
      Row("one_hot", CALL(one_hot(x[0], 3)), "F.one_hot(x[0], 3)", {at({2}, {2, 0})})
          .gives(at({2, 3}, {0, 0, 1, 1, 0, 0})),
      Row("one_hot", CALL(one_hot(x[0])), "F.one_hot(x[0])", {at({2}, {1, 0})})
          .gives(at({2, 2}, {0, 1, 1, 0}))
          .without("vmap", kReadsASize),
      Row("one_hot", CALL(one_hot(x[0], 2)), "F.one_hot(x[0], 2)", {at({1}, {2})})
          .refused("one_hot: the label 2 is out of range for 2 classes"),

      Row("masked_fill", CALL(x[0].masked_fill(x[1], 7)), "x[0].masked_fill(x[1], 7)",
          {grid(), {{3}, {0, 1, 0}, Bool}})
          .gives({{2, 3}, {1, 7, 3, 4, 7, 9}}),
      Row("masked_fill", CALL(x[0].masked_fill(x[1], x[2])), "x[0].masked_fill(x[1], x[2])",
          {reals({kAny, 1}), flags({3}), reals({})}),
      Row("masked_fill", CALL(x[0].masked_fill(x[0], 0)), "x[0].masked_fill(x[0], 0)", {grid()})
          .refused("masked_fill: mask must be bool"),
      Row("masked_scatter", CALL(x[0].masked_scatter(x[1], x[2])),
          "x[0].masked_scatter(x[1], x[2])", {grid(), checkers(), source})
          .gives({{2, 3}, {-1, 5, -2, 4, -3, 9}}),
      Row("masked_scatter", CALL(x[0].masked_scatter(x[1], x[2])),
          "x[0].masked_scatter(x[1], x[2])", {grid(), checkers(), reals({2})})
          .refused("masked_scatter: the mask selects more than the 2 elements of source"),
      Row("masked_select", CALL(x[0].masked_select(x[1])), "x[0].masked_select(x[1])",
          {grid(), {{3}, {1, 0, 1}, Bool}})
          .gives({{4}, {1, 3, 4, 9}})
          .without("vmap", kReadsASize),
      Row("nonzero", CALL(x[0].nonzero(), where(x[0] > 0)),
          "x[0].nonzero(), *torch.where(x[0] > 0)", {{{2, 2}, {0, -2, 3, 0}}})
          .gives(at({2, 2}, {0, 1, 1, 0}))
          .gives(at({1}, {1}))
          .gives(at({1}, {0}))
          .without("vmap", kReadsASize),

      Row("index", CALL(x[0].index({x[1], None, Slice(None, None, 2)})), "x[0][x[1], None, ::2]",
          {grid(), at({2}, {-1, 0})})
          .gives({{2, 1, 2}, {4, 9, 1, 3}}),
      Row("index", CALL(x[0].index({0, x[1], Slice(), x[2]})), "x[0][0, x[1], :, x[2]]",
          {reals({1, 2, kAny, 3}), indices({2, 1}, 2), indices({3}, 3)}),
      Row("index", CALL(x[0][x[1]]), "x[0][x[1]]", {grid(), checkers()})
          .gives({{3}, {1, 3, 2}})
          .without("vmap", kReadsASize),
      Row("index", CALL(x[0].index({0, 0, 0})), "x[0][0, 0, 0]", {grid()})
          .refused("index: 3 indices are too many for [2, 3]"),
      Row("index", CALL(x[0].index({Ellipsis, -4})), "x[0][..., -4]", {grid()})
          .refused("index: -4 is out of range for dimension 1 of [2, 3]"),
      Row("index", CALL(x[0][Slice(None, None, -1)]), "x[0][::-1]", {grid()})
          .refused("index: a slice's step must be positive"),
      Row("index", CALL(x[0][x[1]]), "x[0][x[1]]", {grid(), flags({3})})
          .refused("index: the mask [3] does not match [2, 3] from dimension 0 on"),
      Row("index", CALL(x[0][x[0]]), "x[0][x[0]]", {grid()})
          .refused("index: an index must hold bools or signed integers"),
      Row("index_put", CALL(x[0].index_put({x[1], x[2]}, x[3], {.accumulate = true})),
          "x[0].index_put((x[1], x[2]), x[3], True)",
          {grid(), at({2, 1}, {1, 1}), at({2}, {0, -1}), source})
          .gives({{2, 3}, {1, 5, 3, 0, 2, 3}}),
      Row("index_put", CALL(x[0].index_put({x[1]}, x[2])), "x[0].index_put((x[1],), x[2])",
          {reals({3, kAny}), at({2}, {2, 0}), reals({kAny})})
          .differs("long", "of several writes to one position, only the last gets a gradient"),
      Row("index_put", CALL(x[0].index_put({x[1]}, x[2])), "x[0].index_put((x[1],), x[2])",
          {grid(), checkers(), reals({})}),
      Row("index_put", CALL(x[0].index_put({x[1]}, x[2])), "x[0].index_put((x[1],), x[2])",
          {grid(), at({1}, {0}), reals({2})})
          .refused("index_put: the values [2] do not broadcast to what is indexed, [1, 3]"),
  };
}

}  // namespace weft::test
