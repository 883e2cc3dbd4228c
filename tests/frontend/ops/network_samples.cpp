// Products, normalisation, losses and the optimizer's step.
#include <weft/weft.h>

#include <cmath>

#include "tests/frontend/ops/samples.h"

namespace weft::test {

SAMPLES(products) {
  const Data a{{2, 3}, {1, 2, 3, -1, 0, 2}};
  const Data b{{3, 2}, {1, 0, 2, 1, -1, 3}};
  const Data v{{3}, {1, -1, 2}};
  const Data bias{{2}, {0.5, -1}};
  return {
      Row("matmul", CALL(matmul(x[0], x[1])), "torch.matmul(*x)", {a, b})
          .gives({{2, 2}, {2, 11, -3, 6}}),
      Row("matmul", CALL(matmul(x[0], x[1])), "torch.matmul(*x)", {v, v}).gives({{}, {6}}),
      Row("matmul", CALL(matmul(x[0], x[1])), "torch.matmul(*x)", {a, v}).gives({{2}, {5, 3}}),
      Row("matmul", CALL(matmul(x[0], x[1])), "torch.matmul(*x)", {v, {{1, 3, 2}, b.values}})
          .gives({{1, 2}, {-3, 5}}),
      Row("matmul", CALL(matmul(x[0], x[1])), "torch.matmul(*x)",
          {{{2, 1, 1, 3}, a.values}, {{2, 3, 1}, b.values}})
          .gives({{2, 2, 1, 1}, {7, 8, 3, 5}}),
      Row("linear", CALL(linear(x[0], x[1], x[2])), "F.linear(*x)",
          {{{1, 1, 3}, v.values}, a, bias})
          .gives({{1, 1, 2}, {5.5, 2}}),
  };
}

static Tensor all_statistics(const Tensors& x) {
  const Tensors out =
      apply_op("normalize_batch", {x[0], x[1], x[2], zeros({}, {.dtype = x[0].dtype()})});
  return out[0] + out[1] + out[2] + out[3];
}

SAMPLES(normalisations) {
  // The channels have means 3 and 0, and variances 9 and 1.
  const Data batch{{2, 2, 2}, {0, 6, 1, -1, 6, 0, -1, 1}};
  const Data weight{{2}, {2, -1}};
  const Data bias{{2}, {0.5, 1}};
  const Data logits{{2, 2}, {0, 1, 2, 0}};
  const double e = std::exp(1.0);
  const double root = std::sqrt(2.0);
  return {
      Row("batch_norm", CALL(batch_norm(x[0], {}, {}, x[1], x[2], {.training = true, .eps = 7})),
          "F.batch_norm(x[0], None, None, x[1], x[2], training=True, eps=7)", {batch, weight, bias})
          .gives({batch.shape,
                  {-1, 2, 1 - root / 4, 1 + root / 4, 2, -1, 1 + root / 4, 1 - root / 4}}),
      Row("batch_norm", CALL(batch_norm(x[0], {}, {}, {}, {}, {.training = true, .eps = 2})),
          "F.batch_norm(x[0], None, None, training=True, eps=2)", {{{3, 1}, {1, 1, 4}}})
          .gives({{3, 1}, {-0.5, -0.5, 1}}),
      Row("batch_norm", CALL(batch_norm(x[0], x[1], x[2], x[3], x[4], {.eps = 1})),
          "F.batch_norm(x[0], x[1].detach(), x[2].detach(), x[3], x[4], eps=1)",
          {{{1, 2}, {5, 2}}, {{2}, {1, -1}}, {{2}, {3, 8}}, weight, bias})
          .gives({{1, 2}, {4.5, 0}})
          .differs("transposed", "PyTorch confuses the channels of a transposed batch of one"),
      Row("normalize_batch", CALL(all_statistics(x)), "",
          {{{4, 1}, {0, 4, 4, 0}}, {{1}, {2}}, {{1}, {1}}})
          .gives({{4, 1}, {5.5, 9.5, 9.5, 5.5}})
          .without("half integers bool", "it is handed wide operands"),
      Row("softmax", CALL(softmax(x[0], -1)), "x[0].softmax(-1)", {logits})
          .gives({{2, 2}, {1 / (1 + e), e / (1 + e), e * e / (1 + e * e), 1 / (1 + e * e)}}),
      Row("log_softmax", CALL(log_softmax(x[0], 0)), "x[0].log_softmax(0)", {logits})
          .gives({{2, 2},
                  {-std::log(1 + e * e), 1 - std::log(1 + e), 2 - std::log(1 + e * e),
                   -std::log(1 + e)}}),
      // The first draw, 0.88, keeps its element.
      Row("dropout", CALL(dropout(x[0], 0.75)), "F.dropout(x[0], 0.75)", {{{1}, {3}}})
          .gives({{1}, {12}})
          .random(),
      Row("dropout", CALL(dropout(x[0], 1)), "F.dropout(x[0], 1)", {weight})
          .gives({{2}, {0, 0}})
          .differs("bool integers", "the input must be real, whatever p is"),
      Row("sgd_update", CALL(apply_op("sgd_update", x, {true, false})[0]), "",
          {{{1}, {4}}, {{1}, {1}}, {{}, {0.5}}, {{}, {0.25}}, {{1}, {2}}, {{}, {0.5}}, {{}, {0.5}}})
          .gives({{1}, {2.5}}),
  };
}

SAMPLES(losses) {
  const Data logits{{3, 2}, {0, 1, 2, 0, 5, 5}};
  const Data labels{{3}, {0, 0, -100}, DType::Int64};
  const Data others{{3}, {1, 0, 1}, DType::Int64};
  const Data weight{{2}, {1, 3}};
  // Minus the log-probability of the likelier class, in each row.
  const double a = std::log1p(std::exp(-1.0));
  const double b = std::log1p(std::exp(-2.0));
  const double c = std::log(2.0);
  const double smooth = (a + 1 + 3 * a) + (b + 3 * (b + 2)) + 4 * c;
  return {
      Row("mse_loss", CALL(mse_loss(x[0], x[1])), "F.mse_loss(*x)", {weight, {{2}, {2, 0}}})
          .gives({{}, {5}}),
      Row("nll_loss", CALL(nll_loss(x[0], x[1], {.weight = x[2], .reduction = Reduction::Sum})),
          "F.nll_loss(x[0], x[1], x[2].detach(), reduction='sum')", {logits, others, weight})
          .gives({{}, {-20}}),
      Row("cross_entropy", CALL(cross_entropy(x[0], x[1])), "F.cross_entropy(*x)", {logits, labels})
          .gives({{}, {(a + 1 + b) / 2}}),
      Row("cross_entropy", CALL(cross_entropy(x[0], x[1], {.reduction = Reduction::None})),
          "F.cross_entropy(*x, reduction='none')",
          {{{1, 2, 3}, {0, 2, 5, 1, 0, 5}}, {{1, 3}, labels.values, DType::Int64}})
          .gives({{1, 3}, {a + 1, b, 0}}),
      Row("cross_entropy",
          CALL(cross_entropy(x[0], x[1], {.weight = x[2], .label_smoothing = 0.25})),
          "F.cross_entropy(x[0], x[1], x[2].detach(), label_smoothing=0.25)",
          {logits, others, weight})
          .gives({{}, {(0.75 * (3 * a + b + 3 * c) + 0.125 * smooth) / 7}}),
      Row("cross_entropy", CALL(cross_entropy(x[0], x[1], {.label_smoothing = 0.5})),
          "F.cross_entropy(*x, label_smoothing=0.5)", {{{2}, {0, 1}}, {{2}, {0.25, 0.75}}})
          .gives({{}, {a + 0.375}})
          .without("last_inf", "the target holds probabilities"),
  };
}

}  // namespace weft::test
