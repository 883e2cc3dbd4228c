// The reference interpreter, against values that were worked out without it.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>

#include "jit/executors.h"
#include "jit/reference/array.h"
#include "jit/reference/philox.h"
#include "tracer/ir/builder.h"

namespace weft::reference {
namespace {

using enum ir::Primitive;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Array vector_of(DType dtype, const Integers& values) {
  return make_array({dtype, {values.size()}}, values);
}
Array f32(const Shape& shape, const Reals& values) {
  return make_array({DType::Float32, shape}, values);
}
Array f32(const Reals& values) { return f32({values.size()}, values); }
Array i8(const Integers& values) { return vector_of(DType::Int8, values); }
Array i64(const Integers& values) { return vector_of(DType::Int64, values); }
Array scalar(std::int64_t value) { return filled({DType::Int64, {}}, value); }

// 1, 2, 3... in row-major order.
Array counting(const Shape& shape) {
  Reals values(shape.numel());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i + 1);
  return f32(shape, values);
}

// Runs a graph of one node, and returns one of its results.
Array run(ir::Primitive primitive, const std::vector<Array>& arrays, ir::Attributes attributes = {},
          std::size_t result = 0) {
  ir::Builder builder;
  ir::Signature signature;
  std::vector<ir::Value> inputs;
  std::vector<std::shared_ptr<Buffer>> buffers;
  std::vector<ir::Argument> arguments;
  for (const Array& array : arrays) {
    const Layout layout = Layout::row_major(array.type.rank());
    inputs.push_back(builder.input(array.type));
    signature.inputs.emplace_back(layout);
    arguments.emplace_back(buffers.emplace_back(store(array, layout)).get());
  }
  const auto outputs = builder.apply(primitive_op(primitive), inputs, std::move(attributes));
  const ir::TensorType type = outputs[result].type().pinned();
  const ir::Graph graph = std::move(builder).finish(outputs);
  const auto stored = compiler::interpreting_executor().compile(graph, signature)->run(arguments);
  return load(type, *stored[result].buffer, stored[result].layout);
}

// Tells the two zeros apart, and shows every NaN alike.
std::string text(const Array& array) {
  std::string result;
  std::visit(
      [&](const auto& elements) {
        for (const auto element : elements) {
          result += std::isnan(element) ? "nan " : format_text("{} ", element);
        }
      },
      array.elements);
  return result.substr(0, result.size() - 1);
}

#define EXPECT_ELEMENTS(array, expected) EXPECT_EQ(text(array), expected)

// The known answers that come with Random123, the generator's first implementation.
TEST(Philox, GivesThePublishedAnswers) {
  using Words = std::array<std::uint32_t, 4>;
  EXPECT_EQ(philox({0, 0, 0, 0}, {0, 0}), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Interpreter, RandomBitsCountFromTheOffset) {
  EXPECT_EQ(run(RandomBits, {scalar(0), scalar(-1)}, {Shape{2}}).integers()[1],
            static_cast<std::int64_t>(0xe169c58d'6627e8d5));
  const auto words = philox({0, 4, 0, 0}, {2, 1});
  EXPECT_EQ(run(RandomBits, {scalar(0x1'00000002), scalar(0x3'FFFFFFFF)}, {Shape{2}}).integers()[1],
            static_cast<std::int64_t>(std::uint64_t{words[1]} << 32 | words[0]));
}

TEST(Interpreter, Sources) {
  EXPECT_ELEMENTS(run(Constant, {}, {2049, DType::Float16, Shape{2}}), "2048 2048");
  EXPECT_ELEMENTS(run(Iota, {}, {1, DType::Int32, Shape{2, 3}}), "0 1 2 0 1 2");
  EXPECT_ELEMENTS(run(Iota, {}, {0, DType::Bool, Shape{3, 1}}), "0 1 1");
}

TEST(Interpreter, Converts) {
  const Array x = f32({-1.9, 300, kNaN, kInfinity, -0.0});
  EXPECT_ELEMENTS(run(Convert, {x}, {DType::UInt8}), "255 44 0 255 0");
  EXPECT_ELEMENTS(run(Convert, {x}, {DType::Bool}), "1 1 1 1 0");
  EXPECT_ELEMENTS(run(Convert, {i64({16'777'217})}, {DType::Float32}), "16777216");
}

TEST(Interpreter, RoundsAfterEachPrimitive) {
  EXPECT_ELEMENTS(run(Add, {f32({16'777'216, 3e38}), f32({1, 3e38})}), "16777216 inf");
  EXPECT_EQ(run(Div, {f32({1}), f32({3})}).reals()[0], 1.0F / 3.0F);
  const Array half = vector_of(DType::BFloat16, {19});
  EXPECT_ELEMENTS(run(Mul, {half, half}), "360");
}

TEST(Interpreter, ElementaryFunctions) {
  const std::vector<std::pair<ir::Primitive, double>> at_a_half = {
      {Exp, 1.6487212707},   {Log, -0.6931471806}, {Log1p, 0.4054651081},
      {Sqrt, 0.7071067812},  {Sin, 0.4794255386},  {Cos, 0.8775825619},
      {Tanh, 0.4621171573},  {Erf, 0.5204998778},  {Exp2, 1.4142135624},
      {Expm1, 0.6487212707}, {Log2, -1},           {Log10, -0.3010299957},
      {Tan, 0.5463024898},   {Asin, 0.5235987756}, {Acos, 1.0471975512},
      {Erfc, 0.4795001222}};
  for (const auto& [primitive, expected] : at_a_half) {
    EXPECT_NEAR(run(primitive, {filled({DType::Float64, {}}, 0.5)}).reals()[0], expected, 1e-10);
  }
  EXPECT_ELEMENTS(run(Pow, {f32({2, -2, -2, kNaN}), f32({-1, 3, 0.5, 0})}), "0.5 -8 nan 1");
  EXPECT_ELEMENTS(run(Hypot, {f32({3, 0}), f32({-4, kNaN})}), "5 nan");
  EXPECT_ELEMENTS(run(CopySign, {f32({3, -0.0}), f32({-0.0, 1})}), "-3 0");
  EXPECT_FLOAT_EQ(run(Atan2, {f32({-0.0}), f32({-1})}).reals()[0], -3.14159265);
}

TEST(Interpreter, KeepsSignedZerosAndNaNs) {
  const Array a = f32({0.0, -0.0, kNaN, 1, -5.5});
  const Array b = f32({-0.0, 0.0, 1, kNaN, 2});
  EXPECT_ELEMENTS(run(Neg, {a}), "-0 0 nan -1 5.5");
  EXPECT_ELEMENTS(run(Abs, {a}), "0 0 nan 1 5.5");
  EXPECT_ELEMENTS(run(Floor, {a}), "0 -0 nan 1 -6");
  EXPECT_ELEMENTS(run(Sub, {a, b}), "0 -0 nan nan -7.5");
  EXPECT_ELEMENTS(run(Rem, {a, b}), "nan nan nan nan -1.5");
  EXPECT_ELEMENTS(run(Maximum, {a, b}), "-0 0 nan nan 2");
  EXPECT_ELEMENTS(run(Minimum, {a, b}), "-0 0 nan nan -5.5");
  EXPECT_ELEMENTS(run(Equal, {a, b}), "1 1 0 0 0");
  EXPECT_ELEMENTS(run(NotEqual, {a, b}), "0 0 1 1 1");
  EXPECT_ELEMENTS(run(Less, {a, b}), "0 0 0 0 1");
  EXPECT_ELEMENTS(run(LessEqual, {a, b}), "1 1 0 0 1");
  EXPECT_ELEMENTS(run(Select, {vector_of(DType::Bool, {0, 1, 0, 1, 1}), a, b}), "-0 -0 1 1 -5.5");
}

TEST(Interpreter, IntegersWrapAndNeverTrap) {
  const Array a = i8({-128, -7, 100, 5});
  const Array b = i8({-1, 2, 100, 0});
  EXPECT_ELEMENTS(run(Add, {a, b}), "127 -5 -56 5");
  EXPECT_ELEMENTS(run(Sub, {a, b}), "-127 -9 0 5");
  EXPECT_ELEMENTS(run(Mul, {a, b}), "-128 -14 16 0");
  EXPECT_ELEMENTS(run(Div, {a, b}), "-128 -3 1 0");
  EXPECT_ELEMENTS(run(Rem, {a, b}), "0 -1 0 0");
  EXPECT_ELEMENTS(run(Abs, {a}), "-128 7 100 5");
  EXPECT_EQ(run(Div, {i64({INT64_MIN}), i64({-1})}).integers()[0], INT64_MIN);
  EXPECT_ELEMENTS(run(Rem, {i64({INT64_MIN}), i64({-1})}), "0");
}

TEST(Interpreter, Bits) {
  EXPECT_ELEMENTS(run(Not, {vector_of(DType::UInt8, {0, 15})}), "255 240");
  EXPECT_ELEMENTS(run(Not, {vector_of(DType::Bool, {0, 1})}), "1 0");
  EXPECT_ELEMENTS(run(And, {i8({12}), i8({10})}), "8");
  EXPECT_ELEMENTS(run(Or, {i8({12}), i8({10})}), "14");
  EXPECT_ELEMENTS(run(Xor, {i8({12}), i8({10})}), "6");
  EXPECT_ELEMENTS(run(ShiftLeft, {i8({1, 1, 1}), i8({3, 9, -1})}), "8 2 -128");
  EXPECT_ELEMENTS(run(ShiftRight, {i8({-1, -1}), i8({1, 8})}), "127 -1");
  EXPECT_ELEMENTS(run(ShiftRight, {i64({-1}), i64({60})}), "15");
}

TEST(Interpreter, Views) {
  EXPECT_ELEMENTS(run(Broadcast, {counting({2, 1})}, {Shape{2, 3}}), "1 1 1 2 2 2");
  EXPECT_ELEMENTS(run(Reshape, {counting({2, 2})}, {Shape{4}}), "1 2 3 4");
  EXPECT_ELEMENTS(run(Permute, {counting({2, 2, 3})}, {Dims{2, 0, 1}}),
                  "1 4 7 10 2 5 8 11 3 6 9 12");
}

TEST(Interpreter, SlicesClampTheirStart) {
  const Array x = counting({2, 5});
  EXPECT_ELEMENTS(run(Slice, {x, scalar(1)}, {1, 2, 2}), "2 4 7 9");
  EXPECT_ELEMENTS(run(Slice, {x, scalar(INT64_MAX)}, {1, 2, 2}), "3 5 8 10");
  EXPECT_ELEMENTS(run(Slice, {x, scalar(-1)}, {0, 1, INT64_MAX}), "1 2 3 4 5");
  EXPECT_ELEMENTS(run(Slice, {x, scalar(9)}, {1, 0, 1}), "");
  EXPECT_ELEMENTS(run(UpdateSlice, {x, f32({2, 2}, {-1, -2, -3, -4}), scalar(7)}, {1, 3}),
                  "1 -1 3 4 -2 6 -3 8 9 -4");
}

TEST(Interpreter, UnfoldsAndFolds) {
  const Array windows = run(Unfold, {counting({5})},
                            {Dims{0}, Dims{2}, Dims{2}, Dims{2}, Dims{1}, Dims{3}, Number(-9)});
  EXPECT_ELEMENTS(windows, "-9 2 2 4 4 -9");
  EXPECT_ELEMENTS(run(Fold, {windows}, {Dims{0}, Dims{2}, Dims{2}, Dims{1}, Dims{5}}), "0 4 0 8 0");
  EXPECT_ELEMENTS(run(Unfold, {counting({2, 3})},
                      {Dims{0, 1}, Dims{2, 2}, Dims{1, 1}, Dims{1, 1}, Dims{0, 0}, Dims{1, 2}, 0}),
                  "1 2 4 5 2 3 5 6");
}

TEST(Interpreter, Reduces) {
  EXPECT_ELEMENTS(run(ReduceSum, {counting({2, 2, 3})}, {Dims{0, 2}}), "30 48");
  EXPECT_ELEMENTS(run(ReduceSum, {f32({1e8, 1, -1e8})}, {Dims{0}}), "1");
  EXPECT_ELEMENTS(run(ReduceSum, {i8({100, 100})}, {Dims{0}}), "-56");
  EXPECT_ELEMENTS(run(ReduceSum, {counting({0, 2})}, {Dims{0}}), "0 0");
  const Array x = f32({3, 2}, {kNaN, 1, -3, -2, -kInfinity, -kInfinity});
  EXPECT_ELEMENTS(run(ReduceMax, {x}, {Dims{1}}), "nan -2 -inf");
  EXPECT_ELEMENTS(run(ReduceMin, {x}, {Dims{0}}), "nan -inf");
  EXPECT_ELEMENTS(run(ReduceMin, {i8({5, 3})}, {Dims{0}}), "3");
  EXPECT_ELEMENTS(run(ReduceProduct, {counting({2, 3})}, {Dims{1}}), "6 120");
  EXPECT_ELEMENTS(run(ReduceProduct, {counting({0})}, {Dims{0}}), "1");
}

TEST(Interpreter, SumsFloat64WithoutDrifting) {
  const Array tenths = filled({DType::Float64, {1024}}, 0.1);
  EXPECT_EQ(run(ReduceSum, {tenths}, {Dims{0}}).reals()[0], 1024 * 0.1);
}

TEST(Interpreter, MomentsDoNotCancel) {
  const Array x = make_array({DType::Float64, {4}}, Reals{1e12, 1e12 + 1, 1e12 + 2, 1e12 + 3});
  EXPECT_ELEMENTS(run(Moments, {x}, {Dims{0}}, 0), "1000000000001.5");
  EXPECT_ELEMENTS(run(Moments, {x}, {Dims{0}}, 1), "1.25");
  EXPECT_ELEMENTS(run(Moments, {counting({0})}, {Dims{0}}, 1), "nan");
}

TEST(Interpreter, GathersClampAndScattersSkip) {
  const Array x = counting({2, 3});
  const Array index = make_array({DType::Int64, {2, 2}}, Integers{2, 2, -1, 3});
  const Array updates = f32({2, 2}, {10, 20, 30, 40});
  EXPECT_ELEMENTS(run(Gather, {x, index}, {1}), "3 3 4 6");
  EXPECT_ELEMENTS(run(Scatter, {x, index, updates}, {1}), "1 2 20 4 5 6");
  EXPECT_ELEMENTS(run(ScatterAdd, {x, index, updates}, {1}), "1 2 33 4 5 6");
}

TEST(Interpreter, Scans) {
  EXPECT_ELEMENTS(run(CumulativeSum, {counting({2, 3})}, {0}), "1 2 3 5 7 9");
  EXPECT_ELEMENTS(run(CumulativeProduct, {counting({2, 3})}, {1}), "1 2 6 4 20 120");
  EXPECT_ELEMENTS(run(CumulativeSum, {vector_of(DType::BFloat16, {256, 1, 1})}, {0}),
                  "256 256 258");
}

TEST(Interpreter, MultipliesMatrices) {
  EXPECT_ELEMENTS(run(Matmul, {counting({2, 3}), counting({3, 2})}), "22 28 49 64");
  EXPECT_ELEMENTS(run(Matmul, {counting({2, 1, 2}), counting({2, 2, 1})}), "5 25");
  EXPECT_ELEMENTS(run(Matmul, {counting({2, 0}), counting({0, 1})}), "0 0");
}

TEST(Interpreter, Convolves) {
  EXPECT_ELEMENTS(run(Convolution, {counting({1, 1, 3, 3}), counting({1, 1, 2, 2})},
                      {Dims{2, 1}, Dims{1, 0}, Dims{1, 2}, 1}),
                  "15 73");
  const Array x = counting({1, 2, 3});
  const Array w = counting({2, 1, 2});
  const Array dy = counting({1, 2, 2});
  EXPECT_ELEMENTS(run(Convolution, {x, w}, {Dims{1}, Dims{0}, Dims{1}, 2}), "5 8 32 39");
  EXPECT_ELEMENTS(
      run(ConvolutionDataGradient, {dy, w}, {Dims{1}, Dims{0}, Dims{1}, 2, x.type.shape}),
      "1 4 4 9 24 16");
  EXPECT_ELEMENTS(
      run(ConvolutionWeightGradient, {dy, x}, {Dims{1}, Dims{0}, Dims{1}, 2, w.type.shape}),
      "5 8 32 39");
}

TEST(Interpreter, FollowsLayoutsNumbersAndUpdates) {
  using Floats = std::array<float, 6>;
  const auto floats = [](const Buffer& buffer) { return *static_cast<Floats*>(buffer.data()); };
  ir::Builder builder;
  const ir::Value x = builder.input({DType::Float32, {2, 3}});
  ir::Value scale = builder.apply(Convert, {builder.input({DType::Float64, {}})}, {x.dtype()});
  scale = builder.apply(Broadcast, {builder.apply(Reshape, {scale}, {Shape{1, 1}})}, {x.shape()});
  const ir::Value scaled = builder.apply(Mul, {x, scale});
  const std::array outputs = {x, scaled, builder.apply(WithLayout, {x}, {Dims{1, 0}})};
  const auto program = compiler::interpreting_executor().compile(
      std::move(builder).finish(outputs),
      {.inputs = {Layout{{1, 0}}, std::nullopt}, .updates = {{.input = 0, .output = 1}}});

  Buffer buffer(Device::cpu(), sizeof(Floats));
  *static_cast<Floats*>(buffer.data()) = {1, 4, 2, 5, 3, 6};
  const auto results = program->run(std::array<ir::Argument, 2>{&buffer, Number(10.0)});

  EXPECT_EQ(floats(*results[0].buffer), (Floats{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(results[1].buffer, nullptr);
  EXPECT_EQ(floats(buffer), (Floats{10, 40, 20, 50, 30, 60}));
  EXPECT_EQ(floats(*results[2].buffer), (Floats{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(results[2].layout, (Layout{{1, 0}}));
  ASSERT_EQ(program->report().launches.size(), 2);
  EXPECT_EQ(program->report().launches[1].bytes_read, 48);
}

}  // namespace
}  // namespace weft::reference
