// The loop IR's types and instructions in CUDA C++. Includes nothing from the toolkit.
#pragma once

#include "weft_intrinsics.cuh"

#define WEFT_DEVICE __device__ __forceinline__

struct Half {
  unsigned short bits;
};

struct BFloat16 {
  unsigned short bits;
};

// Aligned so that a copy of it is made of the widest accesses.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  T lane[N];
};

// One argument in a record: an address, an int64, or the bits of a double.
using Word = unsigned long long;

// What a block does in a launch with several instances.
struct alignas(8) Assignment {
  int instance;
  int task;
};

namespace op {

template <typename A, typename B>
constexpr bool kSame = false;
template <typename T>
constexpr bool kSame<T, T> = true;

template <typename T>
constexpr bool kReal = kSame<T, float> || kSame<T, double>;

// Integers wrap, which C++ promises only of unsigned types no narrower than int. Reals pass
// through.
template <typename T>
WEFT_DEVICE auto wrapping(T x) {
  if constexpr (kReal<T>) {
    return x;
  } else if constexpr (sizeof(T) == 8) {
    return static_cast<unsigned long long>(x);
  } else {
    return static_cast<unsigned>(x);
  }
}

// Lanes are spelled out by expanding a pack. A loop gives the same code, but NVRTC takes half as
// long again to unroll it at every use.
template <int... I>
struct Lanes {};
template <int N, int... I>
struct CountTo : CountTo<N - 1, N - 1, I...> {};
template <int... I>
struct CountTo<0, I...> {
  using Type = Lanes<I...>;
};
template <int N>
using LanesOf = typename CountTo<N>::Type;

// The vector whose lane i is `lane_at(i)`.
template <typename F, int... I>
WEFT_DEVICE auto generate(F lane_at, Lanes<I...>) {
  return Vector<decltype(lane_at(0)), sizeof...(I)>{{lane_at(I)...}};
}
template <int N, typename F>
WEFT_DEVICE auto generate(F lane_at) {
  return generate(lane_at, LanesOf<N>{});
}

// Each defines `name` on scalars by an expression, and on vectors lane by lane.
#define WEFT_UNARY(name, expression)                                \
  template <typename T>                                             \
  WEFT_DEVICE T name(T x) {                                         \
    return static_cast<T>(expression);                              \
  }                                                                 \
  template <typename T, int N>                                      \
  WEFT_DEVICE Vector<T, N> name(Vector<T, N> x) {                   \
    return generate<N>([&](int i) { return op::name(x.lane[i]); }); \
  }
#define WEFT_BINARY(name, Result, expression)                                                     \
  template <typename T>                                                                           \
  WEFT_DEVICE Result name(T a, T b) {                                                             \
    return static_cast<Result>(expression);                                                       \
  }                                                                                               \
  template <typename T, int N, int... I>                                                          \
  WEFT_DEVICE Vector<Result, N> name(const Vector<T, N>& a, const Vector<T, N>& b, Lanes<I...>) { \
    return {{op::name(a.lane[I], b.lane[I])...}};                                                 \
  }                                                                                               \
  template <typename T, int N>                                                                    \
  WEFT_DEVICE Vector<Result, N> name(const Vector<T, N>& a, const Vector<T, N>& b) {              \
    return op::name(a, b, LanesOf<N>{});                                                          \
  }
// The C library's function of that name, in the precision of its operand.
#define WEFT_MATH(name) WEFT_UNARY(name, sizeof(T) == 4 ? ::name##f(x) : static_cast<T>(::name(x)))
#define WEFT_BINARY_MATH(name) \
  WEFT_BINARY(name, T, sizeof(T) == 4 ? ::name##f(a, b) : static_cast<T>(::name(a, b)))

template <typename T>
WEFT_DEVICE T magnitude(T x) {
  if constexpr (kSame<T, float>) {
    return ::fabsf(x);
  } else if constexpr (kSame<T, double>) {
    return ::fabs(x);
  } else {
    return static_cast<T>(
        intrinsics::select_integer(static_cast<long long>(x) < 0, -wrapping(x), wrapping(x)));
  }
}

template <typename T>
WEFT_DEVICE T truncated_remainder(T a, T b) {
  if constexpr (kSame<T, float>) {
    return ::fmodf(a, b);
  } else if constexpr (kSame<T, double>) {
    return ::fmod(a, b);
  } else {
    return a % b;
  }
}

// A narrow integer's own bits, without the copies of its sign that widening adds.
template <typename T>
WEFT_DEVICE auto zero_extended(T x) {
  using Wide = decltype(wrapping(x));
  return wrapping(x) & (~Wide{0} >> 8 * (sizeof(Wide) - sizeof(T)));
}

WEFT_UNARY(neg, -wrapping(x))
WEFT_UNARY(abs, magnitude(x))
WEFT_UNARY(bit_not, (kSame<T, bool> ? wrapping(x) ^ 1 : ~wrapping(x)))
WEFT_MATH(exp)
WEFT_MATH(exp2)
WEFT_MATH(expm1)
WEFT_MATH(log)
WEFT_MATH(log2)
WEFT_MATH(log10)
WEFT_MATH(log1p)
WEFT_MATH(sqrt)
WEFT_MATH(sin)
WEFT_MATH(cos)
WEFT_MATH(tan)
WEFT_MATH(asin)
WEFT_MATH(acos)
WEFT_MATH(tanh)
WEFT_MATH(erf)
WEFT_MATH(erfc)
WEFT_MATH(floor)

WEFT_BINARY(add, T, wrapping(a) + wrapping(b))
WEFT_BINARY(sub, T, wrapping(a) - wrapping(b))
WEFT_BINARY(mul, T, wrapping(a) * wrapping(b))
WEFT_BINARY(div, T, a / b)
WEFT_BINARY(rem, T, truncated_remainder(a, b))
WEFT_BINARY(index_div, T, wrapping(a) / wrapping(b))
WEFT_BINARY(index_rem, T, wrapping(a) % wrapping(b))
WEFT_BINARY_MATH(pow)
WEFT_BINARY_MATH(atan2)
WEFT_BINARY_MATH(hypot)
WEFT_BINARY_MATH(copysign)
WEFT_BINARY(bit_and, T, a& b)
WEFT_BINARY(bit_or, T, a | b)
WEFT_BINARY(bit_xor, T, a ^ b)
WEFT_BINARY(shift_left, T, wrapping(a) << b)
WEFT_BINARY(shift_right, T, zero_extended(a) >> b)
WEFT_BINARY(equal, bool, a == b)
WEFT_BINARY(not_equal, bool, a != b)
WEFT_BINARY(less, bool, a < b)
WEFT_BINARY(less_equal, bool, a <= b)

template <typename T>
WEFT_DEVICE T select(bool condition, T a, T b) {
  if constexpr (kReal<T> || kSame<T, Half> || kSame<T, BFloat16> || kSame<T, bool>) {
    return condition ? a : b;
  } else {
    return static_cast<T>(intrinsics::select_integer(condition, wrapping(a), wrapping(b)));
  }
}
template <typename T, int N>
WEFT_DEVICE Vector<T, N> select(Vector<bool, N> condition, Vector<T, N> a, Vector<T, N> b) {
  return generate<N>([&](int i) { return op::select(condition.lane[i], a.lane[i], b.lane[i]); });
}

// Truncates and saturates; NaN is 0.
template <typename T>
WEFT_DEVICE long long real_to_int64(T x) {
  constexpr long long kMax = 0x7fffffffffffffffLL;
  constexpr T kLimit = 9223372036854775808.0;
  if (x != x) return 0;
  return x >= kLimit ? kMax : x < -kLimit ? -kMax - 1 : static_cast<long long>(x);
}

template <typename To, typename From>
WEFT_DEVICE To convert(From x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (kSame<From, Half>) {
    return convert<To>(intrinsics::half_to_float(x.bits));
  } else if constexpr (kSame<From, BFloat16>) {
    return convert<To>(__int_as_float(static_cast<int>(wrapping(x.bits) << 16)));
  } else if constexpr (kSame<To, Half>) {
    return {intrinsics::float_to_half(static_cast<float>(x))};
  } else if constexpr (kSame<To, BFloat16>) {
    return {intrinsics::float_to_bfloat16(static_cast<float>(x))};
  } else if constexpr (kReal<From> && !kReal<To> && !kSame<To, bool>) {
    return static_cast<To>(real_to_int64(x));
  } else {
    return static_cast<To>(x);
  }
}
template <typename To, typename From, int N>
WEFT_DEVICE Vector<To, N> convert(Vector<From, N> x) {
  return generate<N>([&](int i) { return convert<To>(x.lane[i]); });
}

template <int N, typename T>
WEFT_DEVICE Vector<T, N> splat(T x) {
  return generate<N>([&](int) { return x; });
}

template <int N, typename T>
WEFT_DEVICE Vector<T, N> ramp(T first) {
  return generate<N>([&](int i) { return add(first, static_cast<T>(i)); });
}

template <int N, typename T, int M>
WEFT_DEVICE Vector<T, N> extract(Vector<T, M> x, int first) {
  return generate<N>([&](int i) { return x.lane[first + i]; });
}

// A pointer to const is to global memory that the kernel does not write.
template <typename T>
WEFT_DEVICE T load(const T* address) {
  return intrinsics::load_input<false>(address);
}
template <typename T>
WEFT_DEVICE T load(T* address) {
  return *address;
}
// From global memory that nothing writes from the kernel's start to its end.
template <typename T>
WEFT_DEVICE T load_read_only(const T* address) {
  return intrinsics::load_input<true>(address);
}

// Consecutive elements, aligned as their Vector is.
template <int N, typename T>
WEFT_DEVICE Vector<T, N> load(const T* first) {
  return load(reinterpret_cast<const Vector<T, N>*>(first));
}
template <int N, typename T>
WEFT_DEVICE Vector<T, N> load(T* first) {
  return load(reinterpret_cast<Vector<T, N>*>(first));
}
template <int N, typename T>
WEFT_DEVICE Vector<T, N> load_read_only(const T* first) {
  return load_read_only(reinterpret_cast<const Vector<T, N>*>(first));
}
template <typename T, int N>
WEFT_DEVICE void store(T* first, Vector<T, N> x) {
  *reinterpret_cast<Vector<T, N>*>(first) = x;
}

template <typename T, typename Index, int N>
WEFT_DEVICE auto gather(T* array, Vector<Index, N> offsets) {
  return generate<N>([&](int i) { return load(array + offsets.lane[i]); });
}
template <typename T, typename Index, int N>
WEFT_DEVICE auto gather_read_only(const T* array, Vector<Index, N> offsets) {
  return generate<N>([&](int i) { return load_read_only(array + offsets.lane[i]); });
}
template <typename T, typename Index, int N>
WEFT_DEVICE void scatter(T* array, Vector<Index, N> offsets, Vector<T, N> x) {
#pragma unroll
  for (int i = 0; i < N; ++i) array[offsets.lane[i]] = x.lane[i];
}

template <typename T>
WEFT_DEVICE T shuffle(T x, int lane) {
  constexpr unsigned kWholeWarp = 0xffffffff;
  return static_cast<T>(__shfl_sync(kWholeWarp, +x, lane));  // The plus widens a narrow integer.
}
template <typename T, int N>
WEFT_DEVICE Vector<T, N> shuffle(Vector<T, N> x, int lane) {
  return generate<N>([&](int i) { return op::shuffle(x.lane[i], lane); });
}

using intrinsics::arrive;

// A record is read once a run, so it has left the cache by the next. This hides that miss behind
// the wait for the previous kernel.
WEFT_DEVICE void prefetch_record(const Word* record, unsigned words) {
  if (threadIdx.x < words) intrinsics::prefetch(record + threadIdx.x);
}

// A kernel's argument, from a record.
template <typename T>
WEFT_DEVICE T argument(const Word* record, int position) {
  const Word word = load(record + position);
  if constexpr (kSame<T, double>) {
    return __longlong_as_double(static_cast<long long>(word));
  } else if constexpr (kSame<T, int> || kSame<T, long long>) {
    return static_cast<T>(word);
  } else {
    return static_cast<T>(intrinsics::global_pointer(word));
  }
}

}  // namespace op
