#include "frontend/io/onnx/import/planning.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "frontend/io/onnx/codec.h"
#include "frontend/io/onnx/import/definitions.h"
#include "frontend/io/onnx/import/fusion.h"
#include "frontend/io/onnx/import/inlining.h"
#include "frontend/io/onnx/operators/operators.h"
#include "frontend/io/onnx/tensor_data.h"
#include "runtime/base/check.h"
#include "runtime/base/wording.h"

namespace weft::io::onnx {
namespace {

// A constant of up to this many elements is a host array: two for each dimension of a padding, and
// room for the sizes of a Split.
constexpr std::int64_t kMaxHostConstant = 64;

// Leaves out the outputs that nothing reads, so that their ops need not compute them.
void drop_unread_outputs(Graph& graph, const NameSet& live) {
  for (Node& node : graph.nodes) {
    for (std::string& name : node.outputs) {
      if (!live.contains(name)) name.clear();
    }
    for (Graph* body : subgraphs(node)) drop_unread_outputs(*body, live);
  }
}

void prune_graph(Graph& graph) { drop_unread_outputs(graph, drop_dead_values(graph)); }

void check_support(const FlatGraph& flat) {
  if (flat.opset > kLatestOpset || (flat.opset < kOldestOpset && flat.opset != 0)) {
    fail("it has opset {}, and Weft reads {} to {}", flat.opset, kOldestOpset, kLatestOpset);
  }
  std::set<std::string> missing;
  const auto check_type = [&](ElementType type) {
    if (type != ElementType::Undefined && !find_dtype(type)) {
      missing.insert("the type " + type_name(type));
    }
  };
  for (const ValueInfo& input : flat.graph.inputs) check_type(input.type);
  for (const TensorData& data : flat.graph.initializers) check_type(data.type);
  for_each_node(flat.graph.nodes, [&](const Node& node) {
    if (!node.domain.empty()) {
      missing.insert(node.domain + "." + node.op_type);
    } else if (flat.opset == 0) {
      fail("{} is a standard op, but the model has no version of those", describe(node));
    } else if (find_operator(node) == nullptr &&
               !codec().has_definition(node.op_type, flat.opset)) {
      missing.insert(node.op_type);
    }
    for (const char* name : {"to", "dtype", "output_dtype", "output_datatype"}) {
      const auto* type = find_attribute<std::int64_t>(node, name);
      if (type != nullptr && node.domain.empty()) check_type(static_cast<ElementType>(*type));
    }
  });
  if (!missing.empty()) {
    fail("it needs what Weft lacks: {}", listed(std::vector(missing.begin(), missing.end())));
  }
}

// Exporters store equal initialisers once. Training must not update one as two layers' statistics.
void separate_statistics(Graph& graph) {
  std::unordered_map<std::string, int> readers;
  std::unordered_map<std::string, std::size_t> positions;
  for_each_node(graph.nodes, [&](const Node& node) {
    for (const std::string& name : node.inputs) ++readers[name];
    for (const std::string& name : node.outputs) readers.try_emplace(name);
  });
  for (const ValueInfo& input : graph.inputs) readers.try_emplace(input.name);
  for (std::size_t i = 0; i < graph.initializers.size(); ++i) {
    readers.try_emplace(graph.initializers[i].name);
    positions[graph.initializers[i].name] = i;
  }
  // More channels than any layer has. It bounds what a small file can have copied.
  constexpr std::size_t kMaxBytes = std::size_t{1} << 26;
  std::size_t copied = 0;
  for (Node& node : graph.nodes) {
    if (node.op_type != "BatchNormalization") continue;
    for (std::string& name : node.inputs | std::views::drop(3)) {
      if (!positions.contains(name) || readers[name] == 1) continue;
      TensorData copy = graph.initializers[positions[name]];
      copied += copy.byte_size();
      if (copied > kMaxBytes) fail("too many batch norms share the statistics '{}'", name);
      copy.name += format_text("#{}", --readers[name]);
      while (!readers.try_emplace(copy.name, 1).second) copy.name += '#';
      name = copy.name;
      graph.initializers.push_back(std::move(copy));
    }
  }
}

// What the graph does with a value.
struct Usage {
  // An op reads it on the host.
  bool on_host = false;
  // It goes into a value that is read there.
  bool feeds_host = false;
  bool is_statistic = false;
  bool is_layer_weight = false;
  // For each reader: whether it takes a matrix as [in, out], or nothing for another use.
  std::set<std::optional<bool>> transposed;
};
using Usages = std::unordered_map<std::string, Usage>;

std::optional<bool> matrix_use(const Node& node, std::size_t input) {
  const auto is_set = [&](const char* name) {
    const auto* value = find_attribute<std::int64_t>(node, name);
    return value != nullptr && *value != 0;
  };
  if (input == 1 && (node.op_type == "MatMul" || node.op_type == "Gemm")) return !is_set("transB");
  if (input == 0 && node.op_type == "Gather" && !is_set("axis")) return false;
  return std::nullopt;
}

void find_usages(const std::vector<Node>& nodes, Usages& usages) {
  constexpr std::array<std::string_view, 7> kLayers = {"Conv",
                                                       "ConvTranspose",
                                                       "Gemm",
                                                       "MatMul",
                                                       "PRelu",
                                                       "BatchNormalization",
                                                       "InstanceNormalization"};
  for (const Node& node : std::views::reverse(nodes)) {
    for (const Graph* body : subgraphs(node)) find_usages(body->nodes, usages);
    const Operator* op = find_operator(node);
    const bool passes_on =
        op != nullptr && op->on_host != nullptr && usages[node.outputs[0]].feeds_host;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i].empty()) continue;
      Usage& usage = usages[node.inputs[i]];
      usage.on_host |= op != nullptr && op->host_inputs.contains(i);
      usage.feeds_host |= usage.on_host || passes_on;
      usage.is_statistic |= node.op_type == "BatchNormalization" && i >= 3;
      usage.is_layer_weight |= i > 0 && std::ranges::count(kLayers, node.op_type) != 0;
      usage.transposed.insert(matrix_use(node, i));
    }
  }
}

