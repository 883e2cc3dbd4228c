// Hand-built kernels through the emitter and the runner.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <limits>
#include <thread>

#include "jit/loop/builder.h"
#include "runtime/base/check.h"
#include "tests/jit/cpu/support.h"

namespace weft::testing {
namespace {

using compiler::Operand;
using loop::Id;
using loop::Opcode;
using Kind = loop::Parameter::Kind;
using enum DType;

constexpr std::array kDTypes = {Bool,  UInt8,   Int8,     Int16,   Int32,
                                Int64, Float16, BFloat16, Float32, Float64};
constexpr std::array kLanes = {1, 2, 64};
constexpr std::int64_t kSamples = 32;

Id int32(loop::Builder& builder, std::int64_t value) { return builder.literal(Int32, value); }

Operand immediate(std::uint64_t word) { return {.value = static_cast<std::int64_t>(word)}; }

compiler::Plan plan_of(loop::Kernel kernel, const std::vector<std::uint64_t>& words, int tasks) {
  compiler::KernelLaunch::Instance instance{.tasks = immediate(tasks)};
  for (const std::uint64_t word : words) instance.arguments.push_back(immediate(word));
  return {.kernels = {std::move(kernel)}, .steps = {{compiler::KernelLaunch{0, {instance}}}}};
}

void run(loop::Builder& builder, const std::vector<std::uint64_t>& words, int tasks = 1) {
  compiler::cpu_backend().load(plan_of(std::move(builder).finish(), words, tasks))->run({}, {});
}

struct Input {
  DType dtype;
  const Array* array;
};

// out[i] = body(inputs[i]...), `lanes` at a time.
Array map(const std::vector<Input>& inputs, DType result, int lanes,
          const std::function<Id(loop::Builder&, std::vector<Id>)>& body) {
  Array out(result, inputs[0].array->size());
  loop::Builder builder("map", 1);
  std::vector<std::uint64_t> words;
  std::vector<int> parameters;
  for (const Input& input : inputs) {
    parameters.push_back(builder.add_parameter(Kind::ReadPointer, input.dtype, "in"));
    words.push_back(input.array->address());
  }
  const int to = builder.add_parameter(Kind::WritePointer, result, "out");
  words.push_back(out.address());
  builder.loop(int32(builder, 0), int32(builder, out.size()), int32(builder, lanes), 0, [&](Id i) {
    std::vector<Id> values;
    values.reserve(parameters.size());
    for (const int from : parameters) values.push_back(builder.load(from, i, lanes, {}));
    builder.store(to, i, body(builder, values), {});
  });
  run(builder, words);
  return out;
}

Number sample(DType dtype, std::int64_t i) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  static constexpr std::array<double, kSamples> kReals = {
      0.0,    -0.0,   1,       -1,    0.5,   -0.5,   2,     -3,    2.5,   -7.25, 0.1,
      1e-3,   1e-7,   1e-20,   1e-40, 127.9, -128.9, 300.7, 65504, 65520, 1e5,   -3e9,
      0x1p31, 0x1p63, -0x1p63, 1e30,  -1e30, 3e38,   1e300, kInf,  -kInf, kNan};
  using Limits = std::numeric_limits<std::int64_t>;
  static constexpr std::array<std::int64_t, kSamples> kIntegers = {0,
                                                                   1,
                                                                   -1,
                                                                   2,
                                                                   -2,
                                                                   3,
                                                                   5,
                                                                   -7,
                                                                   8,
                                                                   31,
                                                                   63,
                                                                   100,
                                                                   127,
                                                                   -128,
                                                                   128,
                                                                   255,
                                                                   256,
                                                                   -1000,
                                                                   2049,
                                                                   32767,
                                                                   -32768,
                                                                   65535,
                                                                   16777217,
                                                                   2147483647,
                                                                   -2147483648LL,
                                                                   4294967296,
                                                                   -123456789012,
                                                                   (1LL << 53) + 1,
                                                                   (1LL << 62) + (1LL << 38) + 1,
                                                                   Limits::min() + 1,
                                                                   Limits::min(),
                                                                   Limits::max()};
  return round_to(dtype, is_floating_point(dtype) ? Number(kReals.at(i)) : Number(kIntegers.at(i)));
}

// Whether they are the same number, to within `tolerance`, telling 0 from -0.
bool same(Number a, Number b, double tolerance = 0) {
  if (std::holds_alternative<std::int64_t>(a)) return a == b;
  const double x = as_real(a);
  const double y = as_real(b);
  if (std::isnan(x) || std::isnan(y)) return std::isnan(x) && std::isnan(y);
  if (x == y) return std::signbit(x) == std::signbit(y);
  return std::isfinite(y) && std::abs(x - y) <= tolerance;
}

std::string text(Number number) {
  return std::visit([](auto value) { return format_text("{}", value); }, number);
}

template <typename T>
std::optional<Number> compare(Opcode opcode, T a, T b) {
  switch (opcode) {
    case Opcode::Equal: return std::int64_t{a == b};
    case Opcode::NotEqual: return std::int64_t{a != b};
    case Opcode::Less: return std::int64_t{a < b};
    case Opcode::LessEqual: return std::int64_t{a <= b};
    default: return std::nullopt;
  }
}

// Nothing where the loop IR does not define the opcode.
std::optional<Number> expected_real(Opcode opcode, double a, double b) {
  switch (opcode) {
    case Opcode::Neg: return -a;
    case Opcode::Abs: return std::abs(a);
    case Opcode::Exp: return std::exp(a);
    case Opcode::Log: return std::log(a);
    case Opcode::Log1p: return std::log1p(a);
    case Opcode::Sqrt: return std::sqrt(a);
    case Opcode::Sin: return std::sin(a);
    case Opcode::Cos: return std::cos(a);
    case Opcode::Tanh: return std::tanh(a);
    case Opcode::Erf: return std::erf(a);
    case Opcode::Erfc: return std::erfc(a);
    case Opcode::Exp2: return std::exp2(a);
    case Opcode::Expm1: return std::expm1(a);
    case Opcode::Log2: return std::log2(a);
    case Opcode::Log10: return std::log10(a);
    case Opcode::Tan: return std::tan(a);
    case Opcode::Asin: return std::asin(a);
    case Opcode::Acos: return std::acos(a);
    case Opcode::Floor: return std::floor(a);
    case Opcode::Add: return a + b;
    case Opcode::Sub: return a - b;
    case Opcode::Mul: return a * b;
    case Opcode::Div: return a / b;
    case Opcode::Rem: return std::fmod(a, b);
    case Opcode::Pow: return std::pow(a, b);
    case Opcode::Atan2: return std::atan2(a, b);
    case Opcode::Hypot: return std::hypot(a, b);
    case Opcode::CopySign: return std::copysign(a, b);
    default: return compare(opcode, a, b);
  }
}

std::optional<Number> expected_integer(Opcode opcode, DType dtype, std::int64_t a, std::int64_t b) {
  switch (opcode) {
    case Opcode::Not: return dtype == Bool ? 1 - a : ~a;
    case Opcode::And: return a & b;
    case Opcode::Or: return a | b;
    case Opcode::Xor: return a ^ b;
    default: break;
  }
  if (dtype == Bool) return compare(opcode, a, b);
  const auto width = static_cast<std::int64_t>(8 * element_size(dtype));
  const std::uint64_t x = a;
  const std::uint64_t y = b;
  const auto wrap = [](std::uint64_t value) { return static_cast<std::int64_t>(value); };
  const bool divisible = b != 0 && (b != -1 || a != wrap(~0ULL << (width - 1)));
  const auto when = [](bool defined, const auto& value) {
    return defined ? std::optional<Number>(value()) : std::nullopt;
  };
  switch (opcode) {
    case Opcode::Neg: return wrap(-x);
    case Opcode::Abs: return wrap(a < 0 ? -x : x);
    case Opcode::Add: return wrap(x + y);
    case Opcode::Sub: return wrap(x - y);
    case Opcode::Mul: return wrap(x * y);
    case Opcode::Div: return when(divisible, [&] { return a / b; });
    case Opcode::Rem: return when(divisible, [&] { return a % b; });
    case Opcode::IndexDiv: return when(a >= 0 && b > 0, [&] { return a / b; });
    case Opcode::IndexRem: return when(a >= 0 && b > 0, [&] { return a % b; });
    case Opcode::ShiftLeft: return when(b >= 0 && b < width, [&] { return wrap(x << b); });
    case Opcode::ShiftRight:
      return when(b >= 0 && b < width, [&] { return wrap((x & (~0ULL >> (64 - width))) >> b); });
    default: return compare(opcode, a, b);
  }
}

std::optional<Number> expected(Opcode opcode, DType dtype, Number a, Number b) {
  if (is_floating_point(dtype)) return expected_real(opcode, as_real(a), as_real(b));
  return expected_integer(opcode, dtype, std::get<std::int64_t>(a), std::get<std::int64_t>(b));
}

// Library functions are within 1 ulp, and so is the host's; all else is exact.
double tolerance(Opcode opcode, DType dtype, Number wanted) {
  const bool library =
      (opcode >= Opcode::Exp && opcode <= Opcode::Erfc && opcode != Opcode::Sqrt) ||
      (opcode >= Opcode::Pow && opcode <= Opcode::Hypot);
  if (!library) return 0;
  const double size = std::abs(as_real(wanted));
  return 2 * (dtype == Float32 ? std::max(0x1p-23 * size, 0x1p-149)
                               : std::max(0x1p-52 * size, 0x1p-1074));
}

void check_opcode(Opcode opcode, DType dtype) {
  const Number one = round_to(dtype, std::int64_t{1});
  if (!expected(opcode, dtype, one, one)) return;
  Array a(dtype, kSamples * kSamples);
  Array b(dtype, a.size());
  for (std::int64_t i = 0; i < a.size(); ++i) {
    a.set(i, sample(dtype, i % kSamples));
    b.set(i, sample(dtype, i / kSamples));
    if (!expected(opcode, dtype, a[i], b[i])) a.set(i, one), b.set(i, one);
  }
  std::vector<Input> inputs = {{dtype, &a}};
  if (opcode >= Opcode::Add) inputs.push_back({dtype, &b});
  const DType result = opcode >= Opcode::Equal ? Bool : dtype;
  std::optional<Array> scalar;
  for (const int lanes : kLanes) {
    const Array out = map(inputs, result, lanes, [&](loop::Builder& builder, std::vector<Id> in) {
      return builder.apply(opcode, std::move(in));
    });
    for (std::int64_t i = 0; i < a.size(); ++i) {
      const Number wanted = round_to(result, *expected(opcode, dtype, a[i], b[i]));
      ASSERT_TRUE(same(out[i], wanted, tolerance(opcode, dtype, wanted)) &&
                  (!scalar || same(out[i], (*scalar)[i])))
          << format_text("opcode {} on {}x{} ({}, {}) gave {}, not {}", int(opcode), dtype, lanes,
                         text(a[i]), text(b[i]), text(out[i]), text(wanted));
    }
    scalar = scalar.value_or(out);
  }
}

using Emitter = TargetTest;
WEFT_ON_EACH_TARGET(Emitter);

TEST_P(Emitter, ComputesEveryOpcodeAlikeAtEveryWidth) {
  for (const DType dtype : kDTypes) {
    if (is_half(dtype)) continue;
    for (int opcode = int(Opcode::Neg); opcode <= int(Opcode::LessEqual); ++opcode) {
      check_opcode(static_cast<Opcode>(opcode), dtype);
    }
  }
}

void check_conversion(const Array& in, DType from, DType to, int lanes) {
  const Array out = map({{from, &in}}, to, lanes, [&](loop::Builder& builder, std::vector<Id> x) {
    return builder.convert(x[0], to);
  });
  for (std::int64_t i = 0; i < in.size(); ++i) {
    ASSERT_TRUE(same(out[i], round_to(to, in[i])))
        << format_text("{}x{} {} to {} gave {}", from, lanes, text(in[i]), to, text(out[i]));
  }
}

TEST_P(Emitter, ConvertsBetweenAllTypes) {
  for (const DType from : kDTypes) {
    Array in(from, kSamples);
    for (std::int64_t i = 0; i < kSamples; ++i) in.set(i, sample(from, i));
    for (const DType to : kDTypes) {
      for (const int lanes : {1, 16}) check_conversion(in, from, to, lanes);
    }
  }
}

TEST_P(Emitter, ConvertsEveryHalfAndEveryTieBetweenHalves) {
  constexpr std::int64_t kPatterns = 1 << 16;
  for (const DType half : {Float16, BFloat16}) {
    Array all(half, kPatterns);
    for (std::int64_t i = 0; i < kPatterns; ++i) store_element(Int16, all.data(), i, i);
    check_conversion(all, half, Float32, 64);
    Array near(Float32, 4 * kPatterns);
    for (std::int64_t i = 0; i < kPatterns; ++i) {
      const auto tie = static_cast<float>((all.real(i) + all.real((i + 1) % kPatterns)) / 2);
      near.set(4 * i, all[i]);
      near.set(4 * i + 1, double{tie});
      near.set(4 * i + 2, double{std::nextafter(tie, 0.0F)});
      near.set(4 * i + 3, double{std::nextafter(tie, 2 * tie)});
    }
    check_conversion(near, Float32, half, 64);
  }
}

TEST_P(Emitter, NeverFusesAProductIntoASum) {
  Array x(Float32, 16);
  for (std::int64_t i = 0; i < x.size(); ++i) x.set(i, 1 + 0x1p-13);
  const Array out = map({{Float32, &x}}, Float32, 16, [](loop::Builder& b, std::vector<Id> in) {
    return b.sub(b.mul(in[0], in[0]), b.literal(Float32, 1 + 0x1p-12));
  });
  EXPECT_EQ(out.real(0), 0);  // Fused, it would be 2^-26.
}

TEST_P(Emitter, SelectsSplatsAndExtractsEveryType) {
  for (const DType dtype : kDTypes) {
    Array x(dtype, kSamples);
    for (std::int64_t i = 0; i < kSamples; ++i) x.set(i, sample(dtype, i));
    const Array out = map({{dtype, &x}}, dtype, 16, [](loop::Builder& b, std::vector<Id> in) {
      const Id low = b.less(b.ramp(int32(b, 3), 16), int32(b, 8));
      return b.select(low, in[0], b.extract(b.extract(in[0], 8, 4), 1, 1));
    });
    for (std::int64_t i = 0; i < kSamples; ++i) {
      EXPECT_TRUE(same(out[i], x[i % 16 < 5 ? i : i / 16 * 16 + 9])) << dtype << " " << i;
    }
  }
}

// A page that is followed by one which faults.
class GuardedPage {
 public:
  GuardedPage() { mprotect(start_ + size_, size_, PROT_NONE); }
  ~GuardedPage() { munmap(start_, 2 * size_); }
  GuardedPage(const GuardedPage&) = delete;
  GuardedPage& operator=(const GuardedPage&) = delete;
  void* last(std::size_t bytes) const { return start_ + size_ - bytes; }

