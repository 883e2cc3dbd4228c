/// @file
/// Reading and writing at positions that are data: by index, or through a mask.
///
/// Indices may have any integer dtype. One that is out of range is an error, and its op changes
/// nothing. gather(), scatter() and scatter_add() are in <weft/ops.h>.
#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <optional>
#include <source_location>
#include <vector>

#pragma GCC visibility push(default)
namespace weft {

/// @name Slices by index
/// `index` is a vector of positions along `dim`. Each function gives a new tensor.
/// @{
Tensor index_select(const Tensor& input, std::int64_t dim, const Tensor& index);
/// With the slices of `source` at those positions. The last write to a position wins.
Tensor index_copy(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& source);
/// With `alpha` times the slices of `source` added there, in a fixed order.
Tensor index_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& source,
                 const AddOptions& options = {});
/// With `value` there. A negative index counts from the end.
Tensor index_fill(const Tensor& input, std::int64_t dim, const Tensor& index, Scalar value);
Tensor index_fill(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& value);
/// @}

/// @name Elements by index
/// @{

/// gather(), except that the other dimensions broadcast and a negative index counts from the end.
/// With no `dim` both tensors are flattened.
Tensor take_along_dim(const Tensor& input, const Tensor& indices,
                      std::optional<std::int64_t> dim = std::nullopt);
/// scatter() of one number.
Tensor scatter(const Tensor& input, std::int64_t dim, const Tensor& index, Scalar value);
/// @}

/// For embedding().
struct EmbeddingOptions {
  /// The row that gets no gradient. A negative one counts from the end.
  std::optional<std::int64_t> padding_idx = std::nullopt;
};

/// The row of the matrix `weight` for each id in `input`.
Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingOptions& options = {});

/// How scatter_reduce() and index_reduce() combine the values that meet at a position.
enum class Reduce : std::uint8_t { Sum, Prod, Mean, Amax, Amin };

/// For scatter_reduce() and index_reduce().
struct ScatterReduceOptions {
  /// Whether the input's own element takes part. A position that gets no value keeps it either way.
  bool include_self = true;
};

/// scatter_add(), with any reduction. Values that tie for Amax or Amin share the gradient.
Tensor scatter_reduce(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                      Reduce reduce, const ScatterReduceOptions& options = {});
/// index_add(), likewise.
Tensor index_reduce(const Tensor& input, std::int64_t dim, const Tensor& index,
                    const Tensor& source, Reduce reduce, const ScatterReduceOptions& options = {});

/// int64, with a new last dimension that is 1 at each label. With `num_classes` of -1 the largest
/// label is read, which inside `jit` is a break.
Tensor one_hot(const Tensor& input, std::int64_t num_classes = -1,
               std::source_location at = std::source_location::current());

/// @name Masks
/// A mask is bool, and broadcasts with the input.
/// @{

/// With `value`, a number or a tensor of no dimensions, where the mask is set.
Tensor masked_fill(const Tensor& input, const Tensor& mask, Scalar value);
Tensor masked_fill(const Tensor& input, const Tensor& mask, const Tensor& value);
/// With the elements of `source`, one after another, where the mask is set.
Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source);
/// @}

/// @name Results whose size depends on the data
/// Each reads a count, which inside `jit` is a break.
/// @{

/// The elements where the mask is set, as a vector.
Tensor masked_select(const Tensor& input, const Tensor& mask,
                     std::source_location at = std::source_location::current());
/// A row of int64 coordinates for each element that is not zero, in row-major order.
Tensor nonzero(const Tensor& input, std::source_location at = std::source_location::current());
/// The same, as a vector for each dimension.
std::vector<Tensor> where(const Tensor& condition,
                          std::source_location at = std::source_location::current());
/// @}

}  // namespace weft
#pragma GCC visibility pop
