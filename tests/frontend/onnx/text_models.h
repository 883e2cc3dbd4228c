// Small models in ONNX's textual syntax.
#pragma once

#include <weft/onnx.h>
#include <weft/state_dict.h>

#include <string>

#include "frontend/io/onnx/codec.h"
#include "frontend/io/onnx/import/onnx_model.h"
#include "frontend/io/onnx/tensor_data.h"

namespace weft::io::onnx {

// `text` is a graph, and any functions of the domain "local".
inline Model model_of(const std::string& text, const StateDict& weights = {}, int opset = 18) {
  Model model = codec().parse_text(R"(<ir_version: 10, opset_import: ["local" : 1, "" : )" +
                                   std::to_string(opset) + "]>" + text);
  for (const auto& [name, value] : weights) {
    model.graph.initializers.push_back(to_tensor_data(value, name));
  }
  return model;
}

inline OnnxModel imported(const std::string& text, const StateDict& weights = {}, int opset = 18) {
  return import_model(model_of(text, weights, opset));
}

}  // namespace weft::io::onnx