// Nothing for a host array. Exporters also keep epsilons and scales as initialisers, so a single
// real is learned only where a layer takes it as a weight.
std::optional<Role> role_of(const Tensor& value, bool is_constant, const Usage& usage) {
  const bool is_small = value.numel() <= kMaxHostConstant;
  if (usage.is_statistic) return Role::Buffer;
  if (is_constant) return is_small ? std::nullopt : std::optional(Role::Constant);
  if (!value.is_floating_point() || usage.feeds_host) {
    return is_small ? std::nullopt : std::optional(Role::Buffer);
  }
  const bool is_learned = value.numel() > 1 || (value.numel() == 1 && usage.is_layer_weight);
  return is_learned ? std::optional(Role::Parameter) : std::nullopt;
}

class Planner {
 public:
  explicit Planner(const Graph& graph) { find_usages(graph.nodes, usages_); }

  Plan run(FlatGraph flat) {
    Plan plan{.program = {.opset = flat.opset}};
    Values& slots = plan.program.slots;
    for (TensorData& data : flat.graph.initializers) {
      const Slot slot = slot_of(data.name);
      slots.resize(slots_.size());
      const Tensor value = to_tensor(data);
      std::string().swap(data.bytes);
      const Usage& usage = usages_[data.name];
      const std::optional<Role> role = role_of(value, flat.constants.contains(data.name), usage);
      if (!role) {
        slots[slot] = *Value(value).read();
        continue;
      }
      const bool is_matrix = value.dim() == 2 && usage.transposed.size() == 1;
      plan.weights.push_back(
          {data.name, slot, *role, value, is_matrix ? *usage.transposed.begin() : std::nullopt});
    }
    std::set<Slot> read;
    plan.program.block = block_of(flat.graph, read);
    slots.resize(slots_.size());
    return plan;
  }

 private:
  Slot slot_of(const std::string& name) {
    if (name.empty()) return kNoSlot;
    return slots_.try_emplace(name, static_cast<Slot>(slots_.size())).first->second;
  }

  // Adds what the node and its subgraphs read to `read`.
  Step step_of(Node node, std::set<Slot>& read) {
    Step step{.op = find_operator(node), .feeds_host = usages_[node.outputs[0]].feeds_host};
    if (step.op == nullptr) step.definitions = std::make_shared<Definitions>();
    for (const std::string& name : node.inputs) step.inputs.push_back(slot_of(name));
    for (const std::string& name : node.outputs) step.outputs.push_back(slot_of(name));
    read.insert(step.inputs.begin(), step.inputs.end());
    for (auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute)) {
        step.bodies[name] = block_of(**body, read);
        attribute = {};
      }
    }
    step.node = std::move(node);
    return step;
  }

  Block block_of(Graph& graph, std::set<Slot>& read) {
    Block block;
    block.declared_outputs = graph.outputs;
    for (const ValueInfo& input : graph.inputs) block.inputs.push_back(slot_of(input.name));
    // The last reader of each value that this graph's nodes produce.
    std::map<Slot, std::size_t> last_reader;
    for (Node& node : graph.nodes) {
      std::set<Slot> own;
      Step step = step_of(std::move(node), own);
      for (const Slot slot : own) {
        if (last_reader.contains(slot)) last_reader[slot] = block.steps.size();
      }
      for (const Slot slot : step.outputs) last_reader[slot] = block.steps.size();
      read.merge(own);
      block.steps.push_back(std::move(step));
    }
    last_reader.erase(kNoSlot);
    for (const ValueInfo& output : graph.outputs) {
      const Slot slot = block.outputs.emplace_back(slot_of(output.name));
      read.insert(slot);
      last_reader.erase(slot);
    }
    for (const auto& [slot, position] : last_reader) block.steps[position].released.push_back(slot);
    return block;
  }

  Usages usages_;
  std::unordered_map<std::string, Slot> slots_;
};

}  // namespace

Plan make_plan(Model model) {
  FlatGraph flat = inline_functions(std::move(model));
  prune_graph(flat.graph);
  check_support(flat);
  fuse_layers(flat);
  prune_graph(flat.graph);
  separate_statistics(flat.graph);
  Planner planner(flat.graph);
  return planner.run(std::move(flat));
}

}  // namespace weft::io::onnx
