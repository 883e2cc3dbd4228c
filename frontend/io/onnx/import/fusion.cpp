#include "frontend/io/onnx/import/fusion.h"

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "frontend/io/onnx/import/value.h"
#include "frontend/io/onnx/tensor_data.h"

namespace weft::io::onnx {
namespace {

using Names = std::vector<std::string>;

// Adding this, or less, to a score in float32 gives the same as replacing the score by it.
constexpr double kMaskingFill = -1e30;
// No model scales and masks its scores more often.
constexpr int kMaxScoreSteps = 6;

bool is_op(const Node& node, std::string_view op_type, std::size_t inputs) {
  return node.op_type == op_type && node.domain.empty() && node.inputs.size() == inputs &&
         node.outputs.size() == 1;
}

// Each method that is named for a layer gives the node that is to replace `last`, if that ends one.
class Matcher {
 public:
  explicit Matcher(const Graph& graph) {
    for (const TensorData& data : graph.initializers) initializers_[data.name] = &data;
    for (const ValueInfo& output : graph.outputs) ++readers_[output.name];
    for_each_node(graph.nodes, [&](const Node& node) {
      for (const std::string& name : node.inputs) ++readers_[name];
      for (const std::string& name : node.outputs) producers_[name] = &node;
      for (const Graph* body : subgraphs(node)) {
        for (const ValueInfo& output : body->outputs) ++readers_[output.name];
      }
    });
    producers_.erase("");
  }

  // x @ weight + bias.
  std::optional<Node> linear(const Node& last) const {
    if (!is_op(last, "Add", 2)) return std::nullopt;
    for (const int side : {0, 1}) {
      const Node* product = only_from(last.inputs[side], "MatMul", 2);
      const TensorData* bias = initializer(last.inputs[1 - side], 1);
      const TensorData* weight = product != nullptr ? initializer(product->inputs[1], 2) : nullptr;
      if (bias != nullptr && weight != nullptr && bias->dims[0] == weight->dims[1]) {
        return Node{"Gemm", {product->inputs[0], weight->name, bias->name}};
      }
    }
    return std::nullopt;
  }

  // y / sqrt(mean(y * y) + epsilon), where y is x or x - mean(x).
  std::optional<Node> norm(const Node& last) const {
    if (is_op(last, "Div", 2)) return norm_of(last.inputs[0], last.inputs[1]);
    if (!is_op(last, "Mul", 2)) return std::nullopt;
    for (const int side : {0, 1}) {
      const Node* inverse = from(last.inputs[side], "Reciprocal", 1);
      const Node* quotient = from(last.inputs[side], "Div", 2);
      if (inverse != nullptr) return norm_of(last.inputs[1 - side], inverse->inputs[0]);
      if (quotient != nullptr && number(quotient->inputs[0]) == 1) {
        return norm_of(last.inputs[1 - side], quotient->inputs[1]);
      }
    }
    return std::nullopt;
  }

  // A norm that has been fused, times a weight, or that plus a bias.
  std::optional<Node> affine_norm(const Node& last) const {
    const std::size_t operands = is_op(last, "Mul", 2) ? 1 : is_op(last, "Add", 2) ? 2 : 0;
    for (int side = 0; side < 2 && operands != 0; ++side) {
      const auto found = producers_.find(last.inputs[side]);
      if (found == producers_.end() || !initializers_.contains(last.inputs[1 - side])) continue;
      const Node& before = *found->second;
      if (before.domain != kFusedDomain || before.op_type != "Norm" ||
          before.inputs.size() != operands || readers_.at(last.inputs[side]) != 1) {
        continue;
      }
      Node fused = before;
      fused.inputs.push_back(last.inputs[1 - side]);
      return fused;
    }
    return std::nullopt;
  }

