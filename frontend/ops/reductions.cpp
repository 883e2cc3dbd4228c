#include <weft/ops.h>

#include "frontend/ops/promotion.h"
#include "frontend/ops/record.h"

namespace weft {

using ops::record;

Tensor sum(const Tensor& input) { return sum(input, {}); }
Tensor sum(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  if (!options.dtype) return record<"sum">({ops::autocast_up(input)}, {dims, options.keepdim});
  return record<"sum">({input.to(*options.dtype)}, {dims, options.keepdim}).to(*options.dtype);
}

Tensor mean(const Tensor& input) { return mean(input, {}); }
Tensor mean(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return record<"mean">({options.dtype ? input.to(*options.dtype) : input},
                        {dims, options.keepdim});
}

Tensor var(const Tensor& input) { return var(input, {}); }
Tensor var(const Tensor& input, const Dims& dims, const VarianceOptions& options) {
  return record<"var">({input, Scalar(options.correction)}, {dims, options.keepdim});
}

// Not a free function, which would clash with the namespace.
Tensor Tensor::std() const { return std({}); }
Tensor Tensor::std(const Dims& dims, const VarianceOptions& options) const {
  return record<"std">({*this, Scalar(options.correction)}, {dims, options.keepdim});
}

Tensor amax(const Tensor& input) { return amax(input, {}); }
Tensor amax(const Tensor& input, const Dims& dims, const KeepDimOptions& options) {
  return record<"amax">({input}, {dims, options.keepdim});
}

Tensor amin(const Tensor& input) { return amin(input, {}); }
Tensor amin(const Tensor& input, const Dims& dims, const KeepDimOptions& options) {
  return record<"amin">({input}, {dims, options.keepdim});
}

Tensor argmax(const Tensor& input) { return argmax(input, {}); }
Tensor argmax(const Tensor& input, const Dims& dims, const KeepDimOptions& options) {
  return record<"argmax">({input}, {dims, options.keepdim});
}

Tensor argmin(const Tensor& input) { return argmin(input, {}); }
Tensor argmin(const Tensor& input, const Dims& dims, const KeepDimOptions& options) {
  return record<"argmin">({input}, {dims, options.keepdim});
}

Tensor all(const Tensor& input) { return all(input, {}); }
Tensor all(const Tensor& input, const Dims& dims, const KeepDimOptions& options) {
  return record<"all">({input}, {dims, options.keepdim});
}

Tensor any(const Tensor& input) { return any(input, {}); }
Tensor any(const Tensor& input, const Dims& dims, const KeepDimOptions& options) {
  return record<"any">({input}, {dims, options.keepdim});
}

}  // namespace weft
