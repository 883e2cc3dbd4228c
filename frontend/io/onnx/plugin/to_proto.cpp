#include <stdexcept>
#include <utility>

#include "frontend/io/onnx/plugin/protos.h"

namespace weft::io::onnx {
namespace {

void write_graph(Graph& graph, pb::GraphProto& proto);

void write_entry(const std::string& key, const std::string& value,
                 pb::StringStringEntryProto& proto) {
  proto.set_key(key);
  proto.set_value(value);
}

void write_tensor(TensorData data, pb::TensorProto& proto) {
  proto.set_name(data.name);
  proto.set_data_type(static_cast<std::int32_t>(data.type));
  proto.mutable_dims()->Assign(data.dims.begin(), data.dims.end());
  if (data.stored) throw std::runtime_error("tensor '" + data.name + "' has not been read");
  if (!data.external) {
    proto.set_raw_data(std::move(data.bytes));
    return;
  }
  const ExternalData& where = *data.external;
  proto.set_data_location(pb::TensorProto::EXTERNAL);
  write_entry("location", where.location, *proto.add_external_data());
  write_entry("offset", std::to_string(where.offset), *proto.add_external_data());
  if (where.length) {
    write_entry("length", std::to_string(*where.length), *proto.add_external_data());
  }
}

void write_value_infos(const std::vector<ValueInfo>& infos,
                       google::protobuf::RepeatedPtrField<pb::ValueInfoProto>& protos) {
  for (const ValueInfo& info : infos) {
    pb::ValueInfoProto& proto = *protos.Add();
    proto.set_name(info.name);
    if (info.type != ElementType::Undefined) to_proto(info, *proto.mutable_type());
  }
}

// Each overload returns the kind that it wrote.
struct AttributeWriter {
  using Proto = pb::AttributeProto;
  Proto& proto;

  Proto::AttributeType operator()(std::monostate) const {
    throw std::runtime_error("the attribute '" + proto.name() + "' has no value");
  }
  Proto::AttributeType operator()(std::int64_t value) const {
    proto.set_i(value);
    return Proto::INT;
  }
  Proto::AttributeType operator()(float value) const {
    proto.set_f(value);
    return Proto::FLOAT;
  }
  Proto::AttributeType operator()(const std::string& value) const {
    proto.set_s(value);
    return Proto::STRING;
  }
  Proto::AttributeType operator()(const std::vector<std::int64_t>& values) const {
    proto.mutable_ints()->Assign(values.begin(), values.end());
    return Proto::INTS;
  }
  Proto::AttributeType operator()(const std::vector<float>& values) const {
    proto.mutable_floats()->Assign(values.begin(), values.end());
    return Proto::FLOATS;
  }
  Proto::AttributeType operator()(const std::vector<std::string>& values) const {
    proto.mutable_strings()->Assign(values.begin(), values.end());
    return Proto::STRINGS;
  }
  Proto::AttributeType operator()(const TensorData& value) const {
    write_tensor(value, *proto.mutable_t());
    return Proto::TENSOR;
  }
  Proto::AttributeType operator()(const std::shared_ptr<Graph>& value) const {
    // Other nodes may share it, so its tensors are not moved.
    Graph copy = *value;
    write_graph(copy, *proto.mutable_g());
    return Proto::GRAPH;
  }
  Proto::AttributeType operator()(const AttributeReference& value) const {
    proto.set_ref_attr_name(value.name);
    return Proto::UNDEFINED;
  }
};

void write_attribute(const std::string& name, const Attribute& value, pb::AttributeProto& proto) {
  proto.set_name(name);
  proto.set_type(std::visit(AttributeWriter{proto}, value));
}

void write_graph(Graph& graph, pb::GraphProto& proto) {
  // The checker wants a name.
  proto.set_name(graph.name.empty() ? "graph" : graph.name);
  write_value_infos(graph.inputs, *proto.mutable_input());
  write_value_infos(graph.outputs, *proto.mutable_output());
  for (TensorData& data : graph.initializers) {
    write_tensor(std::move(data), *proto.add_initializer());
  }
  for (const Node& node : graph.nodes) to_proto(node, *proto.add_node());
}

void write_opsets(const Opsets& opsets,
                  google::protobuf::RepeatedPtrField<pb::OperatorSetIdProto>& protos) {
  for (const auto& [domain, version] : opsets) {
    pb::OperatorSetIdProto& proto = *protos.Add();
    proto.set_domain(domain);
    proto.set_version(version);
  }
}

void write_function(const Function& function, pb::FunctionProto& proto) {
  proto.set_name(function.name);
  proto.set_domain(function.domain);
  if (!function.overload.empty()) proto.set_overload(function.overload);
  proto.mutable_input()->Assign(function.inputs.begin(), function.inputs.end());
  proto.mutable_output()->Assign(function.outputs.begin(), function.outputs.end());
  for (const auto& [name, value] : function.attributes) {
    if (std::holds_alternative<std::monostate>(value)) {
      proto.add_attribute(name);
    } else {
      write_attribute(name, value, *proto.add_attribute_proto());
    }
  }
  for (const Node& node : function.nodes) to_proto(node, *proto.add_node());
  write_opsets(function.opsets, *proto.mutable_opset_import());
}

}  // namespace

void to_proto(const ValueInfo& info, pb::TypeProto& proto) {
  pb::TypeProto::Tensor& tensor = *proto.mutable_tensor_type();
  tensor.set_elem_type(static_cast<std::int32_t>(info.type));
  if (!info.shape) return;
  pb::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const Dimension& dimension : *info.shape) {
    pb::TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (dimension.size) {
      dim.set_dim_value(*dimension.size);
    } else if (!dimension.name.empty()) {
      dim.set_dim_param(dimension.name);
    }
  }
}

void to_proto(const Node& node, pb::NodeProto& proto) {
  proto.set_op_type(node.op_type);
  if (!node.name.empty()) proto.set_name(node.name);
  if (!node.domain.empty()) proto.set_domain(node.domain);
  if (!node.overload.empty()) proto.set_overload(node.overload);
  proto.mutable_input()->Assign(node.inputs.begin(), node.inputs.end());
  proto.mutable_output()->Assign(node.outputs.begin(), node.outputs.end());
  for (const auto& [name, value] : node.attributes) {
    write_attribute(name, value, *proto.add_attribute());
  }
}

void to_proto(Model& model, pb::ModelProto& proto) {
  proto.set_ir_version(model.ir_version);
  proto.set_producer_name(model.producer_name);
  proto.set_producer_version(model.producer_version);
  write_opsets(model.opsets, *proto.mutable_opset_import());
  for (const auto& [key, value] : model.metadata) {
    write_entry(key, value, *proto.add_metadata_props());
  }
  write_graph(model.graph, *proto.mutable_graph());
  for (const Function& function : model.functions) write_function(function, *proto.add_functions());
}

}  // namespace weft::io::onnx
