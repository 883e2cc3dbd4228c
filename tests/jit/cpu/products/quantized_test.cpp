// The products with quantised weights, against plain loops in float64.
#include <random>

#include "jit/cpu/products/choice.h"
#include "tests/jit/cpu/products/cases.h"

namespace weft::testing {
namespace {

struct QuantizedSizes {
  int64_t rows;
  int64_t out_features;
  int64_t in_features;
  int64_t group_size;
};

kernels::QuantizedProblem quantized_problem(const QuantizedSizes& sizes, int64_t bits,
                                            bool transposed, DType dtype, DType result) {
  const auto [rows, n, k, group] = sizes;
  const Shape codes{divide_up(n, 16), divide_up(k, group), group * bits / 32, 16};
  return kernels::QuantizedProblem(
      {.operands = {{dtype, {rows, transposed ? n : k}}, {DType::Int32, codes}},
       .results = {{result, {rows, transposed ? k : n}}},
       .attributes = {bits, transposed}});
}

// Lets a quantised call be run as the other products are. Its `b` is the codes.
class WithScales final : public ProductCall {
 public:
  WithScales(kernels::CallRef call, const Array& scales)
      : call_(std::move(call)), scales_(scales) {}

  std::string name() const override { return call_->name(); }
  std::size_t workspace_bytes() const override { return call_->workspace_bytes(); }
  kernels::BlockSupport block_support() const override { return call_->block_support(); }
  void run(const kernels::ProductOperands& operands) const override {
    const std::array<const void*, 3> inputs = {operands.a, operands.b, scales_.data()};
    call_->run({.operands = inputs,
                .results = {&operands.out, 1},
                .workspace = operands.workspace,
                .blocks = operands.blocks});
  }

 private:
  kernels::CallRef call_;
  Fenced scales_;
};

class QuantizedProducts : public ProductTest {
 protected:
  static void check_quantized(const kernels::QuantizedProblem& p) {
    SCOPED_TRACE(format_text("{} rows of {} by [{}, {}] in {} bits, transposed: {}", p.rows,
                             p.dtype, p.out_features, p.in_features, p.bits, p.transposed));
    std::mt19937 random(p.rows);
    std::uniform_real_distribution real(-1.0, 1.0);
    Array input(p.dtype, p.rows * p.depth());
    Array scales(DType::BFloat16, p.tiles * p.groups * 16);
    for (Array* array : {&input, &scales}) {
      for (int64_t i = 0; i < array->size(); ++i) array->set(i, real(random));
    }
    std::vector<double> x(input.size());
    for (int64_t i = 0; i < input.size(); ++i) x[i] = input.real(i);

    Case test{p.result_dtype, input, Array(DType::Int32, scales.size() * p.words),
              std::vector<double>(p.rows * p.columns())};
    auto* words = static_cast<std::uint32_t*>(test.b.data());
    for (int64_t n = 0; n < p.out_features; ++n) {
      for (int64_t k = 0; k < p.in_features; ++k) {
        const std::uint32_t field = random() % (1U << p.bits);
        const double code = field >> (p.bits - 1) != 0 ? field - std::exp2(p.bits) : field;
        const int64_t group = n / 16 * p.groups + k / p.group_size();
        words[(group * p.words + k % p.group_size() / p.codes_in_word()) * 16 + n % 16] |=
            field << (k % p.codes_in_word() * p.bits);
        const double weight =
            (p.bits == 8 ? code : code * (std::abs(code) + 8)) * scales.real(group * 16 + n % 16);
        const auto [term, column] = p.transposed ? std::pair(n, k) : std::pair(k, n);
        for (int64_t row = 0; row < p.rows; ++row)
          test.wanted[row * p.columns() + column] += x[row * p.depth() + term] * weight;
      }
    }
    // Weights may be rounded to bfloat16, whatever the result's type.
    const double bound = tolerance(p.dtype == DType::BFloat16 ? p.dtype : p.result_dtype);
    for (const int threads : {1, 3}) {
      set_num_threads(threads);
      const WithScales call(cpu::plan_quantized(p, cache()), scales);
      const Array result = run(call, test);
      EXPECT_LE(relative_error(result, test.wanted), bound) << call.name();
      expect_same_bits(call, test, result);
    }
  }
};
WEFT_ON_EACH_TARGET(QuantizedProducts);

TEST_P(QuantizedProducts, MultiplyAnySizesInBothDirections) {
  // Tiny; one row, with threads and an epilogue; a few rows; more than one kernel takes; several
  // blocks each way; so deep that threads split the sums; groups that blocks cut.
  for (const QuantizedSizes& sizes : std::vector<QuantizedSizes>{{1, 3, 5, 16},
                                                                 {1, 1040, 500, 32},
                                                                 {3, 37, 101, 48},
                                                                 {9, 80, 67, 32},
                                                                 {109, 147, 275, 32},
                                                                 {19, 16, 6001, 128},
                                                                 {19, 1201, 33, 48}}) {
    for (const int bits : {8, 4}) {
      for (const bool transposed : {false, true})
        check_quantized(quantized_problem(sizes, bits, transposed, DType::Float32, DType::Float32));
    }
  }
}

TEST_P(QuantizedProducts, MultiplyEveryFloatingPointType) {
  using enum DType;
  for (const auto& [dtype, result] : {std::pair(BFloat16, BFloat16), std::pair(BFloat16, Float32),
                                      std::pair(Float16, Float16), std::pair(Float64, Float64)}) {
    for (const QuantizedSizes& sizes :
         {QuantizedSizes{1, 80, 101, 32}, {11, 20, 7, 16}, {19, 83, 275, 48}}) {
      for (const int bits : {8, 4}) {
        for (const bool transposed : {false, true})
          check_quantized(quantized_problem(sizes, bits, transposed, dtype, result));
      }
    }
  }
}

TEST_P(QuantizedProducts, CompileNothingLateWhereRowsVary) {
  expect_no_late_routines(cache(), [](test::Dice& dice) {
    auto problem = quantized_problem({dice.between(1, 40), 80, 100, 32}, 4, /*transposed=*/false,
                                     DType::Float32, DType::Float32);
    problem.sizes_vary = true;
    return cpu::plan_quantized(problem, cache());
  });
}

}  // namespace
}  // namespace weft::testing
