#include "frontend/io/onnx/import/inlining.h"

#include <algorithm>
#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "runtime/base/check.h"

namespace weft::io::onnx {
namespace {

// A file of 1 kB can nest functions that call the next one twice, so their copies have a budget.
// It is enough for about 200,000 nodes.
constexpr std::size_t kMaxInlinedBytes = std::size_t{128} << 20;
constexpr std::size_t kMaxNesting = 100;

// About what a copy takes.
std::size_t footprint(const std::vector<Node>& nodes);

std::size_t footprint(const std::vector<std::string>& names) {
  std::size_t bytes = 0;
  for (const std::string& name : names) bytes += 3 * (sizeof(name) + name.size());
  return bytes;
}

std::size_t footprint(const TensorData& data) {
  return sizeof(data) + data.name.size() + data.dims.size() * 8 + data.byte_size();
}

std::size_t footprint(const ValueInfo& info) {
  std::size_t bytes = sizeof(info) + info.name.size();
  if (info.shape) {
    for (const Dimension& dim : *info.shape) bytes += sizeof(dim) + dim.name.size();
  }
  return 3 * bytes;
}

std::size_t footprint(const Graph& graph) {
  std::size_t bytes = sizeof(graph) + footprint(graph.nodes);
  for (const TensorData& data : graph.initializers) bytes += footprint(data);
  for (const auto* infos : {&graph.inputs, &graph.outputs}) {
    for (const ValueInfo& info : *infos) bytes += footprint(info);
  }
  return bytes;
}

std::size_t footprint(const Attribute& attribute) {
  const auto held = []<typename T>(const T& value) -> std::size_t {
    if constexpr (std::same_as<T, std::shared_ptr<Graph>>) {
      return footprint(*value);
    } else if constexpr (std::same_as<T, TensorData> || std::same_as<T, std::vector<std::string>>) {
      return footprint(value);
    } else if constexpr (std::same_as<T, AttributeReference>) {
      return value.name.size();
    } else if constexpr (requires { value.size(); }) {
      return value.size() * sizeof(value[0]);
    } else {
      return 0;
    }
  };
  return sizeof(attribute) + std::visit(held, attribute);
}

std::size_t footprint(const std::vector<Node>& nodes) {
  std::size_t bytes = 0;
  for (const Node& node : nodes) {
    bytes += sizeof(node) + node.name.size() + node.op_type.size() + node.domain.size() +
             node.overload.size() + footprint(node.inputs) + footprint(node.outputs);
    for (const auto& [name, value] : node.attributes) bytes += name.size() + footprint(value);
  }
  return bytes;
}

template <typename T>
TensorData packed_constant(ElementType type, const T* elements, std::size_t count, bool is_vector) {
  TensorData data{.type = type};
  if (is_vector) data.dims.push_back(static_cast<std::int64_t>(count));
  if (count != 0) data.bytes.assign(reinterpret_cast<const char*>(elements), count * sizeof(T));
  return data;
}

TensorData constant_of(Node& node) {
  if (node.attributes.size() != 1 || node.outputs.size() != 1) {
    fail("{} must have one attribute and one output", describe(node));
  }
  auto& [name, value] = *node.attributes.begin();
  if (auto* data = std::get_if<TensorData>(&value)) return std::move(*data);
  if (const auto* one = std::get_if<float>(&value)) {
    return packed_constant(ElementType::Float, one, 1, false);
  }
  if (const auto* one = std::get_if<std::int64_t>(&value)) {
    return packed_constant(ElementType::Int64, one, 1, false);
  }
  if (const auto* all = std::get_if<std::vector<float>>(&value)) {
    return packed_constant(ElementType::Float, all->data(), all->size(), true);
  }
  if (const auto* all = std::get_if<std::vector<std::int64_t>>(&value)) {
    return packed_constant(ElementType::Int64, all->data(), all->size(), true);
  }
  fail("{}: '{}' is not supported", describe(node), name);
}

// The names that a graph or a function's body can read, and the unique ones that they have become.
struct Scope {
  const Scope* outer = nullptr;
  // Those of the call, inside a function.
  const Attributes* arguments = nullptr;
  std::unordered_map<std::string, std::string> names;

  const std::string* find(const std::string& name) const {
    const auto found = names.find(name);
    if (found != names.end()) return &found->second;
    return outer != nullptr ? outer->find(name) : nullptr;
  }

  void bind(const std::string& name, const std::string& unique) {
    if (!name.empty() && !names.emplace(name, unique).second) fail("'{}' is defined twice", name);
  }
};

class Inliner {
 public:
  explicit Inliner(const std::vector<Function>& functions) {
    for (const Function& function : functions) {
      if (!functions_.emplace(Key(function.domain, function.name, function.overload), &function)
               .second) {
        fail("the function '{}' is defined twice", function.name);
      }
    }
  }

  FlatGraph run(Graph graph) {
    Graph flat = flatten(std::move(graph), {});
    flat.initializers = std::move(initializers_);
    return {.graph = std::move(flat), .constants = std::move(constants_)};
  }

 private:
  using Key = std::tuple<std::string, std::string, std::string>;

  std::string define(const std::string& name, Scope& scope) {
    std::string unique = name;
    while (!name.empty() && !taken_.insert(unique).second) {
      unique = format_text("{}#{}", name, ++renamed_);
    }
    scope.bind(name, unique);
    return unique;
  }

  void hoist(TensorData data, const std::string& name, Scope& scope) {
    if (name.empty()) fail("an initialiser has no name");
    data.name = define(name, scope);
    initializers_.push_back(std::move(data));
  }

  void spend(std::size_t bytes) {
    spent_ += bytes;
    if (spent_ > kMaxInlinedBytes) {
      fail("its functions expand to more than {} MiB of nodes", kMaxInlinedBytes >> 20);
    }
  }

