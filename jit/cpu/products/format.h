// The element formats of the generated products: how operands are stored, and how they are
// multiplied.
#pragma once

#include <weft/dtype.h>

#include <cstdint>

#include "jit/cpu/processor.h"

namespace weft::cpu {

constexpr std::int64_t bytes_of(DType dtype) {
  return static_cast<std::int64_t>(element_size(dtype));
}

// The bits of positive infinity in a floating-point type.
constexpr std::uint64_t infinity_bits(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 0x7C00;
    case DType::BFloat16: return 0x7F80;
    case DType::Float32: return 0x7F80'0000;
    default: return 0x7FF0'0000'0000'0000;
  }
}

struct Format {
  const char* name;
  // The operands as they are stored. Weights that are kept packed stay in `b`. A result is in
  // `sum`, or rounded to `a`.
  DType a;
  DType b;
  // What a tile multiplies. An operand in another type is converted to this, exactly, one block at
  // a time.
  DType panel;
  DType sum;
  // The elements of a row of A that one multiply-add takes. Together they are as wide as a sum.
  int step;

  bool widens_a() const { return a != panel; }
  bool widens_b() const { return b != panel; }
  // The sums in a vector.
  int lanes(const Processor& processor) const {
    return processor.vector_bytes / static_cast<int>(element_size(sum));
  }
};

const Format& float32_format();
// The fastest that the processor has for these operands, or null.
const Format* find_format(DType a, DType b, const Processor& processor);

}  // namespace weft::cpu
