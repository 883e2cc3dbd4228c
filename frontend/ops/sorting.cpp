// Ops that choose elements by their order.
#include <weft/ops.h>
#include <weft/sorting.h>

#include <limits>
#include <utility>
#include <vector>

#include "frontend/ops/record.h"
#include "frontend/tensor/promotion.h"
#include "runtime/base/check.h"

namespace weft {

using ops::record_with_indices;

ValuesAndIndices sort(const Tensor& input, std::int64_t dim, const SortOptions& options) {
  return record_with_indices<"sort">(input, {dim, options.descending});
}

Tensor argsort(const Tensor& input, std::int64_t dim, const SortOptions& options) {
  return ops::fused([&] { return sort(input, dim, options).indices; });
}

ValuesAndIndices topk(const Tensor& input, std::int64_t k, std::int64_t dim,
                      const TopkOptions& options) {
  return record_with_indices<"topk">(input, {k, dim, options.largest});
}

ValuesAndIndices kthvalue(const Tensor& input, std::int64_t k, std::int64_t dim,
                          const KeepDimOptions& options) {
  return record_with_indices<"kthvalue">(input, {k, dim, options.keepdim});
}

Tensor median(const Tensor& input) {
  if (input.numel() == 0 && input.is_floating_point()) {
    return sum(input, {}, {.dtype = input.dtype()}) + std::numeric_limits<double>::quiet_NaN();
  }
  return median(input.flatten(), 0).values;
}

ValuesAndIndices median(const Tensor& input, std::int64_t dim, const KeepDimOptions& options) {
  return record_with_indices<"median">(input, {dim, options.keepdim});
}

Tensor max(const Tensor& input) { return amax(input); }
Tensor max(const Tensor& input, const Tensor& other) { return maximum(input, other); }
ValuesAndIndices max(const Tensor& input, std::int64_t dim, const KeepDimOptions& options) {
  return record_with_indices<"max">(input, {dim, options.keepdim});
}

Tensor min(const Tensor& input) { return amin(input); }
Tensor min(const Tensor& input, const Tensor& other) { return minimum(input, other); }
ValuesAndIndices min(const Tensor& input, std::int64_t dim, const KeepDimOptions& options) {
  return record_with_indices<"min">(input, {dim, options.keepdim});
}

ValuesAndIndices cummax(const Tensor& input, std::int64_t dim) {
  return record_with_indices<"cummax">(input, {dim});
}
ValuesAndIndices cummin(const Tensor& input, std::int64_t dim) {
  return record_with_indices<"cummin">(input, {dim});
}

Tensor searchsorted(const Tensor& sorted_sequence, const Tensor& values,
                    const SearchOptions& options) {
  return ops::record<"searchsorted">({sorted_sequence, values},
                                     {ops::result_type(sorted_sequence, values), options.right});
}

Tensor bucketize(const Tensor& input, const Tensor& boundaries, const SearchOptions& options) {
  if (boundaries.dim() != 1)
    fail("bucketize: boundaries must be a vector, but is {}", boundaries.shape());
  return searchsorted(boundaries, input, options);
}

}  // namespace weft
