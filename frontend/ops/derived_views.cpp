// The views that are made of the basic ones.
#include <weft/manipulation.h>

#include <algorithm>
#include <cstddef>
#include <vector>

#include "frontend/tensor/dimensions.h"
#include "frontend/tensor/tensor_impl.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft {
namespace {

using detail::existing_dim;
using detail::impl_of;

std::int64_t size_of(std::string_view name, const Tensor& input, std::int64_t dim) {
  const Shape& shape = impl_of(input, name).shape();
  return shape[existing_dim(name, dim, shape)];
}

}  // namespace

std::vector<Tensor> split(const Tensor& input, std::int64_t size, std::int64_t dim) {
  const std::int64_t extent = size_of("split", input, dim);
  if (size < 0 || (size == 0 && extent > 0)) fail("split: size must be positive, but is {}", size);
  std::vector<Tensor> pieces;
  for (std::int64_t start = 0; start < extent || pieces.empty(); start += size) {
    pieces.push_back(input.narrow(dim, start, std::min(size, extent - start)));
  }
  return pieces;
}

std::vector<Tensor> split(const Tensor& input, const Shape& sizes, std::int64_t dim) {
  const std::int64_t extent = size_of("split", input, dim);
  std::vector<Tensor> pieces;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > extent - start) break;
    pieces.push_back(input.narrow(dim, start, size));
    start += size;
  }
  if (pieces.size() != sizes.size() || start != extent) {
    fail("split: the sizes {} must not be negative, and must add up to dimension {} of {}", sizes,
         dim, input.shape());
  }
  return pieces;
}

std::vector<Tensor> chunk(const Tensor& input, std::int64_t chunks, std::int64_t dim) {
  const std::int64_t extent = size_of("chunk", input, dim);
  if (chunks < 1) fail("chunk: chunks must be positive, but is {}", chunks);
  if (extent == 0) return split(input, std::vector<std::int64_t>(chunks), dim);
  return split(input, (extent - 1) / chunks + 1, dim);
}

std::vector<Tensor> unbind(const Tensor& input, std::int64_t dim) {
  std::vector<Tensor> slices(size_of("unbind", input, dim));
  for (std::int64_t i = 0; i < std::ssize(slices); ++i) slices[i] = input.select(dim, i);
  return slices;
}

Tensor movedim(const Tensor& input, const Dims& source, const Dims& destination) {
  const std::size_t rank = impl_of(input, "movedim").shape().size();
  if (source.size() != destination.size()) {
    fail("movedim: source {} and destination {} must have as many entries", source, destination);
  }
  const Dims from = detail::distinct_dims("movedim", source, rank);
  const Dims to = detail::distinct_dims("movedim", destination, rank);
  const Dims all_from = ir::ops::joined(from, ir::other_dims(from, rank));
  const Dims all_to = ir::ops::joined(to, ir::other_dims(to, rank));
  Dims order = ir::dim_range(0, rank);
  for (std::size_t i = 0; i < rank; ++i) order[all_to[i]] = all_from[i];
  return input.permute(order);
}

Tensor movedim(const Tensor& input, std::int64_t source, std::int64_t destination) {
  return movedim(input, Dims{source}, Dims{destination});
}

Tensor swapaxes(const Tensor& input, std::int64_t axis0, std::int64_t axis1) {
  return input.transpose(axis0, axis1);
}

Tensor unflatten(const Tensor& input, std::int64_t dim, const Shape& sizes) {
  const Shape& shape = impl_of(input, "unflatten").shape();
  dim = existing_dim("unflatten", dim, shape);
  if (sizes.empty()) fail("unflatten: sizes must not be empty");
  const Shape resolved = detail::resolve_shape("unflatten", sizes, {shape[dim]});
  return input.view(ir::ops::with_dim_as(shape, dim, resolved));
}

Tensor broadcast_to(const Tensor& input, const Shape& shape) { return input.expand(shape); }

std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors) {
  Shape common;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Shape& shape = impl_of(tensors[i], "broadcast_tensors").shape();
    const std::optional<Shape> both = ir::broadcast_shapes(common, shape);
    if (!both) {
      fail("broadcast_tensors: tensors[{}] is {}, which does not broadcast with {}", i, shape,
           common);
    }
    common = *both;
  }
  std::vector<Tensor> expanded;
  expanded.reserve(tensors.size());
  for (const Tensor& tensor : tensors) expanded.push_back(tensor.expand(common));
  return expanded;
}

}  // namespace weft
