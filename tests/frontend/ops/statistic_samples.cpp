// Reductions beyond sums and extremes, and the ops that choose elements by their order.
#include <weft/ops.h>
#include <weft/sorting.h>

#include <cmath>
#include <limits>

#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

using enum DType;

constexpr char kTies[] = "there is no derivative where elements tie";

}  // namespace

SAMPLES(statistics) {
  const Data matrix = reals({3, kAny});
  const Data apart = nonzero_reals({3, kAny});
  const Data holes{{2, 2}, {1, NAN, NAN, NAN}};
  return {
      Row("var_mean", CALL(var_mean(x[0], {0})), "torch.var_mean(x[0], 0)", {matrix})
          .without("inf", "the mean of an infinity is it or NaN, by the order of the terms"),
      Row("std_mean", CALL(std_mean(x[0], {-1}, {.correction = 0, .keepdim = true})),
          "torch.std_mean(x[0], -1, correction=0, keepdim=True)", {matrix})
          .without("inf", "the mean of an infinity is it or NaN, by the order of the terms"),
      Row("nansum", CALL(nansum(x[0], {0})), "x[0].nansum(0)", {matrix}),
      Row("nansum", CALL(nansum(x[0], {1})), "x[0].nansum(1)", {holes})
          .gives(line({1, 0}))
          .without("differences", "a NaN cannot be nudged"),
      Row("nanmean", CALL(nanmean(x[0], {1})), "x[0].nanmean(1)", {matrix}),
      Row("count_nonzero", CALL(count_nonzero(x[0], {1}), count_nonzero(x[0])),
          "x[0].count_nonzero(1), x[0].count_nonzero()", {{{2, 2}, {0, 3, -1, NAN}}})
          .gives(line({1, 2}, Int64)),
      Row("logsumexp", CALL(logsumexp(x[0], {-1}, {.keepdim = true})), "x[0].logsumexp(-1, True)",
          {matrix}),
      Row("logsumexp", CALL(logsumexp(x[0])), "x[0].logsumexp(0)", {line({1000, -kInf, 2})})
          .gives({{}, {1000}}),
      Row("norm", CALL(norm(x[0])), "x[0].norm()", {line({3, -4})}).gives({{}, {5}}),
      Row("norm", CALL(norm(x[0], {1}, {.p = 1, .keepdim = true})), "x[0].norm(1, 1, True)",
          {apart}),
      Row("norm", CALL(norm(x[0], {1}, {.p = kInf}), norm(x[0], {0}, {.p = -kInf})),
          "x[0].norm(inf, 1), x[0].norm(-inf, 0)", {apart}),
      Row("norm", CALL(norm(x[0], {}, {.p = 0})), "x[0].norm(0)", {line({3, -4})}).gives({{}, {2}}),
      Row("power_norm", CALL(norm(x[0], {1}, {.p = 3}), norm(x[0], {0}, {.p = -1.5})),
          "x[0].norm(3, 1), x[0].norm(-1.5, 0)", {apart})
          .differs("empty", "a negative p is allowed over no elements"),
      Row("norm", CALL(norm(x[0], {1}), norm(x[0], {1}, {.p = 0.5})),
          "x[0].norm(2, 1), x[0].norm(0.5, 1)", {{{2, 2}, {0, 0, 0, 4}}})
          .gives(line({0, 4}))
          .gives(line({0, 4}))
          .without("differences", "a norm has a corner at 0"),
      Row("norm", CALL(norm(x[0])), "x[0].norm()", {indices({2}, 5)})
          .refused("norm: input must be floating-point"),
  };
}

