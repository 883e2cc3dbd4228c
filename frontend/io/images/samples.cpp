#include "frontend/io/images/samples.h"

#include <atomic>
#include <concepts>
#include <cstring>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace weft::io {
namespace {

template <typename From, typename Convert>
Pixels mapped(const Pixels& pixels, Convert convert) {
  using To = decltype(convert(From()));
  const std::size_t count = pixels.size() / sizeof(From);
  Pixels result(count * sizeof(To));
  for (std::size_t i = 0; i < count; ++i) {
    From from{};
    std::memcpy(&from, &pixels[i * sizeof(From)], sizeof(From));
    const To to = convert(from);
    std::memcpy(&result[i * sizeof(To)], &to, sizeof(To));
  }
  return result;
}

template <typename To>
Pixels values_as(const Samples& samples) {
  const auto cast = []<typename From>(From value) {
    if constexpr (std::integral<From> && std::integral<To>) {
      if (!std::in_range<To>(value)) fail("it has the value {}, which int32 cannot hold", value);
    }
    return static_cast<To>(value);
  };
  switch (samples.type) {
    case SampleType::UInt8: return mapped<std::uint8_t>(samples.pixels, cast);
    case SampleType::UInt16: return mapped<std::uint16_t>(samples.pixels, cast);
    case SampleType::UInt32: return mapped<std::uint32_t>(samples.pixels, cast);
    case SampleType::Int16: return mapped<std::int16_t>(samples.pixels, cast);
    case SampleType::Int32: return mapped<std::int32_t>(samples.pixels, cast);
    case SampleType::Float32: return mapped<float>(samples.pixels, cast);
    case SampleType::Float64: break;
  }
  return mapped<double>(samples.pixels, cast);
}

Pixels high_bytes(const Samples& samples) {
  const int shift = samples.depth - 8;
  unsigned bits = 0;
  Pixels result = mapped<std::uint16_t>(samples.pixels, [&](std::uint16_t value) {
    bits |= value;
    return static_cast<std::uint8_t>(value >> shift);
  });
  static std::atomic<bool> has_warned = false;
  if (bits > 0 && bits >> shift == 0 && !has_warned.exchange(true)) {
    log_warning(
        format_text("a {}-bit image has no value over {}, so in 8 bits it is black; read it with "
                    "{{.dtype = DType::Int32}} to keep its values",
                    samples.depth, (1 << shift) - 1));
  }
  return result;
}

}  // namespace

void check_image_dtype(DType dtype) {
  if (dtype != DType::UInt8 && dtype != DType::Int32 && dtype != DType::Float32) {
    fail("the dtype must be uint8, int32 or float32, not {}", dtype);
  }
}

Pixels converted(Samples samples, DType dtype) {
  if (dtype == DType::Float32) return values_as<float>(samples);
  if (samples.type == SampleType::Float32 || samples.type == SampleType::Float64) {
    fail("its samples are floating-point numbers; read it with {{.dtype = DType::Float32}}");
  }
  if (dtype == DType::Int32) return values_as<std::int32_t>(samples);
  if (samples.type == SampleType::UInt8) return std::move(samples.pixels);
  if (samples.type == SampleType::UInt16) return high_bytes(samples);
  fail("its samples are signed or 32-bit integers; read it with {{.dtype = DType::Int32}}");
}

}  // namespace weft::io
