// Reducing scatters, counts, quantiles, geometry, the gamma function, and ctc_loss.
#include <weft/weft.h>

#include <array>
#include <string>

#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

using enum DType;

Tensors parts(const Unique& found) { return {found.values, found.inverse, found.counts}; }

}  // namespace

SAMPLES(reducing_scatters) {
  const Data places = indices({4, 3}, 3);
  Rows rows;
  const std::array<std::string, 5> names = {"sum", "prod", "mean", "amax", "amin"};
  for (const int kind : {3, 0, 1, 2, 4}) {
    for (const bool include_self : {true, false}) {
      const auto call = [=](const Tensors& x) {
        return Tensors{
            scatter_reduce(x[0], 0, x[1], x[2], static_cast<Reduce>(kind), {include_self})};
      };
      Row row("scatter_reduce", call,
              "x[0].scatter_reduce(0, x[1], x[2], '" + names.at(kind) +
                  "', include_self=" + (include_self ? "True)" : "False)"),
              {reals({3, 3}, -2, 2), places, reals({4, 3}, -1.9, 1.9)});
      if (kind >= 3 && !include_self)
        row.differs("offset", "PyTorch lets an element that is left out share in a tie");
      if (kind == 2) row.without("limits", "PyTorch's sum may overflow");
      rows.push_back(std::move(row));
    }
  }
  rows.push_back(Row("scatter_reduce", CALL(scatter_reduce(x[0], 0, x[1], x[2], Reduce::Prod)),
                     "x[0].scatter_reduce(0, x[1], x[2], 'prod')",
                     {line({2, 3}), line({0, 0, 1}, Int64), line({0, 5, 4})})
                     .gives(line({0, 12})));
  rows.push_back(Row("scatter_reduce", CALL(scatter_reduce(x[0], 0, x[1], x[2], Reduce::Amax)),
                     "x[0].scatter_reduce(0, x[1], x[2], 'amax')",
                     {line({2, 3}), line({0, 0, 1}, Int64), line({5, 5, 3})})
                     .gives(line({5, 3}))
                     .without("differences", "there is no derivative where elements tie"));
  rows.push_back(Row("scatter_reduce", CALL(scatter_reduce(x[0], 0, x[1], x[2], Reduce::Sum)),
                     "x[0].scatter_reduce(0, x[1], x[2], 'sum')",
                     {line({2, 3}), line({2}, Int64), line({5})})
                     .refused("scatter_reduce: the index 2"));
  rows.push_back(Row("index_reduce", CALL(index_reduce(x[0], 0, x[1], x[2], Reduce::Amin)),
                     "x[0].index_reduce(0, x[1], x[2], 'amin')",
                     {reals({3, kAny}), indices({5}, 3), reals({5, kAny}, -2.9, 2.9)}));
  rows.push_back(Row("index_reduce",
                     CALL(index_reduce(x[0], 1, x[1], x[2], Reduce::Mean, {.include_self = false})),
                     "x[0].index_reduce(1, x[1], x[2], 'mean', include_self=False)",
                     {reals({2, 4}), indices({5}, 3), reals({2, 5})}));
  return rows;
}

