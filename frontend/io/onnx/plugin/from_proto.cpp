#include <charconv>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "frontend/io/onnx/plugin/protos.h"

namespace weft::io::onnx {
namespace {

Graph read_graph(pb::GraphProto& proto);

// The low `width` bytes of each value.
template <typename Field>
std::string packed(const Field& values, std::size_t width) {
  std::string bytes(values.size() * width, '\0');
  for (int i = 0; i < values.size(); ++i) std::memcpy(&bytes[i * width], &values.Get(i), width);
  return bytes;
}

std::string read_elements(pb::TensorProto& proto) {
  if (proto.has_raw_data()) return std::move(*proto.mutable_raw_data());
  switch (static_cast<ElementType>(proto.data_type())) {
    case ElementType::Float: return packed(proto.float_data(), 4);
    case ElementType::Double: return packed(proto.double_data(), 8);
    case ElementType::Int64: return packed(proto.int64_data(), 8);
    case ElementType::UInt64: return packed(proto.uint64_data(), 8);
    case ElementType::UInt32: return packed(proto.uint64_data(), 4);
    case ElementType::Int32: return packed(proto.int32_data(), 4);
    case ElementType::Int16:
    case ElementType::UInt16:
    case ElementType::Float16:
    case ElementType::BFloat16: return packed(proto.int32_data(), 2);
    default: return packed(proto.int32_data(), 1);
  }
}

ExternalData read_external(const pb::TensorProto& proto) {
  ExternalData where;
  for (const auto& entry : proto.external_data()) {
    const auto number = [&, &text = entry.value()] {
      std::uint64_t value = 0;
      const char* end = text.data() + text.size();
      const auto [stop, error] = std::from_chars(text.data(), end, value);
      if (error != std::errc() || stop != end) {
        throw std::runtime_error("tensor '" + proto.name() + "' has the " + entry.key() + " '" +
                                 text + "', which is not a count of bytes");
      }
      return value;
    };
    if (entry.key() == "location") where.location = entry.value();
    if (entry.key() == "offset") where.offset = number();
    if (entry.key() == "length") where.length = number();
  }
  return where;
}

TensorData read_tensor(pb::TensorProto& proto) {
  TensorData data{.name = proto.name(),
                  .type = static_cast<ElementType>(proto.data_type()),
                  .dims = {proto.dims().begin(), proto.dims().end()}};
  if (proto.data_location() == pb::TensorProto::EXTERNAL) {
    data.external = read_external(proto);
  } else {
    data.bytes = read_elements(proto);
  }
  return data;
}

ValueInfo read_value_info(const pb::ValueInfoProto& proto) {
  const pb::TypeProto& type = proto.type();
  ValueInfo info{
      .name = proto.name(),
      .type = static_cast<ElementType>(type.tensor_type().elem_type()),
      .is_tensor = type.has_tensor_type() || type.value_case() == pb::TypeProto::VALUE_NOT_SET};
  if (!type.tensor_type().has_shape()) return info;
  std::vector<Dimension>& shape = info.shape.emplace();
  for (const auto& dim : type.tensor_type().shape().dim()) {
    shape.push_back({.name = dim.dim_param()});
    // Some exporters write -1 for a size that may change.
    if (dim.has_dim_value() && dim.dim_value() >= 0) shape.back().size = dim.dim_value();
  }
  return info;
}

template <typename Field>
auto listed(const Field& field) {
  return std::vector<typename Field::value_type>(field.begin(), field.end());
}

template <typename Field, typename Read>
auto read_each(Field& field, const Read& read) {
  std::vector<decltype(read(*field.begin()))> items;
  items.reserve(field.size());
  for (auto& item : field) items.push_back(read(item));
  return items;
}

Attribute read_attribute(pb::AttributeProto& proto) {
  if (!proto.ref_attr_name().empty()) return AttributeReference{proto.ref_attr_name()};
  switch (proto.type()) {
    case pb::AttributeProto::INT: return proto.i();
    case pb::AttributeProto::FLOAT: return proto.f();
    case pb::AttributeProto::STRING: return proto.s();
    case pb::AttributeProto::INTS: return listed(proto.ints());
    case pb::AttributeProto::FLOATS: return listed(proto.floats());
    case pb::AttributeProto::STRINGS: return listed(proto.strings());
    case pb::AttributeProto::TENSOR: return read_tensor(*proto.mutable_t());
    case pb::AttributeProto::GRAPH: return std::make_shared<Graph>(read_graph(*proto.mutable_g()));
    default: return {};
  }
}

Attributes read_attributes(google::protobuf::RepeatedPtrField<pb::AttributeProto>& protos) {
  Attributes attributes;
  for (pb::AttributeProto& proto : protos) attributes[proto.name()] = read_attribute(proto);
  return attributes;
}

Node read_node(pb::NodeProto& proto) {
  return {.op_type = proto.op_type(),
          .inputs = listed(proto.input()),
          .outputs = listed(proto.output()),
          .attributes = read_attributes(*proto.mutable_attribute()),
          .name = proto.name(),
          .domain = normal_domain(proto.domain()),
          .overload = proto.overload()};
}

Graph read_graph(pb::GraphProto& proto) {
  if (proto.sparse_initializer_size() != 0) {
    throw std::runtime_error("sparse initialisers are not supported");
  }
  return {.name = proto.name(),
          .inputs = read_each(proto.input(), read_value_info),
          .outputs = read_each(proto.output(), read_value_info),
          .initializers = read_each(*proto.mutable_initializer(), read_tensor),
          .nodes = read_each(*proto.mutable_node(), read_node)};
}

Opsets read_opsets(const google::protobuf::RepeatedPtrField<pb::OperatorSetIdProto>& protos) {
  Opsets opsets;
  for (const auto& proto : protos) opsets[normal_domain(proto.domain())] = proto.version();
  return opsets;
}

}  // namespace

Function from_proto(pb::FunctionProto& proto) {
  Function function{.name = proto.name(),
                    .domain = normal_domain(proto.domain()),
                    .overload = proto.overload(),
                    .inputs = listed(proto.input()),
                    .outputs = listed(proto.output()),
                    .attributes = read_attributes(*proto.mutable_attribute_proto()),
                    .nodes = read_each(*proto.mutable_node(), read_node),
                    .opsets = read_opsets(proto.opset_import())};
  for (const std::string& name : proto.attribute()) function.attributes.try_emplace(name);
  return function;
}

Model from_proto(pb::ModelProto& proto) {
  Model model{.ir_version = proto.ir_version(),
              .opsets = read_opsets(proto.opset_import()),
              .producer_name = proto.producer_name(),
              .producer_version = proto.producer_version(),
              .graph = read_graph(*proto.mutable_graph())};
  for (const auto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
  for (auto& function : *proto.mutable_functions()) model.functions.push_back(from_proto(function));
  return model;
}

}  // namespace weft::io::onnx
