// Running sums, or with kProduct running products. The first kernel totals each range of a line,
// and the second scans each range from the totals before it. The grouping follows from the sizes.
#include "call_support.cuh"

constexpr int kThreads = RunningTotals::kThreads;
constexpr int kItems = RunningTotals::kItems;

template <typename T>
WEFT_DEVICE auto widened(T x) {
  if constexpr (kIsReal) {
    return op::convert<double>(x);
  } else {
    return op::convert<long long>(x);
  }
}

using Wide = decltype(widened(Element{}));

// The total of a stretch of elements. A product keeps its exponent apart, since a stretch may
// overflow where the line up to there, after a 0, does not.
struct Stored {
  Wide value;
  Index exponent;
  Index restarts;  // Whether a segment starts within it. The total is then from there on.
};
// The same, for passing around: see call_support.cuh.
struct State : Stored {
  State() = default;
  WEFT_DEVICE State(Wide total, Index power, Index restarted) : Stored{total, power, restarted} {}
  WEFT_DEVICE State(const Stored& other) : State(other.value, other.exponent, other.restarts) {}
  WEFT_DEVICE State(const State& other) : State(other.value, other.exponent, other.restarts) {}
  State& operator=(const State&) = default;
};
static_assert(sizeof(State) == RunningTotals::kStateBytes);

constexpr bool kKeepsExponent = kProduct != 0 && kIsReal;

WEFT_DEVICE State normalized(State state) {
  if (!kKeepsExponent) return state;
  int exponent = 0;
  state.value = frexp(static_cast<double>(state.value), &exponent);
  state.exponent += exponent;
  return state;
}

WEFT_DEVICE Element total_of(State state) {
  if (!kKeepsExponent) return op::convert<Element>(state.value);
  constexpr Index kBeyondRange = 4096;
  const auto exponent =
      static_cast<int>(greatest(least(state.exponent, kBeyondRange), -kBeyondRange));
  return op::convert<Element>(ldexp(static_cast<double>(state.value), exponent));
}

// Only adding -0 changes nothing.
WEFT_DEVICE State nothing() { return {static_cast<Wide>(kProduct != 0 ? 1.0 : -0.0), 0, 0}; }

WEFT_DEVICE State join(State a, State b) {
  if (b.restarts != 0) return b;
  const Wide value = kProduct != 0 ? op::mul(a.value, b.value) : op::add(a.value, b.value);
  return normalized({value, kKeepsExponent ? a.exponent + b.exponent : 0, a.restarts});
}

// A thread's line, and its block's range.
struct Position {
  WEFT_DEVICE explicit Position(const RunningTotals& a)
      : columns(static_cast<int>(a.columns)), column(threadIdx.x & (columns - 1)) {
    const unsigned across = divide_up(a.inner, a.columns);
    const unsigned group = blockIdx.x / static_cast<unsigned>(a.ranges);
    range = blockIdx.x - group * a.ranges;
    outer = group / across;
    inner = group % across * a.columns + column;
    begin = range * a.range;
    end = least(begin + a.range, a.length);
  }

  int columns;
  int column;
  Index range;
  Index outer;
  Index inner;
  Index begin;
  Index end;
};

// Goes over the states at `begin` to `end` a tile at a time, and gives `write` each running total.
// Returns the last. The whole block takes part.
template <typename Read, typename Write>
WEFT_DEVICE State walk(const Position& at, Index begin, Index end, State carry, Stored* shared,
                       Read read, Write write) {
  const int thread = threadIdx.x;
  for (Index tile = begin; tile < end; tile += kThreads / at.columns * kItems) {
    const Index first = tile + thread / at.columns * kItems;
    State own[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) own[i] = first + i < end ? read(first + i) : nothing();
#pragma unroll
    for (int i = 1; i < kItems; ++i) own[i] = join(own[i - 1], own[i]);

    State so_far = own[kItems - 1];
    shared[thread] = so_far;
    __syncthreads();
    for (int distance = at.columns; distance < kThreads; distance *= 2) {
      if (thread >= distance) so_far = join(shared[thread - distance], so_far);
      __syncthreads();
      shared[thread] = so_far;
      __syncthreads();
    }
    const State before = thread < at.columns ? carry : join(carry, shared[thread - at.columns]);
    carry = join(carry, shared[kThreads - at.columns + at.column]);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (first + i < end) write(first + i, join(before, own[i]));
    }
  }
  return carry;
}

struct ReadInput {
  WEFT_DEVICE State operator()(Index place) const {
    if (at.inner >= a.inner) return nothing();
    const auto segment = [&](Index i) {
      return op::load(element_of<const Index>(a.segments, at.outer, i, at.inner));
    };
    const bool restarts =
        a.segments.address != 0 && (place == 0 || segment(place) != segment(place - 1));
    const Element x = op::load(element_of<const Element>(a.input, at.outer, place, at.inner));
    return normalized({widened(x), 0, restarts ? 1 : 0});
  }

  const RunningTotals& a;
  const Position& at;
};

struct WriteNothing {
  WEFT_DEVICE void operator()(Index, State) const {}
};

extern "C" __global__ void __launch_bounds__(kThreads) total_ranges(RunningTotals a) {
  __shared__ Stored states[kThreads];
  const Position at(a);
  const State total =
      walk(at, at.begin, at.end, nothing(), states, ReadInput{a, at}, WriteNothing{});
  if (threadIdx.x < at.columns) global<State>(a.totals)[blockIdx.x * a.columns + at.column] = total;
}

extern "C" __global__ void __launch_bounds__(kThreads) scan_ranges(RunningTotals a) {
  __shared__ Stored states[kThreads];
  const Position at(a);
  const auto read_total = [&](Index range) {
    return global<State>(a.totals)[(blockIdx.x - at.range + range) * a.columns + at.column];
  };
  const auto write = [&](Index place, State state) {
    if (at.inner >= a.inner) return;
    *element_of<Element>(a.result, at.outer, place, at.inner) = total_of(state);
  };
  const State start{Wide{kProduct}, 0, 0};
  const State earlier = walk(at, 0, at.range, start, states, read_total, WriteNothing{});
  walk(at, at.begin, at.end, earlier, states, ReadInput{a, at}, write);
}
