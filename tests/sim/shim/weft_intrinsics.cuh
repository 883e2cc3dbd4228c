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

template <typename T>
T select_integer(bool condition, T a, T b) {
  return condition ? a : b;
}

inline void* global_pointer(unsigned long long address) { return reinterpret_cast<void*>(address); }

template <bool kReadOnly, typename T>
T load_input(const T* address) {
  return *address;
}

inline void prefetch(const void* /*address*/) {}

inline unsigned ballot(bool vote) {
  const unsigned lane = threadIdx.x % 32;
  unsigned votes = vote ? 1U << lane : 0;
  for (unsigned distance = 1; distance < 32; distance *= 2) {
    votes |= __shfl_sync(0xffffffff, votes, lane ^ distance);
  }
  return votes;
}

inline int count_bits(unsigned bits) {
  int count = 0;
  for (; bits != 0; bits &= bits - 1) ++count;
  return count;
}

// Threads take turns only at barriers and shuffles.
WEFT_UNCHECKED inline void increment_shared(unsigned* counter) { ++*counter; }

// Blocks run one at a time.
WEFT_UNCHECKED inline bool arrive(int group, unsigned count) {
  static unsigned counters[1024];
  __syncthreads();
  if (threadIdx.x == 0) counters[group] = (counters[group] + 1) % count;
  __syncthreads();
  return counters[group] == 0;
}

// Kernels never overlap here.
inline void await_previous_kernel() {}
inline void let_next_kernel_start() {}

}  // namespace intrinsics
