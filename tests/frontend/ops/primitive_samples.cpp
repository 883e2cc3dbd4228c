// The primitives themselves, which composites reach only with some operands and attributes.
#include <weft/weft.h>

#include <cmath>
#include <numbers>
#include <utility>

#include "frontend/tensor/dispatch.h"
#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

using enum DType;
using enum ir::Primitive;
using Int = std::int64_t;

Tensors apply_primitive(ir::Primitive primitive, const Tensors& inputs,
                        const ir::Attributes& attributes) {
  const std::vector<dispatch::Operand> operands(inputs.begin(), inputs.end());
  return dispatch::apply_all(ir::primitive_op(primitive), operands, attributes);
}

Row sample(ir::Primitive primitive, std::vector<Data> inputs, Data expected,
           const ir::Attributes& attributes = {},
           std::source_location at = std::source_location::current()) {
  const auto call = [=](const Tensors& x) { return apply_primitive(primitive, x, attributes); };
  return Row(ir::primitive_op(primitive).op_type_name, call, "", std::move(inputs), at)
      .gives(std::move(expected));
}

Row unary(ir::Primitive primitive, double (*function)(double)) {
  return sample(primitive, {{{2}, {0.75, 1.25}}}, {{2}, {function(0.75), function(1.25)}});
}

Rows elementwise() {
  const Data a{{2}, {3.5, -1.25}};
  const Data b{{2}, {2, 0.75}};
  const Data i{{2}, {12, -3}, Int32};
  const Data j{{2}, {2, 1}, Int32};
  const Data tied{{3}, {1, 2, 3}};
  const Data twos{{3}, {2, 2, 2}};
  return {
      sample(Convert, {a}, {{2}, {3, -1}, Int8}, {Int8}),
      sample(Neg, {a}, {{2}, {-3.5, 1.25}}),
      sample(Abs, {a}, {{2}, {3.5, 1.25}}),
      sample(Not, {i}, {{2}, {-13, 2}, Int32}),
      unary(Exp, std::exp),
      unary(Exp2, std::exp2),
      unary(Expm1, std::expm1),
      unary(Log, std::log),
      unary(Log2, std::log2),
      unary(Log10, std::log10),
      unary(Log1p, std::log1p),
      unary(Sqrt, std::sqrt),
      unary(Sin, std::sin),
      unary(Cos, std::cos),
      unary(Tan, std::tan),
      sample(Asin, {{{1}, {0.5}}}, {{1}, {std::numbers::pi / 6}}),
      sample(Acos, {{{1}, {0.5}}}, {{1}, {std::numbers::pi / 3}}),
      unary(Erfc, std::erfc),
      unary(Tanh, std::tanh),
      unary(Erf, std::erf),
      sample(Floor, {a}, {{2}, {3, -2}}),
      sample(Add, {a, b}, {{2}, {5.5, -0.5}}),
      sample(Sub, {a, b}, {{2}, {1.5, -2}}),
      sample(Mul, {a, b}, {{2}, {7, -0.9375}}),
      sample(Div, {a, b}, {{2}, {1.75, -5.0 / 3}}),
      sample(Rem, {a, b}, {{2}, {1.5, -0.5}}),
      sample(Pow, {{{2}, {1.5, 4}}, {{2}, {2, -0.5}}}, {{2}, {2.25, 0.5}}),
      sample(Atan2, {{{1}, {2}}, {{1}, {-2}}}, {{1}, {0.75 * std::numbers::pi}}),
      sample(Hypot, {{{1}, {3}}, {{1}, {-4}}}, {{1}, {5}}),
      sample(CopySign, {b, a}, {{2}, {2, -0.75}}),
      sample(Maximum, {a, b}, {{2}, {3.5, 0.75}}),
      sample(Minimum, {a, b}, {{2}, {2, -1.25}}),
      sample(And, {i, j}, {{2}, {0, 1}, Int32}),
      sample(Or, {i, j}, {{2}, {14, -3}, Int32}),
      sample(Xor, {i, j}, {{2}, {14, -4}, Int32}),
      sample(ShiftLeft, {i, j}, {{2}, {48, -6}, Int32}),
      sample(ShiftRight, {i, j}, {{2}, {3, 0x7FFFFFFE}, Int32}),
      sample(Equal, {tied, twos}, {{3}, {0, 1, 0}, Bool}),
      sample(NotEqual, {tied, twos}, {{3}, {1, 0, 1}, Bool}),
      sample(Less, {tied, twos}, {{3}, {1, 0, 0}, Bool}),
      sample(LessEqual, {tied, twos}, {{3}, {1, 1, 0}, Bool}),
      sample(Select, {{{2}, {1, 0}, Bool}, a, b}, {{2}, {3.5, 0.75}}),
  };
}

