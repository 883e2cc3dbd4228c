#include <weft/ops.h>

#include "frontend/ops/record.h"

namespace weft {

using ops::record;

Tensor gather(const Tensor& input, std::int64_t dim, const Tensor& index) {
  return record<"gather">({input, index}, {dim});
}

Tensor scatter(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src) {
  return record<"scatter">({input, index, src}, {dim});
}

Tensor scatter_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src) {
  return record<"scatter_add">({input, index, src}, {dim});
}

}  // namespace weft
