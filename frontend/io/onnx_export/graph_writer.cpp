#include "frontend/io/onnx_export/graph_writer.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "frontend/io/onnx/tensor_data.h"
#include "runtime/base/check.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::io::exporting {
namespace {

// Equal for equal nodes. Empty for one that has attributes other than integers.
std::string node_key(const std::string& type, const Names& inputs,
                     const onnx::Attributes& attributes) {
  std::string key = type;
  for (const std::string& input : inputs) key.append(1, '\0').append(input);
  for (const auto& [name, attribute] : attributes) {
    key.append(1, '\0').append(name);
    if (const auto* integer = std::get_if<std::int64_t>(&attribute)) {
      key += std::to_string(*integer);
    } else if (const auto* list = std::get_if<Integers>(&attribute)) {
      key += to_string(Dims(*list));
    } else {
      return "";
    }
  }
  return key;
}

}  // namespace

std::string GraphWriter::new_name() { return format_text("/{}_{}", origin_, names_++); }

std::string GraphWriter::op(const std::string& type, Names inputs, onnx::Attributes attributes) {
  const std::string key = node_key(type, inputs, attributes);
  for (const Scope& scope : scopes_) {
    if (scope.written.contains(key)) return scope.written.at(key);
  }
  std::string name = append(type, std::move(inputs), std::move(attributes), 1)[0];
  if (!key.empty()) scopes_.back().written[key] = name;
  return name;
}

Names GraphWriter::append(const std::string& type, Names inputs, onnx::Attributes attributes,
                          std::size_t outputs) {
  onnx::Node& node = scopes_.back().nodes.emplace_back();
  node.op_type = type;
  node.inputs = std::move(inputs);
  node.attributes = std::move(attributes);
  while (node.outputs.size() < outputs) node.outputs.push_back(new_name());
  node.name = node.outputs.front() + '/' + type;
  return node.outputs;
}

std::string GraphWriter::unsupported(std::string_view reason) {
  std::string name = new_name();
  refusals_[name] = format_text("{} cannot be exported: {}", origin_, reason);
  return name;
}

std::string GraphWriter::constant(DType dtype, const Integers& dims,
                                  const std::vector<Number>& elements) {
  onnx::TensorData data;
  data.type = onnx::element_type(dtype);
  data.dims = dims;
  data.bytes.resize(elements.size() * element_size(dtype));
  for (std::int64_t i = 0; i < std::ssize(elements); ++i)
    store_element(dtype, data.bytes.data(), i, elements[i]);
  std::string& name = constants_[format_text("{}{}{}", dtype, Dims(dims), data.bytes)];
  if (name.empty()) {
    name = data.name = format_text("/constant_{}", names_++);
    add_initializer(std::move(data));
  }
  return name;
}

Written GraphWriter::filled(const ir::Type& type, Number value) {
  value = round_to(type.dtype, value);
  Written result{scalar(type.dtype, value), type, {}, value};
  if (type.dtype == DType::Int64) result.size = std::get<std::int64_t>(value);
  return result;
}

std::string GraphWriter::size(ir::Size size) {
  using Kind = ir::Formulas::Step::Kind;
  const ir::Formulas formulas = size.symbols()->formulas({&size, 1});
  Names names;
  for (const auto& [kind, a, b] : formulas.steps) {
    if (kind == Kind::Constant) {
      names.push_back(sizes({a}));
    } else if (kind == Kind::Symbol) {
      const auto& [input, dim] = symbols_.at(a);
      names.push_back(op("Gather", {op("Shape", {input}), sizes({dim})}));
    } else if (kind == Kind::Divide) {
      // ONNX's Div truncates, and its Mod has the divisor's sign.
      const std::string multiple = op("Sub", {names[a], op("Mod", {names[a], names[b]})});
      names.push_back(op("Div", {multiple, names[b]}));
    } else {
      const char* type = kind == Kind::Add        ? "Add"
                         : kind == Kind::Multiply ? "Mul"
                         : kind == Kind::Min      ? "Min"
                                                  : "Max";
      names.push_back(op(type, {names[a], names[b]}));
    }
  }
  return names[formulas.results[0]];
}

