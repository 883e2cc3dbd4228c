#pragma once

#include <weft/onnx.h>

#include "frontend/io/onnx/model.h"

namespace weft::io::onnx {

// load_onnx(), after the file has been read.
OnnxModel import_model(Model model, const LoadOnnxOptions& options = {});

}  // namespace weft::io::onnx
