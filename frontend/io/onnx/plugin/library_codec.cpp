// The Codec, on libonnx.
#include <onnx/checker.h>
#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>

#include "frontend/io/onnx/codec.h"
#include "frontend/io/onnx/plugin/protos.h"
#include "frontend/io/onnx/plugin/skimming.h"

namespace weft::io::onnx {
namespace {

using NodeProtos = google::protobuf::RepeatedPtrField<pb::NodeProto>;

std::int64_t library_opset() {
  return pb::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
}

const pb::OpSchema* find_schema(const std::string& op_type, std::int64_t opset) {
  const auto version = std::clamp<std::int64_t>(opset, 0, std::numeric_limits<int>::max());
  return pb::OpSchemaRegistry::Instance()->GetSchema(op_type, static_cast<int>(version), "");
}

void verify_nodes(const NodeProtos& nodes, std::int64_t opset) {
  for (const pb::NodeProto& node : nodes) {
    const pb::OpSchema* schema =
        normal_domain(node.domain()).empty() ? find_schema(node.op_type(), opset) : nullptr;
    // A later release added a version 25 of Attention, with more attributes, to a published opset.
    const bool is_known =
        schema != nullptr && !schema->Deprecated() && (node.op_type() != "Attention" || opset < 25);
    if (is_known) schema->Verify(node);
    for (const pb::AttributeProto& attribute : node.attribute()) {
      verify_nodes(attribute.g().node(), opset);
    }
  }
}

Model checked_model(pb::ModelProto& proto) {
  // Protobuf takes an empty file, and one that is cut between two fields, for a message.
  if (!proto.has_graph() || proto.opset_import_size() == 0) {
    throw std::runtime_error(std::string("it is truncated or not an ONNX model: it has no ") +
                             (proto.has_graph() ? "operator set" : "graph"));
  }
  for (const pb::OperatorSetIdProto& opset : proto.opset_import()) {
    // The library has no schemas for an opset that came after it.
    if (normal_domain(opset.domain()).empty() && opset.version() <= library_opset()) {
      verify_nodes(proto.graph().node(), opset.version());
    }
  }
  return from_proto(proto);
}

// The checker copies the model and looks for its data's files, so it gets one without the large
// tensors. A location that starts with '#' tells it that the elements are in memory.
void check_without_weights(pb::ModelProto& proto) {
  constexpr std::size_t kMaxBytes = 1024;
  for (pb::TensorProto& tensor : *proto.mutable_graph()->mutable_initializer()) {
    if (tensor.raw_data().size() < kMaxBytes && tensor.external_data_size() == 0) continue;
    tensor.clear_raw_data();
    tensor.clear_external_data();
    tensor.set_data_location(pb::TensorProto::EXTERNAL);
    pb::StringStringEntryProto& entry = *tensor.add_external_data();
    entry.set_key("location");
    entry.set_value("#weights");
  }
  try {
    pb::checker::check_model(proto, /*full_check=*/true);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(std::string("ONNX's checker refuses the model: ") + error.what());
  }
}

class LibraryCodec final : public Codec {
 public:
  Model parse(const Source& file) const override {
    pb::ModelProto proto;
    const std::map<int, StoredBytes> stored = skim_model(file, proto);
    Model model = checked_model(proto);
    for (const auto& [position, bytes] : stored) {
      TensorData& data = model.graph.initializers[position];
      if (!data.external) data.stored = bytes;
    }
    return model;
  }

  std::string serialize(Model model, bool check) const override {
    pb::ModelProto proto;
    to_proto(model, proto);
    std::string bytes;
    if (std::cmp_greater(proto.ByteSizeLong(), std::numeric_limits<int>::max()) ||
        !proto.SerializeToString(&bytes)) {
      throw std::runtime_error("the graph takes more than protobuf's limit of 2 GiB");
    }
    if (check) check_without_weights(proto);
    return bytes;
  }

  Model parse_text(const std::string& text) const override {
    pb::ModelProto proto;
    const auto status = pb::OnnxParser::Parse(proto, text.c_str());
    if (!status.IsOK()) throw std::runtime_error(status.ErrorMessage());
    return from_proto(proto);
  }

  std::string type_name(ElementType type) const override {
    const auto number = static_cast<int>(type);
    if (!pb::TensorProto::DataType_IsValid(number)) return "type " + std::to_string(number);
    return pb::TensorProto::DataType_Name(static_cast<pb::TensorProto::DataType>(number));
  }

  bool has_definition(const std::string& op_type, std::int64_t opset) const override {
    const pb::OpSchema* schema = find_schema(op_type, opset);
    return schema != nullptr && (schema->HasFunction() || schema->HasContextDependentFunction());
  }

  std::optional<Function> definition(const Node& node, std::int64_t opset,
                                     const std::vector<ValueInfo>& inputs) const override {
    const pb::OpSchema* schema = find_schema(node.op_type, opset);
    if (schema == nullptr) return std::nullopt;
    pb::NodeProto call;
    to_proto(node, call);
    schema->Verify(call);
    // Copies, since from_proto() takes the tensors away.
    pb::FunctionProto body;
    if (schema->HasContextDependentFunction()) {
      std::vector<pb::TypeProto> types(inputs.size());
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i].type != ElementType::Undefined) to_proto(inputs[i], types[i]);
      }
      const pb::FunctionBodyBuildContextImpl context(call, types);
      const int version = schema->context_dependent_function_opset_versions().back();
      if (!schema->BuildContextDependentFunction(context, body, version)) return std::nullopt;
    } else if (schema->HasFunction()) {
      body = *schema->GetFunction(schema->function_opset_versions().back());
    } else {
      return std::nullopt;
    }
    for (const auto& [name, attribute] : schema->attributes()) {
      if (attribute.default_value.has_type()) *body.add_attribute_proto() = attribute.default_value;
    }
    return from_proto(body);
  }
};

}  // namespace
}  // namespace weft::io::onnx

const weft::io::onnx::Codec* weft_onnx_codec() {
  static const weft::io::onnx::LibraryCodec instance;
  return &instance;
}
