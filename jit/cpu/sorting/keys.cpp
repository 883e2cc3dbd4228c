#include "jit/cpu/sorting/keys.h"

#include "jit/cpu/products/format.h"
#include "runtime/base/vectorised.h"

namespace weft::cpu {
namespace {

template <typename Bits, typename Key>
WEFT_VECTORISED void keys_of_bits(KeyOrder order, const Bits* elements, std::int64_t stride,
                                  std::span<Key> keys) {
  const Key turn = order.descending ? ~Key{0} : 0;
  const auto fill = [&](const auto& key_of) {
    Key* const to = keys.data();
    const std::int64_t count = std::ssize(keys);
    if (stride == 1) {
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) to[i] = key_of(elements[i]) ^ turn;
    } else {
      for (std::int64_t i = 0; i < count; ++i) to[i] = key_of(elements[i * stride]) ^ turn;
    }
  };
  constexpr Key kSign = Key{1} << (8 * sizeof(Bits) - 1);
  if (!is_floating_point(order.dtype)) {
    const Key sign = order.dtype == DType::Bool || order.dtype == DType::UInt8 ? 0 : kSign;
    return fill([=](Key bits) { return bits ^ sign; });
  }
  const auto infinity = static_cast<Key>(infinity_bits(order.dtype));
  const Key of_nan = order.nan_is_lowest ? 0 : ~Key{0};
  fill([=](Key bits) {
    const Key magnitude = bits & (kSign - 1);
    const Key of_number = bits == magnitude ? kSign + magnitude : kSign - magnitude;
    return magnitude > infinity ? of_nan : of_number;
  });
}

}  // namespace

void make_keys(const KeyOrder& order, const void* elements, std::int64_t stride,
               std::span<std::uint64_t> keys) {
  keys_of_bits(order, static_cast<const std::uint64_t*>(elements), stride, keys);
}

void make_keys(const KeyOrder& order, const void* elements, std::int64_t stride,
               std::span<std::uint32_t> keys) {
  switch (element_size(order.dtype)) {
    case 1: return keys_of_bits(order, static_cast<const std::uint8_t*>(elements), stride, keys);
    case 2: return keys_of_bits(order, static_cast<const std::uint16_t*>(elements), stride, keys);
    default: return keys_of_bits(order, static_cast<const std::uint32_t*>(elements), stride, keys);
  }
}

}  // namespace weft::cpu
