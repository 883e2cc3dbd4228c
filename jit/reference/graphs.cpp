// Running a graph's nodes one by one, and the two primitives that run other code.
#include <algorithm>
#include <new>
#include <utility>

#include "jit/reference/evaluate.h"
#include "kernels/host_function.h"
#include "runtime/base/check.h"
#include "runtime/memory/memory.h"
#include "tracer/ir/loop.h"

namespace weft::reference {
namespace {

// For each value, the last node that needs it; null for an output.
std::vector<const ir::Node*> last_uses(const ir::Graph& graph) {
  std::vector<const ir::Node*> last(graph.value_count());
  for (const ir::Node& node : graph.nodes()) {
    for (const ir::ValueId value : node.inputs) last[value] = &node;
    for (const ir::ValueId value : node.outputs) last[value] = &node;
  }
  for (const ir::ValueId value : graph.outputs()) last[value] = nullptr;
  return last;
}

// Asks first, since under AddressSanitizer a `new` that fails ends the process.
void require_room(const ir::TensorType& type) {
  constexpr std::size_t kSurelyFits = std::size_t{1} << 27;
  const auto count = static_cast<std::size_t>(type.shape.numel());
  if (count <= kSurelyFits) return;
  if (count > SIZE_MAX / sizeof(double) ||
      !memory_of(Device::cpu()).has_room_for(count * sizeof(double))) {
    throw std::bad_alloc();
  }
}

std::vector<Array> run_loop(const ir::Graph& graph, const ir::Node& node,
                            std::span<const Array* const> operands) {
  const ir::LoopForm form = form_of(node);
  std::vector<Array> results;
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    const ir::TensorType type = graph.type(node.outputs[i]).pinned();
    results.push_back(form.is_carry(i) ? *operands[i] : filled(type, std::int64_t{0}));
  }
  const std::int64_t steps = form.steps.pinned();
  for (std::int64_t turn = 0; turn < steps; ++turn) {
    const std::int64_t step = form.reverse ? steps - 1 - turn : turn;
    std::vector<Array> inputs;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (!form.is_sequence(i)) {
        inputs.push_back(form.is_carry(i) ? results[i] : *operands[i]);
        continue;
      }
      const Shape shape = ir::unstacked(operands[i]->type).shape.pinned();
      inputs.push_back(gather(*operands[i], shape, row_major_strides(shape), step * shape.numel()));
    }
    std::vector<Array> outputs = evaluate(*node.body(), std::move(inputs));
    std::move(outputs.begin(), outputs.begin() + std::ptrdiff_t(form.carries), results.begin());
    for (std::size_t i = form.carries; i < outputs.size(); ++i) {
      std::visit(
          [&]<typename Elements>(Elements& stack) {
            const auto& slice = std::get<Elements>(outputs[i].elements);
            std::ranges::copy(slice, stack.begin() + step * std::ssize(slice));
          },
          results[i].elements);
    }
  }
  return results;
}

std::vector<Array> run_custom(const ir::Graph& graph, const ir::Node& node,
                              std::span<const Array* const> operands) {
  if (!node.attribute<std::string>("source").empty()) {
    fail("{}: the interpreter cannot run a CUDA kernel", node.attribute<std::string>("name"));
  }
  std::vector<std::shared_ptr<Buffer>> buffers;
  std::vector<const void*> from;
  std::vector<void*> to;
  for (const ir::ValueId result : node.outputs) {
    buffers.push_back(std::make_shared<Buffer>(Device::cpu(), graph.type(result).pinned().bytes()));
    to.push_back(buffers.back()->data());
  }
  for (const Array* operand : operands) {
    buffers.push_back(store(*operand, Layout::row_major(operand->type.rank())));
    from.push_back(buffers.back()->data());
  }
  kernels::run_host_function(from, to);
  std::vector<Array> results;
  for (std::size_t i = 0; i < to.size(); ++i) {
    results.push_back(
        load(graph.type(node.outputs[i]).pinned(), *buffers[i], Layout::row_major(1)));
  }
  return results;
}

}  // namespace

std::vector<Array> evaluate(const ir::Graph& graph, std::vector<Array> inputs) {
  const std::vector<const ir::Node*> last_use = last_uses(graph);
  std::vector<Array> values(graph.value_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i]] = std::move(inputs[i]);
  for (const ir::Node& node : graph.nodes()) {
    for (const ir::ValueId result : node.outputs) require_room(graph.type(result).pinned());
    std::vector<const Array*> operands;
    for (const ir::ValueId value : node.inputs) operands.push_back(&values[value]);
    std::vector<Array> results =
        node.is(ir::Primitive::Loop) ? run_loop(graph, node, operands)
        : node.is(ir::Primitive::Custom)
            ? run_custom(graph, node, operands)
            : evaluate({node, operands, graph.type(node.outputs[0]).pinned()});
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (last_use[node.outputs[i]] != &node) values[node.outputs[i]] = std::move(results[i]);
    }
    for (const ir::ValueId value : node.inputs) {
      if (last_use[value] == &node) values[value] = {};
    }
  }
  const std::vector<ir::ValueId>& wanted = graph.outputs();
  std::vector<std::size_t> uses(graph.value_count());
  for (const ir::ValueId value : wanted) ++uses[value];
  std::vector<Array> outputs;
  for (const ir::ValueId value : wanted) {
    outputs.push_back(--uses[value] == 0 ? std::move(values[value]) : values[value]);
  }
  return outputs;
}

}  // namespace weft::reference