SAMPLES(counts_and_quantiles) {
  using enum QuantileInterpolation;
  constexpr char kReads[] = "it reads a size";
  constexpr char kFewer[] = "PyTorch refuses the half types, and an empty batch";
  const Data labels = line({1, 3, 1, 0}, Int64);
  return {
      Row("bincount", CALL(bincount(x[0])), "torch.bincount(x[0])", {labels})
          .in(Int64)
          .gives(line({1, 2, 0, 1}, Int64))
          .without("vmap", kReads),
      Row("bincount", CALL(bincount(x[0], {.weights = x[1].detach(), .minlength = 6})),
          "torch.bincount(x[0], x[1].detach(), 6)", {labels, reals({4})})
          .constant()
          .without("vmap", kReads),
      Row("bincount", CALL(bincount(x[0])), "torch.bincount(x[0])", {line({1, -3}, Int64)})
          .refused("bincount: input must not be negative, but has -3"),
      Row("histc", CALL(histc(x[0], {.bins = 4, .min = -2, .max = 2})),
          "x[0].detach().histc(4, -2, 2)", {reals({5, kAny})})
          .constant()
          .without("conditioning", "counts are steps"),
      Row("histc", CALL(histc(x[0], {.bins = 3})), "x[0].detach().histc(3)", {line({1, 2, 4, 4})})
          .constant()
          .gives(line({1, 1, 2}))
          .without("conditioning", "counts are steps"),
      Row("unique", CALL(parts(unique(x[0]))), "x[0].unique(True, True, True)",
          {indices({3, kAny}, 4)})
          .in(Int64)
          .without("vmap", kReads),
      Row("unique", CALL(parts(unique(x[0]))), "x[0].unique(True, True, True)",
          {line({70, -5, 70}, Int64)})
          .in(Int64)
          .without("vmap", kReads),
      Row("unique", CALL(parts(unique(x[0], 1))), "x[0].unique(True, True, True, 1)",
          {{{2, 4}, {1, 0, 1, 1, 2, 5, 0, 2}, Int64}})
          .differs("empty", "PyTorch refuses slices with no elements")
          .in(Int64)
          .gives({{2, 3}, {0, 1, 1, 5, 0, 2}, Int64})
          .gives(line({2, 0, 1, 2}, Int64))
          .gives(line({1, 1, 2}, Int64))
          .without("vmap", kReads),
      Row("quantile", CALL(quantile(x[0], 0.3, 1)), "x[0].quantile(0.3, 1)", {reals({kAny, 5})})
          .differs("half offset outlier empty scalar", kFewer),
      Row("quantile", CALL(quantile(x[0], x[1], 0, {.keepdim = true})),
          "x[0].quantile(x[1], 0, True)", {reals({6, 2}), line({0.13, 0.67})})
          .differs("half outlier", kFewer),
      Row("quantile",
          CALL(quantile(x[0], 0.5, {}, {.interpolation = Lower}),
               quantile(x[0], 0.5, {}, {.keepdim = true, .interpolation = Higher}),
               quantile(x[0], 0.5, -1, {.interpolation = Midpoint}),
               quantile(x[0], 0.5, -1, {.interpolation = Nearest})),
          "x[0].quantile(0.5, interpolation='lower'), x[0].quantile(0.5, keepdim=True, "
          "interpolation='higher'), "
          "x[0].quantile(0.5, -1, interpolation='midpoint'), x[0].quantile(0.5, -1, "
          "interpolation='nearest')",
          {reals({2, 4})})
          .differs("half offset outlier", kFewer),
      Row("quantile", CALL(quantile(x[0], 1.5)), "x[0].quantile(1.5)", {reals()})
          .refused("quantile: q must be from 0 to 1"),
      Row("diff", CALL(diff(x[0])), "x[0].diff()", {reals({kAny, 4})}),
      Row("diff", CALL(diff(x[0], 2, 0, {.prepend = x[1]})), "x[0].diff(2, 0, x[1])",
          {line({4, 9, 16}), line({1})})
          .gives(line({2, 2})),
  };
}

