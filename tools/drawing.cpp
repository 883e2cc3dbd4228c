#include "tools/drawing.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "jit/fusion/fused_program.h"
#include "jit/pipeline.h"

namespace weft::tools {
namespace {

using ir::ValueId;

class ProgramDrawer {
 public:
  ProgramDrawer(Drawing& drawing, const ir::Graph& graph, const compiler::FusedProgram& fused,
                const ir::Signature& signature)
      : drawing_(drawing), graph_(graph), fused_(fused), signature_(signature) {}

  void run() {
    for (std::size_t i = 0; i < graph_.inputs().size(); ++i) {
      const ValueId input = graph_.inputs()[i];
      stored_[input] = add({signature_.inputs[i] ? "input" : "number",
                            to_string(graph_.type(input)), std::to_string(i)});
    }
    for (const compiler::FusedOp& op : fused_.ops) add_group(op);
    for (std::size_t i = 0; i < graph_.outputs().size(); ++i) add_output(i);
  }

 private:
  std::size_t add(Drawing::Node node) {
    drawing_.nodes.push_back(std::move(node));
    return drawing_.nodes.size() - 1;
  }

  void add_group(const compiler::FusedOp& op) {
    // Two calls may share a kernel that prepares their weights.
    for (const compiler::FusedOp& step : op.preparation) {
      if (!stored_.contains(step.computes.front())) add_group(step);
    }
    site_ = op.site ? &*op.site : nullptr;
    drawing_.groups.push_back({kind_of(op)});
    const std::size_t first = drawing_.nodes.size();
    // Of a call with an epilogue, `computes` and `reads` describe only the epilogue.
    if (op.site && op.nest) {
      std::set<ValueId> operands;
      for (const ValueId input : op.node->inputs) operands.insert(fused_.aliases.root[input]);
      stored_.merge(add_nodes({op.node->outputs[0]}, operands));
    }
    stored_.merge(add_nodes(op.computes, {op.reads.begin(), op.reads.end()}));
    for (std::size_t node = first; node < drawing_.nodes.size(); ++node) {
      drawing_.groups.back().nodes.push_back(node);
    }
  }

  // All that lies between `reads` and `computes`. Returns the nodes of `computes`.
  std::map<ValueId, std::size_t> add_nodes(const std::vector<ValueId>& computes,
                                           const std::set<ValueId>& reads) {
    std::set<const ir::Node*> inside;  // In the graph's order.
    for (std::vector<ValueId> pending = computes; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      const ir::Node* node = graph_.producer(value);
      if (node == nullptr || reads.contains(value) || !inside.insert(node).second) continue;
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    }
    const auto is_computed = [&](const ir::Node& node) {
      return std::ranges::count(computes, node.outputs[0]) > 0;
    };
    const std::size_t first = drawing_.nodes.size();
    std::map<ValueId, std::size_t> local;
    for (const ir::Node* node : inside) {
      const bool is_call = !node->op->primitive;
      Drawing::Node drawn{is_call ? std::string(site_->kind->op) : node->op->op_type_name,
                          to_string(graph_.type(node->outputs[0])), std::string(node->origin)};
      for (const ValueId input : node->inputs) {
        drawn.operands.push_back(local.contains(input) ? local[input] : home_of(input));
      }
      if (is_call && site_->tail.bias) drawn = last_of_tail(std::move(drawn));
      // A layout is worth a node only where a kernel does nothing but copy.
      const bool shown =
          !node->is(ir::Primitive::WithLayout) || (drawn.operands[0] < first && is_computed(*node));
      const std::size_t position = shown ? add(std::move(drawn)) : drawn.operands[0];
      for (const ValueId output : node->outputs) local[output] = position;
    }
    std::erase_if(local,
                  [&](const auto& entry) { return !is_computed(*graph_.producer(entry.first)); });
    return local;
  }

  // A call with a tail is one node of the graph. Draws the nodes that it stands for, but the last.
  Drawing::Node last_of_tail(Drawing::Node node) {
    const auto own_end = node.operands.end() - (site_->tail.residual ? 2 : 1);
    const std::vector terms(own_end, node.operands.end());
    node.operands.erase(own_end, node.operands.end());
    const auto follow_with = [&](const char* op, std::string_view origin) {
      const std::size_t before = add(node);
      node = {op, node.type, std::string(origin), {before}};
    };
    for (const std::size_t term : terms) {
      follow_with("prim.add", site_->tail_origins.front());
      node.operands.push_back(term);
    }
    if (site_->tail.relu) follow_with("prim.maximum", site_->tail_origins.back());
    return node;
  }

  // An output may be a view that moves no bytes, which no kernel computes.
  std::size_t home_of(ValueId value) const {
    while (!stored_.contains(value)) value = graph_.producer(value)->inputs.at(0);
    return stored_.at(value);
  }

  void add_output(std::size_t position) {
    const ValueId output = graph_.outputs()[position];
    const ir::Type& type = graph_.type(output);
    const auto update = std::ranges::find(signature_.updates, position, &ir::Update::output);
    const bool updates = update != signature_.updates.end();
    Drawing::Node node{
        updates ? "update" : "output", to_string(type),
        updates ? format_text("of input {}", update->input) : std::to_string(position)};
    if (type.bytes() > 0) node.operands.push_back(home_of(output));
    add(std::move(node));
  }

  Drawing& drawing_;
  const ir::Graph& graph_;
  const compiler::FusedProgram& fused_;
  const ir::Signature& signature_;
  std::map<ValueId, std::size_t> stored_;
  const compiler::CallSite* site_ = nullptr;  // Of the call that is being drawn.
};

}  // namespace

Drawing draw(std::span<const ir::SavedProgram> programs, compiler::Backend& backend) {
  Drawing drawing;
  for (const ir::SavedProgram& program : programs) {
    // Planning starts again if the back end refuses a call, and only the last attempt counts.
    const Drawing earlier_programs = drawing;
    compiler::plan_program(program.graph, program.signature, backend,
                           [&](const ir::Graph& graph, const compiler::FusedProgram& fused) {
                             drawing = earlier_programs;
                             ProgramDrawer(drawing, graph, fused, program.signature).run();
                           });
  }
  return drawing;
}

}  // namespace weft::tools
