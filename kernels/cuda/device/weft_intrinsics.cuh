// All that generated kernels need beyond C++ and CUDA's common builtins. A build of them for
// another processor replaces this file.
#pragma once

namespace intrinsics {

__device__ __forceinline__ float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// Rounds to nearest, ties to even.
__device__ __forceinline__ unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// Likewise.
__device__ __forceinline__ unsigned short float_to_bfloat16(float value) {
#if __CUDA_ARCH__ >= 800
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// An address that is known to be in global memory, so that accesses need not be generic ones.
__device__ __forceinline__ void* global_pointer(unsigned long long address) {
  return __cvta_global_to_generic(address);
}

// `*address`, which is aligned to its size or to 16 bytes, and which the kernel does not write.
// Such loads may be issued ahead of earlier stores. NVRTC infers them only for an entry point's own
// __restrict__ parameters, and may then also move them across await_previous_kernel().
template <typename T>
__device__ __forceinline__ T load_read_only(const T* address) {
  unsigned words[(sizeof(T) + 3) / 4];
  if constexpr (sizeof(T) == 1) {
    asm volatile("ld.global.nc.u8 %0, [%1];" : "=r"(words[0]) : "l"(address));
  } else if constexpr (sizeof(T) == 2) {
    asm volatile("ld.global.nc.u16 %0, [%1];" : "=r"(words[0]) : "l"(address));
  } else if constexpr (sizeof(T) == 4) {
    asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(words[0]) : "l"(address));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("ld.global.nc.v2.u32 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "l"(address));
  } else {
#pragma unroll
    for (int i = 0; i < sizeof(T) / 4; i += 4) {
      asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(words[i]), "=r"(words[i + 1]), "=r"(words[i + 2]), "=r"(words[i + 3])
                   : "l"(reinterpret_cast<const unsigned*>(address) + i));
    }
  }
  T value;
  memcpy(&value, words, sizeof(T));
  return value;
}

// Starts to bring the bytes at `address` into the cache.
__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" : : "l"(address));
}

// From sm_90 a kernel may be started while the one before it still runs. This waits until that one
// has ended, so it comes before any access to a tensor, and then lets the next one start.
__device__ __forceinline__ void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  // ptxas reorders read-only loads and the wait freely. It lifts neither a load over an exit nor a
  // reading of the clock over the wait, so this exit, which is never taken, keeps them in order.
  if (clock64() == -1) asm volatile("exit;");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace intrinsics