SAMPLES(sorting) {
  const Data matrix = reals({kAny, 5});
  const Data tied = line({2, NAN, -1, 2, kInf, -1});
  const Data sequence = line({1, 3, 3, 7});
  const Data probes{{2, 2}, {3, 0, 8, 5}};
  return {
      Row("sort", CALL(sort(x[0])), "x[0].sort(stable=True)", {matrix}),
      Row("sort", CALL(sort(x[0], 0, {.descending = true})),
          "x[0].sort(dim=0, descending=True, stable=True)", {reals({3, kAny, 2})}),
      Row("argsort", CALL(argsort(x[0]), argsort(x[0], 0, {.descending = true})),
          "x[0].argsort(stable=True), x[0].argsort(descending=True, stable=True)", {tied})
          .gives(line({2, 5, 0, 3, 4, 1}, Int64))
          .gives(line({1, 4, 0, 3, 2, 5}, Int64)),
      Row("sort", CALL(sort(x[0], 2)), "x[0].sort(2)", {matrix}).refused("sort: dimension 2"),
      Row("topk", CALL(topk(x[0], 2)), "x[0].topk(2)", {matrix})
          .without("bool integers", "PyTorch breaks ties in no fixed way"),
      Row("topk", CALL(topk(x[0], 3, 0, {.largest = false}).values, topk(x[0], 0)),
          "x[0].topk(3, 0, False).values, x[0].topk(0)", {reals({7, kAny})})
          .differs("bool", "bools have a top k"),
      Row("topk", CALL(topk(x[0], 6)), "x[0].topk(6)", {matrix})
          .refused("topk: k must be from 0 to 5"),
      Row("kthvalue", CALL(kthvalue(x[0], 2)), "x[0].kthvalue(2)", {matrix})
          .without("bool integers", "PyTorch breaks ties in no fixed way"),
      Row("kthvalue", CALL(kthvalue(x[0], 0)), "x[0].kthvalue(0)", {matrix})
          .refused("kthvalue: k must be from 1"),
      Row("median", CALL(median(x[0], 1, {.keepdim = true})), "x[0].median(1, True)",
          {reals({kAny, 4})}),
      Row("median", CALL(median(x[0])), "x[0].median()", {{{2, 2}, {4, 1, 3, 2}}}).gives({{}, {2}}),
      Row("max", CALL(max(x[0], 1)), "x[0].max(1)", {matrix}),
      Row("min", CALL(min(x[0], 0, {.keepdim = true})), "x[0].min(0, True)", {matrix}),
      Row("max", CALL(max(x[0], 0), max(x[0]), min(x[0], x[0] * 2)),
          "x[0].max(0), x[0].max(), torch.min(x[0], x[0] * 2)", {line({1, 3, 3})})
          .gives({{}, {3}})
          .gives({{}, {1}, Int64})
          .without("differences", kTies),
      Row("cummax", CALL(cummax(x[0], 1)), "x[0].cummax(1)", {matrix}),
      Row("cummin", CALL(cummin(x[0], 0)), "x[0].cummin(0)", {line({2, 3, 1, 1, 4})})
          .gives(line({2, 2, 1, 1, 1}))
          .gives(line({0, 0, 2, 3, 3}, Int64))
          .without("differences", kTies),
      Row("ranked_indices",
          CALL(apply_op("ranked_indices", x, {std::int64_t{1}, std::int64_t{2}, true})),
          "x[0].argsort(dim=1, descending=True, stable=True)[:, 1:3]", {{{1, 4, 1}, {2, 5, 2, 3}}})
          .gives({{1, 2, 1}, {3, 0}, Int64})
          .without("empty scalar", "it is handed lines"),
      Row("running_best_indices", CALL(apply_op("running_best_indices", x, {true})),
          "x[0].cummax(1).indices", {{{1, 4, 1}, {2, 5, 5, 3}}})
          .gives({{1, 4, 1}, {0, 1, 2, 2}, Int64})
          .without("empty scalar", "it is handed lines"),
      Row("searchsorted", CALL(searchsorted(x[0], x[1])), "torch.searchsorted(*x)",
          {{{2, 3}, {1, 3, 5, 2, 4, 9}}, probes})
          .gives({{2, 2}, {1, 0, 2, 2}, Int64})
          .without("nan inf long", "they would unsort the sequence"),
      Row("bucketize", CALL(bucketize(x[0], x[1]), bucketize(x[0], x[1], {.right = true})),
          "torch.bucketize(*x), torch.bucketize(*x, right=True)", {probes, sequence})
          .gives({{2, 2}, {1, 0, 4, 3}, Int64})
          .gives({{2, 2}, {3, 0, 4, 3}, Int64})
          .without("last_inf", "it would unsort the boundaries"),
      Row("searchsorted", CALL(searchsorted(x[0], x[1])), "torch.searchsorted(*x)",
          {reals({3, 2}), probes})
          .refused("must be a vector, or have the sizes"),
  };
}

}  // namespace weft::test