 private:
  std::size_t size_ = sysconf(_SC_PAGESIZE);
  char* start_ = static_cast<char*>(
      mmap(nullptr, 2 * size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

enum class Access : std::uint8_t { Consecutive, Gather, Scatter };

// Copies, or reverses, 21 elements with 32 lanes, right up against unmapped memory.
void check_masked_copy(DType dtype, Access access, DType index) {
  constexpr std::int64_t kCount = 21;
  constexpr int kWidth = 32;
  const GuardedPage source;
  const GuardedPage destination;
  void* in = source.last(kCount * element_size(dtype));
  void* out = destination.last(kCount * element_size(dtype));
  for (std::int64_t i = 0; i < kCount; ++i) store_element(dtype, in, i, sample(dtype, i));

  loop::Builder b("copy", 1);
  const int from = b.add_parameter(Kind::ReadPointer, dtype, "in");
  const int to = b.add_parameter(Kind::WritePointer, dtype, "out");
  const Id count = b.parameter_value(b.add_parameter(Kind::Value, index, "count"));
  const Id zero = b.literal(index, std::int64_t{0});
  const Id lanes = b.ramp(zero, kWidth);
  const Id mask = b.less(lanes, count);
  const Id backwards = b.apply(Opcode::Abs, {b.sub(b.literal(index, kCount - 1), lanes)});
  const Id reversed = b.select(mask, backwards, lanes);
  const Id value = b.load(from, access == Access::Gather ? reversed : zero, kWidth, mask);
  b.store(to, access == Access::Scatter ? reversed : zero, value, mask);
  run(b, {std::bit_cast<std::uint64_t>(in), std::bit_cast<std::uint64_t>(out), kCount});

  for (std::int64_t i = 0; i < kCount; ++i) {
    const Number wanted = sample(dtype, access == Access::Consecutive ? i : kCount - 1 - i);
    ASSERT_TRUE(same(load_element(dtype, out, i), wanted)) << dtype << " " << int(access);
  }
}

TEST_P(Emitter, MaskedLanesTouchNoMemory) {
  for (const DType dtype : kDTypes) {
    for (const Access access : {Access::Consecutive, Access::Gather, Access::Scatter}) {
      check_masked_copy(dtype, access, element_size(dtype) == 2 ? Int64 : Int32);
    }
  }
}

// out[task] = scale * the sum of the odd numbers among task, task + 3... below `end`.
loop::Builder odd_sums(int unroll, std::optional<std::int64_t> fixed_end) {
  loop::Builder b("odd_sums", 1);
  const int out = b.add_parameter(Kind::WritePointer, Float64, "out");
  const Id given_end = b.parameter_value(b.add_parameter(Kind::Value, Int32, "end"));
  const Id scale = b.parameter_value(b.add_parameter(Kind::Value, Float64, "scale"));
  const Id sum = b.variable(int32(b, 0));
  const Id begin = fixed_end ? int32(b, 0) : b.task();
  b.loop(begin, fixed_end ? int32(b, *fixed_end) : given_end, int32(b, 3), unroll, [&](Id i) {
    b.when(b.convert(b.apply(Opcode::And, {i, int32(b, 1)}), Bool),
           [&] { b.assign(sum, b.add(b.read(sum), i)); });
  });
  b.store(out, b.task(), b.mul(b.convert(b.read(sum), Float64), scale), {});
  return b;
}

double odd_sum(int begin, int end) {
  int sum = 0;
  for (int i = begin; i < end; i += 3) sum += i % 2 == 1 ? i : 0;
  return sum;
}

TEST_P(Emitter, RunsLoopsOfAnyLengthHoweverUnrolled) {
  constexpr int kEnd = 25;
  const std::uint64_t half = std::bit_cast<std::uint64_t>(0.5);
  Array out(Float64, 30);
  for (const int unroll : {0, 4, 9}) {
    loop::Builder open = odd_sums(unroll, std::nullopt);
    run(open, {out.address(), kEnd, half}, 30);
    for (int task = 0; task < 30; ++task) EXPECT_EQ(out.real(task), odd_sum(task, kEnd) / 2);
    for (const int end : {0, 22, 25}) {
      loop::Builder fixed = odd_sums(unroll, end);
      run(fixed, {out.address(), 0, half});
      EXPECT_EQ(out.real(0), odd_sum(0, end) / 2);
    }
  }
}

// out[task] = in[task] + amount.
loop::Kernel add_kernel(const std::string& name) {
  loop::Builder b(name, 1);
  const int in = b.add_parameter(Kind::ReadPointer, Int64, "in");
  const int out = b.add_parameter(Kind::WritePointer, Int64, "out");
  const Id amount = b.parameter_value(b.add_parameter(Kind::Value, Int64, "amount"));
  b.store(out, b.task(), b.add(b.load(in, b.task(), 1, {}), amount), {});
  return std::move(b).finish();
}

using Runner = SettingsTest;

TEST_F(Runner, SpreadsManyInstancesOverAnyNumberOfThreads) {
  constexpr int kInstances = 40;
  constexpr std::int64_t kSlot = 32;  // Elements.
  const Array zeros(Int64, kSlot);
  Array out(Int64, kInstances * kSlot);
  const auto tasks = [](int instance) { return 1 + instance % 7; };
  compiler::KernelLaunch into_arena;
  compiler::KernelLaunch out_of_arena;
  compiler::Sizing sizing{.arena_bytes = 8 * kSlot * kInstances};
  for (int i = 0; i < kInstances; ++i) {
    const Operand slot{Operand::Source::Arena, i};
    sizing.offsets.push_back(8 * kSlot * i);
    into_arena.instances.push_back(
        {{{Operand::Source::External, 0}, slot, immediate(i)}, immediate(tasks(i))});
    out_of_arena.instances.push_back(
        {{slot, immediate(out.address() + sizing.offsets.back()), {Operand::Source::External, 1}},
         immediate(tasks(i))});
  }
  const auto runner = compiler::cpu_backend().load({.kernels = {add_kernel("add")},
                                                    .steps = {{into_arena, 1}, {out_of_arena}},
                                                    .externals = {{.is_buffer = true}, {}}});
  for (const std::int64_t threads : {1, 2, 5}) {
    set_num_threads(static_cast<int>(threads));
    runner->run(std::array<compiler::Binding, 2>{{{zeros.address()}, {100ULL * threads}}}, sizing);
    for (std::int64_t i = 0; i < out.size(); ++i) {
      const auto instance = static_cast<int>(i / kSlot);
      ASSERT_EQ(out.real(i), i % kSlot < tasks(instance) ? instance + 100 * threads : 0) << i;
    }
  }
}

TEST_F(Runner, CompilesAKernelOnceAmongManyThreads) {
  const std::int64_t before = compiler::cpu_backend().kernels_compiled();
  const Array zeros(Int64, 3);
  std::vector<Array> outs(4, zeros);
  {
    std::vector<std::jthread> threads;
    threads.reserve(outs.size());
    for (Array& out : outs) {
      threads.emplace_back([&] {
        compiler::cpu_backend()
            .load(plan_of(add_kernel("contended"), {zeros.address(), out.address(), 7}, 3))
            ->run({}, {});
      });
    }
  }
  EXPECT_EQ(compiler::cpu_backend().kernels_compiled(), before + 1);
  for (const Array& out : outs) EXPECT_EQ(out.real(2), 7);
}

TEST_F(Runner, ThrowsOnAMalformedKernelAndCarriesOn) {
  loop::Builder b("gpu_only", 1);
  b.barrier();
  EXPECT_THROW(
      compiler::cpu_backend().load({.kernels = {add_kernel("add"), std::move(b).finish()}}),
      InternalError);
  EXPECT_NO_THROW(compiler::cpu_backend().load({.kernels = {add_kernel("after_failure")}}));
}

TEST_F(Runner, DumpsLlvmIr) {
  const std::filesystem::path folder =
      format_text("{}weft-dump-{}", ::testing::TempDir(), getpid());
  set_dump_directory(folder);
  const loop::Kernel kernel = add_kernel("dumped");
  compiler::cpu_backend().load({.kernels = {kernel}});
  EXPECT_TRUE(exists(folder / ("dumped_" + to_string(hash_of(kernel)) + ".ll")));
  remove_all(folder);
}

TEST_F(Runner, FollowsTheTargetSetting) {
  set_cpu_target("x86-64");
  EXPECT_EQ(compiler::cpu_backend().target().vector_bytes, 16);
  EXPECT_THROW(set_cpu_target("pentium"), Error);
}

}  // namespace
}  // namespace weft::testing
