// An operation graph of cuDNN's backend API.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <utility>
#include <vector>

#include "kernels/cuda/cudnn_descriptor.h"
#include "kernels/cuda/cudnn_session.h"
#include "kernels/problem.h"

namespace weft::cuda {

// It keeps all its parts, which cuDNN may refer to for as long as a plan lives.
class CudnnGraph {
 public:
  struct Tensor {
    const Descriptor* descriptor = nullptr;
    kernels::Strided form;
  };

  // Each run gives the address of these two under `id`, which is below 1,000. A number is a float
  // on the host.
  Tensor stored(std::int64_t id, const kernels::Strided& form, std::size_t alignment);
  Tensor number(std::int64_t id);
  // One that only passes from operation to operation. By default it is row-major.
  Tensor transient(const Shape& shape, DType dtype = DType::Float32, const Dims& strides = {});

  // These add an operation, and return its `result`. Arithmetic on reals is in float32.
  Tensor pointwise(cudnnPointwiseMode_t mode, std::initializer_list<Tensor> operands,
                   const Tensor& result);
  // Into a float32 tensor of the first operand's shape.
  Tensor pointwise(cudnnPointwiseMode_t mode, std::initializer_list<Tensor> operands);
  // Each element's index along `axis`, for a tensor of x's shape.
  Tensor index_along(std::int64_t axis, const Tensor& x);
  Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& result);
  // Over the dimensions in which `result` is smaller.
  Tensor reduce(cudnnReduceTensorOp_t how, const Tensor& x, const Tensor& result);
  // A view with the last two dimensions swapped.
  Tensor transposed(const Tensor& x, DType dtype);

  // For any other operation, which is not yet finalised, and its parts.
  void add(Descriptor operation);
  const Descriptor& keep(Descriptor part) { return parts_.emplace_back(std::move(part)); }

  // False when cuDNN does not support the graph, or one of its operations.
  bool try_finalize(const CudnnSession& session);
  const Descriptor& descriptor() const { return graph_; }

 private:
  enum class Place : std::uint8_t { Device, Host, Nowhere };

  Tensor describe(std::int64_t id, const kernels::Strided& form, std::size_t alignment,
                  Place place);
  Tensor add_pointwise(Descriptor function, std::initializer_list<Tensor> operands,
                       const Tensor& result);

  std::deque<Descriptor> parts_;
  std::vector<cudnnBackendDescriptor_t> operations_;
  Descriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
  std::int64_t next_transient_id_ = 1000;
  bool is_supported_ = true;
};

// With the last two dimensions swapped.
kernels::Strided transposed_form(kernels::Strided form);

}  // namespace weft::cuda
