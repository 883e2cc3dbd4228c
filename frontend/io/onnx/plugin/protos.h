// Between the plain structs and protobuf's messages. Both ways move the tensors' bytes.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>

#include "frontend/io/onnx/model.h"

namespace weft::io::onnx {

namespace pb = ::ONNX_NAMESPACE;

inline std::string normal_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

Model from_proto(pb::ModelProto& proto);
Function from_proto(pb::FunctionProto& proto);

void to_proto(Model& model, pb::ModelProto& proto);
void to_proto(const Node& node, pb::NodeProto& proto);
void to_proto(const ValueInfo& info, pb::TypeProto& proto);

}  // namespace weft::io::onnx