std::string GraphWriter::sizes(const ir::Extents& sizes) {
  if (sizes.is_constant()) {
    const Shape values = sizes.sample();
    return constant(DType::Int64, {std::ssize(values)}, {values.begin(), values.end()});
  }
  Names parts;
  for (const ir::Size each : sizes)
    parts.push_back(each.is_constant() ? this->sizes({each}) : size(each));
  return parts.size() == 1 ? parts[0] : op("Concat", parts, {{"axis", 0}});
}

std::string GraphWriter::scalar_size(ir::Size size) {
  return size.is_constant() ? scalar(DType::Int64, size.sample()) : op("Squeeze", {sizes({size})});
}

std::string GraphWriter::range(ir::Size count) {
  return op("Range", {scalar_size(0), scalar_size(count), scalar_size(1)});
}

std::string GraphWriter::dense(const Written& value, DType dtype) {
  const ir::Extents& shape = value.type.shape;
  std::string name = cast(value, dtype);
  if (same(value.stored, shape)) return name;
  if (same(value.stored.numel(), shape.numel())) return reshape(name, shape);
  return op("Expand", {name, sizes(shape)});
}

std::string GraphWriter::cast(const Written& value, DType dtype) {
  return value.number ? scalar(dtype, *value.number) : cast(value.name, value.type.dtype, dtype);
}

std::string GraphWriter::cast(const std::string& name, DType from, DType to) {
  if (from == to) return name;
  return op("Cast", {name}, {{"to", static_cast<std::int64_t>(onnx::element_type(to))}});
}

std::string GraphWriter::reshape(const std::string& name, const ir::Extents& shape) {
  if (std::ranges::any_of(shape, [](ir::Size size) { return size.is(0); })) {
    return op("Reshape", {name, sizes(shape)}, {{"allowzero", 1}});
  }
  // A lone size that may change is left for the runtime to work out.
  ir::Extents open = shape;
  for (ir::Size& size : open) size = size.is_constant() ? size : -1;
  if (std::ranges::count(open.sample(), -1) <= 1) return op("Reshape", {name, sizes(open)});
  return op("Reshape", {name, sizes(shape)}, {{"allowzero", 1}});
}

std::string GraphWriter::slice(const std::string& name, std::int64_t dim, ir::Size start,
                               ir::Size end, std::int64_t step) {
  return op("Slice", {name, sizes({start}), sizes({end}), sizes({dim}), sizes({step})});
}

std::shared_ptr<onnx::Graph> GraphWriter::subgraph(
    std::vector<onnx::ValueInfo> inputs, const std::function<std::vector<Written>()>& write) {
  auto graph = std::make_shared<onnx::Graph>();
  graph->name = new_name();
  graph->inputs = std::move(inputs);
  scopes_.emplace_back();
  for (const Written& value : write()) {
    // An output must come from one of the subgraph's own nodes.
    graph->outputs.push_back(value_info(append("Identity", {dense(value)}, {}, 1)[0], value.type));
  }
  graph->nodes = std::move(scopes_.back().nodes);
  scopes_.pop_back();
  return graph;
}

void GraphWriter::finish(onnx::Graph& graph, const std::vector<Written>& values) && {
  set_origin("output");
  for (std::size_t i = 0; i < values.size(); ++i) {
    append("Identity", {dense(values[i])}, {}, 1);
    scopes_[0].nodes.back().outputs = {graph.outputs[i].name};
  }
  graph.nodes = std::move(scopes_[0].nodes);
  graph.initializers = std::move(initializers_);
  const onnx::NameSet needed = onnx::drop_dead_values(graph);
  for (const auto& [name, refusal] : refusals_) {
    if (needed.contains(name)) fail("{}", refusal);
  }
}

onnx::ValueInfo value_info(std::string name, const ir::Type& type) {
  std::vector<onnx::Dimension> shape(type.rank());
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (type.shape[i].is_constant()) shape[i].size = type.shape[i].sample();
  }
  return {std::move(name), onnx::element_type(type.dtype), std::move(shape)};
}

DType working_type(DType dtype) {
  if (dtype == DType::BFloat16) return DType::Float32;
  return is_floating_point(dtype) || dtype == DType::Int64 ? dtype : DType::Int32;
}

}  // namespace weft::io::exporting