  Graph flatten(Graph graph, Scope scope) {
    Graph flat;
    for (TensorData& data : graph.initializers) {
      const std::string name = data.name;
      hoist(std::move(data), name, scope);
    }
    // Older files list their initialisers among the inputs too.
    std::erase_if(graph.inputs, [&](const ValueInfo& in) { return scope.names.contains(in.name); });
    for (const ValueInfo& input : graph.inputs) {
      if (input.name.empty()) fail("an input of the graph '{}' has no name", graph.name);
      flat.inputs.push_back({define(input.name, scope), input.type});
    }
    add_nodes(std::move(graph.nodes), scope, flat.nodes);
    for (const ValueInfo& output : graph.outputs) {
      const std::string* name = scope.find(output.name);
      if (name == nullptr || name->empty()) fail("nothing produces the output '{}'", output.name);
      flat.outputs.push_back({*name, output.type, output.shape});
    }
    return flat;
  }

  void add_nodes(std::vector<Node> nodes, Scope& scope, std::vector<Node>& flat) {
    if (++nesting_ > kMaxNesting) fail("its graphs and functions nest over {} deep", kMaxNesting);
    for (Node& node : nodes) {
      resolve_inputs(node, scope);
      resolve_references(node, scope);
      const auto function = functions_.find({node.domain, node.op_type, node.overload});
      if (function != functions_.end()) {
        add_call(*function->second, node, scope, flat);
      } else {
        add_node(std::move(node), scope, flat);
      }
    }
    --nesting_;
  }

  static void resolve_inputs(Node& node, const Scope& scope) {
    for (std::string& input : node.inputs) {
      if (input.empty()) continue;
      const std::string* name = scope.find(input);
      if (name == nullptr) {
        fail("{} reads '{}', which nothing before it produces: the graph has a cycle or a gap",
             describe(node), input);
      }
      input = *name;
    }
  }

  // An attribute that refers to one which the call leaves out is left out too.
  void resolve_references(Node& node, const Scope& scope) {
    for (auto at = node.attributes.begin(); at != node.attributes.end();) {
      const auto* reference = std::get_if<AttributeReference>(&at->second);
      if (reference == nullptr) {
        ++at;
      } else if (scope.arguments != nullptr && scope.arguments->contains(reference->name)) {
        const Attribute& argument = scope.arguments->at(reference->name);
        spend(footprint(argument));
        (at++)->second = argument;
      } else {
        at = node.attributes.erase(at);
      }
    }
  }

  void add_node(Node node, Scope& scope, std::vector<Node>& flat) {
    if (node.domain.empty() && node.op_type == "Constant") {
      TensorData data = constant_of(node);
      hoist(std::move(data), node.outputs[0], scope);
      constants_.insert(initializers_.back().name);
      return;
    }
    if (node.domain.empty() && node.op_type == "Identity" && node.inputs.size() == 1 &&
        node.outputs.size() == 1) {
      scope.bind(node.outputs[0], node.inputs[0]);
      return;
    }
    for (auto& [name, attribute] : node.attributes) {
      if (auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute)) {
        *body = std::make_shared<Graph>(flatten(**body, {&scope, scope.arguments}));
      }
    }
    for (std::string& output : node.outputs) output = define(output, scope);
    flat.push_back(std::move(node));
  }

  void add_call(const Function& function, Node& call, Scope& scope, std::vector<Node>& flat) {
    if (std::ranges::count(callers_, &function) != 0) {
      fail("the function '{}' calls itself", function.name);
    }
    if (call.inputs.size() > function.inputs.size() ||
        call.outputs.size() > function.outputs.size()) {
      fail("{} has more inputs or outputs than its function", describe(call));
    }
    spend(footprint(function.nodes) + footprint(function.inputs));
    for (const auto& [name, value] : function.attributes) {
      spend(name.size() + footprint(value));
      if (!std::holds_alternative<std::monostate>(value)) call.attributes.emplace(name, value);
    }
    Scope body{.arguments = &call.attributes};
    call.inputs.resize(function.inputs.size());
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      body.bind(function.inputs[i], call.inputs[i]);
    }
    callers_.push_back(&function);
    add_nodes(function.nodes, body, flat);
    callers_.pop_back();
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i].empty()) continue;
      const std::string* name = body.find(function.outputs[i]);
      if (name == nullptr) {
        fail("the function '{}' does not produce '{}'", function.name, function.outputs[i]);
      }
      scope.bind(call.outputs[i], *name);
    }
  }

  std::map<Key, const Function*> functions_;
  std::vector<const Function*> callers_;
  std::vector<TensorData> initializers_;
  std::set<std::string> constants_;
  std::unordered_set<std::string> taken_;
  std::size_t renamed_ = 0;
  std::size_t spent_ = 0;
  std::size_t nesting_ = 0;
};

// A function's ops must mean the same in its opset as in the model's, so one version serves all.
std::int64_t standard_opset(const Model& model) {
  if (model.opsets.contains("")) return model.opsets.at("");
  for (const Function& function : model.functions) {
    if (function.opsets.contains("")) return function.opsets.at("");
  }
  return 0;
}

}  // namespace

FlatGraph inline_functions(Model model) {
  FlatGraph flat = Inliner(model.functions).run(std::move(model.graph));
  flat.opset = standard_opset(model);
  return flat;
}

std::string describe(const Node& node) {
  if (!node.name.empty()) return format_text("node '{}' ({})", node.name, node.op_type);
  return format_text("the {} node for '{}'", node.op_type,
                     node.outputs.empty() ? "" : node.outputs[0]);
}

}  // namespace weft::io::onnx
