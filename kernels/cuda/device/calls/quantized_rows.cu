// A few rows times the transpose of quantised weights. A block reads one tile, which is one run of
// memory, in order and 16 bytes to a thread.
//
// Defined before this text: Result, a type; kRows, the rows of the input that a block takes; and
// kWholeWords, whether the input's rows end where a word does.
#include "codes.cuh"

constexpr int kThreads = QuantizedRows::kThreads;
constexpr int kLanes = 4;  // A thread's rows of the tile.
constexpr int kThreadsAcross = kRowsInTile / kLanes;
constexpr int kWordsAtOnce = kThreads / kThreadsAcross;
// The loads that a thread has in flight. With more rows, arithmetic is what takes the time.
constexpr int kDepth = kRows <= 2 ? 4 : 1;

// The inputs that one word's codes multiply.
WEFT_DEVICE Vector<Real, kCodesInWord> inputs_at(const Element* row, Index first, Index count) {
  if constexpr (kWholeWords) return op::convert<Real>(op::load<kCodesInWord>(row + first));
  return op::generate<kCodesInWord>([&](int i) {
    return first + i < count ? op::convert<Real>(op::load(row + first + i)) : Real{0};
  });
}

WEFT_DEVICE void add_word(const QuantizedRows& a, Index first_row, unsigned word,
                          Vector<unsigned, kLanes> codes, Vector<Real, kLanes> scales,
                          Real (&sums)[kRows][kLanes]) {
  Real levels[kLanes][kCodesInWord];
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
#pragma unroll
    for (int i = 0; i < kCodesInWord; ++i) levels[lane][i] = level_of(codes.lane[lane], i);
  }
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    // A row past the last repeats that one, and is not stored.
    const Element* input =
        global<const Element>(a.input) + least(first_row + row, a.rows - 1) * a.in_features;
    const auto inputs = inputs_at(input, Index{word} * kCodesInWord, a.in_features);
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      Real sum = 0;
#pragma unroll
      for (int i = 0; i < kCodesInWord; ++i) sum += levels[lane][i] * inputs.lane[i];
      sums[row][lane] += sum * scales.lane[lane];
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
    multiply_few_rows(const __grid_constant__ QuantizedRows given, const QuantizedRows* record) {
  const QuantizedRows a = chosen_record(given, record);
  const unsigned row_sets = divide_up(a.rows, kRows);
  const Index first_row = Index{blockIdx.x % row_sets} * kRows;
  const Index tile = blockIdx.x / row_sets;
  if (tile * kRowsInTile >= a.out_features) return;
  take_turn();

  const int thread = threadIdx.x;
  const int first_lane = thread % kThreadsAcross * kLanes;
  const unsigned words = divide_up(a.in_features, kCodesInWord);
  Real sums[kRows][kLanes] = {};
#pragma unroll 1
  for (unsigned first = thread / kThreadsAcross; first < words; first += kDepth * kWordsAtOnce) {
    Vector<unsigned, kLanes> codes[kDepth];
    Vector<BFloat16, kLanes> scales[kDepth];
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      const unsigned word = least(first + i * kWordsAtOnce, words - 1);
      codes[i] = op::load<kLanes>(words_at(a.weights, tile, word) + first_lane);
      scales[i] = op::load<kLanes>(scales_at(a.weights, tile, word) + first_lane);
    }
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      const unsigned word = first + i * kWordsAtOnce;
      if (word < words) add_word(a, first_row, word, codes[i], op::convert<Real>(scales[i]), sums);
    }
  }

  __shared__ Real shares[kThreads / kWarp][kRows * kRowsInTile];
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      const Real sum = across_warp(sums[row][lane], Plus{}, kThreadsAcross);
      if (thread % kWarp >= kThreadsAcross) continue;
      shares[thread / kWarp][row * kRowsInTile + first_lane + lane] = sum;
    }
  }
  __syncthreads();

  const Index row = first_row + thread / kRowsInTile;
  const Index column = tile * kRowsInTile + thread % kRowsInTile;
  if (thread >= kRows * kRowsInTile || row >= a.rows || column >= a.out_features) return;
  Real sum = 0;
#pragma unroll
  for (int warp = 0; warp < kThreads / kWarp; ++warp) sum += shares[warp][thread];
  global<Result>(a.result)[row * a.out_features + column] = op::convert<Result>(sum);
}
