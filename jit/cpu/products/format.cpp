#include "jit/cpu/products/format.h"

#include <algorithm>
#include <array>

namespace weft::cpu {
namespace {

using enum DType;

constexpr auto kFormats = std::to_array<Format>({
    // name, a, b, panel, sum, step
    {"f32", Float32, Float32, Float32, Float32, 1},
    {"f64", Float64, Float64, Float64, Float64, 1},
    {"bf16x2", BFloat16, BFloat16, BFloat16, Float32, 2},
    {"bf16", BFloat16, BFloat16, Float32, Float32, 1},
    {"f16", Float16, Float16, Float32, Float32, 1},
    {"bf16_f32", BFloat16, Float32, Float32, Float32, 1},
    {"f16_f32", Float16, Float32, Float32, Float32, 1},
    {"f32_bf16", Float32, BFloat16, Float32, Float32, 1},
    {"f32_f16", Float32, Float16, Float32, Float32, 1},
    {"f32_i8", Float32, Int8, Float32, Float32, 1},
    {"f32_u8", Float32, UInt8, Float32, Float32, 1},
    {"bf16_i8", BFloat16, Int8, Float32, Float32, 1},
    {"bf16_u8", BFloat16, UInt8, Float32, Float32, 1},
    {"f16_i8", Float16, Int8, Float32, Float32, 1},
    {"f16_u8", Float16, UInt8, Float32, Float32, 1},
});

}  // namespace

const Format& float32_format() { return kFormats.front(); }

const Format* find_format(DType a, DType b, const Processor& processor) {
  const auto* found = std::ranges::find_if(kFormats, [&](const Format& format) {
    return format.a == a && format.b == b && (format.step == 1 || processor.multiplies_bfloat16);
  });
  return found == kFormats.end() ? nullptr : found;
}

}  // namespace weft::cpu
