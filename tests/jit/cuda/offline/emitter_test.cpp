#include "jit/cuda/emitter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <weft/error.h>

#include <array>
#include <limits>
#include <utility>
#include <vector>

#include "jit/cuda/cubin.h"
#include "jit/loop/builder.h"

namespace weft::cuda {
namespace {

using loop::Id;
using loop::Opcode;
using testing::HasSubstr;
using Kind = loop::Parameter::Kind;

constexpr std::array kDTypes = {DType::Bool,    DType::UInt8,  DType::Int8,    DType::Int16,
                                DType::Int32,   DType::Int64,  DType::Float16, DType::BFloat16,
                                DType::Float32, DType::Float64};

// The instructions that take one and two operands of `dtype` and give that type back.
std::pair<std::vector<Opcode>, std::vector<Opcode>> arithmetic_on(DType dtype) {
  using enum Opcode;
  if (is_half(dtype)) return {};
  if (dtype == DType::Bool) return {{Not}, {And, Or, Xor}};
  if (is_floating_point(dtype)) {
    return {{Neg, Abs, Exp, Exp2, Expm1, Log, Log2, Log10, Log1p, Sqrt, Sin, Cos, Tan, Asin, Acos,
             Tanh, Erf, Erfc, Floor},
            {Add, Sub, Mul, Div, Rem, Pow, Atan2, Hypot, CopySign}};
  }
  return {{Neg, Abs, Not},
          {Add, Sub, Mul, Div, Rem, IndexDiv, IndexRem, And, Or, Xor, ShiftLeft, ShiftRight}};
}

// Uses every instruction that `dtype` allows. What it computes means nothing.
loop::Kernel sampler(DType dtype, int lanes) {
  loop::Builder b("sampler", 64);
  const int in = b.add_parameter(Kind::ReadPointer, dtype, "in");
  const int out = b.add_parameter(Kind::WritePointer, dtype, "out");
  const Id count = b.parameter_value(b.add_parameter(Kind::Value, DType::Int32, "count"));
  const Id number = b.parameter_value(b.add_parameter(Kind::Value, DType::Float64, "number"));
  const Id step = b.literal(DType::Int32, std::int64_t{lanes});
  const Id offset = b.mul(b.add(b.task(), b.thread()), step);
  const Id other = b.load(in, b.ramp(offset, lanes), lanes, std::nullopt);
  Id x = b.load(in, offset, lanes, std::nullopt);

  const auto [unary, binary] = arithmetic_on(dtype);
  for (const Opcode opcode : unary) x = b.apply(opcode, {x});
  for (const Opcode opcode : binary) x = b.apply(opcode, {x, other});
  const DType wide = compute_type(dtype);
  x = b.convert(x, wide);
  for (const DType via : kDTypes) x = b.convert(b.convert(x, via), wide);
  for (const Opcode opcode : {Opcode::Equal, Opcode::NotEqual, Opcode::Less, Opcode::LessEqual}) {
    x = b.select(b.apply(opcode, {x, b.convert(number, wide)}), x,
                 b.literal(wide, std::int64_t{1}));
  }

  const int shared = b.add_shared_array(wide, 64 * lanes);
  b.shared_store(shared, b.mul(b.thread(), step), b.shuffle(x, count));
  b.barrier();
  const Id last = b.variable(x);
  b.loop(step, count, step, 2, [&](Id i) { b.assign(last, b.shared_load(shared, i, lanes)); });
  const Id result = b.convert(b.read(last), dtype);
  b.when(b.less(offset, count), [&] {
    b.store(out, offset, result, std::nullopt);
    b.store(out, count, b.extract(result, lanes - 1, 1), std::nullopt);
  });
  b.store(out, b.ramp(count, lanes), result, std::nullopt);
  return std::move(b).finish();
}

void expect_compiles(const std::vector<KernelSource>& sources, int architecture) {
  const std::string cubin = compile_to_cubin(program_source(sources), architecture);
  for (const KernelSource& source : sources) {
    EXPECT_NE(cubin.find(source.entry), std::string::npos) << source.entry;
  }
}

TEST(Emitter, EveryInstructionCompilesForEveryType) {
  std::vector<KernelSource> sources;
  for (const DType dtype : kDTypes) {
    for (const int lanes : {1, 2}) {
      sources.push_back(emit_kernel(sampler(dtype, lanes), Convention::ByValue));
    }
  }
  expect_compiles(sources, 90);
}

TEST(Emitter, EveryConventionCompilesForOldAndNewGpus) {
  const loop::Kernel kernel = sampler(DType::Int32, 1);
  const std::vector sources = {
      emit_kernel(kernel, Convention::ByValue), emit_kernel(kernel, Convention::Record),
      emit_kernel(kernel, Convention::Bounded), emit_kernel(kernel, Convention::Instances)};
  for (const int architecture : {75, 80, 90}) expect_compiles(sources, architecture);
}

TEST(Emitter, WritesAwkwardLiteralsExactly) {
  struct Case {
    DType dtype;
    Number value;
    const char* text;
  };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::vector<Case> cases = {
      {DType::Float32, 1.0, "= 1.0f;"},
      {DType::Float32, -0.0, "= -0.0f;"},
      {DType::Float32, double{0.1F}, "= 0.1f;"},
      {DType::Float32, double{1e30F}, "= 1e+30f;"},
      {DType::Float32, kInfinity, "__int_as_float(0x7f800000 /* inf */)"},
      {DType::Float64, 1.0 / 3, "= 0.3333333333333333;"},
      {DType::Float64, -kInfinity, "__longlong_as_double(-0x10000000000000LL /* -inf */)"},
      {DType::Int32, std::int64_t{std::numeric_limits<std::int32_t>::min()}, "(-2147483647 - 1)"},
      {DType::Int64, std::numeric_limits<std::int64_t>::min(), "(-9223372036854775807LL - 1)"},
      {DType::Int8, std::int64_t{-128}, "static_cast<signed char>(-128)"}};
  std::vector<KernelSource> sources;
  for (const Case& sample : cases) {
    loop::Builder b("literal", 1);
    b.store(b.add_parameter(Kind::WritePointer, sample.dtype, "out"), b.task(),
            b.literal(sample.dtype, sample.value), std::nullopt);
    sources.push_back(emit_kernel(std::move(b).finish(), Convention::ByValue));
    EXPECT_THAT(sources.back().text, HasSubstr(sample.text));
  }
  expect_compiles(sources, 90);
}

TEST(Emitter, ACompilerErrorCarriesTheLog) {
  EXPECT_THAT([] { compile_to_cubin("__global__ void f() { undeclared(); }", 90); },
              testing::ThrowsMessage<InternalError>(HasSubstr("undeclared")));
}

}  // namespace
}  // namespace weft::cuda