  // softmax(scores) @ value. The inputs are the query and its factor, the transposed key and its
  // factor, the value, and then the operands of the steps that scale and mask the scores.
  std::optional<Node> attention(const Node& last) const {
    if (!is_op(last, "MatMul", 2)) return std::nullopt;
    const Node* softmax = softmax_before(uncast(last.inputs[0]));
    Node fused{.op_type = "Attention", .domain = kFusedDomain};
    Names steps;
    if (softmax == nullptr || !add_scores(softmax->inputs[0], kMaxScoreSteps, fused, steps)) {
      return std::nullopt;
    }
    fused.inputs[4] = last.inputs[1];
    fused.attributes = softmax->attributes;
    fused.attributes["steps"] = steps;
    fused.attributes["guarded"] = std::int64_t{softmax->outputs[0] != uncast(last.inputs[0])};
    return fused;
  }

 private:
  const Node* from(const std::string& name, std::string_view op_type, std::size_t inputs) const {
    const auto found = producers_.find(name);
    return found != producers_.end() && is_op(*found->second, op_type, inputs) ? found->second
                                                                               : nullptr;
  }

  // The same, if nothing else reads the value, so that it would not be computed twice.
  const Node* only_from(const std::string& name, std::string_view op_type,
                        std::size_t inputs) const {
    const Node* node = from(name, op_type, inputs);
    return node != nullptr && readers_.at(name) == 1 ? node : nullptr;
  }

  const TensorData* initializer(const std::string& name, std::size_t rank) const {
    const auto found = initializers_.find(name);
    return found != initializers_.end() && found->second->dims.size() == rank ? found->second
                                                                              : nullptr;
  }

  std::optional<double> number(const std::string& name) const {
    const TensorData* data = initializer(name, 0);
    if (data == nullptr) data = initializer(name, 1);
    const std::optional<Number> element = data != nullptr ? only_element(*data) : std::nullopt;
    return element ? std::optional(as_real(*element)) : std::nullopt;
  }

  // What `name` is before a conversion to a floating-point type, if it comes from one.
  const std::string& uncast(const std::string& name) const {
    const Node* cast = only_from(name, "Cast", 1);
    const auto* to = cast != nullptr ? find_attribute<std::int64_t>(*cast, "to") : nullptr;
    const auto dtype = to != nullptr ? find_dtype(static_cast<ElementType>(*to)) : std::nullopt;
    return dtype && is_floating_point(*dtype) ? cast->inputs[0] : name;
  }

  struct Mean {
    std::string of;
    Ints axes;
  };

  std::optional<Mean> mean(const std::string& name) const {
    const Node* node = from(name, "ReduceMean", 1);
    if (node == nullptr) node = from(name, "ReduceMean", 2);
    if (node == nullptr) return std::nullopt;
    const auto* keeps = find_attribute<std::int64_t>(*node, "keepdims");
    Ints axes;
    if (const auto* listed = find_attribute<Ints>(*node, "axes")) axes = *listed;
    const TensorData* data = node->inputs.size() == 2 ? initializer(node->inputs[1], 1) : nullptr;
    if (data != nullptr && data->type == ElementType::Int64 && !data->stored) {
      axes = to_tensor(*data).to_vector<std::int64_t>();
    }
    if (axes.empty() || (keeps != nullptr && *keeps == 0)) return std::nullopt;
    return Mean{node->inputs[0], axes};
  }

  // Exporters write x - mean(x) once or twice.
  std::optional<Mean> centring(const std::string& name) const {
    const Node* difference = from(name, "Sub", 2);
    std::optional<Mean> centre = difference != nullptr ? mean(difference->inputs[1]) : std::nullopt;
    return centre && centre->of == difference->inputs[0] ? centre : std::nullopt;
  }

  const std::string* squared(const std::string& name) const {
    const Node* power = from(name, "Pow", 2);
    if (power != nullptr && number(power->inputs[1]) == 2) return power->inputs.data();
    const Node* product = from(name, "Mul", 2);
    const bool is_square = product != nullptr && product->inputs[0] == product->inputs[1];
    return is_square ? product->inputs.data() : nullptr;
  }

