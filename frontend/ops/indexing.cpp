#include "frontend/ops/indexing.h"

#include <weft/guards.h>
#include <weft/indexing.h>
#include <weft/manipulation.h>
#include <weft/ops.h>

#include <algorithm>
#include <vector>

#include <array>
#include "frontend/ops/record.h"
#include "frontend/tensor/checks.h"
#include "frontend/tensor/numbers.h"
#include "frontend/tensor/promotion.h"
#include "frontend/tensor/tensor_impl.h"
#include "tracer/ops/common/math.h"

namespace weft {
namespace {

using detail::impl_of;
using ops::as_element;
using ops::record;

Tensor find_nonzero(const Tensor& input, const trace::Break& reading) {
  impl_of(input, reading.cause);
  const Tensor count = ops::fused([&] { return input.to(DType::Bool).sum(); });
  return record<"nonzero">({input}, {detail::read_size(count, reading)});
}

ir::Attributes reducing(std::int64_t dim, Reduce reduce, const ScatterReduceOptions& options) {
  constexpr std::array kNames = {"sum", "prod", "mean", "amax", "amin"};
  return {dim, std::string(kNames.at(static_cast<std::size_t>(reduce))), options.include_self};
}

}  // namespace

std::vector<Tensor> ops::coordinates_of(const Tensor& mask, const trace::Break& reading) {
  const bool is_scalar = impl_of(mask, reading.cause).shape().empty();
  return unbind(find_nonzero(is_scalar ? mask.flatten() : mask, reading), 1);
}

Tensor gather(const Tensor& input, std::int64_t dim, const Tensor& index) {
  return record<"gather">({input, index}, {dim});
}

Tensor scatter(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src) {
  return record<"scatter">({input, index, src}, {dim});
}

Tensor scatter(const Tensor& input, std::int64_t dim, const Tensor& index, Scalar value) {
  const detail::TensorImpl& impl = impl_of(input, "scatter");
  const TensorOptions like_input{.dtype = impl.dtype(), .device = impl.device()};
  as_element("scatter", value, input);
  return ops::fused([&] {
    return scatter(input, dim, index, full(impl_of(index, "scatter").shape(), value, like_input));
  });
}

Tensor scatter_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src) {
  if (autocast_dtype() && input.defined() && src.defined() && input.is_floating_point() &&
      src.is_floating_point()) {
    const DType widest = ops::promote_types(input.dtype(), src.dtype());
    return record<"scatter_add">({input.to(widest), index, src.to(widest)}, {dim});
  }
  return record<"scatter_add">({input, index, src}, {dim});
}

Tensor scatter_reduce(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                      Reduce reduce, const ScatterReduceOptions& options) {
  return record<"scatter_reduce">({input, index, src}, reducing(dim, reduce, options));
}

Tensor index_reduce(const Tensor& input, std::int64_t dim, const Tensor& index,
                    const Tensor& source, Reduce reduce, const ScatterReduceOptions& options) {
  return record<"index_reduce">({input, index, source}, reducing(dim, reduce, options));
}

Tensor take_along_dim(const Tensor& input, const Tensor& indices, std::optional<std::int64_t> dim) {
  if (dim) return record<"take_along_dim">({input, indices}, {*dim});
  impl_of(input, "take_along_dim");
  impl_of(indices, "take_along_dim");
  return take_along_dim(input.flatten(), indices.flatten(), 0);
}

Tensor index_select(const Tensor& input, std::int64_t dim, const Tensor& index) {
  return record<"index_select">({input, index}, {dim});
}

Tensor index_copy(const Tensor& input, std::int64_t dim, const Tensor& index,
                  const Tensor& source) {
  return record<"index_copy">({input, index, source}, {dim});
}

Tensor index_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& source,
                 const AddOptions& options) {
  const Scalar alpha =
      ops::as_wrapping_operand("index_add", options.alpha, ops::result_type(input));
  return record<"index_add">({input, index, source, alpha}, {dim});
}

Tensor index_fill(const Tensor& input, std::int64_t dim, const Tensor& index, Scalar value) {
  return record<"index_fill">({input, index, as_element("index_fill", value, input)}, {dim});
}

Tensor index_fill(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& value) {
  if (input.defined()) ops::check_narrowing("index_fill", value, input.dtype());
  return record<"index_fill">({input, index, value}, {dim});
}

Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingOptions& options) {
  detail::check_has_wide_weight("embedding", weight);
  // The op refuses a weight that is not a matrix.
  if (!options.padding_idx || weight.dim() != 2) {
    return record<"embedding">({input, weight});
  }
  const std::int64_t rows = weight.size(0);
  const std::int64_t row = *options.padding_idx;
  if (row < -rows || row >= rows) {
    fail("embedding: padding_idx {} is out of range for a table of {} rows", row, rows);
  }
  return record<"embedding">({input, weight, Scalar(row < 0 ? row + rows : row)});
}

Tensor one_hot(const Tensor& input, std::int64_t num_classes, std::source_location at) {
  if (num_classes == -1) {
    if (impl_of(input, "one_hot").shape().numel() == 0) {
      fail("one_hot: there are no labels to take num_classes from");
    }
    num_classes = std::max<std::int64_t>(detail::read_size(input.amax(), {"one_hot", at}), 0) + 1;
  }
  return record<"one_hot">({input}, {num_classes});
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, Scalar value) {
  return record<"masked_fill">({input, mask, as_element("masked_fill", value, input)});
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, const Tensor& value) {
  if (input.defined()) ops::check_narrowing("masked_fill", value, input.dtype());
  return record<"masked_fill">({input, mask, value});
}

Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source) {
  return record<"masked_scatter">({input, mask, source});
}

Tensor masked_select(const Tensor& input, const Tensor& mask, std::source_location at) {
  const ir::TensorType given = impl_of(mask, "masked_select").type();
  if (given.dtype != DType::Bool) fail("masked_select: mask must be bool, but is {}", given.dtype);
  const auto shape = ir::broadcast_shapes(impl_of(input, "masked_select").shape(), given.shape);
  if (!shape) {
    fail("masked_select: input {} and mask {} do not broadcast", input.shape(), given.shape);
  }
  const Tensor found = find_nonzero(mask.expand(*shape).flatten(), {"masked_select", at});
  return index_select(input.expand(*shape).flatten(), 0, found.squeeze(1));
}

Tensor nonzero(const Tensor& input, std::source_location at) {
  return find_nonzero(input, {"nonzero", at});
}

std::vector<Tensor> where(const Tensor& condition, std::source_location at) {
  return ops::coordinates_of(condition, {"where", at});
}

}  // namespace weft
