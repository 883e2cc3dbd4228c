// Prints a graph:
//
//   graph(%0: float32[2, 3]) {
//     %1: float32[2] = prim.reduce_sum(%0) {dims=[1]} from mean
//     return %1
//   }
//
// Saved files hold this text, so it may change only as docs/internals/saved-ir.md allows.
#include "tracer/ir/printer.h"

#include <variant>

#include "runtime/base/check.h"
#include "tracer/ir/graph.h"
#include "tracer/ir/spelling.h"

namespace weft::ir {
namespace {

// A graph with more inputs or outputs than this gives each a line.
constexpr std::size_t kMaxItemsOnALine = 4;

struct AttributeText {
  std::string operator()(const Number& number) const { return std::visit(*this, number); }
  std::string operator()(double real) const { return real_text(real); }
  std::string operator()(const std::string& text) const { return string_text(text); }
  std::string operator()(const Body& body) const {
    std::string text;
    for (const char letter : to_string(body.graph())) {
      text += letter;
      if (letter == '\n') text += "  ";
    }
    return text.erase(text.rfind('\n'));
  }
  std::string operator()(const auto& value) const { return format_text("{}", value); }
};

std::string use(ValueId value) { return '%' + std::to_string(value); }

std::string definition(const Graph& graph, ValueId value) {
  return format_text("%{}: {}", value, graph.type(value));
}

void print_attributes(std::string& out, const Node& node) {
  if (node.attributes.empty()) return;
  for (std::size_t i = 0; i < node.attributes.size(); ++i) {
    out += i == 0 ? " {" : ", ";
    // A graph that fails to verify must still print.
    out += i < node.op->attributes.size() ? std::string_view(node.op->attributes[i].name) : "?";
    out += '=';
    out += std::visit(AttributeText(), node.attributes[i]);
  }
  out += '}';
}

void print_node(std::string& out, const Graph& graph, const Node& node) {
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    out += definition(graph, node.outputs[i]);
    out += i + 1 < node.outputs.size() ? ", " : " = ";
  }
  out += name_text(node.op->op_type_name);
  out += '(';
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (i > 0) out += ", ";
    out += use(node.inputs[i]);
  }
  out += ')';
  print_attributes(out, node);
  if (!node.origin.empty() && node.origin != base_name(*node.op)) {
    out += " from ";
    out += name_text(node.origin);
  }
}

void print_items(std::string& out, const std::vector<std::string>& items, std::string_view first) {
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out += ',';
    out += items.size() > kMaxItemsOnALine ? "\n    " : i > 0 ? " " : first;
    out += items[i];
  }
}

// With an empty signature, the graph alone.
std::string graph_text(const Graph& graph, const Signature& signature) {
  std::vector<std::string> inputs;
  for (const ValueId input : graph.inputs()) inputs.push_back(definition(graph, input));
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    const std::optional<Layout>& layout = signature.inputs[i];
    if (!layout) {
      inputs.at(i) += " number";
    } else if (*layout != Layout::row_major(layout->order.size())) {
      inputs.at(i) += format_text(" layout {}", layout->order);
    }
  }
  std::vector<std::string> outputs;
  for (const ValueId output : graph.outputs()) outputs.push_back(use(output));
  for (const Update& update : signature.updates) {
    outputs.at(update.output) += " updates " + use(graph.inputs().at(update.input));
  }

  std::string out = "graph(";
  print_items(out, inputs, "");
  out += ") {\n";
  for (const Node& node : graph.nodes()) {
    out += "  ";
    print_node(out, graph, node);
    out += '\n';
  }
  out += "  return";
  print_items(out, outputs, " ");
  out += "\n}\n";
  return out;
}

}  // namespace

std::string to_string(const Graph& graph, const Node& node) {
  std::string out;
  print_node(out, graph, node);
  return out;
}

std::string to_string(const Graph& graph) { return graph_text(graph, {}); }

std::string to_string(const Graph& graph, const Signature& signature) {
  return format_text(
      "\nprogram {{device=\"{}\", tf32_convolution={}, tf32_matmul={}, generic_sizes={}, "
      "repeated={}}}\n{}",
      signature.device, signature.tf32.convolution, signature.tf32.matmul, signature.generic_sizes,
      signature.repeated, graph_text(graph, signature));
}

}  // namespace weft::ir
