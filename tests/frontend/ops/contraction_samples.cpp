#include <weft/products.h>

#include <cmath>
#include <string>

#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

constexpr char kNoBools[] = "einsum takes numbers only";
constexpr char kSumsFirst[] = "PyTorch cannot multiply the int64 sum of one operand by another";

Row summation(const std::string& equation, const std::vector<Shape>& shapes,
              std::source_location at = std::source_location::current()) {
  std::vector<Data> operands;
  operands.reserve(shapes.size());
  for (const Shape& shape : shapes) operands.push_back(reals(shape, -1.5, 1.5));
  const auto call = [equation](const Tensors& x) { return Tensors{einsum(equation, x)}; };
  return {"einsum", call, "torch.einsum('" + equation + "', *x)", operands, at};
}

}  // namespace

SAMPLES(contractions) {
  const Data left = reals({2, kAny});
  const Data right = reals({kAny, 3});
  const Data vector = reals({kAny});
  const Data lefts = reals({2, 1, kAny});
  const Data rights = reals({2, kAny, 3});
  return {
      Row("mm", CALL(mm(x[0], x[1])), "torch.mm(*x)", {left, right}),
      Row("bmm", CALL(bmm(x[0], x[1])), "torch.bmm(*x)", {lefts, rights}),
      Row("mv", CALL(mv(x[0], x[1])), "torch.mv(*x)", {left, vector}),
      Row("dot", CALL(dot(x[0], x[1])), "torch.dot(*x)", {vector, vector}),
      Row("outer", CALL(outer(x[0], x[1])), "torch.outer(*x)", {{{2}, {1, -2}}, {{2}, {3, 4}}})
          .gives({{2, 2}, {3, 4, -6, -8}}),
      Row("addmm", CALL(addmm(x[0], x[1], x[2], {.beta = 2, .alpha = 3})),
          "torch.addmm(*x, beta=2, alpha=3)", {reals({3}), left, right}),
      Row("addmv", CALL(addmv(x[0], x[1], x[2], {.beta = 0})), "torch.addmv(*x, beta=0)",
          {reals({2}), left, vector}),
      Row("baddbmm", CALL(baddbmm(x[0], x[1], x[2])), "torch.baddbmm(*x)",
          {reals({2, 1, 1}), lefts, rights}),
      Row("mm", CALL(mm(x[0], x[1])), "torch.mm(*x)", {reals({2, 1}), reals({3, 2})})
          .refused("mm: the factors must be [m, k] and [k, n], but are [2, 1] and [3, 2]"),
      Row("bmm", CALL(bmm(x[0], x[1])), "torch.bmm(*x)", {left, right})
          .refused("bmm: the factors must be [b, m, k]"),
      Row("dot", CALL(dot(x[0], x[1])), "torch.dot(*x)", {reals({2}), indices({2}, 3)})
          .refused("convert one of them"),
      Row("addmm", CALL(addmm(x[0], x[1], x[2])), "torch.addmm(*x)", {reals({2}), left, right})
          .refused("does not broadcast"),

      Row("tensordot", CALL(tensordot(x[0], x[1])), "torch.tensordot(*x)",
          {reals({2, 2, kAny}), rights}),
      Row("tensordot", CALL(tensordot(x[0], x[1], {-1, 0}, {0, 2})),
          "torch.tensordot(*x, ([-1, 0], [0, 2]))", {reals({3, 2, kAny}), reals({kAny, 2, 3})}),
      Row("tensordot", CALL(tensordot(x[0], x[1], 1)), "torch.tensordot(*x, 1)", {right, left})
          .refused("must have one size"),
      Row("tensordot", CALL(tensordot(x[0], x[1], {0, 0}, {0, 1})),
          "torch.tensordot(*x, ([0, 0], [0, 1]))", {left, left})
          .refused("appears twice"),

      summation("bqd,bkd->bqk", {{2, 2, kAny}, {2, 3, kAny}}),
      summation("...ij, ...jA", {{2, 1, 2, kAny}, {3, kAny, 2}}),
      summation("iji->ji", {{kAny, 3, kAny}}).differs("bool", kNoBools),
      summation("ij,jk,k,i->", {{2, kAny}, {kAny, 3}, {3}, {1}}).differs("integers", kSumsFirst),
      summation("i...,->i", {{2, kAny, 2}, {}}).differs("bool", kNoBools),
      summation("ij,jk", {{2, 2}}).refused("has subscripts for 2 operands, but there are 1"),
      summation("ijk", {{2, 2}}).refused("name 3 dimensions, but operand 0 is [2, 2]"),
      summation("i,i", {{2}, {3}}).refused("label 'i' has size 2 in operand 0, but 3 in operand 1"),
      summation("ii", {{1, 3}}).refused("label 'i' is repeated in operand 0"),
      summation("i->ii", {{2}}).refused("repeated in the result"),
      summation("i->j", {{2}}).refused("label 'j' is in no operand"),
      summation("...i...", {{2}}).refused("may hold only letters and one"),
      summation("i-j", {{2, 2}}).refused("but have '-'"),
  };
}

}  // namespace weft::test