// Draw 0 of seed 0, from Philox's published known answers, has the low word 0x6627E8D5.
Tensor low_random_word(const Tensors& /*x*/) {
  return apply_primitive(RandomBits, {tensor(0), tensor(0)}, {Shape{1}})[0].to(Int32);
}

Tensor both_moments(const Tensors& x) {
  const Tensors moments = apply_primitive(Moments, x, {Dims{1}});
  return moments[0] - moments[1];
}

Tensor checked(const Tensors& x) {
  apply_primitive(Check, x, {std::string("never")});
  return x[0];
}

std::pair<Tensor, Tensor> running_product(const Tensor& first, const Tensor& factors) {
  return scan([](const Tensor& product,
                 const Tensor& factor) { return std::pair(product * factor, product); },
              first, factors);
}

Rows structural() {
  const Data grid{{2, 3}, {1, 2.5, 1.5, 2, 0.5, -1}};
  const Data past_the_end{{}, {2}, Int64};
  const Data index{{2, 3}, {2, 0, 2, 3, -1, 1}, Int64};
  const Data updates{{2, 3}, {-1, -2, -3, 4, 5, 6}};
  const Dims one{1};
  return {
      sample(Constant, {}, {{2}, {7, 7}, Int8}, {Number(Int{7}), Int8, Shape{2}}),
      sample(Iota, {}, {{2, 2}, {0, 0, 1, 1}, Int32}, {Int{0}, Int32, Shape{2, 2}}),
      Row("prim.random_bits", CALL(low_random_word(x)), "").gives({{1}, {0x6627E8D5}, Int32}),
      Row("prim.check", CALL(checked(x)), "", {{{2}, {1, 1}, Bool}}).gives({{2}, {1, 1}, Bool}),

      sample(Broadcast, {{{2, 1}, {1, 2}}}, {{2, 2}, {1, 1, 2, 2}}, {Shape{2, 2}}),
      sample(Reshape, {grid}, {{6}, grid.values}, {Shape{6}}),
      sample(Permute, {grid}, {{3, 2}, {1, 2, 2.5, 0.5, 1.5, -1}}, {Dims{1, 0}}),
      sample(Slice, {{{4}, {1, 2, 3, 4}}, past_the_end}, {{2}, {2, 4}}, {Int{0}, Int{2}, Int{2}}),
      sample(UpdateSlice, {grid, {{2, 2}, {-1, -2, -3, -4}}, past_the_end},
             {{2, 3}, {1, -1, -2, 2, -3, -4}}, {Int{1}, Int{1}}),
      sample(Unfold, {grid}, {{2, 2, 2}, {3, 1, 2.5, 1.5, 3, 2, 0.5, -1}},
             {one, Dims{2}, Dims{2}, one, one, Dims{2}, Number(3.0)}),
      sample(WithLayout, {grid}, grid, {Dims{1, 0}}),

      sample(ReduceSum, {grid}, {{3}, {3, 3, 0.5}}, {Dims{0}}),
      sample(ReduceMax, {grid}, {{2}, {2.5, 2}}, {one}),
      sample(ReduceMin, {grid}, {{}, {-1}}, {Dims{0, 1}}),
      sample(ReduceProduct, {grid}, {{2}, {3.75, -1}}, {one}),
      Row("prim.moments", CALL(both_moments(x)), "", {{{2, 2}, {1, 4, 0, 2}}})
          .gives({{2}, {0.25, 0}})
          .without("half integers bool scalar empty", "it is handed wide operands that fit"),
      sample(Fold, {grid}, {{3}, {4.5, 2, -1}}, {Dims{0}, one, one, one, Dims{3}}),

      sample(Gather, {grid, index}, {{2, 3}, {1.5, 1, 1.5, -1, 2, 0.5}}, {Int{1}}),
      sample(Scatter, {grid, index, updates}, {{2, 3}, {-2, 2.5, -3, 2, 6, -1}}, {Int{1}}),
      sample(ScatterAdd, {grid, index, updates}, {{2, 3}, {-1, 2.5, -2.5, 2, 6.5, -1}}, {Int{1}}),
      sample(ScatterMax, {grid, index, updates}, {{2, 3}, {1, 2.5, 1.5, 2, 6, -1}}, {Int{1}}),
      sample(ScatterProduct, {grid, index, updates}, {{2, 3}, {-2, 2.5, 4.5, 2, 3, -1}}, {Int{1}}),
      Row("prim.loop", CALL(running_product(x[0], x[1])), "", {line({2}), {{2, 1}, {3, 0.5}}})
          .gives(line({3}))
          .gives({{2, 1}, {2, 6}})
          .without("outlier", "the carry overflows float16 on the way"),
      sample(ScatterDistinct,
             {grid, {{2, 3}, {2, -1, 0, 3, 1, 3}, DType::Int64}, {{2, 3}, {4, 5, 6, 7, 8, 9}}},
             {{2, 3}, {6, 2.5, 4, 2, 8, -1}}, {Int{1}}),
      sample(CumulativeSum, {grid}, {{2, 3}, {1, 2.5, 1.5, 3, 3, 0.5}}, {Int{0}}),
      sample(CumulativeProduct, {grid}, {{2, 3}, {1, 2.5, 3.75, 2, 1, -1}}, {Int{1}}),
  };
}

