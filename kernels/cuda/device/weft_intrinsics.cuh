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

// `condition ? a : b` on integers, in a form that the compilers do not take for a minimum or a
// maximum. From sm_90, ptxas fuses two of those into one instruction and may lose an operand's
// negation.
template <typename T>
__device__ __forceinline__ T select_integer(bool condition, T a, T b) {
#if __CUDA_ARCH__ >= 900
  const T mask = condition ? -1 : 0;
  T chosen;
  if constexpr (sizeof(T) == 8) {
    asm("slct.b64.s32 %0, %2, %1, %3;"
        : "=l"(chosen)
        : "l"(a), "l"(b), "r"(static_cast<int>(mask)));
  } else {
    asm("lop3.b32 %0, %3, %1, %2, 0xca;" : "=r"(chosen) : "r"(a), "r"(b), "r"(mask));
  }
  return chosen;
#else
  return condition ? a : b;
#endif
}

// An address that is known to be in global memory, so that accesses need not be generic ones.
__device__ __forceinline__ void* global_pointer(unsigned long long address) {
  return __cvta_global_to_generic(address);
}

#define WEFT_LOAD(operands, ...)                          \
  if constexpr (kReadOnly) {                              \
    asm volatile("ld.global.nc." operands : __VA_ARGS__); \
  } else {                                                \
    asm volatile("ld.global." operands : __VA_ARGS__);    \
  }

// `*address`, which is aligned to its size or to 16 bytes, and which the kernel does not write.
// A read-only load may be issued ahead of earlier stores, and of await_previous_kernel(), so a
// kernel that starts early has none. The plain load is not left to C++: NVRTC makes it read-only
// through a restricted pointer, and 13.0 never finishes some kernels with other pointers to halves.
template <bool kReadOnly, typename T>
__device__ __forceinline__ T load_input(const T* address) {
  unsigned words[(sizeof(T) + 3) / 4];
  if constexpr (sizeof(T) == 1) {
    WEFT_LOAD("u8 %0, [%1];", "=r"(words[0]) : "l"(address))
  } else if constexpr (sizeof(T) == 2) {
    WEFT_LOAD("u16 %0, [%1];", "=r"(words[0]) : "l"(address))
  } else if constexpr (sizeof(T) == 4) {
    WEFT_LOAD("u32 %0, [%1];", "=r"(words[0]) : "l"(address))
  } else if constexpr (sizeof(T) == 8) {
    WEFT_LOAD("v2.u32 {%0, %1}, [%2];", "=r"(words[0]), "=r"(words[1]) : "l"(address))
  } else {
#pragma unroll
    for (int i = 0; i < sizeof(T) / 4; i += 4) {
      const unsigned* part = reinterpret_cast<const unsigned*>(address) + i;
      WEFT_LOAD("v4.u32 {%0, %1, %2, %3}, [%4];", "=r"(words[i]), "=r"(words[i + 1]),
                "=r"(words[i + 2]), "=r"(words[i + 3]) : "l"(part))
    }
  }
  T value;
  memcpy(&value, words, sizeof(T));
  return value;
}

#undef WEFT_LOAD

// Starts to bring the bytes at `address` into the cache.
__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" : : "l"(address));
}

// A bit for each lane of the warp that votes true. All its lanes take part.
__device__ __forceinline__ unsigned ballot(bool vote) { return __ballot_sync(0xffffffff, vote); }

__device__ __forceinline__ int count_bits(unsigned bits) { return __popc(bits); }

// Adds 1 to a counter in shared memory, as other threads may at the same time.
__device__ __forceinline__ void increment_shared(unsigned* counter) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(counter));
  asm volatile("red.shared.add.u32 [%0], 1;" : : "r"(address) : "memory");
}

// Counts this block, and gives whether it is the last of `count`. That one sets the counter back to
// 0, and sees what the others stored before. All the block's threads take part.
__device__ __forceinline__ bool arrive(int group, unsigned count) {
  // loop::kMaxArrivalGroups. Generated kernels on one GPU run one after another.
  static unsigned counters[1024];
  __syncthreads();
  unsigned before = count;
  if (threadIdx.x == 0) {
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(__cvta_generic_to_global(counters + group)), "r"(count - 1)
                 : "memory");
  }
  return __syncthreads_or(before == count - 1) != 0;
}

// From sm_90 a kernel may be started while the one before it still runs. This waits until that one
// has ended, so it comes before any access to a tensor.
__device__ __forceinline__ void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel be started so, once every block of this one has come here.
__device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace intrinsics
