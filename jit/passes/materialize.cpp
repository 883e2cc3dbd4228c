#include "jit/passes/materialize.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "jit/passes/call_operands.h"
#include "jit/passes/rewrite.h"
#include "tracer/ir/loop.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Value;
using ir::ValueId;

// It has neither a shape rule nor a definition. Its attribute is for readers of dumps.
const ir::Op& call_op() {
  static const auto* const op =
      new ir::Op{.op_type_name = "call",
                 .inputs = {{"operands", ir::ArgTuple::Arity::Variadic}},
                 .outputs = {{"results", ir::ArgTuple::Arity::Variadic}},
                 .attributes = {{"problem", ir::Attribute(std::string()).index()}}};
  return *op;
}

// Copies the graph. The WithLayout nodes of an output come right after its producer.
class Materializer {
 public:
  Materializer(const LaidOutGraph& laid_out, const ir::Signature& signature,
               std::map<ValueId, BoundCall> calls)
      : graph_(laid_out.graph),
        old_layouts_(laid_out.layouts),
        calls_(std::move(calls)),
        renamed_(graph_.value_count()),
        outputs_(graph_.outputs().size()),
        outputs_of_(graph_.value_count()),
        updated_layouts_(graph_.outputs().size()) {
    for (std::size_t i = 0; i < outputs_.size(); ++i) outputs_of_[graph_.outputs()[i]].push_back(i);
    for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
      if (!signature.inputs[i]) numbers_.insert(graph_.inputs()[i]);
    }
    for (const ir::Update& update : signature.updates) {
      updated_layouts_[update.output] = signature.inputs[update.input];
    }
  }

  LaidOutGraph run() && {
    for (const ValueId input : graph_.inputs()) {
      define(input, builder_.input(graph_.type(input)), old_layouts_[input]);
    }
    builder_.set_origin("copy");
    for (const ValueId input : graph_.inputs()) pin_outputs(input);
    for (const ir::Node* node : live_nodes()) {
      builder_.set_origin(node->origin);
      const auto call = calls_.find(node->outputs[0]);
      call != calls_.end() ? add_call(*node, call->second) : add_node(*node);
      for (const ValueId output : node->outputs) pin_outputs(output);
    }
    return {std::move(builder_).finish(outputs_), std::move(layouts_), std::move(sites_)};
  }

 private:
  // Without the views and conversions that calls have absorbed.
  std::vector<const ir::Node*> live_nodes() const {
    std::vector<bool> needed(graph_.value_count());
    for (const ValueId output : graph_.outputs()) needed[output] = true;
    std::vector<const ir::Node*> nodes;
    for (const ir::Node& node : std::views::reverse(graph_.nodes())) {
      if (!is_live(node, needed)) continue;
      nodes.push_back(&node);
      if (const auto call = calls_.find(node.outputs[0]); call != calls_.end()) {
        for (const Stored& operand : call->second.operands) needed[operand.value] = true;
      } else {
        for (const ValueId input : node.inputs) needed[input] = true;
      }
    }
    std::ranges::reverse(nodes);
    return nodes;
  }

  void add_node(const ir::Node& node) {
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) {
      inputs.push_back(node.is(Primitive::Loop) ? loop_operand(node, inputs.size())
                       : is_opaque(node)        ? stored({input, old_layouts_[input]})
                                                : renamed_[input]);
    }
    if (ir::is_scatter(node.primitive())) inputs[0] = pin(inputs[0], old_layouts_[node.outputs[0]]);
    const std::vector<Value> results = copy_node(builder_, node, inputs);
    for (std::size_t i = 0; i < results.size(); ++i) {
      define(node.outputs[i], results[i], old_layouts_[node.outputs[i]]);
    }
  }

  Value loop_operand(const ir::Node& loop, std::size_t position) {
    const ValueId input = loop.inputs[position];
    if (!form_of(loop).is_constant(position)) {
      return stored({input, Layout::row_major(graph_.type(input).rank())});
    }
    return numbers_.contains(input) ? renamed_[input] : stored({input, old_layouts_[input]});
  }

  // `node` is the last of those that the call stands for.
  void add_call(const ir::Node& node, BoundCall& call) {
    builder_.set_origin(call.origin);
    std::vector<Value> inputs;
    inputs.reserve(call.operands.size());
    for (const Stored& operand : call.operands) inputs.push_back(stored(operand));
    std::vector<ir::Type> types;
    types.reserve(node.outputs.size());
    for (const ValueId output : node.outputs) types.push_back(graph_.type(output));
    const std::vector<Value> results =
        builder_.append(call_op(), inputs, {to_string(call.site.sample_problem())}, types);
    for (std::size_t i = 0; i < results.size(); ++i)
      define(node.outputs[i], results[i], call.results[i]);
    sites_.emplace(results[0].id(), std::move(call.site));
  }

  void define(ValueId old, Value value, const Layout& layout) {
    renamed_[old] = value;
    layouts_.push_back(layout);
  }

  Value pin(Value value, Layout layout) {
    layouts_.push_back(std::move(layout));
    return builder_.apply(Primitive::WithLayout, {value}, {layouts_.back().order});
  }

  // Calls that share an operand share its copy, too.
  Value stored(const Stored& operand) {
    Value& pinned = stored_[{operand.value, operand.layout.order.to_vector()}];
    if (!pinned) pinned = pin(renamed_[operand.value], operand.layout);
    return pinned;
  }

  void pin_outputs(ValueId old) {
    const Value value = renamed_[old];
    for (const std::size_t output : outputs_of_[old]) {
      const std::optional<Layout>& updated = updated_layouts_[output];
      outputs_[output] =
          updated ? pin(pin(value, *updated), *updated) : pin(value, layouts_[value.id()]);
    }
  }

  const ir::Graph& graph_;
  const std::vector<Layout>& old_layouts_;
  std::map<ValueId, BoundCall> calls_;
  std::set<ValueId> numbers_;
  ir::Builder builder_;
  std::vector<Layout> layouts_;
  std::map<ValueId, CallSite> sites_;
  std::vector<Value> renamed_;
  std::vector<Value> outputs_;
  std::vector<std::vector<std::size_t>> outputs_of_;
  std::vector<std::optional<Layout>> updated_layouts_;
  std::map<std::pair<ValueId, std::vector<std::int64_t>>, Value> stored_;
};

}  // namespace

LaidOutGraph materialize(const LaidOutGraph& laid_out, const ir::Signature& signature,
                         const Target& target, const Claims& claims,
                         const std::optional<InvariantInputs>& invariant) {
  std::optional<ConstantOperands> constants;
  if ((signature.repeated || invariant) && target.keeps_preparations) {
    constants.emplace(laid_out, signature, invariant);
  }
  std::map<ValueId, BoundCall> calls;
  const TailFinder finder(laid_out.graph);
  const auto add_with_tail = [&](const ir::Node& node, const kernels::CallKind& kind) {
    for (const FoundTail& tail : finder.tails_of(node, kind)) {
      auto bound = bind_with_tail(laid_out, signature, node, tail, claims);
      if (bound) return calls.emplace(tail.last->outputs[0], *std::move(bound)).second;
    }
    return false;
  };
  for (const ir::Node& node : laid_out.graph.nodes()) {
    const kernels::CallKind* kind = claims.kind_of(node);
    if (kind == nullptr || add_with_tail(node, *kind)) continue;
    calls.emplace(node.outputs[0],
                  bind_call(laid_out, signature, node, claims, constants ? &*constants : nullptr));
  }
  return Materializer(laid_out, signature, std::move(calls)).run();
}

}  // namespace weft::compiler
