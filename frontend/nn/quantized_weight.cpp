#include "frontend/nn/quantized_weight.h"

#include <weft/guards.h>
#include <weft/manipulation.h>
#include <weft/ops.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "frontend/ops/record.h"
#include "frontend/tensor/promotion.h"
#include "frontend/tensor/working_set.h"
#include "runtime/base/arithmetic.h"
#include "runtime/base/check.h"
#include "tracer/ops/quantized.h"

namespace weft {
namespace {

using ir::ops::kGroupUnit;
using ir::ops::kRowsInTile;

ir::Attributes bits_and_shape(const nn::QuantizedWeight& weight) {
  const Shape format = weight.format.shape();
  detail::WorkingSet::note(weight.format);
  return {format[2], format[0], format[1]};
}

ir::Attributes bits_shape_and_dtype(const nn::QuantizedWeight& weight) {
  ir::Attributes attributes = bits_and_shape(weight);
  attributes.emplace_back(weight.dtype());
  return attributes;
}

// Writes the tiles from `first` on, which hold the rows `part`.
void write_tiles(const nn::QuantizedWeight& weight, std::int64_t first, const Tensor& part) {
  const std::int64_t tiles = divide_up(part.size(0), kRowsInTile);
  const std::int64_t groups = weight.codes.size(1);
  const std::int64_t group_size = weight.group_size();
  const Tensor padded =
      pad(part, {0, groups * group_size - part.size(1), 0, tiles * kRowsInTile - part.size(0)})
          .reshape({-1, group_size});
  const std::vector<Tensor> results =
      ops::record_all<"quantize_groups">({padded}, {std::int64_t{weight.bits()}});
  weight.codes.narrow(0, first, tiles)
      .copy_(results[0].reshape({tiles, kRowsInTile, groups, -1}).permute({0, 2, 3, 1}));
  weight.scales.narrow(0, first, tiles)
      .copy_(results[1].reshape({tiles, kRowsInTile, groups}).permute({0, 2, 1}));
}

}  // namespace

void detail::check_quantized_format(std::string_view owner, std::int64_t bits,
                                    std::int64_t group_size) {
  if (bits != 4 && bits != 8) fail("{}: bits must be 8 or 4, but is {}", owner, bits);
  if (group_size <= 0 || group_size % kGroupUnit != 0) {
    fail("{}: group_size must be a positive multiple of {}, but is {}", owner, kGroupUnit,
         group_size);
  }
}

void detail::check_quantizable(std::string_view owner, const Tensor& weight) {
  if (!weight.defined()) fail("{}: the weight is undefined", owner);
  if (weight.dim() != 2 || !weight.is_floating_point() || weight.numel() == 0) {
    fail("{}: the weight must be a floating-point matrix that is not empty, but is {}{}", owner,
         weight.dtype(), weight.shape());
  }
  const Tensor largest = ops::fused([&] { return weight.detach().abs().max(); });
  if (const auto value = largest.item<double>(); !(value <= std::numeric_limits<float>::max())) {
    fail("{}: the weight must be finite in float32, but has an element of magnitude {}", owner,
         value);
  }
}

nn::QuantizedWeight detail::quantized_zeros(const Tensor& weight, int bits,
                                            std::int64_t group_size) {
  const std::int64_t rows = weight.size(0);
  const std::int64_t columns = weight.size(1);
  group_size = std::min(group_size, round_up(columns, kGroupUnit));
  const std::int64_t tiles = divide_up(rows, kRowsInTile);
  const std::int64_t groups = divide_up(columns, group_size);
  const auto buffer = [&](const Shape& shape, DType dtype) {
    return zeros(shape, {.dtype = dtype, .device = weight.device()});
  };
  const nn::ConstructionGuard as_they_are({});
  nn::QuantizedWeight made;
  made.codes = buffer({tiles, groups, group_size * bits / 32, kRowsInTile}, DType::Int32);
  made.scales = buffer({tiles, groups, kRowsInTile}, DType::BFloat16);
  made.format = buffer({rows, columns, bits, group_size, 0}, weight.dtype());
  return made;
}

nn::QuantizedWeight::QuantizedWeight(const Tensor& weight, int bits, std::int64_t group_size) {
  // The search keeps a few numbers for each weight, so it takes only this many at a time.
  constexpr std::int64_t kWeightsAtOnce = 1 << 20;
  detail::check_quantized_format("QuantizedWeight", bits, group_size);
  detail::check_quantizable("QuantizedWeight", weight);
  const NoGradGuard no_grad;
  *this = detail::quantized_zeros(weight, bits, group_size);
  const std::int64_t rows = weight.size(0);
  const std::int64_t step = round_up(divide_up(kWeightsAtOnce, weight.size(1)), kRowsInTile);
  for (std::int64_t row = 0; row < rows; row += step) {
    write_tiles(*this, row / kRowsInTile, weight.narrow(0, row, std::min(step, rows - row)));
  }
}

Tensor nn::QuantizedWeight::dequantize() const {
  return ops::record<"dequantize">({codes, scales}, bits_shape_and_dtype(*this));
}

Tensor linear(const Tensor& input, const nn::QuantizedWeight& weight, const Tensor& bias) {
  return ops::record_with_optional<"quantized_linear">(
      ops::autocast_down(bias), bits_and_shape(weight), ops::autocast_down(input), weight.codes,
      weight.scales);
}

Tensor embedding(const Tensor& input, const nn::QuantizedWeight& weight) {
  return ops::record<"quantized_embedding">({input, weight.codes, weight.scales},
                                            bits_shape_and_dtype(weight));
}

}  // namespace weft
