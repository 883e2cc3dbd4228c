// scan on lists of tensors: the body is captured once, and becomes a loop.
#include <weft/autograd.h>
#include <weft/scan.h>

#include <array>
#include <utility>

#include "autograd/looping.h"
#include "frontend/tensor/checks.h"
#include "frontend/tensor/random_state.h"
#include "frontend/tensor/tensor_impl.h"
#include "frontend/transforms/linearization.h"
#include "runtime/base/hash.h"
#include "tracer/ir/loop.h"

namespace weft::detail {
namespace {

using autograd::Variable;

// Gives each draw of a body a seed that no other number in it will equal, by which the loop knows
// it. A loop within the body passes that on as it is.
class StepDraws final : public DrawScope {
 public:
  StepDraws() : is_outermost_(depth++ == 0) {}
  ~StepDraws() override { --depth; }
  StepDraws(const StepDraws&) = delete;
  StepDraws& operator=(const StepDraws&) = delete;

  dispatch::RandomDraw draw(std::int64_t count) override {
    dispatch::RandomDraw draw = draw_outside(count);
    if (is_outermost_) {
      const std::array words = {draw.seed.to<std::int64_t>(), draw.offset.to<std::int64_t>()};
      draw.seed = static_cast<std::int64_t>(hash_bytes(words.data(), sizeof(words)).low);
    }
    seeds.emplace_back(draw.seed.to<std::int64_t>());
    return draw;
  }

  std::vector<Number> seeds;

 private:
  static inline thread_local int depth = 0;
  bool is_outermost_;
};

class Scan {
 public:
  Scan(const Tensors& inputs, std::size_t carries, const ScanLoopOptions& options)
      : inputs_(inputs), carries_(carries), reverse_(options.reverse), steps_(options.length) {
    if (steps_) check_at_least("scan", "length", *steps_, 0);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].defined()) fail("scan: {} is an undefined tensor", name_of(i));
      if (i == 0) device_ = inputs[0].device();
      if (inputs[i].device() != device_) {
        fail("scan: {} is on {}, but {} is on {}", name_of(0), device_, name_of(i),
             inputs[i].device());
      }
      const ir::TensorType type = impl_of(inputs[i], "scan").type();
      parameters_.push_back(i < carries ? type : slice_type(i, type));
    }
    if (!steps_) fail("scan: xs has no tensor, so the option length must give the number of steps");
  }

  // Needs an open scope.
  Tensors run(const TensorFunction& body) {
    std::vector<Variable> arguments;
    for (const Tensor& input : inputs_) arguments.push_back(read(input, "scan"));
    std::vector<Number> seeds;
    autograd::CapturedFunction captured = capture(body, seeds);
    forget_unwatched_history(captured);
    if (captured.graph.outputs().empty()) return Tensors(is_defined_.size());
    ShortVector<Variable> results = autograd::apply_looped(
        std::move(captured), {*steps_, reverse_, carries_, seeds}, arguments, device_);
    Tensors tensors;
    auto next = results.begin();
    for (const bool defined : is_defined_) {
      tensors.push_back(defined ? make_tensor(std::move(*next++)) : Tensor());
    }
    return tensors;
  }

 private:
  std::string name_of(std::size_t i) const {
    return i < carries_ ? format_text("tensor {} of the carry", i)
                        : format_text("tensor {} of xs", i - carries_);
  }

  ir::TensorType slice_type(std::size_t i, const ir::TensorType& type) {
    if (type.shape.empty()) fail("scan: {} has no dimension to take slices along", name_of(i));
    if (type.shape[0] != steps_.value_or(type.shape[0])) {
      fail("scan: {} is {}, but there are {} steps", name_of(i), type, *steps_);
    }
    steps_ = type.shape[0];
    return ir::unstacked(type).pinned();
  }

  autograd::CapturedFunction capture(const TensorFunction& body, std::vector<Number>& seeds) {
    StepDraws draws;
    // It reads the result of every op, and here there are none to read.
    const autograd::DetectAnomalyGuard no_anomalies(false);
    autograd::CapturedFunction captured = autograd::Capture::run(
        parameters_, device_, [&](const std::vector<Variable>& placeholders) {
          Tensors arguments;
          for (const Variable& placeholder : placeholders)
            arguments.push_back(make_tensor(placeholder));
          const Tensors results = body(arguments);
          for (std::size_t i = carries_; i < arguments.size(); ++i) {
            if (impl_of(arguments[i], "scan").cell->value != placeholders[i].value) {
              fail("scan: the body changes {} in place; clone() it first", name_of(i));
            }
          }
          return read_results(results);
        });
    seeds = std::move(draws.seeds);
    return captured;
  }

  std::vector<Variable> read_results(const Tensors& results) {
    std::vector<Variable> variables;
    for (std::size_t i = 0; i < results.size(); ++i) {
      is_defined_.push_back(results[i].defined());
      if (results[i].defined()) variables.push_back(read(results[i], "scan"));
      if (i < carries_ && (!results[i].defined() || variables[i].value->type() != parameters_[i])) {
        fail("scan: {} is {}, but the body makes it {}", name_of(i), parameters_[i],
             results[i].defined() ? to_string(variables[i].value->type()) : "undefined");
      }
    }
    return variables;
  }

  const Tensors& inputs_;
  std::size_t carries_;
  bool reverse_;
  std::optional<std::int64_t> steps_;
  Device device_;
  std::vector<ir::TensorType> parameters_;
  std::vector<bool> is_defined_;  // Of each result.
};

}  // namespace

void check_carry_count(std::size_t given, std::size_t taken) {
  if (given != taken)
    fail("scan: the carry has {} tensors, but the body gives it {}", taken, given);
}

Tensors flat_scan(const TensorFunction& body, const Tensors& inputs, std::size_t carries,
                  const ScanLoopOptions& options) {
  Scan scan(inputs, carries, options);
  Tensors results;
  current_trace().batch([&] { results = scan.run(body); });
  return results;
}

}  // namespace weft::detail