  std::optional<Node> norm_of(const std::string& top, const std::string& bottom) const {
    const Node* root = from(bottom, "Sqrt", 1);
    const Node* sum = root != nullptr ? from(root->inputs[0], "Add", 2) : nullptr;
    for (int side = 0; side < 2 && sum != nullptr; ++side) {
      const std::optional<double> epsilon = number(sum->inputs[side]);
      const std::optional<Mean> variance = mean(sum->inputs[1 - side]);
      const std::string* base = variance ? squared(variance->of) : nullptr;
      if (!epsilon || base == nullptr || *epsilon < 0) continue;
      const std::optional<Mean> centre = centring(top);
      const std::optional<Mean> other = centring(*base);
      const bool centred = centre && other && centre->of == other->of &&
                           centre->axes == variance->axes && other->axes == variance->axes;
      if (!centred && *base != top) continue;
      return Node{.op_type = "Norm",
                  .inputs = {centred ? centre->of : top},
                  .attributes = {{"axes", variance->axes},
                                 {"epsilon", static_cast<float>(*epsilon)},
                                 {"centred", std::int64_t{centred ? 1 : 0}}},
                  .domain = kFusedDomain};
    }
    return std::nullopt;
  }

  // It looks through where(isnan(p), 0, p), which gives zeros for a query that attends to nothing,
  // as Weft's attention does.
  const Node* softmax_before(const std::string& name) const {
    const Node* guard = only_from(name, "Where", 3);
    if (guard == nullptr) return only_from(name, "Softmax", 1);
    const Node* test = only_from(guard->inputs[0], "IsNaN", 1);
    const std::string& weights = guard->inputs[2];
    const bool is_guard = test != nullptr && test->inputs[0] == weights &&
                          number(guard->inputs[1]) == 0 && readers_.at(weights) == 2;
    return is_guard ? from(weights, "Softmax", 1) : nullptr;
  }

  // Follows the scores back to their product. On success it has added the inputs and the steps.
  bool add_scores(const std::string& cast_name, int depth, Node& fused, Names& steps) const {
    const std::string& name = uncast(cast_name);
    if (const Node* product = only_from(name, "MatMul", 2)) {
      for (const std::string& operand : product->inputs) {
        const Node* scaled = only_from(operand, "Mul", 2);
        fused.inputs.push_back(scaled != nullptr ? scaled->inputs[0] : operand);
        fused.inputs.push_back(scaled != nullptr ? scaled->inputs[1] : "");
      }
      fused.inputs.emplace_back();
      return true;
    }
    const auto add_step = [&](const std::string& before, const char* step, const Names& operands) {
      if (depth == 0 || !add_scores(before, depth - 1, fused, steps)) return false;
      steps.emplace_back(step);
      fused.inputs.insert(fused.inputs.end(), operands.begin(), operands.end());
      return true;
    };
    for (const char* op_type : {"Add", "Mul", "Div"}) {
      if (const Node* node = only_from(name, op_type, 2)) {
        const Names& in = node->inputs;
        return add_step(in[0], op_type, {in[1]}) ||
               (node->op_type != "Div" && add_step(in[1], op_type, {in[0]}));
      }
    }
    const Node* choice = only_from(name, "Where", 3);
    if (choice == nullptr) return false;
    const Names& in = choice->inputs;
    const auto masks = [&](int i) { return number(in[i]).value_or(0) <= kMaskingFill; };
    return (masks(2) && add_step(in[1], "Keep", {in[0], in[2]})) ||
           (masks(1) && add_step(in[2], "Drop", {in[0], in[1]}));
  }

  std::unordered_map<std::string, const Node*> producers_;
  std::unordered_map<std::string, const TensorData*> initializers_;
  // As they were before any fusion.
  std::unordered_map<std::string, int> readers_;
};

void fuse_nodes(std::vector<Node>& nodes, const Matcher& matcher) {
  for (Node& node : nodes) {
    for (Graph* body : subgraphs(node)) fuse_nodes(body->nodes, matcher);
    for (const auto layer :
         {&Matcher::linear, &Matcher::norm, &Matcher::affine_norm, &Matcher::attention}) {
      if (std::optional<Node> fused = (matcher.*layer)(node)) {
        fused->name = std::move(node.name);
        fused->outputs = std::move(node.outputs);
        node = std::move(*fused);
        break;
      }
    }
  }
}

}  // namespace

void fuse_layers(FlatGraph& flat) { fuse_nodes(flat.graph.nodes, Matcher(flat.graph)); }

}  // namespace weft::io::onnx
