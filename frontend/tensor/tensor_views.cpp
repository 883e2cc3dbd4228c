// The methods that make views. None records or runs anything.
#include <weft/guards.h>
#include <weft/manipulation.h>
#include <weft/tensor.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "frontend/tensor/dimensions.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/tensor_impl.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/ops/common/slices.h"

namespace weft {
namespace {

using detail::existing_dim;
using detail::impl_of;
using detail::resolve_shape;
using detail::TensorAccess;
using detail::TensorImpl;
using detail::View;
using detail::wrap_dim;

Dims strides_of(const TensorImpl& impl) {
  return impl.view ? impl.view->strides
                   : Layout::row_major(impl.shape().size()).strides(impl.shape());
}

Tensor make_view(const Tensor& source, View::Kind kind, ir::Attributes attributes, Shape shape,
                 Dims strides, std::optional<std::int64_t> offset = std::nullopt) {
  const std::shared_ptr<TensorImpl>& base = TensorAccess::pointer(source);
  return detail::make_view(
      base, std::make_shared<const View>(kind, std::move(attributes), offset, std::move(shape),
                                         std::move(strides), base->view));
}

template <typename List>
List without(const List& list, const Dims& positions) {
  List result;
  for (const std::int64_t kept : ir::other_dims(positions, list.size())) {
    result.push_back(list[kept]);
  }
  return result;
}

// Undefined when the strides allow no view.
Tensor reshaped_view(const Tensor& source, const Shape& shape) {
  const TensorImpl& impl = *TensorAccess::pointer(source);
  std::optional<Dims> strides = detail::strides_for_reshape(impl.shape(), strides_of(impl), shape);
  if (!strides) return {};
  return make_view(source, View::Kind::Reshape, {shape}, shape, *std::move(strides));
}

}  // namespace

Tensor Tensor::view(const Shape& shape) const {
  const Shape& sizes = impl_of(*this, "view").shape();
  Tensor result = reshaped_view(*this, resolve_shape("view", shape, sizes));
  if (!result.defined()) {
    fail(
        "view: the elements of this view of shape {} are not spaced evenly enough for {}; use "
        "reshape(), which copies",
        sizes, shape);
  }
  return result;
}

Tensor Tensor::reshape(const Shape& shape) const {
  const Shape resolved = resolve_shape("reshape", shape, impl_of(*this, "reshape").shape());
  Tensor result = reshaped_view(*this, resolved);
  if (result.defined()) return result;
  return dispatch::apply(ir::table_op<"reshape">(), {*this}, {resolved});
}

Tensor Tensor::flatten(std::int64_t start_dim, std::int64_t end_dim) const {
  const Shape& sizes = impl_of(*this, "flatten").shape();
  const std::int64_t first = wrap_dim("flatten", start_dim, sizes.size());
  const std::int64_t last = wrap_dim("flatten", end_dim, sizes.size());
  if (first > last) fail("flatten: start_dim {} comes after end_dim {}", start_dim, end_dim);
  if (sizes.empty()) return reshape({1});
  if (first == last) return *this;
  Shape flat;
  for (std::int64_t i = 0; i < std::ssize(sizes); ++i) {
    if (i > first && i <= last) {
      flat[first] *= sizes[i];
    } else {
      flat.push_back(sizes[i]);
    }
  }
  return reshape(flat);
}

Tensor Tensor::squeeze() const {
  Shape squeezed;
  for (const std::int64_t extent : impl_of(*this, "squeeze").shape()) {
    if (extent != 1) squeezed.push_back(extent);
  }
  return view(squeezed);
}

Tensor Tensor::squeeze(std::int64_t dim) const { return squeeze(Dims{dim}); }

Tensor Tensor::squeeze(const Dims& dims) const {
  const Shape& sizes = impl_of(*this, "squeeze").shape();
  Dims dropped;
  for (const std::int64_t dim : detail::distinct_dims("squeeze", dims, sizes.size())) {
    if (!sizes.empty() && sizes[dim] == 1) dropped.push_back(dim);
  }
  return view(without(sizes, dropped));
}

Tensor Tensor::unsqueeze(std::int64_t dim) const {
  Shape sizes = impl_of(*this, "unsqueeze").shape();
  dim = wrap_dim("unsqueeze", dim, sizes.size() + 1);
  sizes.push_back(1);
  std::rotate(sizes.begin() + dim, sizes.end() - 1, sizes.end());
  return view(sizes);
}

Tensor Tensor::permute(const Dims& dims) const {
  const TensorImpl& impl = impl_of(*this, "permute");
  if (dims.size() != impl.shape().size()) {
    fail("permute: {} is not an order for the {} dimensions of {}", dims, impl.shape().size(),
         impl.shape());
  }
  const Dims old_strides = strides_of(impl);
  const Dims order = detail::distinct_dims("permute", dims, dims.size());
  Shape sizes;
  Dims strides;
  for (const std::int64_t from : order) {
    sizes.push_back(impl.shape()[from]);
    strides.push_back(old_strides[from]);
  }
  return make_view(*this, View::Kind::Permute, {order}, sizes, strides);
}

Tensor Tensor::transpose(std::int64_t dim0, std::int64_t dim1) const {
  const TensorImpl& impl = impl_of(*this, "transpose");
  Shape sizes = impl.shape();
  dim0 = wrap_dim("transpose", dim0, sizes.size());
  dim1 = wrap_dim("transpose", dim1, sizes.size());
  if (dim0 == dim1) return view(sizes);
  Dims strides = strides_of(impl);
  std::swap(sizes[dim0], sizes[dim1]);
  std::swap(strides[dim0], strides[dim1]);
  return make_view(*this, View::Kind::Transpose, {dim0, dim1}, sizes, strides);
}

Tensor Tensor::t() const {
  const Shape& sizes = impl_of(*this, "t").shape();
  if (sizes.size() > 2) fail("t: expected at most 2 dimensions, but the shape is {}", sizes);
  return transpose(0, -1);
}

Tensor Tensor::mT() const {
  const Shape& sizes = impl_of(*this, "mT").shape();
  if (sizes.size() < 2) fail("mT: expected at least 2 dimensions, but the shape is {}", sizes);
  return transpose(-2, -1);
}

Tensor Tensor::expand(const Shape& shape) const {
  const TensorImpl& impl = impl_of(*this, "expand");
  const Shape& old_sizes = impl.shape();
  const std::int64_t added = std::ssize(shape) - std::ssize(old_sizes);
  if (added < 0) fail("expand: {} has fewer dimensions than the tensor, {}", shape, old_sizes);
  const Dims old_strides = strides_of(impl);
  Shape sizes = shape;
  Dims strides;
  for (std::int64_t i = 0; i < std::ssize(sizes); ++i) {
    const std::int64_t old_size = i < added ? 1 : old_sizes[i - added];
    if (i >= added && sizes[i] == -1) sizes[i] = old_size;
    if (old_size != 1 && old_size != sizes[i]) {
      fail("expand: cannot expand {} to {}: only a size of 1 can change", old_sizes, shape);
    }
    strides.push_back(i >= added && old_size == sizes[i] ? old_strides[i - added] : 0);
  }
  detail::check_sizes("expand", sizes);
  return make_view(*this, View::Kind::Expand, {sizes}, sizes, strides);
}

Tensor Tensor::slice(std::int64_t dim, std::optional<std::int64_t> start,
                     std::optional<std::int64_t> end, std::int64_t step) const {
  const TensorImpl& impl = impl_of(*this, "slice");
  Shape sizes = impl.shape();
  dim = existing_dim("slice", dim, sizes);
  if (step <= 0) fail("slice: the step must be positive, but is {}", step);
  const auto clamped = [extent = sizes[dim]](std::int64_t index) {
    return std::clamp<std::int64_t>(index < 0 ? index + extent : index, 0, extent);
  };
  const std::int64_t first = clamped(start.value_or(0));
  const std::int64_t span = clamped(end.value_or(sizes[dim])) - first;
  sizes[dim] = span <= 0 ? 0 : 1 + (span - 1) / step;
  if (sizes[dim] <= 1) step = detail::untaken_step(step);
  Dims strides = strides_of(impl);
  strides[dim] *= step;
  return make_view(*this, View::Kind::Slice, {dim, sizes[dim], step}, sizes, strides, first);
}

Tensor Tensor::narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const {
  const Shape& sizes = impl_of(*this, "narrow").shape();
  const std::int64_t extent = sizes[existing_dim("narrow", dim, sizes)];
  const std::int64_t first = start < 0 ? start + extent : start;
  if (first < 0 || length < 0 || length > extent - first) {
    fail("narrow: {} elements from {} do not fit in dimension {} of {}", length, start, dim, sizes);
  }
  return slice(dim, first, first + length);
}

Tensor Tensor::select(std::int64_t dim, std::int64_t index) const {
  const TensorImpl& impl = impl_of(*this, "select");
  const Shape& sizes = impl.shape();
  dim = existing_dim("select", dim, sizes);
  if (index < -sizes[dim] || index >= sizes[dim]) {
    fail("select: index {} is out of range for dimension {} of {}", index, dim, sizes);
  }
  return make_view(*this, View::Kind::Select, {dim}, without(sizes, {dim}),
                   without(strides_of(impl), {dim}), index < 0 ? index + sizes[dim] : index);
}

Tensor diagonal(const Tensor& input, std::int64_t offset, std::int64_t dim1, std::int64_t dim2) {
  const TensorImpl& impl = impl_of(input, "diagonal");
  const Shape& old_sizes = impl.shape();
  const Dims dims = detail::distinct_dims("diagonal", {dim1, dim2}, old_sizes.size());
  const Dims old_strides = strides_of(impl);
  Shape sizes = without(old_sizes, dims);
  sizes.push_back(
      ir::ops::diagonal_length(old_sizes[dims[0]], old_sizes[dims[1]], offset).pinned());
  Dims strides = without(old_strides, dims);
  strides.push_back(old_strides[dims[0]] + old_strides[dims[1]]);
  return make_view(input, View::Kind::Diagonal, {offset, dims[0], dims[1]}, sizes, strides);
}

Tensor Tensor::unfold(std::int64_t dim, std::int64_t size, std::int64_t step) const {
  const TensorImpl& impl = impl_of(*this, "unfold");
  Shape sizes = impl.shape();
  dim = wrap_dim("unfold", dim, sizes.size());
  if (step < 1) fail("unfold: the step must be positive, but is {}", step);
  const std::int64_t extent = sizes.empty() ? 1 : sizes[dim];
  if (size < 0 || size > extent) {
    fail("unfold: a window of {} does not fit in dimension {} of {}", size, dim, sizes);
  }
  if (sizes.empty()) return flatten().narrow(0, 0, size);
  sizes[dim] = (extent - size) / step + 1;
  // One window overlaps no other.
  if (sizes[dim] == 1) step = step > detail::kMaxUntakenStep ? extent + 1 : std::max(step, size);
  sizes.push_back(size);
  Dims strides = strides_of(impl);
  strides.push_back(strides[dim]);
  strides[dim] *= step;
  return make_view(*this, View::Kind::Windows, {dim, size, step}, sizes, strides);
}

bool Tensor::is_contiguous() const {
  const TensorImpl& impl = impl_of(*this, "is_contiguous");
  const std::int64_t count = impl.shape().numel();
  return detail::strides_for_reshape(impl.shape(), strides_of(impl), {count}) == Dims{1};
}

Tensor Tensor::contiguous() const {
  if (is_contiguous()) return *this;
  if ((requires_grad() && is_grad_enabled()) || detail::current_trace().capturing()) return clone();
  // Reading a view copies it already. With no further op, the trace is the same as at a size of 1,
  // where the view happens to be contiguous.
  return detail::make_tensor({detail::read(*this, "contiguous").value});
}

}  // namespace weft
