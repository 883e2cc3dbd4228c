#include "runtime/types/number.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "runtime/types/elements.h"

namespace weft {
namespace {

std::int64_t to_integer(std::int64_t integer) { return integer; }

std::int64_t to_integer(double real) {
  if (std::isnan(real)) return 0;
  if (real >= 0x1p63) return std::numeric_limits<std::int64_t>::max();
  if (real <= -0x1p63) return std::numeric_limits<std::int64_t>::min();
  return static_cast<std::int64_t>(real);
}

// A codec turns a dtype's stored form into an int64 or a double, and either of those into it.
struct BoolCodec {
  using Stored = std::uint8_t;
  static std::int64_t decode(Stored stored) { return stored != 0 ? 1 : 0; }
  static Stored encode(auto value) { return value != 0 ? 1 : 0; }
};

template <typename T>
struct IntegerCodec {
  using Stored = T;
  static std::int64_t decode(Stored stored) { return stored; }
  static Stored encode(auto value) { return static_cast<T>(to_integer(value)); }
};

template <typename T, typename Through = T>
struct RealCodec {
  using Stored = T;
  static double decode(Stored stored) { return static_cast<double>(stored); }
  static Stored encode(auto value) { return static_cast<T>(static_cast<Through>(value)); }
};

struct BFloat16Codec {
  using Stored = std::uint16_t;
  static double decode(Stored stored) { return std::bit_cast<float>(std::uint32_t{stored} << 16); }
  static Stored encode(auto value) {
    const auto single = static_cast<float>(value);
    if (std::isnan(single)) return 0x7FC0;
    const auto bits = std::bit_cast<std::uint32_t>(single);
    return static_cast<Stored>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
  }
};

template <typename Action>
auto with_codec(DType dtype, Action action) {
  switch (dtype) {
    case DType::Bool: return action(BoolCodec());
    case DType::UInt8: return action(IntegerCodec<std::uint8_t>());
    case DType::Int8: return action(IntegerCodec<std::int8_t>());
    case DType::Int16: return action(IntegerCodec<std::int16_t>());
    case DType::Int32: return action(IntegerCodec<std::int32_t>());
    case DType::Int64: return action(IntegerCodec<std::int64_t>());
    case DType::Float16: return action(RealCodec<_Float16, float>());
    case DType::BFloat16: return action(BFloat16Codec());
    case DType::Float32: return action(RealCodec<float>());
    case DType::Float64: break;
  }
  return action(RealCodec<double>());
}

template <typename Codec>
auto read(Codec, const void* array, std::size_t index) {
  typename Codec::Stored stored;
  std::memcpy(&stored, static_cast<const std::byte*>(array) + index * sizeof(stored),
              sizeof(stored));
  return Codec::decode(stored);
}

template <typename Codec>
void write(Codec, void* array, std::size_t index, auto value) {
  const typename Codec::Stored stored = Codec::encode(value);
  std::memcpy(static_cast<std::byte*>(array) + index * sizeof(stored), &stored, sizeof(stored));
}

template <typename To>
void read_all(DType dtype, const void* array, std::span<typename To::Stored> values) {
  with_codec(dtype, [=](auto codec) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = To::encode(read(codec, array, i));
  });
}

template <typename T>
void write_all(DType dtype, void* array, std::span<const T> values) {
  with_codec(dtype, [=](auto codec) {
    for (std::size_t i = 0; i < values.size(); ++i) write(codec, array, i, values[i]);
  });
}

}  // namespace

Number load_element(DType dtype, const void* array, std::int64_t index) {
  return with_codec(dtype, [=](auto codec) { return Number(read(codec, array, index)); });
}

void store_element(DType dtype, void* array, std::int64_t index, Number value) {
  with_codec(dtype, [=](auto codec) {
    std::visit([=](auto held) { write(codec, array, index, held); }, value);
  });
}

void load_elements(DType dtype, const void* array, std::span<double> values) {
  read_all<RealCodec<double>>(dtype, array, values);
}

void load_elements(DType dtype, const void* array, std::span<std::int64_t> values) {
  read_all<IntegerCodec<std::int64_t>>(dtype, array, values);
}

void store_elements(DType dtype, void* array, std::span<const double> values) {
  write_all(dtype, array, values);
}

void store_elements(DType dtype, void* array, std::span<const std::int64_t> values) {
  write_all(dtype, array, values);
}

Number round_to(DType dtype, Number value) {
  std::uint64_t element = 0;
  store_element(dtype, &element, 0, value);
  return load_element(dtype, &element, 0);
}

double as_real(Number value) {
  return std::visit([](auto held) { return static_cast<double>(held); }, value);
}

}  // namespace weft
