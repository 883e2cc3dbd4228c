#include "jit/fusion/fused_program.h"

#include <algorithm>
#include <iterator>

namespace weft::compiler {
namespace {

std::string describe(const FusedOp& op, const Aliases& aliases) {
  std::string text;
  for (const FusedOp& feeder : op.feeders) text += "band by band: " + describe(feeder, aliases);
  for (const FusedOp& step : op.preparation)
    text += "unless it is kept: " + describe(step, aliases);
  if (op.site && op.site->constant) {
    text += format_text("unless it is kept: pack %{}\n",
                        aliases.memory(op.node->inputs[op.site->constant->position]));
  }
  if (op.prologue) text += "as the next call reads it:\n" + to_string(op.prologue->nest);
  text += format_text("{} of {}", kind_of(op), op.origin);
  if (op.node != nullptr) {
    for (const ir::ValueId operand : op.node->inputs)
      text += format_text(" %{}", aliases.memory(operand));
    text += " ->";
    for (const ir::ValueId result : op.node->outputs) text += format_text(" %{}", result);
    if (op.nest) text += ", with an epilogue";
  }
  if (!op.shared_kernels.empty()) text += format_text(", in bundle {}", op.bundle);
  return text + '\n' + (op.nest ? to_string(*op.nest) : "");
}

}  // namespace

std::vector<loop::TensorId> reads_of(const FusedOp& op, const Aliases& aliases) {
  std::vector<loop::TensorId> tensors;
  if (op.node != nullptr) {
    for (const ir::ValueId operand : op.node->inputs) tensors.push_back(aliases.memory(operand));
  }
  if (op.nest) std::ranges::copy(op.nest->loaded_tensors(), std::back_inserter(tensors));
  if (op.prologue)
    std::ranges::copy(op.prologue->nest.loaded_tensors(), std::back_inserter(tensors));
  for (const auto* steps : {&op.feeders, &op.preparation}) {
    for (const FusedOp& step : *steps)
      std::ranges::copy(reads_of(step, aliases), std::back_inserter(tensors));
  }
  return tensors;
}

std::vector<loop::TensorId> writes_of(const FusedOp& op) {
  std::vector<loop::TensorId> tensors;
  if (op.node != nullptr) tensors = op.node->outputs;
  if (op.nest) std::ranges::copy(op.nest->stored_tensors(), std::back_inserter(tensors));
  if (op.prologue)
    std::ranges::copy(op.prologue->nest.stored_tensors(), std::back_inserter(tensors));
  for (const auto* steps : {&op.feeders, &op.preparation}) {
    for (const FusedOp& step : *steps)
      std::ranges::copy(writes_of(step), std::back_inserter(tensors));
  }
  return tensors;
}

void Footprint::add(const Footprint& other) {
  reads.insert(reads.end(), other.reads.begin(), other.reads.end());
  writes.insert(writes.end(), other.writes.begin(), other.writes.end());
}

bool Footprint::clobbers(const Footprint& other) const {
  return overlap(writes, other.reads) || overlap(writes, other.writes);
}

bool Footprint::conflicts_with(const Footprint& other) const {
  return clobbers(other) || overlap(reads, other.writes);
}

Footprint footprint_of(const FusedOp& op, const Aliases& aliases) {
  return {reads_of(op, aliases), writes_of(op)};
}

std::set<loop::TensorId> output_tensors(const ir::Graph& graph, const Aliases& aliases) {
  std::set<loop::TensorId> tensors;
  for (const ir::ValueId output : graph.outputs()) tensors.insert(aliases.memory(output));
  return tensors;
}

loop::TensorId fed_by(const FusedOp& feeder) {
  return feeder.nest ? feeder.nest->stores[0].tensor : feeder.node->outputs[0];
}

Readers find_readers(const FusedProgram& program) {
  Readers readers(program.aliases.root.size());
  for (std::size_t i = 0; i < program.ops.size(); ++i) {
    for (const loop::TensorId tensor : reads_of(program.ops[i], program.aliases)) {
      if (readers[tensor].empty() || readers[tensor].back() != i) readers[tensor].push_back(i);
    }
  }
  return readers;
}

bool overlap(const std::vector<loop::TensorId>& some, const std::vector<loop::TensorId>& others) {
  return std::ranges::find_first_of(some, others) != some.end();
}

std::string kind_of(const loop::Nest& nest) {
  return nest.reductions.empty() ? "elementwise" : "reduction";
}

// A convolution's gradients count as convolutions.
std::string kind_of(const CallSite& site) {
  std::string_view name = site.kind->op;
  if (!name.starts_with(ir::kPrimitivePrefix)) return site.kind->op;
  name.remove_prefix(std::string_view(ir::kPrimitivePrefix).size());
  return std::string(name.substr(0, name.find('_')));
}

std::string kind_of(const FusedOp& op) {
  if (op.site) return kind_of(*op.site);
  return op.nest ? kind_of(*op.nest) : op.is_loop() ? "loop" : "collective";
}

std::string to_string(const FusedProgram& program) {
  std::string text;
  for (const FusedOp& op : program.ops) text += describe(op, program.aliases);
  return text;
}

}  // namespace weft::compiler
