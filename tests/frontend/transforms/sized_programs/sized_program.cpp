#include "tests/frontend/transforms/sized_programs/sized_program.h"

#include <weft/weft.h>

#include <algorithm>
#include <cmath>
#include <exception>
#include <functional>
#include <iterator>
#include <numeric>
#include <ranges>
#include <utility>

#include "jit/executors.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/memory/reclaimable.h"
#include "tracer/recording/compiled.h"

namespace weft::test {
namespace {

using Tensors = std::vector<Tensor>;
using Gradients = SizedProgram::Gradients;

// The values that no statement takes as its operand.
Tensors results_of(const SizedProgram& program, const Tensors& values) {
  Tensors results;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::span later = std::span(program.statements).subspan(i + 1);
    if (std::ranges::count(later, i, &SizedProgram::Statement::operand) == 0)
      results.push_back(values[i]);
  }
  return results;
}

// Undefined if none of them has a gradient.
Tensor weighted_sum(const Tensors& tensors, CallContext& call) {
  Scope scope(call, 0, {}, {});
  Tensors terms;
  for (const Tensor& x : tensors) {
    if (x.defined() && x.requires_grad()) terms.push_back((x * scope.plain(x.shape())).sum());
  }
  return terms.empty() ? Tensor() : std::accumulate(terms.begin() + 1, terms.end(), terms[0]);
}

// Appends the gradients of a sum of `tensors` to them.
void add_gradients(Tensors& tensors, CallContext& call, bool create_graph) {
  const Tensor loss = weighted_sum(tensors, call);
  if (!loss.defined()) return;
  std::ranges::copy(
      autograd::grad({loss}, call.leaves, {.create_graph = create_graph, .allow_unused = true}),
      std::back_inserter(tensors));
}

void train(Tensors& results, CallContext& call) {
  const Tensor loss = weighted_sum(results, call);
  if (!loss.defined()) return;
  loss.backward();
  const NoGradGuard no_grad;
  for (const Tensor& leaf : call.leaves) {
    if (!results.emplace_back(leaf.grad()).defined()) continue;
    leaf.sub_(leaf.grad().tanh() / 64);
    leaf.set_grad({});
  }
}

Tensors body_of(const SizedProgram& program, CallContext& call) {
  Tensors results = results_of(program, run_statements(program, call));
  if (program.gradients == Gradients::TrainingStep) train(results, call);
  if (program.gradients == Gradients::SecondOrder) {
    add_gradients(results, call, /*create_graph=*/true);
    add_gradients(results, call, /*create_graph=*/false);
  }
  return results;
}

// What the caller sees of one call: its error or its results, and then the kept tensors.
struct Observed {
  struct Values {
    std::optional<Shape> shape;
    std::vector<double> elements;
  };

  std::string error;
  std::vector<Values> tensors;
};

// The calls of a program, in one way of running them.
class Caller {
 public:
  using Body = std::function<Tensors(const SizedProgram&, CallContext&)>;

  // A failed call of `jit` takes back what the body did, so tensors that it keeps are made first.
  Caller(const SizedProgram& program, Device device, const std::vector<KeptKey>& keys)
      : program_(program), options_{program.dtype, device, program.gradients != Gradients::None} {
    for (const KeptKey& key : keys) find_or_make(kept_, key, options_);
  }

  std::vector<KeptKey> keys() const {
    const auto all = std::views::keys(kept_);
    return {all.begin(), all.end()};
  }

  // `shown` are the kept tensors to read; by default, all.
  Observed call(const Body& body, int number, const std::vector<KeptKey>* shown = nullptr) {
    const SizedProgram::Call& chosen = program_.calls[number];
    CallContext context{options_, chosen.sizes, number, chosen.has_bad_index, &kept_};
    manual_seed(number);
    Observed observed;
    Tensors results;
    try {
      results = body(program_, context);
      if (program_.gradients == Gradients::AfterTheCall) add_gradients(results, context, false);
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      observed.error = error.what();
      results.clear();
    }
    const std::vector<KeptKey> read = shown ? *shown : keys();
    for (const KeptKey& key : read) results.push_back(kept_.at(key));
    for (const Tensor& x : results) {
      observed.tensors.push_back(x.defined() ? Observed::Values{x.shape(), x.to_vector<double>()}
                                             : Observed::Values());
    }
    // Whatever was prepared from a weight must follow it.
    if (number == 3) {
      const NoGradGuard no_grad;
      for (const KeptKey& key : read) kept_.at(key).mul_(-0.5);
    }
    return observed;
  }

 private:
  const SizedProgram& program_;
  TensorOptions options_;
  KeptTensors kept_;
};

// The statements are well conditioned and their values near 1, so one bound serves them all: this
// share of a tensor's largest element, or of 1. A wrong size or offset changes far more.
double tolerance_of(DType dtype) { return dtype == DType::Float64 ? 1e-9 : 5e-4; }

void require_alike(const Observed& actual, const Observed& expected, double tolerance) {
  if (actual.error != expected.error)
    fail("the error is '{}', not '{}'", actual.error, expected.error);
  if (actual.tensors.size() != expected.tensors.size()) fail("the number of results differs");
  for (std::size_t i = 0; i < actual.tensors.size(); ++i) {
    const auto& [shape, got] = actual.tensors[i];
    const auto& [wanted_shape, wanted] = expected.tensors[i];
    if (shape != wanted_shape) {
      fail("tensor {} has the shape {}, not {}", i, shape.value_or(Shape{-1}),
           wanted_shape.value_or(Shape{-1}));
    }
    double scale = 1;
    for (const double x : wanted) scale = std::isfinite(x) ? std::max(scale, std::abs(x)) : scale;
    for (std::size_t k = 0; k < got.size(); ++k) {
      if (got[k] == wanted[k] || std::abs(got[k] - wanted[k]) <= tolerance * scale ||
          (std::isnan(got[k]) && std::isnan(wanted[k]))) {
        continue;
      }
      fail("element {} of tensor {}, of shape {}, is {}, not {}", k, i, shape.value_or(Shape()),
           got[k], wanted[k]);
    }
  }
}

// Holds each way of running a program to the interpreter. Throws at the first fault.
class Comparison {
 public:
  Comparison(SizedProgram program, Device device) : program_(std::move(program)), device_(device) {}

