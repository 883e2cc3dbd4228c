#include "autograd/differentiate.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

#include "autograd/reverse_sweep.h"
#include "autograd/rules.h"
#include "runtime/base/check.h"
#include "tracer/ir/expand.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ir/recent_cache.h"

namespace weft::autograd {

using namespace ir;

namespace {

Graph expand_to_rules(const Op& op, const Attributes& attributes, std::span<const Type> types) {
  Builder builder;
  std::vector<Value> inputs;
  for (const Type& type : types) inputs.push_back(builder.input(type));
  const std::vector<Value> outputs = builder.apply(op, inputs, attributes);
  return expand_composites(std::move(builder).finish(outputs), has_composite_rule);
}

Graph with_outputs(const Graph& graph, std::span<const ValueId> outputs) {
  Graph extended = graph;
  for (const ValueId value : outputs.subspan(graph.outputs().size())) extended.add_output(value);
  return extended;
}

std::size_t position_in(const std::vector<ValueId>& values, ValueId value) {
  return static_cast<std::size_t>(std::ranges::find(values, value) - values.begin());
}

// ResNet-50 has under a hundred derivatives, so only sizes that keep changing fill a generation.
constexpr std::size_t kGenerationSize = 2048;

std::atomic<std::uint64_t> look_ups = 0;
std::atomic<std::uint64_t> misses = 0;

}  // namespace

Derivative::Derivative(const Op& op, const Attributes& attributes, std::span<const Type> inputs,
                       std::span<const bool> needs_gradient)
    : op_type_name_(base_name(op)),
      graph_(expand_to_rules(op, attributes, inputs)),
      active_(find_active_values(graph_, needs_gradient)),
      outputs_(graph_.outputs()),
      result_count_(outputs_.size()) {
  choose_saved_values();
  for (const ValueId output : outputs_) output_types_.push_back(graph_.type(output));
  forward_ = graph_op(op_type_name_, with_outputs(graph_, outputs_));
}

// Sweeps with a gradient on every output, and saves what the rules ask for. A new residual is an
// output that can have a gradient too, so this repeats until there is none.
void Derivative::choose_saved_values() {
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

const Backward& Derivative::backward(std::span<const bool> has_gradient) const {
  const std::scoped_lock lock(mutex_);
  for (const CachedBackward& cached : backwards_) {
    if (std::ranges::equal(cached.has_gradient, has_gradient)) return cached.backward;
  }
  backwards_.push_back({{has_gradient.begin(), has_gradient.end()}, build_backward(has_gradient)});
  return backwards_.back().backward;
}

Backward Derivative::build_backward(std::span<const bool> has_gradient) const {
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

  Backward result;
  std::vector<Value> gradients;
  for (std::size_t i = 0; i < graph_.inputs().size(); ++i) {
    if (const Value gradient = sweep.gradient(graph_.inputs()[i])) {
      result.inputs.push_back(i);
      gradients.push_back(gradient);
    }
  }
  if (gradients.empty()) return result;
  result.op =
      graph_op(format_text("{}_backward", op_type_name_), std::move(sweep).finish(gradients));
  return result;
}

DerivativeRef differentiate(const Op& op, const Attributes& attributes,
                            std::span<const Type> inputs, std::span<const bool> needs_gradient) {
  WEFT_ASSERT(inputs.size() == needs_gradient.size());
  // Never destroyed: the destructor of a user's static may still run an op.
  static auto* const cache = new RecentCache<Derivative>(kGenerationSize, /*bytes_each=*/8192);

  Key key;
  key.add(op);
  key.add(attributes);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    key.add(inputs[i]);
    key.add_word(needs_gradient[i] ? 1 : 0);
  }
  ++look_ups;
  return cache->find_or_make(key.hash(), [&] {
    ++misses;
    return std::make_shared<const Derivative>(op, attributes, inputs, needs_gradient);
  });
}

CacheCounts derivative_cache_counts() {
  const std::uint64_t missed = misses;  // First, so that the look-ups include these.
  return {.hits = look_ups - missed, .misses = missed};
}

}  // namespace weft::autograd
