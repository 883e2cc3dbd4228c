// Parses a model without reading its weights. Protobuf would copy each into a string, and so take
// twice the time and the memory of reading it straight into its tensor.
#pragma once

#include <map>

#include "frontend/io/onnx/plugin/protos.h"

namespace weft::io::onnx {

// Gives where the raw data of the main graph's large initialisers is, by their positions.
std::map<int, StoredBytes> skim_model(const Source& file, pb::ModelProto& model);

}  // namespace weft::io::onnx
