#include <weft/functional.h>
#include <weft/indexing.h>
#include <weft/linalg.h>
#include <weft/ops.h>
#include <weft/products.h>

#include <string>

#include "frontend/io/onnx/operators/operators.h"

namespace weft::io::onnx {
namespace {

// Input 0 times the matrix at input 1, or its transpose, plus a vector or nothing.
Tensor times_matrix(const Call& call, const Tensor& x, bool transposes, const Tensor& bias) {
  if (const QuantizedMatrix* matrix = call.value(1).quantized()) {
    return linear(x, *matrix->weight, bias);
  }
  const Tensor weight = call[1];
  if (weight.dim() != 2) fail("the second factor must be a matrix, but is {}", weight.shape());
  return linear(x, transposes ? weight : weight.t(), bias);
}

Results general_product(const Call& call) {
  const Tensor x = call.flag("transA") && call[0].dim() > 1 ? call[0].mT() : call[0];
  const bool transposes = call.flag("transB");
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  const Tensor addend = beta != 0 ? call.optional(2) : Tensor();
  const Shape matrix = call.value(1).shape();
  const bool is_bias = addend.defined() && alpha == 1 && beta == 1 && matrix.size() == 2 &&
                       addend.shape() == Shape{matrix[transposes ? 0 : 1]};
  Tensor y = times_matrix(call, x, transposes, is_bias ? addend : Tensor());
  if (alpha != 1) y = y * alpha;
  if (addend.defined() && !is_bias) y = y + (beta == 1 ? addend : addend * beta);
  return x.is_floating_point() ? y : y.to(x.dtype());
}

Results matrix_product(const Call& call) {
  if (call.value(1).quantized() != nullptr) return times_matrix(call, call[0], false, {});
  return matmul(call[0], call[1]);
}

// Every row meets every group, and then picks. That is as static a program as a dense layer's.
Results grouped_product(const Call& call) {
  const Tensor weights = call.flag("transB") ? call[1].mT() : call[1];
  Tensor all = matmul(call[0], weights).transpose(0, 1);
  if (call.has(3)) all = all + call[3];
  const Tensor groups = call[2].to(DType::Int64);
  return gather(all, 1, groups.unsqueeze(2).expand({-1, -1, all.size(2)}));
}

Results einstein_sum(const Call& call) {
  const Tensor y = einsum(call.attribute<std::string>("equation"), call.tensors(call.values()));
  return y.is_floating_point() ? y : y.to(call.value(0).dtype());
}

}  // namespace

Operators product_operators() {
  return {
      {"Gemm", general_product},
      {"MatMul", matrix_product},
      {"GroupedMatMul", grouped_product},
      {"Einsum", einstein_sum},
      {"Det", [](const Call& c) { return linalg::det(c[0]); }},
  };
}

}  // namespace weft::io::onnx
