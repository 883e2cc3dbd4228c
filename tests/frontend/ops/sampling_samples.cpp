// Spaced numbers and grids, and draws beyond the uniform and the standard normal. The draws here
// have only one possible result; distributions_test.cpp has the others.
#include <weft/ops.h>
#include <weft/sorting.h>

#include "tests/frontend/ops/samples.h"

namespace weft::test {

using enum DType;

SAMPLES(spacing) {
  const Data model = reals({1});
  return {
      Row("linspace", CALL(linspace(2, 11, 4, like(x[0]))),
          "torch.linspace(2, 11, 4, dtype=x[0].dtype)", {model})
          .gives({{4}, {2, 5, 8, 11}})
          .constant(),
      Row("linspace",
          CALL(linspace(0.1, -7, 37), linspace(3, 5, 1), linspace(3, 5, 0),
               linspace(-2.5, 7.9, 5, {.dtype = Int32})),
          "torch.linspace(0.1, -7, 37), torch.linspace(3, 5, 1), torch.linspace(3, 5, 0), "
          "torch.linspace(-2.5, 7.9, 5, dtype=torch.int32)"),
      Row("linspace", CALL(linspace(0, 1, -1)), "torch.linspace(0, 1, -1)").refused("linspace: "),
      Row("logspace", CALL(logspace(0, 2, 3, like(x[0])), logspace(-1, 3, 3, 2)),
          "torch.logspace(0, 2, 3, dtype=x[0].dtype), torch.logspace(-1, 3, 3, 2)", {model})
          .gives({{3}, {1, 10, 100}})
          .gives({{3}, {0.5, 2, 8}, Float32})
          .constant(),
      Row("eye", CALL(eye(2, 3)), "torch.eye(2, 3)").gives({{2, 3}, {1, 0, 0, 0, 1, 0}, Float32}),
      Row("empty", CALL(empty({2}), empty_like(x[0])), "torch.zeros(2), torch.zeros_like(x[0])",
          {reals()})
          .constant(),
      Row("meshgrid", CALL(meshgrid(x)), "torch.meshgrid(x, indexing='ij')",
          {reals({kAny}), reals({3}), reals({})}),
      Row("meshgrid", CALL(meshgrid(x, {MeshgridIndexing::XY})), "torch.meshgrid(x, indexing='xy')",
          {reals({kAny}), reals({3})}),
      Row("meshgrid", CALL(meshgrid(x)), "torch.meshgrid(x, indexing='ij')", {reals()})
          .refused("must be a vector"),
  };
}

SAMPLES(draws) {
  const Data certain{{2, 3}, {0, 0, 2, 1, 0, 0}};
  return {
      Row("randperm", CALL(sort(randperm(5)).values), "torch.randperm(5)")
          .gives({{5}, {0, 1, 2, 3, 4}, Int64})
          .random(),
      Row("randperm", CALL(randperm(300, {.dtype = UInt8})), "")
          .refused("randperm: uint8 cannot hold"),
      Row("randint", CALL(randint_like(x[0], 3, 4), randint(1, {1})),
          "torch.randint_like(x[0], 3, 4), torch.randint(1, [1])", {reals({2})})
          .gives({{2}, {3, 3}})
          .constant()
          .random(),
      Row("bernoulli", CALL(bernoulli(x[0])), "x[0].detach().bernoulli()", {{{2}, {0, 1}}})
          .gives({{2}, {0, 1}})
          .constant()
          .random()
          .without("differences vmap", "the probabilities cannot be varied"),
      Row("fixed_bernoulli", CALL(bernoulli(x[0], 1)), "torch.bernoulli(x[0].detach(), 1.0)",
          {reals({2})})
          .gives({{2}, {1, 1}})
          .constant()
          .random(),
      Row("fixed_bernoulli", CALL(bernoulli(x[0], 1.5)), "torch.bernoulli(x[0], 1.5)", {reals()})
          .refused("bernoulli: p must be"),
      Row("normal", CALL(normal(x[0], 0)), "torch.normal(x[0].detach(), 0.0)", {{{2}, {3, -1}}})
          .gives({{2}, {3, -1}})
          .constant()
          .random()
          .without("differences", "a draw has no gradient"),
      Row("normal", CALL(normal(x[0], x[1])), "torch.normal(*x).detach()",
          {reals({kAny, 3}), positive({3})})
          .constant()
          .random()
          .without("differences", "a draw has no gradient"),
      Row("normal", CALL(normal(0, x[0])), "torch.normal(0.0, x[0])", {{{2}, {1, -1}}})
          .refused("an element of std is negative"),
      Row("exponential", CALL(exponential({3}, 2, like(x[0]))),
          "torch.empty(3, dtype=x[0].dtype).exponential_(2)", {reals({1})})
          .constant()
          .random(),
      Row("exponential", CALL(exponential({3}, 0)), "torch.empty(3).exponential_(0)")
          .refused("lambd must be positive"),
      Row("multinomial", CALL(multinomial(x[0], 1)), "x[0].multinomial(1)", {certain})
          .gives({{2, 1}, {2, 0}, Int64})
          .random(),
      Row("multinomial", CALL(sort(multinomial(x[0], 2)).values), "x[0].multinomial(2)",
          {{{4}, {0, 3, 0, 0.25}}})
          .gives({{2}, {1, 3}, Int64})
          .random(),
      Row("multinomial_with_replacement", CALL(multinomial(x[0], 2, {.replacement = true})),
          "x[0].multinomial(2, True)", {certain})
          .gives({{2, 2}, {2, 2, 0, 0}, Int64})
          .random(),
      Row("multinomial", CALL(multinomial(x[0], 4)), "x[0].multinomial(4)", {certain})
          .refused("cannot draw 4 of 3"),
      Row("multinomial", CALL(multinomial(x[0], 1)), "x[0].multinomial(1)", {{{2}, {1, -1}}})
          .refused("a weight is negative"),
      Row("multinomial", CALL(multinomial(x[0], 1)), "x[0].multinomial(1)", {{{2}, {0, 0}}})
          .refused("every weight in a row is 0"),
  };
}

}  // namespace weft::test
