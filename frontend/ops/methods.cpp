// The methods that are functions under another spelling, and their forms in place.
#include <weft/functional.h>
#include <weft/indexing.h>
#include <weft/manipulation.h>
#include <weft/ops.h>
#include <weft/products.h>
#include <weft/sorting.h>

#include "frontend/tensor/dispatch.h"

// x.name(arguments) is name(x, arguments).
#define WEFT_METHOD(name, parameters, ...)                                                     \
  auto Tensor::name parameters const->decltype(weft::name(*this __VA_OPT__(, ) __VA_ARGS__)) { \
    return weft::name(*this __VA_OPT__(, ) __VA_ARGS__);                                       \
  }

// The same, and x.name_(arguments), which writes that result to x.
#define WEFT_METHODS(name, parameters, ...)                                       \
  WEFT_METHOD(name, parameters __VA_OPT__(, ) __VA_ARGS__)                        \
  Tensor Tensor::name##_ parameters const {                                       \
    return dispatch::update(#name "_", *this, [&] { return name(__VA_ARGS__); }); \
  }

// Either of those, for a second operand that is a tensor or a number.
#define WEFT_BINARY(define, name) \
  define(name, (const Tensor& other), other) define(name, (Scalar other), other)

namespace weft {

// <weft/ops.h>
WEFT_METHOD(bernoulli, ())
WEFT_METHOD(bernoulli, (double p), p)
WEFT_METHOD(multinomial, (std::int64_t num_samples, const MultinomialOptions& options), num_samples,
            options)
WEFT_METHODS(neg, ())
WEFT_METHODS(abs, ())
WEFT_METHODS(floor, ())
WEFT_METHODS(ceil, ())
WEFT_METHODS(trunc, ())
WEFT_METHODS(round, (const RoundOptions& options), options)
WEFT_METHODS(frac, ())
WEFT_METHODS(sign, ())
WEFT_METHODS(nan_to_num, (const NanToNumOptions& options), options)
WEFT_METHODS(square, ())
WEFT_METHODS(exp, ())
WEFT_METHODS(exp2, ())
WEFT_METHODS(expm1, ())
WEFT_METHODS(log, ())
WEFT_METHODS(log2, ())
WEFT_METHODS(log10, ())
WEFT_METHODS(log1p, ())
WEFT_METHODS(sqrt, ())
WEFT_METHODS(rsqrt, ())
WEFT_METHODS(reciprocal, ())
WEFT_METHODS(sin, ())
WEFT_METHODS(cos, ())
WEFT_METHODS(tan, ())
WEFT_METHODS(asin, ())
WEFT_METHODS(acos, ())
WEFT_METHODS(atan, ())
WEFT_METHODS(sinh, ())
WEFT_METHODS(cosh, ())
WEFT_METHODS(tanh, ())
WEFT_METHODS(asinh, ())
WEFT_METHODS(acosh, ())
WEFT_METHODS(atanh, ())
WEFT_METHODS(deg2rad, ())
WEFT_METHODS(rad2deg, ())
WEFT_METHODS(erf, ())
WEFT_METHODS(erfc, ())
WEFT_METHODS(erfinv, ())
WEFT_METHODS(lgamma, ())
WEFT_METHODS(digamma, ())
WEFT_METHODS(sigmoid, ())
WEFT_METHODS(logit, (const LogitOptions& options), options)
WEFT_METHODS(add, (const Tensor& other, const AddOptions& options), other, options)
WEFT_METHODS(add, (Scalar other), other)
WEFT_METHODS(sub, (const Tensor& other, const AddOptions& options), other, options)
WEFT_METHODS(sub, (Scalar other), other)
WEFT_BINARY(WEFT_METHODS, mul)
WEFT_METHODS(div, (const Tensor& other, const DivOptions& options), other, options)
WEFT_METHODS(div, (Scalar other, const DivOptions& options), other, options)
WEFT_BINARY(WEFT_METHODS, floor_divide)
WEFT_BINARY(WEFT_METHODS, remainder)
WEFT_BINARY(WEFT_METHODS, fmod)
WEFT_METHODS(pow, (const Tensor& exponent), exponent)
WEFT_METHODS(pow, (Scalar exponent), exponent)
WEFT_BINARY(WEFT_METHOD, maximum)
WEFT_BINARY(WEFT_METHOD, minimum)
WEFT_METHOD(fmax, (const Tensor& other), other)
WEFT_METHOD(fmin, (const Tensor& other), other)
WEFT_METHODS(clamp, (std::optional<Scalar> min, std::optional<Scalar> max), min, max)
WEFT_METHODS(clamp, (const Tensor& min, const Tensor& max), min, max)
WEFT_METHODS(clamp_min, (const Tensor& min), min)
WEFT_METHODS(clamp_min, (Scalar min), min)
WEFT_METHODS(clamp_max, (const Tensor& max), max)
WEFT_METHODS(clamp_max, (Scalar max), max)
WEFT_METHODS(addcmul, (const Tensor& tensor1, const Tensor& tensor2, const AddcOptions& options),
             tensor1, tensor2, options)
WEFT_METHODS(addcdiv, (const Tensor& tensor1, const Tensor& tensor2, const AddcOptions& options),
             tensor1, tensor2, options)
WEFT_METHODS(lerp, (const Tensor& end, const Tensor& weight), end, weight)
WEFT_METHODS(lerp, (const Tensor& end, Scalar weight), end, weight)
WEFT_METHOD(matmul, (const Tensor& other), other)
WEFT_METHODS(atan2, (const Tensor& other), other)
WEFT_METHODS(hypot, (const Tensor& other), other)
WEFT_BINARY(WEFT_METHODS, copysign)
WEFT_METHOD(logaddexp, (const Tensor& other), other)
WEFT_BINARY(WEFT_METHODS, xlogy)
WEFT_BINARY(WEFT_METHOD, eq)
WEFT_BINARY(WEFT_METHOD, ne)
WEFT_BINARY(WEFT_METHOD, lt)
WEFT_BINARY(WEFT_METHOD, le)
WEFT_BINARY(WEFT_METHOD, gt)
WEFT_BINARY(WEFT_METHOD, ge)
WEFT_BINARY(WEFT_METHODS, bitwise_and)
WEFT_BINARY(WEFT_METHODS, bitwise_or)
WEFT_BINARY(WEFT_METHODS, bitwise_xor)
WEFT_METHODS(bitwise_not, ())
WEFT_BINARY(WEFT_METHODS, bitwise_left_shift)
WEFT_BINARY(WEFT_METHODS, bitwise_right_shift)
WEFT_METHODS(logical_and, (const Tensor& other), other)
WEFT_METHODS(logical_or, (const Tensor& other), other)
WEFT_METHODS(logical_xor, (const Tensor& other), other)
WEFT_METHODS(logical_not, ())
WEFT_METHOD(isclose, (const Tensor& other, const CloseOptions& options), other, options)
WEFT_METHOD(allclose, (const Tensor& other, const CloseOptions& options, std::source_location at),
            other, options, at)
WEFT_METHOD(equal, (const Tensor& other, std::source_location at), other, at)
WEFT_METHOD(isnan, ())
WEFT_METHOD(isinf, ())
WEFT_METHOD(isposinf, ())
WEFT_METHOD(isneginf, ())
WEFT_METHOD(isfinite, ())
WEFT_METHOD(signbit, ())
WEFT_METHOD(sum, ())
WEFT_METHOD(sum, (const Dims& dims, const ReduceOptions& options), dims, options)
WEFT_METHOD(prod, ())
WEFT_METHOD(prod, (const Dims& dims, const ReduceOptions& options), dims, options)
WEFT_METHOD(mean, ())
WEFT_METHOD(mean, (const Dims& dims, const ReduceOptions& options), dims, options)
WEFT_METHOD(var, ())
WEFT_METHOD(var, (const Dims& dims, const VarianceOptions& options), dims, options)
WEFT_METHOD(nansum, ())
WEFT_METHOD(nansum, (const Dims& dims, const ReduceOptions& options), dims, options)
WEFT_METHOD(nanmean, ())
WEFT_METHOD(nanmean, (const Dims& dims, const ReduceOptions& options), dims, options)
WEFT_METHOD(count_nonzero, ())
WEFT_METHOD(count_nonzero, (const Dims& dims, const KeepDimOptions& options), dims, options)
WEFT_METHOD(logsumexp, ())
WEFT_METHOD(logsumexp, (const Dims& dims, const KeepDimOptions& options), dims, options)
WEFT_METHOD(norm, ())
WEFT_METHOD(norm, (const Dims& dims, const NormOptions& options), dims, options)
WEFT_METHOD(amax, ())
WEFT_METHOD(amax, (const Dims& dims, const KeepDimOptions& options), dims, options)
WEFT_METHOD(amin, ())
WEFT_METHOD(amin, (const Dims& dims, const KeepDimOptions& options), dims, options)
WEFT_METHOD(argmax, ())
WEFT_METHOD(argmax, (const Dims& dims, const KeepDimOptions& options), dims, options)
WEFT_METHOD(argmin, ())
WEFT_METHOD(argmin, (const Dims& dims, const KeepDimOptions& options), dims, options)
WEFT_METHOD(all, ())
WEFT_METHOD(all, (const Dims& dims, const KeepDimOptions& options), dims, options)
WEFT_METHOD(any, ())
WEFT_METHOD(any, (const Dims& dims, const KeepDimOptions& options), dims, options)
WEFT_METHOD(max, ())
WEFT_METHOD(max, (const Tensor& other), other)
WEFT_METHOD(max, (std::int64_t dim, const KeepDimOptions& options), dim, options)
WEFT_METHOD(min, ())
WEFT_METHOD(min, (const Tensor& other), other)
WEFT_METHOD(min, (std::int64_t dim, const KeepDimOptions& options), dim, options)
WEFT_METHODS(cumsum, (std::int64_t dim, const ScanOptions& options), dim, options)
WEFT_METHODS(cumprod, (std::int64_t dim, const ScanOptions& options), dim, options)
WEFT_METHOD(cummax, (std::int64_t dim), dim)
WEFT_METHOD(cummin, (std::int64_t dim), dim)
WEFT_METHOD(gather, (std::int64_t dim, const Tensor& index), dim, index)
WEFT_METHODS(scatter, (std::int64_t dim, const Tensor& index, const Tensor& src), dim, index, src)
WEFT_METHODS(scatter_add, (std::int64_t dim, const Tensor& index, const Tensor& src), dim, index,
             src)

// <weft/products.h>
WEFT_METHOD(mm, (const Tensor& mat2), mat2)
WEFT_METHOD(bmm, (const Tensor& mat2), mat2)
WEFT_METHOD(mv, (const Tensor& vec), vec)
WEFT_METHOD(dot, (const Tensor& other), other)
WEFT_METHOD(outer, (const Tensor& vec2), vec2)
WEFT_METHODS(addmm, (const Tensor& mat1, const Tensor& mat2, const AddmmOptions& options), mat1,
             mat2, options)
WEFT_METHODS(addmv, (const Tensor& mat, const Tensor& vec, const AddmmOptions& options), mat, vec,
             options)
WEFT_METHODS(baddbmm, (const Tensor& batch1, const Tensor& batch2, const AddmmOptions& options),
             batch1, batch2, options)

// <weft/sorting.h>
WEFT_METHOD(sort, (std::int64_t dim, const SortOptions& options), dim, options)
WEFT_METHOD(argsort, (std::int64_t dim, const SortOptions& options), dim, options)
WEFT_METHOD(topk, (std::int64_t k, std::int64_t dim, const TopkOptions& options), k, dim, options)
WEFT_METHOD(kthvalue, (std::int64_t k, std::int64_t dim, const KeepDimOptions& options), k, dim,
            options)
WEFT_METHOD(median, ())
WEFT_METHOD(median, (std::int64_t dim, const KeepDimOptions& options), dim, options)

// <weft/functional.h>
WEFT_METHODS(relu, ())
WEFT_METHOD(softmax, (std::int64_t dim), dim)
WEFT_METHOD(log_softmax, (std::int64_t dim), dim)

// <weft/manipulation.h>
WEFT_METHOD(split, (std::int64_t size, std::int64_t dim), size, dim)
WEFT_METHOD(split, (const Shape& sizes, std::int64_t dim), sizes, dim)
WEFT_METHOD(chunk, (std::int64_t chunks, std::int64_t dim), chunks, dim)
WEFT_METHOD(unbind, (std::int64_t dim), dim)
WEFT_METHOD(movedim, (const Dims& source, const Dims& destination), source, destination)
WEFT_METHOD(movedim, (std::int64_t source, std::int64_t destination), source, destination)
WEFT_METHOD(swapaxes, (std::int64_t axis0, std::int64_t axis1), axis0, axis1)
WEFT_METHOD(unflatten, (std::int64_t dim, const Shape& sizes), dim, sizes)
WEFT_METHOD(broadcast_to, (const Shape& shape), shape)
WEFT_METHOD(diagonal, (std::int64_t offset, std::int64_t dim1, std::int64_t dim2), offset, dim1,
            dim2)
WEFT_METHOD(repeat, (const Shape& repeats), repeats)
WEFT_METHOD(tile, (const Shape& repeats), repeats)
WEFT_METHOD(repeat_interleave, (std::int64_t repeats, std::optional<std::int64_t> dim), repeats,
            dim)
WEFT_METHOD(repeat_interleave,
            (const Tensor& repeats, std::optional<std::int64_t> dim, const RepeatOptions& options,
             std::source_location at),
            repeats, dim, options, at)
WEFT_METHOD(flip, (const Dims& dims), dims)
WEFT_METHOD(roll, (std::int64_t shift), shift)
WEFT_METHOD(roll, (std::int64_t shift, std::int64_t dim), shift, dim)
WEFT_METHOD(roll, (const Dims& shifts, const Dims& dims), shifts, dims)
WEFT_METHOD(rot90, (std::int64_t k, const Dims& dims), k, dims)
WEFT_METHODS(tril, (std::int64_t diagonal), diagonal)
WEFT_METHODS(triu, (std::int64_t diagonal), diagonal)
WEFT_METHOD(diag, (std::int64_t offset), offset)
WEFT_METHOD(diag_embed, (std::int64_t offset, std::int64_t dim1, std::int64_t dim2), offset, dim1,
            dim2)

// <weft/indexing.h>
WEFT_METHOD(index_select, (std::int64_t dim, const Tensor& index), dim, index)
WEFT_METHODS(index_copy, (std::int64_t dim, const Tensor& index, const Tensor& source), dim, index,
             source)
WEFT_METHODS(index_add,
             (std::int64_t dim, const Tensor& index, const Tensor& source,
              const AddOptions& options),
             dim, index, source, options)
WEFT_METHODS(index_fill, (std::int64_t dim, const Tensor& index, Scalar value), dim, index, value)
WEFT_METHODS(index_fill, (std::int64_t dim, const Tensor& index, const Tensor& value), dim, index,
             value)
WEFT_METHOD(take_along_dim, (const Tensor& indices, std::optional<std::int64_t> dim), indices, dim)
WEFT_METHODS(scatter, (std::int64_t dim, const Tensor& index, Scalar value), dim, index, value)
WEFT_METHODS(masked_fill, (const Tensor& mask, Scalar value), mask, value)
WEFT_METHODS(masked_fill, (const Tensor& mask, const Tensor& value), mask, value)
WEFT_METHODS(masked_scatter, (const Tensor& mask, const Tensor& source), mask, source)
WEFT_METHOD(masked_select, (const Tensor& mask, std::source_location at), mask, at)
WEFT_METHOD(nonzero, (std::source_location at), at)

}  // namespace weft
