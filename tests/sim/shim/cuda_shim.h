// Enough of CUDA C++ for the host compiler to build Weft's kernels.
//
// Kernels are compiled with ThreadSanitizer's instrumentation, which calls a function before every
// load and store, and with some of UBSan's. Neither run-time library is linked: the functions are
// defined here and hand over to the simulator. So the checks work inside any test program.
#pragma once

#include "host_interface.h"

// Optimised even where the kernels are not, since they spend most of their time here.
#define WEFT_UNCHECKED __attribute__((no_sanitize("thread", "undefined"), optimize("O1")))

namespace weft::sim {

using Word = HostInterface::Word;

static HostInterface* host;

WEFT_UNCHECKED inline Dim3 thread_index() { return host->thread_index; }
WEFT_UNCHECKED inline Dim3 block_index() { return host->block_index; }
WEFT_UNCHECKED inline Dim3 block_size() { return host->block_size; }
WEFT_UNCHECKED inline Dim3 grid_size() { return host->grid_size; }
WEFT_UNCHECKED inline void declare_shared(void* array, Word bytes) {
  host->declare_shared(array, bytes);
}
WEFT_UNCHECKED inline void barrier() { host->barrier(); }

template <typename T>
WEFT_UNCHECKED T shuffle(unsigned mask, T value, unsigned lane) {
  Word bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  bits = host->shuffle(mask, bits, lane % 32);
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}

WEFT_UNCHECKED __attribute__((always_inline)) inline void access(const void* pointer, Word bytes,
                                                                 bool write) {
  const auto address = reinterpret_cast<Word>(pointer);
  if (address - host->stacks < host->stacks_bytes) return;
  const Word last = (address + bytes - 1) >> HostInterface::kGranuleBits;
  const Word first = address >> HostInterface::kGranuleBits;
  if (host->cleared[write][first % HostInterface::kRemembered] == last) return;
  host->check_access(address, bytes, write);
}

template <typename T>
WEFT_UNCHECKED T argument(const void* bytes) {
  T value;
  __builtin_memcpy(&value, bytes, sizeof(T));
  return value;
}

template <Word... kIndices>
struct Indices {};

template <Word kCount, Word... kIndices>
struct Count : Count<kCount - 1, kCount - 1, kIndices...> {};
template <Word... kIndices>
struct Count<0, kIndices...> : Indices<kIndices...> {};

template <typename... Parameters, Word... kIndices>
WEFT_UNCHECKED void call(void (*kernel)(Parameters...), const void* const* arguments,
                         Indices<kIndices...> /*indices*/) {
  kernel(argument<Parameters>(arguments[kIndices])...);
}

template <typename... Parameters>
WEFT_UNCHECKED void enter(void (*kernel)(Parameters...), HostInterface* interface,
                          const void* const* arguments) {
  host = interface;
  call(kernel, arguments, Count<sizeof...(Parameters)>{});
}

// The start of what UBSan passes for a bad pointer.
struct TypeMismatch {
  const char* file;
  unsigned line;
  unsigned column;
  const void* type;
  unsigned char log_alignment;
};

extern "C" {

#define WEFT_ACCESS(name, bytes, write) \
  WEFT_UNCHECKED void __tsan_##name##bytes(void* address) { access(address, bytes, write); }
#define WEFT_ACCESSES(bytes)                \
  WEFT_ACCESS(read, bytes, false)           \
  WEFT_ACCESS(write, bytes, true)           \
  WEFT_ACCESS(unaligned_read, bytes, false) \
  WEFT_ACCESS(unaligned_write, bytes, true)
WEFT_ACCESSES(1)
WEFT_ACCESSES(2)
WEFT_ACCESSES(4)
WEFT_ACCESSES(8)
WEFT_ACCESSES(16)
WEFT_UNCHECKED void __tsan_read_range(void* address, long bytes) { access(address, bytes, false); }
WEFT_UNCHECKED void __tsan_write_range(void* address, long bytes) { access(address, bytes, true); }
WEFT_UNCHECKED void __tsan_init() {}
WEFT_UNCHECKED void __tsan_func_entry(void* /*caller*/) {}
WEFT_UNCHECKED void __tsan_func_exit(void* /*unused*/) {}

WEFT_UNCHECKED void __ubsan_handle_type_mismatch_v1(void* data, void* address) {
  host->misaligned(reinterpret_cast<Word>(address),
                   Word{1} << static_cast<TypeMismatch*>(data)->log_alignment);
}
WEFT_UNCHECKED void __ubsan_handle_out_of_bounds(void*, void*) {
  host->undefined("an array index is out of bounds");
}
WEFT_UNCHECKED void __ubsan_handle_divrem_overflow(void*, void*, void*) {
  host->undefined("an integer is divided by 0");
}
WEFT_UNCHECKED void __ubsan_handle_shift_out_of_bounds(void*, void*, void*) {
  host->undefined("a shift count is out of range");
}

}  // extern "C"

}  // namespace weft::sim

#define WEFT_HOST_ENTRY(kernel)                                                             \
  extern "C" WEFT_UNCHECKED __attribute__((visibility("default"))) void weft_host_##kernel( \
      weft::sim::HostInterface* host, const void* const* arguments) {                       \
    weft::sim::enter(kernel, host, arguments);                                              \
  }

// Inline, so that a kernel with no WEFT_HOST_ENTRY is not compiled.
#define __global__ inline
#define __device__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
// The simulator adds a call of declare_shared() after each declaration.
#define __shared__ static

#define threadIdx (weft::sim::thread_index())
#define blockIdx (weft::sim::block_index())
#define blockDim (weft::sim::block_size())
#define gridDim (weft::sim::grid_size())
#define __syncthreads weft::sim::barrier
#define __shfl_sync weft::sim::shuffle

#define __int_as_float(x) __builtin_bit_cast(float, static_cast<int>(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, static_cast<long long>(x))

#define WEFT_UNARY(name)                    \
  extern "C" float name##f(float) noexcept; \
  extern "C" double name(double) noexcept;
#define WEFT_BINARY(name)                          \
  extern "C" float name##f(float, float) noexcept; \
  extern "C" double name(double, double) noexcept;
WEFT_UNARY(acos)
WEFT_UNARY(asin)
WEFT_UNARY(cos)
WEFT_UNARY(erf)
WEFT_UNARY(erfc)
WEFT_UNARY(exp)
WEFT_UNARY(exp2)
WEFT_UNARY(expm1)
WEFT_UNARY(fabs)
WEFT_UNARY(floor)
WEFT_UNARY(log)
WEFT_UNARY(log10)
WEFT_UNARY(log1p)
WEFT_UNARY(log2)
WEFT_UNARY(sin)
WEFT_UNARY(sqrt)
WEFT_UNARY(tan)
WEFT_UNARY(tanh)
WEFT_BINARY(atan2)
WEFT_BINARY(copysign)
WEFT_BINARY(fmod)
WEFT_BINARY(hypot)
WEFT_BINARY(pow)
extern "C" double frexp(double, int*) noexcept;
extern "C" double ldexp(double, int) noexcept;
