// Host numbers, and single elements of any dtype in host memory.
#pragma once

#include <weft/dtype.h>

#include <cstdint>
#include <variant>

namespace weft {

// An integer (bools too) or a real.
using Number = std::variant<std::int64_t, double>;

constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

// The type that arithmetic on `dtype` is done in.
constexpr DType compute_type(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

// The gap between 1 and the next number of a floating-point type.
constexpr double epsilon_of(DType dtype) {
  if (dtype == DType::BFloat16) return 0x1p-7;
  if (dtype == DType::Float16) return 0x1p-10;
  return dtype == DType::Float32 ? 0x1p-23 : 0x1p-52;
}

// Element `index` of an array of `dtype`. Exact.
Number load_element(DType dtype, const void* array, std::int64_t index);

// Converts as the `convert` primitive does, and writes element `index` of an array of `dtype`.
void store_element(DType dtype, void* array, std::int64_t index, Number value);

// `value` after a trip through `dtype`.
Number round_to(DType dtype, Number value);

double as_real(Number value);

}  // namespace weft
