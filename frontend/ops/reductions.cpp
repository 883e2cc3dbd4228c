#include <weft/ops.h>

#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "frontend/ops/record.h"
#include "frontend/tensor/promotion.h"

namespace weft {
namespace {

using ops::record;

// A sum or a product, in `dtype` if one is given.
template <ir::OpName Name>
Tensor accumulate(const Tensor& input, std::optional<DType> dtype,
                  const ir::Attributes& attributes) {
  if (!dtype) return record<Name>({ops::autocast_up(input)}, attributes);
  return record<Name>({input.to(*dtype)}, attributes).to(*dtype);
}

Tensor converted(const Tensor& input, std::optional<DType> dtype) {
  return dtype ? input.to(*dtype) : input;
}

template <ir::OpName Name>
std::pair<Tensor, Tensor> spread_and_mean(const Tensor& input, const Dims& dims,
                                          const VarianceOptions& options) {
  const std::array<dispatch::Operand, 2> operands{input, Scalar(options.correction)};
  std::vector<Tensor> results =
      dispatch::apply_all(ir::table_op<Name>(), operands, {dims, options.keepdim});
  return {std::move(results[0]), std::move(results[1])};
}

}  // namespace

Tensor sum(const Tensor& input) { return sum(input, {}); }
Tensor sum(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return accumulate<"sum">(input, options.dtype, {dims, options.keepdim});
}

Tensor cumsum(const Tensor& input, std::int64_t dim, const ScanOptions& options) {
  return accumulate<"cumsum">(input, options.dtype, {dim});
}

Tensor prod(const Tensor& input) { return prod(input, {}); }
Tensor prod(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return accumulate<"prod">(input, options.dtype, {dims, options.keepdim});
}

Tensor cumprod(const Tensor& input, std::int64_t dim, const ScanOptions& options) {
  return accumulate<"cumprod">(input, options.dtype, {dim});
}

Tensor mean(const Tensor& input) { return mean(input, {}); }
Tensor mean(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return record<"mean">({converted(input, options.dtype)}, {dims, options.keepdim});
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

std::pair<Tensor, Tensor> var_mean(const Tensor& input) { return var_mean(input, {}); }
std::pair<Tensor, Tensor> var_mean(const Tensor& input, const Dims& dims,
                                   const VarianceOptions& options) {
  return spread_and_mean<"var_mean">(input, dims, options);
}

std::pair<Tensor, Tensor> std_mean(const Tensor& input) { return std_mean(input, {}); }
std::pair<Tensor, Tensor> std_mean(const Tensor& input, const Dims& dims,
                                   const VarianceOptions& options) {
  return spread_and_mean<"std_mean">(input, dims, options);
}

Tensor nansum(const Tensor& input) { return nansum(input, {}); }
Tensor nansum(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return accumulate<"nansum">(input, options.dtype, {dims, options.keepdim});
}

Tensor nanmean(const Tensor& input) { return nanmean(input, {}); }
Tensor nanmean(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return record<"nanmean">({converted(input, options.dtype)}, {dims, options.keepdim});
}

Tensor count_nonzero(const Tensor& input) { return count_nonzero(input, {}); }
Tensor count_nonzero(const Tensor& input, const Dims& dims, const KeepDimOptions& options) {
  return record<"count_nonzero">({input}, {dims, options.keepdim});
}

Tensor logsumexp(const Tensor& input) { return logsumexp(input, {}); }
Tensor logsumexp(const Tensor& input, const Dims& dims, const KeepDimOptions& options) {
  return record<"logsumexp">({ops::autocast_up(input)}, {dims, options.keepdim});
}

Tensor norm(const Tensor& input) { return norm(input, {}); }
Tensor norm(const Tensor& input, const Dims& dims, const NormOptions& options) {
  const Tensor x = options.dtype ? input.to(*options.dtype) : ops::autocast_up(input);
  const double p = options.p;
  if (p == 0 || p == 1 || p == 2 || std::isinf(p))
    return record<"norm">({x}, {dims, options.keepdim, p});
  return record<"power_norm">({x, Scalar(p)}, {dims, options.keepdim});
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
