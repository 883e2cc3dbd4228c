#include "runtime/number.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace weft {
namespace {

template <typename T>
T read(const void* array, std::int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const T*>(array) + index, sizeof(T));
  return value;
}

template <typename T>
void write(void* array, std::int64_t index, T value) {
  std::memcpy(static_cast<T*>(array) + index, &value, sizeof(T));
}

template <typename T>
T cast(Number value) {
  return std::visit([](auto held) { return static_cast<T>(held); }, value);
}

std::int64_t to_integer(Number value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return *integer;
  const double real = std::get<double>(value);
  if (std::isnan(real)) return 0;
  if (real >= 0x1p63) return std::numeric_limits<std::int64_t>::max();
  if (real <= -0x1p63) return std::numeric_limits<std::int64_t>::min();
  return static_cast<std::int64_t>(real);
}

std::uint16_t to_bfloat16(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<std::uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

}  // namespace

Number load_element(DType dtype, const void* array, std::int64_t index) {
  switch (dtype) {
    case DType::Bool: return std::int64_t{read<std::uint8_t>(array, index) != 0};
    case DType::UInt8: return std::int64_t{read<std::uint8_t>(array, index)};
    case DType::Int8: return std::int64_t{read<std::int8_t>(array, index)};
    case DType::Int16: return std::int64_t{read<std::int16_t>(array, index)};
    case DType::Int32: return std::int64_t{read<std::int32_t>(array, index)};
    case DType::Int64: return read<std::int64_t>(array, index);
    case DType::Float16: return static_cast<double>(read<_Float16>(array, index));
    case DType::BFloat16:
      return double{std::bit_cast<float>(std::uint32_t{read<std::uint16_t>(array, index)} << 16)};
    case DType::Float32: return double{read<float>(array, index)};
    case DType::Float64: break;
  }
  return read<double>(array, index);
}

void store_element(DType dtype, void* array, std::int64_t index, Number value) {
  switch (dtype) {
    case DType::Bool: return write(array, index, static_cast<std::uint8_t>(cast<bool>(value)));
    case DType::UInt8:
    case DType::Int8: return write(array, index, static_cast<std::uint8_t>(to_integer(value)));
    case DType::Int16: return write(array, index, static_cast<std::int16_t>(to_integer(value)));
    case DType::Int32: return write(array, index, static_cast<std::int32_t>(to_integer(value)));
    case DType::Int64: return write(array, index, to_integer(value));
    case DType::Float16: return write(array, index, static_cast<_Float16>(cast<float>(value)));
    case DType::BFloat16: return write(array, index, to_bfloat16(cast<float>(value)));
    case DType::Float32: return write(array, index, cast<float>(value));
    case DType::Float64: return write(array, index, cast<double>(value));
  }
}

Number round_to(DType dtype, Number value) {
  std::uint64_t element = 0;
  store_element(dtype, &element, 0, value);
  return load_element(dtype, &element, 0);
}

double as_real(Number value) { return cast<double>(value); }

}  // namespace weft
