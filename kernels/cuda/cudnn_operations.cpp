#include "kernels/cuda/cudnn_operations.h"

#include <array>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/types/layout.h"

namespace weft::cuda {
namespace {

// What NVIDIA's frontend declares of a tensor that is not in device memory.
constexpr std::size_t kNominalAlignment = 16;

cudnnDataType_t cudnn_type(DType dtype) {
  switch (dtype) {
    case DType::Bool: return CUDNN_DATA_BOOLEAN;
    case DType::Int32: return CUDNN_DATA_INT32;
    case DType::Float16: return CUDNN_DATA_HALF;
    case DType::BFloat16: return CUDNN_DATA_BFLOAT16;
    case DType::Float32: return CUDNN_DATA_FLOAT;
    case DType::Float64: return CUDNN_DATA_DOUBLE;
    default: fail_internal("a type that cuDNN is not given");
  }
}

Descriptor pointwise_function(cudnnPointwiseMode_t mode, DType result) {
  Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(CUDNN_ATTR_POINTWISE_MODE, mode);
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    function.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_PROPAGATE_NAN);
  }
  function.set(CUDNN_ATTR_POINTWISE_MATH_PREC,
               is_floating_point(result) ? CUDNN_DATA_FLOAT : cudnn_type(result));
  return function;
}

}  // namespace

kernels::Strided transposed_form(kernels::Strided form) {
  const std::size_t last = form.shape.size() - 1;
  std::swap(form.shape[last - 1], form.shape[last]);
  std::swap(form.strides[last - 1], form.strides[last]);
  return form;
}

CudnnGraph::Tensor CudnnGraph::describe(std::int64_t id, const kernels::Strided& form,
                                        std::size_t alignment, Place place) {
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, cudnn_type(form.dtype));
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, static_cast<std::int64_t>(alignment));
  tensor.set_list(CUDNN_ATTR_TENSOR_DIMENSIONS, form.shape);
  tensor.set_list(CUDNN_ATTR_TENSOR_STRIDES, form.strides);
  if (place == Place::Host) tensor.set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, true);
  if (place == Place::Nowhere) tensor.set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, true);
  tensor.finalize();
  return {&keep(std::move(tensor)), form};
}

CudnnGraph::Tensor CudnnGraph::stored(std::int64_t id, const kernels::Strided& form,
                                      std::size_t alignment) {
  return describe(id, form, alignment, Place::Device);
}

CudnnGraph::Tensor CudnnGraph::number(std::int64_t id) {
  return describe(id, {DType::Float32, {1, 1, 1, 1}, {1, 1, 1, 1}}, kNominalAlignment, Place::Host);
}

CudnnGraph::Tensor CudnnGraph::transient(const Shape& shape, DType dtype, const Dims& strides) {
  const Dims given = strides.empty() ? Layout::row_major(shape.size()).strides(shape) : strides;
  return describe(next_transient_id_++, {dtype, shape, given}, kNominalAlignment, Place::Nowhere);
}

CudnnGraph::Tensor CudnnGraph::add_pointwise(Descriptor function,
                                             std::initializer_list<Tensor> operands,
                                             const Tensor& result) {
  constexpr std::array kOperands = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                    CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                    CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  function.finalize();
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, keep(std::move(function)));
  std::size_t position = 0;
  for (const Tensor& operand : operands)
    operation.set(kOperands.at(position++), *operand.descriptor);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, *result.descriptor);
  add(std::move(operation));
  return result;
}

CudnnGraph::Tensor CudnnGraph::pointwise(cudnnPointwiseMode_t mode,
                                         std::initializer_list<Tensor> operands,
                                         const Tensor& result) {
  return add_pointwise(pointwise_function(mode, result.form.dtype), operands, result);
}

CudnnGraph::Tensor CudnnGraph::pointwise(cudnnPointwiseMode_t mode,
                                         std::initializer_list<Tensor> operands) {
  return pointwise(mode, operands, transient(operands.begin()->form.shape));
}

CudnnGraph::Tensor CudnnGraph::index_along(std::int64_t axis, const Tensor& x) {
  Descriptor function = pointwise_function(CUDNN_POINTWISE_GEN_INDEX, DType::Int32);
  function.set(CUDNN_ATTR_POINTWISE_AXIS, axis);
  return add_pointwise(std::move(function), {x}, transient(x.form.shape, DType::Int32));
}

CudnnGraph::Tensor CudnnGraph::matmul(const Tensor& a, const Tensor& b, const Tensor& result) {
  Descriptor product(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  product.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT);
  product.finalize();
  Descriptor operation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, *a.descriptor);
  operation.set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, *b.descriptor);
  operation.set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, *result.descriptor);
  operation.set(CUDNN_ATTR_OPERATION_MATMUL_DESC, keep(std::move(product)));
  add(std::move(operation));
  return result;
}

CudnnGraph::Tensor CudnnGraph::reduce(cudnnReduceTensorOp_t how, const Tensor& x,
                                      const Tensor& result) {
  Descriptor reduction(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  reduction.set(CUDNN_ATTR_REDUCTION_OPERATOR, how);
  reduction.set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT);
  reduction.finalize();
  Descriptor operation(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, *x.descriptor);
  operation.set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, *result.descriptor);
  operation.set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, keep(std::move(reduction)));
  add(std::move(operation));
  return result;
}

CudnnGraph::Tensor CudnnGraph::transposed(const Tensor& x, DType dtype) {
  const kernels::Strided form = transposed_form(x.form);
  Tensor result = transient(form.shape, dtype, form.strides);
  Descriptor operation(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, *x.descriptor);
  operation.set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, *result.descriptor);
  add(std::move(operation));
  return result;
}

void CudnnGraph::add(Descriptor operation) {
  is_supported_ &= operation.try_finalize();
  operations_.push_back(keep(std::move(operation)).get());
}

bool CudnnGraph::try_finalize(const CudnnSession& session) {
  if (!is_supported_) return false;
  graph_.set_list(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_);
  session.aim_graph(graph_);
  return graph_.try_finalize();
}

}  // namespace weft::cuda
