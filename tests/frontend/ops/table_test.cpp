// Drives every row's variants: on the interpreter, and against it on the CPU and on CUDA.
#include "tests/frontend/ops/table.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

#include <set>

#include "tests/frontend/ops/conditioning.h"
#include "tests/frontend/ops/support.h"
#include "tests/sim/sim.h"
#include "tracer/ops/common/op_table.h"

namespace weft::test {

namespace {

std::vector<const Row*> rows_of(const std::string& topic) {
  std::vector<const Row*> rows;
  for (const Row& row : all_rows()) {
    if (row.topic == topic) rows.push_back(&row);
  }
  return rows;
}

}  // namespace

std::vector<const Row*> Table::rows() {
  std::vector<const Row*> chosen = rows_of(GetParam());
  if (const char* pattern = std::getenv("WEFT_TEST_OPS")) {
    std::erase_if(chosen, [matcher = ::testing::MatchesRegex(pattern)](const Row* row) {
      return !::testing::Value(row->op, matcher);
    });
  }
  return chosen;
}

bool wants_every_variant() { return std::getenv("WEFT_TEST_ALL_VARIANTS") != nullptr; }

bool cuda_is_simulated() {
#if WEFT_WITH_CUDA
  return sim::simulated();
#else
  return false;
#endif
}

std::vector<const Row*> leading(std::vector<const Row*> rows) {
  if (wants_every_variant()) return rows;
  std::set<std::string> met;
  std::erase_if(rows, [&](const Row* row) {
    return row->refusal || (!met.insert(row->op).second && row->expected.empty());
  });
  return rows;
}

void checking(const Variant& variant, const std::function<void()>& check) {
  SCOPED_TRACE(variant.name());
  EXPECT_NO_THROW(check());
}

void in_few_programs(std::size_t count, const std::function<void(std::size_t)>& record) {
  constexpr std::size_t kPerProgram = 48;
  for (std::size_t first = 0; first < count; first += kPerProgram) {
    jit([&] {
      for (std::size_t i = first; i < std::min(count, first + kPerProgram); ++i) record(i);
    })();
  }
}

namespace {

// A few units in the last place.
double tolerance(DType dtype) {
  switch (dtype) {
    case DType::Float64: return 1e-14;
    case DType::Float32: return 1e-6;
    case DType::Float16: return 0x1p-9;
    case DType::BFloat16: return 0x1p-6;
    default: return 0;
  }
}

bool is_as_written(const Variant& variant) {
  const DType dtype = variant.row->dtype;
  return dtype == DType::Float64 ? variant.is_among("half float32 float64")
                                 : variant.kind == to_string(dtype);
}

void expect_written_results(const Variant& variant, const Tensors& results) {
  const Row& row = *variant.row;
  if (!is_as_written(variant)) return;
  ASSERT_LE(row.expected.size(), results.size());
  for (std::size_t i = 0; i < row.expected.size(); ++i) {
    const Data& expected = row.expected[i];
    EXPECT_EQ(to_string(results[i].dtype()),
              expected.dtype == DType::Float64 ? variant.kind : to_string(expected.dtype));
    EXPECT_EQ(results[i].shape(), expected.shape);
    EXPECT_TRUE(has_values(results[i], expected.values, tolerance(results[i].dtype())));
  }
  EXPECT_EQ(std::ranges::any_of(results, &Tensor::requires_grad),
            std::ranges::any_of(results, &Tensor::is_floating_point) &&
                std::ranges::any_of(variant.inputs, &Input::requires_grad) && !row.is_constant)
      << "whether a result requires a gradient; see constant()";
}

void expect_refusal(const Row& row, const Outcome& outcome) {
  EXPECT_THAT(outcome.refusal, ::testing::Optional(::testing::HasSubstr(*row.refusal)));
}

// `slack` multiplies the tolerance of float32 and float64.
void expect_same(const Tensors& actual, const Tensors& expected, double slack, const char* what) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    ASSERT_EQ(actual[i].defined(), expected[i].defined()) << what << i;
    if (!expected[i].defined()) continue;
    const DType dtype = expected[i].dtype();
    EXPECT_EQ(actual[i].dtype(), dtype) << what << i;
    EXPECT_EQ(actual[i].shape(), expected[i].shape()) << what << i;
    EXPECT_TRUE(has_values(actual[i], expected[i].to_vector<double>(),
                           tolerance(dtype) * (is_half(dtype) ? 1 : slack)))
        << what << i;
  }
}

// A variant that the interpreter accepts, with what it gives.
struct Solved {
  Variant variant;
  Outcome outcome;
};

void expect_solution(const Solved& solved, const Outcome& actual) {
  // A sum of many terms may cancel, and its order is the back end's choice.
  const double slack = solved.variant.kind == "odd" ? 100 : 10;
  ASSERT_EQ(actual.refusal, std::nullopt);
  if (solved.variant.is_hard() && !leaves_out(*solved.variant.row, "conditioning")) {
    EXPECT_TRUE(is_near_float64(solved.variant, actual));
    return;
  }
  expect_written_results(solved.variant, actual.results);
  expect_same(actual.results, solved.outcome.results, slack, "result ");
  expect_same(actual.gradients, solved.outcome.gradients, slack, "gradient ");
}

