// Stable sorting of each line, and choosing its first few elements. Elements become unsigned keys
// that have their order.
#include "call_support.cuh"

constexpr int kThreads = Ranking::kThreads;
constexpr int kDigits = Ranking::kDigits;
constexpr int kChunk = Ranking::kChunk;
constexpr int kWarps = kThreads / kWarp;

template <typename T>
WEFT_DEVICE auto bits_at(const T* element) {
  if constexpr (sizeof(T) == 8) {
    return op::load(reinterpret_cast<const unsigned long long*>(element));
  } else if constexpr (sizeof(T) == 4) {
    return op::load(reinterpret_cast<const unsigned*>(element));
  } else if constexpr (sizeof(T) == 2) {
    return unsigned{op::load(reinterpret_cast<const unsigned short*>(element))};
  } else {
    return unsigned{op::load(reinterpret_cast<const unsigned char*>(element))};
  }
}

using Key = decltype(bits_at(static_cast<const Element*>(nullptr)));

struct Entry {
  WEFT_DEVICE Entry(Key its_key, unsigned its_index) : key(its_key), index(its_index) {}
  // See call_support.cuh.
  WEFT_DEVICE Entry(const Entry& other) : Entry(other.key, other.index) {}
  Entry& operator=(const Entry&) = default;

  Key key;
  unsigned index;
};

// Both zeros have one key, and all NaNs have the highest.
WEFT_DEVICE Key key_of(Key bits, bool descending) {
  constexpr Key kSign = Key{1} << (8 * sizeof(Element) - 1);
  constexpr Key kHighest = kSign | (kSign - 1);
  constexpr auto kInfinity = static_cast<Key>(op::kSame<Element, Half> ? 0x7C00
                                              : sizeof(Element) == 2   ? 0x7F80
                                              : sizeof(Element) == 4   ? 0x7F800000
                                                                       : 0x7FF0000000000000);
  Key key = op::kSame<Element, unsigned char> ? bits : bits ^ kSign;
  if (kIsReal) {
    const Key magnitude = bits & (kSign - 1);
    key = magnitude > kInfinity ? kHighest
          : bits == magnitude   ? kSign + magnitude
                                : kSign - magnitude;
  }
  return descending ? key ^ kHighest : key;
}

// Past the ends there is padding, which comes after any element.
WEFT_DEVICE Entry entry_at(const Ranking& a, Index line, Index place) {
  if (line >= a.lines || place >= a.entries) return {~Key{0}, ~0U};
  if (a.from.keys != 0) {
    const Index at = line * a.entries + place;
    return {op::load(global<const Key>(a.from.keys) + at),
            op::load(global<const unsigned>(a.from.indices) + at)};
  }
  const Element* element =
      element_of<const Element>(a.input, line / a.inner, place, line % a.inner);
  return {key_of(bits_at(element), a.descending != 0), static_cast<unsigned>(place)};
}

// `entries` is the length of the lines that this pass writes.
WEFT_DEVICE void put_entry(const Ranking& a, Index line, Index place, Index entries, Entry entry) {
  if (a.to.keys != 0) {
    global<Key>(a.to.keys)[line * entries + place] = entry.key;
    global<unsigned>(a.to.indices)[line * entries + place] = entry.index;
  } else if (place >= a.first && place < a.first + a.count) {
    *element_of<Index>(a.result, line / a.inner, place - a.first, line % a.inner) = entry.index;
  }
}

// Sorts each chunk by a bitonic network, and keeps its first entries. A block has one chunk, or
// several short lines.
extern "C" __global__ void __launch_bounds__(kThreads) sort_chunks(Ranking a) {
  __shared__ Key keys[kChunk];
  __shared__ unsigned indices[kChunk];
  const int length = 1 << a.chunk_bits;
  const unsigned chunks = divide_up(a.entries, length);
  // Where a line has several chunks, a block has only one.
  const unsigned chunk = blockIdx.x % chunks;
  const Index first_line = Index{blockIdx.x / chunks} * (kChunk >> a.chunk_bits);
  for (int i = threadIdx.x; i < kChunk; i += kThreads) {
    const Entry entry =
        entry_at(a, first_line + (i >> a.chunk_bits), Index{chunk} * length + (i & (length - 1)));
    keys[i] = entry.key;
    indices[i] = entry.index;
  }
  __syncthreads();

  for (int run = 1; run < length; run *= 2) {
    for (int distance = run; distance > 0; distance /= 2) {
      for (int pair = threadIdx.x; pair < kChunk / 2; pair += kThreads) {
        const int low = 2 * pair - (pair & (distance - 1));
        const int high = low ^ (distance == run ? 2 * run - 1 : distance);
        const Entry x{keys[low], indices[low]};
        const Entry y{keys[high], indices[high]};
        if (x.key < y.key || (x.key == y.key && x.index <= y.index)) continue;
        keys[low] = y.key;
        indices[low] = y.index;
        keys[high] = x.key;
        indices[high] = x.index;
      }
      __syncthreads();
    }
  }

  const Index kept = a.first + a.count;
  for (int i = threadIdx.x; i < kChunk; i += kThreads) {
    const Index line = first_line + (i >> a.chunk_bits);
    const int place = i & (length - 1);
    if (line >= a.lines || place >= kept) continue;
    put_entry(a, line, chunk * kept + place, chunks * kept, {keys[i], indices[i]});
  }
}

