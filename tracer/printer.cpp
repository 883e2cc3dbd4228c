// Prints a graph:
//
//   graph(%0: float32[2, 3]) {
//     %1: float32[2] = prim.reduce_sum(%0) {dims=[1]}  # mean
//     return %1
//   }
#include <variant>

#include "runtime/check.h"
#include "tracer/graph.h"

namespace weft::ir {
namespace {

struct AttributeText {
  std::string operator()(const Number& number) const { return std::visit(*this, number); }
  // The shortest text that reads back as the same real, and never as an integer.
  std::string operator()(double real) const {
    const std::string text = format_text("{}", real);
    return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
  }
  std::string operator()(const std::string& text) const { return format_text("{:?}", text); }
  std::string operator()(const auto& value) const { return format_text("{}", value); }
};

void print_uses(std::string& out, const std::vector<ValueId>& values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    out += i == 0 ? "%" : ", %";
    out += std::to_string(values[i]);
  }
}

void print_definitions(std::string& out, const Graph& graph, const std::vector<ValueId>& values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    out += format_text("{}%{}: {}", i == 0 ? "" : ", ", values[i], graph.type(values[i]));
  }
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
  print_definitions(out, graph, node.outputs);
  if (!node.outputs.empty()) out += " = ";
  out += node.op->op_type_name;
  out += '(';
  print_uses(out, node.inputs);
  out += ')';
  print_attributes(out, node);
  if (!node.origin.empty() && node.origin != base_name(*node.op)) {
    out += "  # ";
    out += node.origin;
  }
}

}  // namespace

std::string to_string(const Graph& graph, const Node& node) {
  std::string out;
  print_node(out, graph, node);
  return out;
}

std::string to_string(const Graph& graph) {
  std::string out = "graph(";
  print_definitions(out, graph, graph.inputs());
  out += ") {\n";
  for (const Node& node : graph.nodes()) {
    out += "  ";
    print_node(out, graph, node);
    out += '\n';
  }
  out += graph.outputs().empty() ? "  return" : "  return ";
  print_uses(out, graph.outputs());
  out += "\n}\n";
  return out;
}

}  // namespace weft::ir
