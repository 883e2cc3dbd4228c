// What quantize() and load_state_dict() need of a QuantizedWeight, beyond its public members.
#pragma once

#include <weft/nn/quantize.h>

#include <cstdint>
#include <string_view>

namespace weft::detail {

// Each throws in the name of `owner`.
void check_quantized_format(std::string_view owner, std::int64_t bits, std::int64_t group_size);
void check_quantizable(std::string_view owner, const Tensor& weight);

// Zeros with the shape, dtype and device of the matrix `weight`, whose elements are not read. A
// group is no longer than a row needs.
nn::QuantizedWeight quantized_zeros(const Tensor& weight, int bits, std::int64_t group_size);

}  // namespace weft::detail
