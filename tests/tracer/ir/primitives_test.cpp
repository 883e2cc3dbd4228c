// The primitives' table and shape rules.
#include <gtest/gtest.h>

#include <set>

#include "tests/support/errors.h"
#include "tracer/ir/result_types.h"

namespace weft::ir {
namespace {

using enum Primitive;

TensorType f32(Shape shape) { return {DType::Float32, std::move(shape)}; }
TensorType i32(Shape shape) { return {DType::Int32, std::move(shape)}; }
TensorType boolean(Shape shape) { return {DType::Bool, std::move(shape)}; }
const TensorType kIndex{DType::Int64, {}};

// The result types, as text.
std::string infer(Primitive primitive, const std::vector<TensorType>& inputs,
                  const Attributes& attributes = {}) {
  std::string text;
  const auto results = result_types(primitive_op(primitive), inputs, attributes);
  for (const TensorType& type : *results) text += (text.empty() ? "" : " ") + to_string(type);
  return text;
}

TEST(Primitives, EachHasAnEntryAndItsOwnName) {
  std::set<std::string> names;
  for (int i = 0; i <= static_cast<int>(Check); ++i) {
    const Op& op = primitive_op(static_cast<Primitive>(i));
    EXPECT_EQ(op.primitive, static_cast<Primitive>(i));
    EXPECT_TRUE(op.op_type_name.starts_with(kPrimitivePrefix));
    EXPECT_TRUE(names.insert(op.op_type_name).second) << op.op_type_name;
  }
  EXPECT_EQ(primitive_op(Slice).attribute_index("step"), 2);
  EXPECT_INTERNAL_ERROR(primitive_op(Slice).attribute_index("stop"), "no attribute 'stop'");
}

TEST(Primitives, AnErrorNamesTheOpAndItsOperands) {
  EXPECT_ERROR(infer(Add, {f32({2, 3}), f32({3})}),
               "prim.add: the shapes [2, 3] and [3] differ\n  a: float32[2, 3]\n  b: float32[3]");
}

TEST(Primitives, AMalformedCallIsOurOwnFault) {
  EXPECT_INTERNAL_ERROR(infer(Add, {f32({})}), "cannot take 1 operands");
  EXPECT_INTERNAL_ERROR(infer(Reshape, {f32({})}), "takes 1 attributes, but got 0");
  EXPECT_INTERNAL_ERROR(infer(Reshape, {f32({})}, {Dims{1}}), "of kind Shape, but got Dims");
}

TEST(ShapeRules, Sources) {
  const Number one = 1;
  EXPECT_EQ(infer(Constant, {}, {one, DType::Int8, Shape{0, 2}}), "int8[0, 2]");
  EXPECT_ERROR(infer(Constant, {}, {one, DType::Int8, Shape{-1}}), "negative size");
  EXPECT_ERROR(infer(Constant, {}, {one, DType::Int32, Shape{1LL << 31, 1LL << 31}}), "too large");
  EXPECT_ERROR(infer(Iota, {}, {1, DType::Int64, Shape{4}}), "dimension 1 is out of range");
  EXPECT_EQ(infer(RandomBits, {kIndex, kIndex}, {Shape{5}}), "int64[5]");
  EXPECT_ERROR(infer(RandomBits, {kIndex, i32({})}, {Shape{5}}), "offset must be an int64 scalar");
}

TEST(ShapeRules, Elementwise) {
  EXPECT_EQ(infer(Convert, {f32({2})}, {DType::Bool}), "bool[2]");
  EXPECT_EQ(infer(Less, {f32({2}), f32({2})}), "bool[2]");
  EXPECT_EQ(infer(Select, {boolean({2}), i32({2}), i32({2})}), "int32[2]");
  EXPECT_ERROR(infer(Mul, {f32({2}), i32({2})}), "the dtypes float32 and int32 differ");
  EXPECT_ERROR(infer(Exp, {i32({2})}), "x must be a real, not int32");
  EXPECT_ERROR(infer(Neg, {boolean({2})}), "not bool");
  EXPECT_ERROR(infer(Xor, {f32({}), f32({})}), "must be an integer or bool");
  EXPECT_ERROR(infer(ShiftLeft, {boolean({}), boolean({})}), "must be an integer");
  EXPECT_ERROR(infer(Select, {i32({2}), i32({2}), i32({2})}), "condition must be bool");
  EXPECT_ERROR(infer(Select, {boolean({1}), i32({2}), i32({2})}), "shapes");
  EXPECT_ERROR(infer(Select, {boolean({2}), i32({2}), f32({2})}), "dtypes");
}

TEST(ShapeRules, Views) {
  EXPECT_EQ(infer(Broadcast, {f32({1, 3, 1})}, {Shape{4, 3, 0}}), "float32[4, 3, 0]");
  EXPECT_ERROR(infer(Broadcast, {f32({3})}, {Shape{3, 3}}), "does not broadcast");
  EXPECT_ERROR(infer(Broadcast, {f32({2})}, {Shape{4}}), "does not broadcast");
  EXPECT_EQ(infer(Reshape, {f32({2, 3})}, {Shape{6}}), "float32[6]");
  EXPECT_ERROR(infer(Reshape, {f32({2, 3})}, {Shape{5}}), "does not hold 6 elements");
  EXPECT_ERROR(infer(Reshape, {f32({2, 3})}, {Shape{-2, -3}}), "negative size");
  EXPECT_EQ(infer(Permute, {f32({2, 3, 4})}, {Dims{2, 0, 1}}), "float32[4, 2, 3]");
  EXPECT_ERROR(infer(Permute, {f32({2, 3})}, {Dims{0, 0}}), "not an order of 2");
  EXPECT_ERROR(infer(WithLayout, {f32({2, 3})}, {Dims{0}}), "not an order of 2");
}

TEST(ShapeRules, Slices) {
  EXPECT_EQ(infer(Slice, {f32({2, 7}), kIndex}, {1, 3, 3}), "float32[2, 3]");
  EXPECT_EQ(infer(Slice, {f32({7}), kIndex}, {0, 1, INT64_MAX}), "float32[1]");
  EXPECT_EQ(infer(Slice, {f32({0}), kIndex}, {0, 0, 2}), "float32[0]");
  EXPECT_ERROR(infer(Slice, {f32({6}), kIndex}, {0, 3, 3}), "3 elements with step 3 do not fit");
  EXPECT_ERROR(infer(Slice, {f32({6}), kIndex}, {0, 1, 0}), "step 0");
  EXPECT_ERROR(infer(Slice, {f32({6}), kIndex}, {-1, 1, 1}), "out of range");
  EXPECT_EQ(infer(UpdateSlice, {f32({2, 7}), f32({2, 4}), kIndex}, {1, 2}), "float32[2, 7]");
  EXPECT_ERROR(infer(UpdateSlice, {f32({2, 7}), f32({1, 4}), kIndex}, {1, 2}),
               "update must be float32[2, 4]");
}

TEST(ShapeRules, Windows) {
  const auto unfold = [](const Dims& dims, const Dims& stride) {
    return infer(Unfold, {f32({8, 9, 10})},
                 {dims, Dims{3, 2}, stride, Dims{1, 1}, Dims{1, 0}, Dims{4, 5}, Number(0)});
  };
  EXPECT_EQ(unfold({0, 2}, {2, 2}), "float32[4, 9, 5, 3, 2]");
  EXPECT_ERROR(unfold({2, 0}, {2, 2}), "must ascend");
  EXPECT_ERROR(unfold({0, 2}, {2}), "stride [2] must have 2 entries");
  EXPECT_ERROR(unfold({0, 2}, {2, 0}), "must be at least 1");
  const Attributes fold = {Dims{1}, Dims{2}, Dims{1}, Dims{0}, Dims{10}};
  EXPECT_EQ(infer(Fold, {f32({9, 5, 2})}, fold), "float32[9, 10]");
  EXPECT_ERROR(infer(Fold, {f32({5, 2})}, fold), "out of range");
}

TEST(ShapeRules, Reductions) {
  EXPECT_EQ(infer(ReduceSum, {i32({2, 3, 0})}, {Dims{0, 2}}), "int32[3]");
  EXPECT_EQ(infer(ReduceMax, {boolean({0, 3})}, {Dims{1}}), "bool[0]");
  EXPECT_EQ(infer(Moments, {f32({2, 3})}, {Dims{0}}), "float32[3] float32[3]");
  EXPECT_ERROR(infer(ReduceMin, {f32({0, 3})}, {Dims{0}}), "which is empty");
  EXPECT_ERROR(infer(ReduceSum, {f32({2})}, {Dims()}), "must not be empty");
  EXPECT_ERROR(infer(ReduceSum, {f32({2})}, {Dims{0, 0}}), "must ascend");
  EXPECT_ERROR(infer(Moments, {{DType::Float16, {2}}}, {Dims{0}}), "float32 or float64");
}

TEST(ShapeRules, AlongOneDimension) {
  const TensorType index{DType::Int64, {2, 7}};
  EXPECT_EQ(infer(Gather, {f32({2, 3}), index}, {1}), "float32[2, 7]");
  EXPECT_ERROR(infer(Gather, {f32({2, 3}), index}, {0}), "index must have the sizes of x");
  EXPECT_ERROR(infer(Gather, {f32({2, 0}), index}, {1}), "is empty");
  EXPECT_ERROR(infer(Gather, {f32({2, 3}), i32({2, 7})}, {1}), "index must be int64");
  EXPECT_EQ(infer(Scatter, {f32({2, 3}), index, f32({2, 7})}, {1}), "float32[2, 3]");
  EXPECT_ERROR(infer(ScatterAdd, {f32({2, 3}), index, f32({2, 3})}, {1}), "shapes");
  EXPECT_ERROR(infer(CumulativeSum, {f32({})}, {0}), "out of range");
}

TEST(ShapeRules, Matmul) {
  EXPECT_EQ(infer(Matmul, {f32({5, 2, 3}), f32({5, 3, 4})}), "float32[5, 2, 4]");
  EXPECT_ERROR(infer(Matmul, {f32({2, 3}), f32({4, 5})}), "a has 3 columns, but b has 4 rows");
  EXPECT_ERROR(infer(Matmul, {f32({1, 2, 3}), f32({5, 3, 4})}), "batch");
  EXPECT_ERROR(infer(Matmul, {f32({3}), f32({3})}), "rank");
}

TEST(ShapeRules, Convolutions) {
  const TensorType x = f32({8, 6, 224, 20});
  const TensorType w = f32({64, 3, 7, 3});
  const TensorType y = f32({8, 64, 112, 16});
  const auto settings = [](int groups) {
    return Attributes{Dims{2, 1}, Dims{3, 0}, Dims{1, 2}, groups};
  };
  const auto of = [&](const TensorType& result) {
    Attributes attributes = settings(2);
    attributes.emplace_back(result.shape);
    return attributes;
  };
  EXPECT_EQ(infer(Convolution, {x, w}, settings(2)), to_string(y));
  EXPECT_EQ(infer(ConvolutionDataGradient, {y, w}, of(x)), to_string(x));
  EXPECT_EQ(infer(ConvolutionWeightGradient, {y, x}, of(w)), to_string(w));
  EXPECT_ERROR(infer(Convolution, {x, w}, settings(1)), "input has 6 channels");
  EXPECT_ERROR(infer(Convolution, {x, w}, settings(0)), "groups=0");
  EXPECT_ERROR(infer(Convolution, {x, w}, settings(3)), "does not split into 3 groups");
  EXPECT_ERROR(infer(Convolution, {f32({8, 6, 224, 4}), w}, settings(2)), "does not fit");
  EXPECT_ERROR(infer(ConvolutionDataGradient, {x, w}, of(x)), "dy must have");
}

TEST(ShapeRules, Check) {
  EXPECT_EQ(infer(Check, {boolean({3})}, {"message"}), "");
  EXPECT_ERROR(infer(Check, {f32({3})}, {"message"}), "ok must be bool");
}

}  // namespace
}  // namespace weft::ir