SAMPLES(geometry) {
  const Data images = reals({2, 2, 3, 4});
  const Data points = reals({2, 2, 3, 2}, -1.4, 1.4);
  const auto sampling = [&](GridSampleOptions options, const std::string& python,
                            std::vector<Data> inputs,
                            std::source_location at = std::source_location::current()) {
    const auto call = [=](const Tensors& x) { return Tensors{grid_sample(x[0], x[1], options)}; };
    return Row("grid_sample", call, "F.grid_sample(*x, " + python + ")", std::move(inputs), at)
        .without("nan inf long offset outlier", "they would move the points");
  };
  return {
      Row("cross", CALL(cross(x[0], x[1])), "torch.linalg.cross(*x)",
          {reals({kAny, 3}), reals({kAny, 3})}),
      Row("cross", CALL(cross(x[0], x[1], 0)), "torch.linalg.cross(*x, dim=0)",
          {reals({3, 2}), reals({3, 1})}),
      Row("cross", CALL(cross(x[0], x[1])), "torch.linalg.cross(*x)", {reals({2}), reals({2})})
          .refused("size 3 in dimension 0"),
      Row("cdist", CALL(cdist(x[0], x[1])), "torch.cdist(*x)", {reals({kAny, 3}), reals({4, 3})}),
      Row("cdist", CALL(cdist(x[0], x[1])), "torch.cdist(*x)", {reals({2, 2, 20}), reals({3, 20})}),
      Row("cdist", CALL(cdist(x[0], x[1], 1), cdist(x[0], x[1], 3), cdist(x[0], x[1], kInf)),
          "torch.cdist(*x, 1), torch.cdist(*x, 3), torch.cdist(*x, inf)",
          {reals({2, 3}), reals({4, 3}, -2.9, 2.9)})
          .differs("nan", "PyTorch's greatest difference drops a NaN"),
      sampling({}, "align_corners=False", {images, points}),
      sampling({GridMode::Bilinear, GridPadding::Reflection, true},
               "'bilinear', 'reflection', True", {images, points}),
      sampling({GridMode::Nearest, GridPadding::Border}, "'nearest', 'border', False",
               {images, points}),
      sampling({GridMode::Bicubic, GridPadding::Reflection}, "'bicubic', 'reflection', False",
               {images, points}),
      sampling({GridMode::Bilinear, GridPadding::Border}, "'bilinear', 'border', False",
               {reals({1, 2, 2, 3, 2}), reals({1, 2, 1, 2, 3}, -1.2, 1.2)}),
      Row("affine_grid", CALL(affine_grid(x[0], {2, 1, 3, 4})),
          "F.affine_grid(x[0], (2, 1, 3, 4), False)", {reals({2, 2, 3})}),
      Row("affine_grid", CALL(affine_grid(x[0], {1, 1, 2, 3, 2}, {true})),
          "F.affine_grid(x[0], (1, 1, 2, 3, 2), True)", {reals({1, 3, 4})}),
  };
}

SAMPLES(gamma_and_ctc) {
  constexpr char kTrigamma[] = "PyTorch's derivative has only 11 digits, and misses a pole";
  const Data scores = reals({5, 2, 4});
  const Data frames = line({5, 3}, Int64);
  const Data lengths = line({3, 1}, Int64);
  return {
      Row("lgamma", CALL(lgamma(x[0])), "x[0].lgamma()", {reals({2, 3}, 2.5, 30)}).elementwise(),
      Row("lgamma", CALL(lgamma(x[0])), "x[0].lgamma()", {line({-3.3, -0.4, 0.01, 0.5, 1.4, 300})}),
      Row("digamma", CALL(digamma(x[0])), "x[0].digamma()", {reals({2, 3}, 2.5, 30)})
          .differs("float64 outlier", kTrigamma)
          .elementwise(),
      Row("digamma", CALL(digamma(x[0])), "x[0].digamma()", {line({-3.3, -0.4, 0.1, 0.5, 300})})
          .differs("float64 outlier", kTrigamma),
      // PyTorch's gradient is right only through log_softmax.
      Row("ctc_loss", CALL(ctc_loss(log_softmax(x[0], 2), x[1], x[2], x[3])),
          "F.ctc_loss(x[0].log_softmax(2), *x[1:])",
          {scores, {{2, 3}, {1, 1, 3, 2, 0, 0}, Int64}, frames, lengths}),
      Row("ctc_loss",
          CALL(ctc_loss(log_softmax(x[0], 2), x[1], x[2], x[3],
                        {.blank = 3, .reduction = Reduction::None, .zero_infinity = true})),
          "F.ctc_loss(x[0].log_softmax(2), *x[1:], 3, 'none', True)",
          {scores, line({0, 1, 2, 2, 2}, Int64), frames, line({2, 3}, Int64)})
          .without("vmap", "it reads a size")
          .without("outlier",
                   "logarithms of that size leave float32 no digits for the other paths"),
      Row("ctc_loss", CALL(ctc_loss(x[0], x[1], x[2], x[3])), "F.ctc_loss(*x)",
          {scores, indices({2, 3}, 4), line({5, 6}, Int64), lengths})
          .refused("input_lengths must be from 0 to 5, but has 6"),
  };
}

}  // namespace weft::test
