// What the kernels in this folder share. Before it come weft_device.cuh and two types: Element, of
// the operands, and Real, in which arithmetic is done.
//
// NVRTC 13.0 can loop for ever on a trivially copyable struct that functions return and a loop or a
// branch then merges. Such a struct gets a copy constructor, which has it split into its members.
#pragma once

#include "arguments.h"

using namespace weft::cuda::args;

constexpr int kWarp = 32;
constexpr bool kIsHalf = !op::kSame<Element, Real>;
constexpr bool kIsReal = op::kReal<Real>;

template <typename T>
WEFT_DEVICE T* global(Address address) {
  return static_cast<T*>(intrinsics::global_pointer(address));
}

template <typename T>
WEFT_DEVICE T* row_of(const Rows& tensor, Index batch, Index head, Index row) {
  return global<T>(tensor.address) + batch * tensor.batch + head * tensor.head + row * tensor.row;
}

template <typename T>
WEFT_DEVICE T* element_of(const Lines& tensor, Index outer, Index place, Index inner) {
  return global<T>(tensor.address) + outer * tensor.outer + place * tensor.step +
         inner * tensor.inner;
}

template <typename T>
WEFT_DEVICE T least(T a, T b) {
  return a < b ? a : b;
}

// It passes over a NaN in `b`.
template <typename T>
WEFT_DEVICE T greatest(T a, T b) {
  return b > a ? b : a;
}

WEFT_DEVICE Index divide_up(Index count, Index unit) { return (count + unit - 1) / unit; }

WEFT_DEVICE Real minus_infinity() { return __int_as_float(0xff800000); }

// Merges `x` among the lanes of a warp whose numbers are equal modulo `stride`. Each gets the
// result.
template <typename Merge>
WEFT_DEVICE Real across_warp(Real x, Merge merge, int stride = 1) {
#pragma unroll
  for (int distance = kWarp / 2; distance >= stride; distance /= 2) {
    x = merge(x, op::shuffle(x, (threadIdx.x % kWarp) ^ distance));
  }
  return x;
}

struct Plus {
  WEFT_DEVICE Real operator()(Real a, Real b) const { return a + b; }
};

struct Greatest {
  WEFT_DEVICE Real operator()(Real a, Real b) const { return greatest(a, b); }
};

// The arguments of a RecordedCall's kernel, whose first parameter is `const __grid_constant__`. The
// choice is between addresses: given two structs, NVRTC 13.0 may take some members from the wrong
// one.
template <typename Record>
WEFT_DEVICE Record chosen_record(const Record& given, const Record* record) {
  return *(record != nullptr ? record : &given);
}

// For a kernel that may start early. It comes before any access to a tensor.
WEFT_DEVICE void take_turn() {
  intrinsics::await_previous_kernel();
  intrinsics::let_next_kernel_start();
}