  void run(SizedVerdict& verdict) {
    while (!interpret()) continue;
    verdict.calls = static_cast<int>(expected_.size());
    for (const Observed& observed : expected_)
      verdict.failed_calls += observed.error.empty() ? 0 : 1;
    run_jitted(verdict);
    run_eagerly();
  }

  const std::string& stage() const { return stage_; }

 private:
  void enter(const char* way, int number) {
    stage_ = format_text("{}, in call {}", way, number);
    log_debug(stage_);
  }

  // Drops a call that is too much work, and then returns false.
  bool interpret() {
    const Interpreting interpreting;
    Caller caller(program_, device_, {});
    expected_.clear();
    keys_.clear();
    for (int number = 0; number < std::ssize(program_.calls); ++number) {
      enter("interpreted", number);
      clear_reclaimable();
      try {
        expected_.push_back(caller.call(body_of, number));
      } catch (const TooMuchWork&) {
        program_.calls.erase(program_.calls.begin() + number);
        return false;
      }
      keys_.push_back(caller.keys());
    }
    all_keys_ = caller.keys();
    return true;
  }

  void run_jitted(SizedVerdict& verdict) {
    Caller caller(program_, device_, all_keys_);
    const auto function = jit(body_of);
    for (int number = 0; number < std::ssize(expected_); ++number) {
      enter("jitted", number);
      const bool is_routine = program_.calls[number].is_routine && expected_[number].error.empty();
      if (program_.freezes && is_routine) function.freeze();
      const Observed observed = caller.call(function, number, &keys_[number]);
      const bool refused =
          program_.freezes && observed.error.starts_with("jit: the function is frozen");
      const std::int64_t before = std::exchange(verdict.programs, function.stats().programs);
      if (is_routine) {
        ++verdict.routine_calls;
        if (refused || verdict.programs > before) {
          ++verdict.routine_misses;
          log_info(format_text("a routine call, {}, missed: {}", number, to_string(program_)));
        }
      }
      // The later calls would lack this one's writes.
      if (refused) return;
      require_alike(observed, expected_[number], tolerance_of(program_.dtype));
    }
  }

  void run_eagerly() {
    Caller caller(program_, device_, all_keys_);
    std::vector<Observed> first;
    for (int number = 0; number < std::ssize(expected_); ++number) {
      enter("eager", number);
      first.push_back(caller.call(body_of, number, &keys_[number]));
      require_alike(first.back(), expected_[number], tolerance_of(program_.dtype));
    }
    if (!program_.compares_bits) return;
    Caller afresh(program_, device_, all_keys_);
    for (int number = 0; number < std::ssize(expected_); ++number) {
      enter("eager with empty caches, against eager", number);
      clear_reclaimable();
      require_alike(afresh.call(body_of, number, &keys_[number]), first[number], 0);
    }
  }

  SizedProgram program_;
  Device device_;
  std::string stage_;
  // By call: what it should give, and the kept tensors that exist after it.
  std::vector<Observed> expected_;
  std::vector<std::vector<KeptKey>> keys_;
  std::vector<KeptKey> all_keys_;
};

}  // namespace

Interpreting::Interpreting() { trace::install_executor(compiler::interpreting_executor()); }
Interpreting::~Interpreting() { trace::install_executor(compiler::compiling_executor()); }

Tensors run_statements(const SizedProgram& program, CallContext& call) {
  Tensors values;
  for (const auto& [operation, seed, operand, other] : program.statements) {
    const Tensor x = values.empty() ? Tensor() : values[operand];
    Scope scope(call, seed, x, values.empty() ? Tensor() : values[other]);
    const Tensor y = operation ? operation->run(scope, x) : x;
    Scope::afford(y.numel());
    values.push_back(y.dim() == 0 ? y.unsqueeze(0) : y);
  }
  return values;
}

SizedVerdict check_sized_program(const SizedProgram& program, Device device) {
  SizedVerdict verdict;
  Comparison comparison(program, device);
  try {
    comparison.run(verdict);
  } catch (const std::exception& error) {
    verdict.fault = format_text("{}: {}", comparison.stage(), error.what());
  }
  return verdict;
}

SizedProgram shrink(SizedProgram program, Device device) {
  bool smaller = true;
  const auto attempt = [&](const auto& change) {
    SizedProgram candidate = program;
    change(candidate);
    if (check_sized_program(candidate, device).fault.empty()) return;
    program = std::move(candidate);
    smaller = true;
  };
  while (std::exchange(smaller, false)) {
    if (program.gradients != Gradients::None)
      attempt([](SizedProgram& p) { p.gradients = Gradients::None; });
    if (program.freezes) attempt([](SizedProgram& p) { p.freezes = false; });
    for (auto i = std::ssize(program.calls) - 1; i >= 0; --i) {
      attempt([&](SizedProgram& p) { p.calls.erase(p.calls.begin() + i); });
    }
    for (std::size_t i = program.statements.size() - 1; i > 0; --i) {
      if (program.statements[i].operation)
        attempt([&](SizedProgram& p) { p.statements[i].operation = nullptr; });
    }
  }
  return program;
}

}  // namespace weft::test
