#include <weft/ops.h>

#include <cmath>
#include <utility>
#include <vector>

#include "frontend/ops/like.h"
#include "frontend/ops/record.h"
#include "frontend/tensor/numbers.h"
#include "frontend/tensor/promotion.h"
#include "frontend/tensor/unset.h"
#include "runtime/base/check.h"
#include "tracer/ir/result_types.h"

namespace weft {
namespace {

using ops::as_element;
using ops::like;

template <ir::OpName Name>
Tensor create(std::initializer_list<dispatch::Operand> operands, const Shape& shape,
              const TensorOptions& options, DType default_dtype = DType::Float32) {
  Tensor made = ops::record<Name>(operands, {options.dtype.value_or(default_dtype), shape},
                                  options.device.value_or(Device::cpu()));
  if (options.requires_grad) made.requires_grad_();
  return made;
}

// ceil(distance / step), without overflow.
std::uint64_t count_steps(std::int64_t start, std::int64_t end, std::int64_t step) {
  const auto from = static_cast<std::uint64_t>(start);
  const auto to = static_cast<std::uint64_t>(end);
  const auto stride = static_cast<std::uint64_t>(step);
  if (start == end) return 0;
  return step > 0 ? (to - from - 1) / stride + 1 : (from - to - 1) / -stride + 1;
}

// The ends of a sequence of `length` elements that rises or falls.
void check_ends(const char* op, std::int64_t length, Scalar first, Scalar last, DType dtype) {
  if (length > 0) as_element(op, first, dtype);
  if (length > 1) as_element(op, last, dtype);
}

}  // namespace

Tensor zeros(const Shape& shape, const TensorOptions& options) {
  return create<"zeros">({}, shape, options);
}

Tensor ones(const Shape& shape, const TensorOptions& options) {
  return create<"ones">({}, shape, options);
}

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(ops::result_type(value));
  return create<"full">({as_element("full", value, dtype)}, shape, options, dtype);
}

Tensor empty(const Shape& shape, const TensorOptions& options) {
  if (!detail::skips_initialization()) return zeros(shape, options);
  const auto types = ir::result_types(ir::table_op<"zeros">(), {},
                                      {options.dtype.value_or(DType::Float32), shape});
  return detail::make_unset(types->front(), options.device.value_or(Device::cpu()))
      .requires_grad_(options.requires_grad);
}

Tensor empty_like(const Tensor& input, const TensorOptions& options) {
  return like(input, options, [&](const TensorOptions& all) { return empty(input.shape(), all); });
}

Tensor zeros_like(const Tensor& input, const TensorOptions& options) {
  return like(input, options, [&](const TensorOptions& all) { return zeros(input.shape(), all); });
}

Tensor ones_like(const Tensor& input, const TensorOptions& options) {
  return like(input, options, [&](const TensorOptions& all) { return ones(input.shape(), all); });
}

Tensor full_like(const Tensor& input, Scalar value, const TensorOptions& options) {
  return like(input, options, [&](const TensorOptions& all) {
    return full(input.shape(), as_element("full_like", value, all.dtype.value()), all);
  });
}

Tensor arange(Scalar end, const TensorOptions& options) { return arange(0, end, 1, options); }

Tensor arange(Scalar start, Scalar end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}

Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options) {
  const auto from = start.to<double>();
  const auto by = step.to<double>();
  const double steps = (end.to<double>() - from) / by;
  if (!(steps >= 0 && steps < 0x1p62)) {
    fail("arange: steps of {} do not lead from {} to {}", by, from, end.to<double>());
  }
  if (is_floating_point(ops::result_type(start, end, step))) {
    const auto length = static_cast<std::int64_t>(std::ceil(steps));
    check_ends("arange", length, from, from + (std::ceil(steps) - 1) * by,
               options.dtype.value_or(DType::Float32));
    return create<"arange">({Scalar(from), Scalar(by)}, {length}, options);
  }
  const std::uint64_t length =
      count_steps(start.to<std::int64_t>(), end.to<std::int64_t>(), step.to<std::int64_t>());
  const auto last =
      static_cast<std::int64_t>(static_cast<std::uint64_t>(start.to<std::int64_t>()) +
                                (length - 1) * static_cast<std::uint64_t>(step.to<std::int64_t>()));
  check_ends("arange", static_cast<std::int64_t>(length), start, last,
             options.dtype.value_or(DType::Int64));
  return create<"arange">({start, step}, {length}, options, DType::Int64);
}

Tensor linspace(double start, double end, std::int64_t steps, const TensorOptions& options) {
  if (options.dtype && !is_floating_point(*options.dtype)) {
    start = std::trunc(start);
    end = std::trunc(end);
  }
  check_ends("linspace", steps, start, end, options.dtype.value_or(DType::Float32));
  return create<"linspace">({Scalar(start), Scalar(end)}, {steps}, options);
}

Tensor logspace(double start, double end, std::int64_t steps, const TensorOptions& options) {
  return logspace(start, end, steps, 10, options);
}

Tensor logspace(double start, double end, std::int64_t steps, Scalar base,
                const TensorOptions& options) {
  const auto real = base.to<double>();
  check_ends("logspace", steps, std::pow(real, start), std::pow(real, end),
             options.dtype.value_or(DType::Float32));
  return create<"logspace">({Scalar(start), Scalar(end), Scalar(real)}, {steps}, options);
}

Tensor eye(std::int64_t n, const TensorOptions& options) { return eye(n, n, options); }

Tensor eye(std::int64_t n, detail::AnyInteger m, const TensorOptions& options) {
  return create<"eye">({}, {n, m}, options);
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors, const MeshgridOptions& options) {
  if (tensors.empty()) fail("meshgrid: there must be at least one tensor");
  Shape grid;
  for (const Tensor& tensor : tensors) {
    if (tensor.dim() > 1)
      fail("meshgrid: tensor {} must be a vector, but is {}", grid.size(), tensor.shape());
    if (tensor.dtype() != tensors[0].dtype() || tensor.device() != tensors[0].device()) {
      fail("meshgrid: tensor 0 is {} on {}, but tensor {} is {} on {}", tensors[0].dtype(),
           tensors[0].device(), grid.size(), tensor.dtype(), tensor.device());
    }
    grid.push_back(tensor.numel());
  }
  const bool swapped = options.indexing == MeshgridIndexing::XY && grid.size() > 1;
  if (swapped) std::swap(grid[0], grid[1]);
  std::vector<Tensor> grids;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    Shape line = std::vector(grid.size(), 1);
    line[swapped && i < 2 ? 1 - i : i] = tensors[i].numel();
    grids.push_back(tensors[i].reshape(line).expand(grid));
  }
  return grids;
}

}  // namespace weft
