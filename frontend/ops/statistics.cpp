#include <weft/statistics.h>

#include <weft/indexing.h>
#include <weft/manipulation.h>
#include <weft/ops.h>
#include <weft/scan.h>
#include <weft/sorting.h>
#include <algorithm>
#include <array>
#include <cmath>
#include "frontend/ops/indexing.h"
#include "frontend/ops/record.h"
#include "frontend/tensor/checks.h"
#include "frontend/tensor/tensor_impl.h"

namespace weft {
namespace {

using detail::impl_of;
using ops::fused;
using ops::record;

// The order in which the rows of a matrix ascend: a stable sort by each column, from the last.
Tensor order_of_rows(const Tensor& rows) {
  if (rows.size(1) == 1) return argsort(rows.squeeze(1));
  const auto refine = [](const Tensor& order, const Tensor& column) {
    return std::pair(index_select(order, 0, argsort(index_select(column, 0, order))), nullptr);
  };
  return scan(refine, arange(rows.size(0), {.device = rows.device()}), rows.t(), {.reverse = true})
      .first;
}

Unique unique_slices(const Tensor& slices, const trace::Break& reading) {
  const std::int64_t count = slices.size(0);
  const TensorOptions integers{.dtype = DType::Int64, .device = slices.device()};
  if (count == 0) return {slices.clone(), zeros({0}, integers), zeros({0}, integers)};
  const auto [order, is_first] = fused([&] {
    const Tensor rows = slices.detach().reshape({count, slices.numel() / count});
    const Tensor ascending = order_of_rows(rows);
    const Tensor sorted = index_select(rows, 0, ascending);
    const Tensor differs =
        any(sorted.narrow(0, 1, count - 1) != sorted.narrow(0, 0, count - 1), {1});
    return std::pair(ascending, cat({ones({1}, integers).to(DType::Bool), differs}));
  });
  const Tensor starts = ops::coordinates_of(is_first, reading)[0];
  return fused([&] {
    const Tensor places = cumsum(is_first, 0) - 1;
    return Unique{index_select(slices, 0, index_select(order, 0, starts)),
                  scatter(places, 0, order, places),
                  diff(starts, 1, 0, {.append = full({1}, count, integers)})};
  });
}

// Integers that lie close together are counted, which is several times as fast as sorting them.
// None for others.
std::optional<Unique> unique_by_counting(const Tensor& input, const trace::Break& reading) {
  if (input.is_floating_point() || input.numel() == 0) return std::nullopt;
  const auto [least, span] = fused([&] {
    const Tensor lowest = input.amin().to(DType::Int64);
    return std::pair(lowest, input.amax().to(DType::Int64) - lowest);
  });
  const std::int64_t last = detail::read_size(span, reading);
  if (last < 0 || last > input.numel()) return std::nullopt;  // It is negative if it overflows.
  const auto offsets = [&] { return input.to(DType::Int64).flatten() - least; };
  const Tensor counts = fused([&] { return record<"bincount">({offsets()}, {last + 1}); });
  const Tensor present = ops::coordinates_of(counts, reading)[0];
  return fused([&] {
    const Tensor places = cumsum(counts > 0, 0) - 1;
    return Unique{(present + least).to(input.dtype()),
                  index_select(places, 0, offsets()).reshape(input.shape()),
                  index_select(counts, 0, present)};
  });
}

}  // namespace

Tensor bincount(const Tensor& input, const BincountOptions& options, std::source_location at) {
  detail::check_at_least("bincount", "minlength", options.minlength, 0);
  // Any other input is refused by the op.
  const bool has_largest =
      impl_of(input, "bincount").shape().numel() > 0 && !input.is_floating_point();
  const std::int64_t largest = has_largest ? detail::read_size(input.amax(), {"bincount", at}) : -1;
  if (largest == std::numeric_limits<std::int64_t>::max())
    fail("bincount: {} is too large to count up to", largest);
  return ops::record_with_optional<"bincount">(options.weights,
                                               {std::max(largest + 1, options.minlength)}, input);
}

Tensor histc(const Tensor& input, const HistcOptions& options) {
  if (!std::isfinite(options.max - options.min) || options.min > options.max) {
    fail("histc: min and max must be finite and in order, but are {} and {}", options.min,
         options.max);
  }
  return record<"histc">({input, Scalar(options.min), Scalar(options.max)},
                         {options.bins, options.min == options.max});
}

Unique unique(const Tensor& input, std::optional<std::int64_t> dim, std::source_location at) {
  impl_of(input, "unique");
  if (auto counted = dim ? std::nullopt : unique_by_counting(input, {"unique", at}))
    return *counted;
  Unique found = unique_slices(dim ? movedim(input, *dim, 0) : input.flatten(), {"unique", at});
  if (dim) {
    found.values = movedim(found.values, 0, *dim);
  } else {
    found.inverse = found.inverse.reshape(input.shape());
  }
  return found;
}

Tensor quantile(const Tensor& input, const Tensor& q, std::optional<std::int64_t> dim,
                const QuantileOptions& options) {
  constexpr std::array kNames = {"linear", "lower", "higher", "midpoint", "nearest"};
  const Shape& shape = impl_of(input, "quantile").shape();
  const Tensor lines = dim && !shape.empty() ? movedim(input, *dim, -1) : input.flatten();
  Tensor result = record<"quantile">(
      {lines, q}, {std::string(kNames.at(static_cast<std::size_t>(options.interpolation)))});
  if (!options.keepdim || shape.empty()) return result;
  if (dim) return result.unsqueeze(*dim < 0 ? *dim : *dim + q.dim());
  for (std::size_t i = 0; i < shape.size(); ++i) result = result.unsqueeze(-1);
  return result;
}

Tensor quantile(const Tensor& input, double q, std::optional<std::int64_t> dim,
                const QuantileOptions& options) {
  detail::check_fraction("quantile", "q", q);
  const TensorOptions exact{.dtype = DType::Float64, .device = impl_of(input, "quantile").device()};
  return fused([&] { return quantile(input, full({}, q, exact), dim, options); });
}

Tensor diff(const Tensor& input, std::int64_t n, std::int64_t dim, const DiffOptions& options) {
  if (n == 0 || (!options.prepend.defined() && !options.append.defined()))
    return record<"diff">({input}, {n, dim});
  std::vector<Tensor> parts = {input};
  if (options.prepend.defined()) parts.insert(parts.begin(), options.prepend);
  if (options.append.defined()) parts.push_back(options.append);
  return fused([&] { return diff(cat(parts, dim), n, dim); });
}

}  // namespace weft