// The entries of one block of a radix sort.
struct Part {
  WEFT_DEVICE explicit Part(const Ranking& a)
      : line(blockIdx.x / static_cast<unsigned>(a.blocks_in_line)),
        number(blockIdx.x - line * a.blocks_in_line),
        begin(number * a.range),
        end(least(begin + a.range, a.entries)) {}

  Index line;
  Index number;
  Index begin;
  Index end;
};

WEFT_DEVICE unsigned digit_of(const Ranking& a, Entry entry) {
  return entry.key >> a.shift & (kDigits - 1);
}

extern "C" __global__ void __launch_bounds__(kThreads) count_digits(Ranking a) {
  __shared__ unsigned histogram[kDigits];
  const Part part(a);
  histogram[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll 4
  for (Index place = part.begin + threadIdx.x; place < part.end; place += kThreads) {
    intrinsics::increment_shared(&histogram[digit_of(a, entry_at(a, part.line, place))]);
  }
  __syncthreads();
  global<unsigned>(a.counts)[Index{blockIdx.x} * kDigits + threadIdx.x] = histogram[threadIdx.x];
}

// The place of this block's first entry with this thread's digit.
WEFT_DEVICE unsigned first_place(const Ranking& a, const Part& part, unsigned* warp_totals) {
  const unsigned* counts =
      global<const unsigned>(a.counts) + part.line * a.blocks_in_line * kDigits;
  unsigned total = 0;
  unsigned earlier = 0;
#pragma unroll 8
  for (int block = 0; block < a.blocks_in_line; ++block) {
    if (block == part.number) earlier = total;
    total += op::load(counts + block * kDigits + threadIdx.x);
  }
  const int lane = threadIdx.x % kWarp;
  unsigned so_far = total;
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const unsigned before = op::shuffle(so_far, (lane - distance) & (kWarp - 1));
    if (lane >= distance) so_far += before;
  }
  if (lane == kWarp - 1) warp_totals[threadIdx.x / kWarp] = so_far;
  __syncthreads();
  for (unsigned warp = 0; warp < threadIdx.x / kWarp; ++warp) so_far += warp_totals[warp];
  return so_far - total + earlier;
}

// Each round places one entry for each thread. Between its barriers a thread looks after the digit
// that is its number.
extern "C" __global__ void __launch_bounds__(kThreads) move_by_digit(Ranking a) {
  __shared__ unsigned totals[kWarps];
  __shared__ unsigned counts[kWarps][kDigits];
  __shared__ unsigned starts[kWarps][kDigits];
  const Part part(a);
  const int warp = threadIdx.x / kWarp;
  for (int each = 0; each < kWarps; ++each) counts[each][threadIdx.x] = 0;
  unsigned next_place = first_place(a, part, totals);

  Entry next = entry_at(a, part.line, part.begin + threadIdx.x);
  for (Index first = part.begin; first < part.end; first += kThreads) {
    const Entry entry = next;
    next = entry_at(a, part.line, first + kThreads + threadIdx.x);
    const bool is_inside = first + threadIdx.x < part.end;
    const unsigned digit = digit_of(a, entry);
    unsigned peers = intrinsics::ballot(is_inside);
#pragma unroll
    for (unsigned bit = 1; bit < kDigits; bit *= 2) {
      const unsigned have_it = intrinsics::ballot((digit & bit) != 0);
      peers &= (digit & bit) != 0 ? have_it : ~have_it;
    }
    const int rank = intrinsics::count_bits(peers & ((1U << threadIdx.x % kWarp) - 1));
    if (is_inside && rank == 0) counts[warp][digit] = intrinsics::count_bits(peers);
    __syncthreads();
#pragma unroll
    for (int each = 0; each < kWarps; ++each) {
      starts[each][threadIdx.x] = next_place;
      next_place += counts[each][threadIdx.x];
      counts[each][threadIdx.x] = 0;
    }
    __syncthreads();
    if (is_inside) put_entry(a, part.line, Index{starts[warp][digit]} + rank, a.entries, entry);
  }
}
