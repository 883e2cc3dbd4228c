// Checks the sizes at which the function applies other ops than the exported graph has.
#pragma once

#include "frontend/io/onnx/model.h"
#include "frontend/io/onnx_export/traces.h"

namespace weft::io::exporting {

// Runs the model beside the function at each of the traces' shortcuts, and throws if they disagree.
void check_shortcuts(const onnx::Model& model, const Traces& traces,
                     const detail::TensorFunction& function, const detail::Tensors& examples);

}  // namespace weft::io::exporting