// The convolutions have two images, two groups, and two channels and two filters in each, so that
// every mix-up between them shows. Their window is one element.
Rows products() {
  const Data x{{2, 4, 1}, {1, 0.5, -1, 2, 0, 1, 1.5, -0.5}};
  const Data w{{4, 2, 1}, {1, -1, 0.5, 2, 1, 0, -0.5, 1}};
  const Data dy{{2, 4, 1}, {1, -1, 2, 0.5, 0.5, 1, -1, 0}};
  const Dims one{1};
  const Dims none{0};
  return {
      sample(Matmul, {{{2, 1, 2}, {1, 2, -1, 0.5}}, {{2, 2, 2}, w.values}},
             {{2, 1, 2}, {2, 3, -1.25, 0.5}}),
      sample(Convolution, {x, w}, {dy.shape, {0.5, 1.5, -1, 2.5, -1, 2, 1.5, -1.25}},
             {one, none, one, Int{2}}),
      sample(ConvolutionDataGradient, {dy, w}, {x.shape, {0.5, -3, 1.75, 0.5, 1, 1.5, -1, 0}},
             {one, none, one, Int{2}, x.shape}),
      sample(ConvolutionWeightGradient, {dy, x}, {w.shape, {1, 1, -1, 0.5, -3.5, 4.5, -0.5, 1}},
             {one, none, one, Int{2}, w.shape}),
  };
}

}  // namespace

SAMPLES(primitives) {
  Rows all;
  for (const Rows& part : {elementwise(), structural(), products()}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

}  // namespace weft::test
