#include "jit/planning/preparations.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "jit/passes/call_site.h"
#include "runtime/memory/derived.h"

namespace weft::compiler {
namespace {

using loop::TensorId;

// Follows primitives of one operand back.
ir::ValueId origin_of(const ir::Graph& graph, ir::ValueId value) {
  while (graph.producer(value) != nullptr && graph.producer(value)->inputs.size() == 1) {
    value = graph.producer(value)->inputs[0];
  }
  return value;
}

// Whether the launch makes one tensor of one other, and of no number that a run gives it.
bool only_converts(const Launch& launch) {
  const auto* instances = std::get_if<KernelWork>(&launch.work);
  if (instances == nullptr || instances->size() != 1) return false;
  const auto is_other = [&](const loop::KernelArgument& argument) {
    return argument.tensor && !launch.reads.contains(*argument.tensor) &&
           !launch.writes.contains(*argument.tensor);
  };
  return launch.reads.size() == 1 && launch.writes.size() == 1 &&
         std::ranges::none_of(instances->front().arguments, is_other);
}

}  // namespace

std::set<ir::ValueId> find_steady_operands(const ir::Graph& graph, const ir::Signature& signature) {
  std::map<ir::ValueId, std::vector<ir::ValueId>> operands;  // By origin.
  for (const ir::Node& node : graph.nodes()) {
    if (!is_product(node)) continue;
    for (const ir::ValueId operand : node.inputs)
      operands[origin_of(graph, operand)].push_back(operand);
  }
  for (const ir::Update& update : signature.updates) operands.erase(graph.inputs()[update.input]);
  std::set<ir::ValueId> steady;
  for (const auto& [origin, uses] : operands) {
    if (graph.producer(origin) == nullptr && uses.size() == 1 &&
        graph.type(origin).bytes() >= kSmallestDerivedSource) {
      steady.insert(uses[0]);
    }
  }
  return steady;
}

void attach_steady_weights(Launches& launches, const ir::Graph& graph,
                           const std::vector<TensorId>& externals) {
  std::map<TensorId, std::vector<std::size_t>> writers;
  std::map<TensorId, int> readers;
  for (const TensorId tensor : externals) ++readers[tensor];
  for (std::size_t i = 0; i < launches.list.size(); ++i) {
    for (const TensorId tensor : launches.list[i].writes) writers[tensor].push_back(i);
    for (const TensorId tensor : launches.list[i].reads) ++readers[tensor];
  }
  const auto is_constant = [&](TensorId tensor) {
    return std::cmp_less(tensor, graph.value_count()) && graph.producer(tensor) == nullptr &&
           !writers.contains(tensor);
  };

  for (Launch& launch : launches.list) {
    auto* work = std::get_if<LibraryWork>(&launch.work);
    if (work == nullptr || !work->steady_weights) continue;
    if (is_constant(work->b)) {
      work->source = work->b;
      continue;
    }
    const auto is_b = [&](const loop::KernelArgument& argument) {
      return argument.tensor == work->b;
    };
    if (!writers.contains(work->b) || writers[work->b].size() != 1 || readers[work->b] != 1 ||
        work->a == work->b ||
        (!work->epilogue.empty() && std::ranges::any_of(work->epilogue[0].arguments, is_b))) {
      continue;
    }
    Launch& writer = launches.list[writers[work->b][0]];
    if (!only_converts(writer) || !is_constant(*writer.reads.begin())) continue;
    work->source = *writer.reads.begin();
    work->preparation.swap(std::get<KernelWork>(writer.work));
    launch.reads.insert(*work->source);
    launch.writes.insert(work->b);
  }
  std::erase_if(launches.list, [](const Launch& launch) {
    const auto* instances = std::get_if<KernelWork>(&launch.work);
    return instances != nullptr && instances->empty();
  });
}

}  // namespace weft::compiler
