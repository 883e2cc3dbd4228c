#include "autograd/derivation.h"

#include <algorithm>
#include <utility>

#include "autograd/reverse_sweep.h"
#include "autograd/rules.h"
#include "tracer/ir/expand.h"

namespace weft::autograd {

using namespace ir;

namespace {

bool has_rule(const Op& op) {
  return has_composite_rule(op) || is_transposed_late(op) || op.claimable;
}

std::size_t position_in(const std::vector<ValueId>& values, ValueId value) {
  return static_cast<std::size_t>(std::ranges::find(values, value) - values.begin());
}

}  // namespace

Derivation::Derivation(const Op& op, const Attributes& attributes, std::span<const Type> inputs,
                       std::span<const bool> needs_gradient)
    : graph_(with_loop_residuals(expand_composites(graph_of_call(op, inputs, attributes), has_rule),
                                 needs_gradient)),
      active_(find_active_values(graph_, needs_gradient)),
      outputs_(graph_.outputs()) {
  choose_saved_values();
}

// Sweeps with a gradient on every output, and saves what the rules ask for. A new residual is an
// output that can have a gradient too, so this repeats until there is none.
void Derivation::choose_saved_values() {
  for (std::size_t swept = 0; swept != outputs_.size();) {
    swept = outputs_.size();
    ReverseSweep sweep(graph_, active_);
    for (const ValueId output : outputs_) {
      if (active_[output]) sweep.take_gradient(output);
    }
    sweep.run();

    saved_.clear();
    for (const ValueId value : sweep.taken()) {
      if (graph_.producer(value) == nullptr) {
        saved_.push_back({Saved::Kind::Input, position_in(graph_.inputs(), value)});
        continue;
      }
      saved_.push_back({Saved::Kind::Output, position_in(outputs_, value)});
      if (saved_.back().index == outputs_.size()) outputs_.push_back(value);
    }
  }
}

Graph Derivation::forward() const {
  Graph extended = graph_;
  for (const ValueId value : std::span(outputs_).subspan(result_count()))
    extended.add_output(value);
  return extended;
}

std::vector<bool> Derivation::differentiable() const {
  std::vector<bool> flags;
  for (const ValueId output : outputs_) flags.push_back(active_[output]);
  return flags;
}

Derivation::BackwardGraph Derivation::backward(const std::vector<bool>& has_gradient) const {
  WEFT_ASSERT(has_gradient.size() == outputs_.size());
  ReverseSweep sweep(graph_, active_);
  for (const auto [kind, index] : saved_) {
    sweep.take_value(kind == Saved::Kind::Input ? graph_.inputs()[index] : outputs_[index]);
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (has_gradient[i]) sweep.take_gradient(outputs_[i]);
  }
  sweep.run();
  WEFT_ASSERT(sweep.taken().size() == saved_.size());

  BackwardGraph result;
  std::vector<Value> gradients;
  for (std::size_t i = 0; i < graph_.inputs().size(); ++i) {
    if (const Value gradient = sweep.gradient(graph_.inputs()[i])) {
      result.inputs.push_back(i);
      gradients.push_back(gradient);
    }
  }
  result.graph = std::move(sweep).finish(gradients);
  return result;
}

}  // namespace weft::autograd
