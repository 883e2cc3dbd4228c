#pragma once

#include <weft/nn/quantize.h>

#include <memory>

namespace weft::detail {

// Offers nn::quantize() a matrix that no Linear or Embedding holds. The module that lists the
// matrix has this as a child.
struct QuantizableMatrix : nn::Module {
  QuantizableMatrix(nn::Parameter* matrix, bool is_transposed)
      : wide(matrix), transposed(is_transposed) {}

  // Undefined once it has been quantised.
  nn::Parameter* wide;
  // Whether it is [in, out]. `quantized` is always [out, in].
  bool transposed;
  std::shared_ptr<nn::QuantizedWeight> quantized;
  WEFT_MEMBERS(quantized)
};

}  // namespace weft::detail
