// Takes the place of kernels/cuda/device/weft_intrinsics.cuh, which holds all the PTX.
#pragma once

namespace intrinsics {

inline float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

inline unsigned short float_to_half(float value) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
}

inline unsigned short float_to_bfloat16(float value) {
  const auto bits = __builtin_bit_cast(unsigned, value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline void* global_pointer(unsigned long long address) { return reinterpret_cast<void*>(address); }

template <bool kReadOnly, typename T>
T load_input(const T* address) {
  return *address;
}

inline void prefetch(const void* /*address*/) {}

// Kernels never overlap here.
inline void await_previous_kernel() {}
inline void let_next_kernel_start() {}

}  // namespace intrinsics
