// No op on a large input leaves most of a GPU idle. Programs are planned here, and never run.
#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "jit/stored_program.h"
#include "runtime/base/check.h"
#include "tests/jit/cuda/scoped_executor.h"
#include "tests/jit/cuda/serial_steps.h"
#include "tests/jit/cuda/training.h"

namespace weft::test {
namespace {

// A step of a thread's loop waits for memory, which takes about half a microsecond. So this many
// take longer than a pass over the largest input here.
constexpr std::int64_t kLongLoop = 1024;
// So few blocks leave three quarters of an H100 idle, which matters once they outlast a launch.
constexpr std::int64_t kHandfulOfBlocks = 32;
constexpr std::int64_t kShortLoop = 64;
constexpr std::size_t kManyLaunches = 32;

// While one lives, each program for the GPU is planned and inspected, and running it does nothing.
class Inspector final : compiler::Backend {
 public:
  // A sentence each.
  std::vector<std::string> faults;
  int programs = 0;

 private:
  struct Idle final : compiler::Runner {
    void run(std::span<const compiler::Binding> /*bindings*/, const compiler::Sizing& /*sizing*/,
             const compiler::StepWrapper* /*wrapper*/) override {}
  };

  compiler::Target target() const override { return real_.target(); }
  kernels::Planner& planner() override { return real_.planner(); }
  std::int64_t kernels_compiled() const override { return 0; }

  std::unique_ptr<compiler::Runner> load(compiler::Plan plan) override {
    ++programs;
    if (plan.steps.size() > kManyLaunches) {
      faults.push_back(format_text("a program has {} launches", plan.steps.size()));
    }
    for (const compiler::Step& step : plan.steps) {
      if (const auto* launch = std::get_if<compiler::KernelLaunch>(&step.launch)) {
        inspect(plan.kernels.at(launch->kernel), *launch);
      }
    }
    return std::make_unique<Idle>();
  }

  void inspect(const loop::Kernel& kernel, const compiler::KernelLaunch& launch) {
    std::int64_t blocks = 0;
    std::int64_t steps = 0;
    for (const compiler::KernelLaunch::Instance& instance : launch.instances) {
      blocks += instance.tasks.value;
      steps = std::max(steps, serial_steps(kernel, instance.arguments));
    }
    if (steps > (blocks <= kHandfulOfBlocks ? kShortLoop : kLongLoop)) {
      faults.push_back(
          format_text("{} has {} blocks, whose threads loop {} times", kernel.name, blocks, steps));
    }
  }

  compiler::Backend& real_ = compiler::cuda_backend(gpu());
  ScopedTuning untuned_{false};
  ScopedExecutor executor_{[this](const ir::Graph& graph, const ir::Signature& signature) {
    return signature.device.is_cpu() ? ScopedExecutor::compile_as_usual(graph, signature)
                                     : compiler::find_or_compile(graph, signature, *this);
  }};
};

constexpr std::int64_t kLong = 4 << 20;
constexpr std::int64_t kVocabulary = 50'257;

Tensor reals(const Shape& shape) { return ones(shape, {.device = gpu()}); }
Tensor indices(const Shape& shape) {
  return zeros(shape, {.dtype = DType::Int64, .device = gpu()});
}

struct Case {
  std::string name;
  // The op, of an input of `shape`.
  std::function<Tensor(const Tensor&)> op;
  Shape shape;
  bool differentiated = false;
};

void PrintTo(const Case& sample, std::ostream* out) { *out << sample.name; }

#define OP(expression) [](const Tensor& x) -> Tensor { return expression; }

std::vector<Case> cases() {
  const Shape vector = {kLong};
  const Shape logits = {8, kVocabulary};
  const Shape tall = {kLong / 4, 4};
  const Shape square = {2048, 2048};
  const Shape images = {32, 64, 56, 56};
  return {
      {"elementwise", OP(gelu(x)), vector},
      {"transpose", OP(x.t().clone() + x), square},
      {"sum_of_a_vector", OP(x.sum()), vector},
      {"sum_of_few_rows", OP(x.sum({1})), logits},
      {"sum_of_few_columns", OP(x.sum({0})), tall},
      {"sum_of_short_rows", OP(x.sum({1})), tall},
      {"variance", OP(x.var()), vector},
      {"argmax", OP(x.argmax({1})), logits},
      {"logsumexp", OP(x.logsumexp()), vector},
      {"softmax_of_a_vector", OP(softmax(x, 0)), vector},
      {"softmax_of_few_rows", OP(softmax(x, 1)), logits, true},
      {"softmax_of_few_columns", OP(softmax(x, 0)), tall},
      {"cross_entropy", OP(cross_entropy(x, indices({x.size(0)}))), {1024, kVocabulary}, true},
      {"layer_norm", OP(layer_norm(x, x.size(1), x[0], x[1])), {8192, 768}, true},
      {"batch_norm", OP(batch_norm(x, {}, {}, {}, {}, {.training = true})), images, true},
      {"max_pool", OP(max_pool_2d(x, {.kernel_size = 3, .stride = 2})), images, true},
      {"embedding", OP(embedding(indices({8, 1024}), x)), {kVocabulary, 768}},
      {"index_select", OP(x.index_select(0, indices({kLong}))), vector},
      {"cumsum_of_a_vector", OP(x.cumsum(0)), vector},
      {"cumsum_of_few_rows", OP(x.cumsum(1)), logits},
      {"cumsum_of_columns", OP(x.cumsum(0)), square},
      {"cumprod_of_a_vector", OP(x.cumprod(0)), vector},
      {"scatter", OP(x.scatter(0, indices({kLong}), x)), vector},
      {"scatter_add", OP(reals({1000}).scatter_add(0, indices({kLong}), x)), vector},
      {"index_add", OP(reals({1000, 64}).index_add(0, indices({x.size(0)}), x)), {65'536, 64}},
      {"embedding_gradient", OP(embedding(indices({8, 1024}), x)), {kVocabulary, 768}, true},
      {"sort", OP(x.sort().values), vector},
      {"topk", OP(x.topk(50).values), logits},
      {"median", OP(x.median(1).values), logits},
      {"cummax", OP(x.cummax(0).values), vector},
      {"masked_scatter", OP(x.masked_scatter(x > 0, x)), vector},
  };
}

class LargeInput : public testing::TestWithParam<Case> {};

TEST_P(LargeInput, KeepsTheGpuBusy) {
  WEFT_SIMULATED_ONLY();
  const Case& sample = GetParam();
  const auto run = [&](const Tensor& x) {
    const Tensor y = sample.op(x);
    if (!sample.differentiated) return std::vector{y};
    return std::vector{y, autograd::grad({y}, {x}, {.grad_outputs = {y.detach()}}).at(0)};
  };
  const sim::DryRun every_check_passes;
  Inspector inspector;
  const Tensor x = reals(sample.shape).requires_grad_(sample.differentiated);
  run(x);
  jit(run)(x);
  reals({}).item<float>();  // Reads the outcomes of the checks while they still pass.
  ASSERT_GE(inspector.programs, 2);
  EXPECT_EQ(inspector.faults, std::vector<std::string>());
}

INSTANTIATE_TEST_SUITE_P(, LargeInput, testing::ValuesIn(cases()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::test