// Compiling every variant takes too long for each run. So each row comes as written, and one row of
// the table in `period` in one more variant, of the kind that has been met least.
std::vector<Solved> choose(const std::vector<const Row*>& rows, std::ptrdiff_t period) {
  const Interpreting interpreting;
  std::vector<Solved> chosen;
  const auto add = [&](const Variant& variant) {
    Outcome outcome = attempt(variant);
    if (outcome.refusal) return false;
    chosen.push_back({variant, std::move(outcome)});
    return true;
  };
  std::map<std::string, int> met;
  for (const Row* row : rows) {
    std::vector<Variant> variants = variants_of(*row);
    if (wants_every_variant()) {
      std::ranges::for_each(variants, add);
      continue;
    }
    const std::ptrdiff_t number = row - all_rows().data();
    if (variants.empty() || !add(variants[0]) || number % period != 0) continue;
    variants.erase(variants.begin());
    if (variants.empty()) continue;
    // So that small topics do not all begin with the same kinds.
    std::ranges::rotate(variants, variants.begin() + number / period % std::ssize(variants));
    std::ranges::stable_sort(variants, {}, [&](const Variant& other) { return met[other.kind]; });
    const auto added = std::ranges::find_if(variants, add);
    if (added != variants.end()) ++met[added->kind];
  }
  return chosen;
}

// A kernel for the simulated device costs ten times one for the CPU.
std::vector<Solved> choose_to_simulate(const std::vector<const Row*>& rows) {
  return choose(leading(rows), 3);
}

void expect_jitted(const std::vector<Solved>& chosen, Device device) {
  std::vector<Tensors> inputs;
  inputs.reserve(chosen.size());
  for (const Solved& solved : chosen) inputs.push_back(make_tensors(solved.variant, device));
  std::vector<Outcome> outcomes(chosen.size());
  in_few_programs(chosen.size(), [&](std::size_t i) {
    checking(chosen[i].variant, [&] { outcomes[i] = evaluate(*chosen[i].variant.row, inputs[i]); });
  });
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    checking(chosen[i].variant, [&] { expect_solution(chosen[i], outcomes[i]); });
  }
}

void expect_refusals(const std::vector<const Row*>& rows, Device device) {
  for (const Row* row : rows) {
    if (!row->refusal) continue;
    const Variant variant = variants_of(*row).at(0);
    checking(variant, [&] { expect_refusal(*row, attempt(variant, device)); });
  }
}

bool has_row(const std::string& op) {
  return std::ranges::any_of(all_rows(),
                             [&](const Row& row) { return row.op == op && !row.refusal; });
}

TEST(OpTable, EveryOpHasASampleAndAUniqueName) {
  for (const ir::Op& op : ir::all_ops()) {
    EXPECT_TRUE(has_row(op.op_type_name)) << op.op_type_name;
    EXPECT_EQ(&ir::find_op(op.op_type_name), &op) << op.op_type_name;
  }
}

TEST(OpTable, EveryPrimitiveHasASample) {
  for (int i = 0; i <= static_cast<int>(ir::Primitive::Check); ++i) {
    if (ir::is_collective(static_cast<ir::Primitive>(i))) continue;  // The dist suite has those.
    if (static_cast<ir::Primitive>(i) == ir::Primitive::Custom)
      continue;  // And kernel_test.cpp this.
    const std::string& name = ir::primitive_op(static_cast<ir::Primitive>(i)).op_type_name;
    EXPECT_TRUE(has_row(name)) << name;
  }
}

TEST(OpTable, EveryRowHasAnAnswerToBeHeldTo) {
  for (const Row& row : all_rows()) {
    EXPECT_TRUE(!row.python.empty() || !row.expected.empty() || row.refusal)
        << as_written(row, row.dtype).name();
  }
}

TEST_P(Table, Interpreted) {
  const Interpreting interpreting;
  expect_refusals(rows(), Device::cpu());
  for (const Row* row : rows()) {
    if (row->refusal) continue;
    for (const Variant& variant : variants_of(*row)) {
      if (variant.is_hard()) continue;  // HardInputs runs those.
      checking(variant, [&] {
        const Outcome outcome = attempt(variant);
        if (!is_as_written(variant)) return;
        ASSERT_EQ(outcome.refusal, std::nullopt);
        expect_written_results(variant, outcome.results);
      });
    }
  }
}

TEST_P(Table, Eager) {
  expect_refusals(rows(), Device::cpu());
  for (const Solved& solved : choose(leading(rows()), 4)) {
    checking(solved.variant, [&] { expect_solution(solved, attempt(solved.variant)); });
  }
}

TEST_P(Table, Jitted) { expect_jitted(choose(rows(), 1), Device::cpu()); }

TEST_P(Table, OnCuda) {
  if (cuda_device_count() == 0) GTEST_SKIP() << "built without CUDA";
  const Tf32Policy policy = tf32_policy();
  set_tf32_policy({.convolution = false, .matmul = false});
  expect_refusals(rows(), Device::cuda());
  expect_jitted(cuda_is_simulated() ? choose_to_simulate(rows()) : choose(rows(), 1),
                Device::cuda());
  set_tf32_policy(policy);
}

std::set<std::string> topics() {
  std::set<std::string> all;
  for (const Row& row : all_rows()) all.insert(row.topic);
  return all;
}

TEST(OpTable, TheSimulatedDeviceMeetsEveryKindOfVariant) {
  std::set<std::string> unmet;
  for (const Row& row : all_rows()) {
    for (const Variant& variant : variants_of(row)) unmet.insert(variant.kind);
  }
  for (const std::string& topic : topics()) {
    for (const Solved& solved : choose_to_simulate(rows_of(topic)))
      unmet.erase(solved.variant.kind);
  }
  EXPECT_THAT(unmet, ::testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(, Table, ::testing::ValuesIn(topics()),
                         [](const auto& topic) { return topic.param; });

}  // namespace
}  // namespace weft::test
