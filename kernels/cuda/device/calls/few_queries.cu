// Attention for a few queries, which reads keys and values where they lie. The keys are split among
// blocks, so that a long cache has the whole GPU, and a second kernel merges their parts.
//
// kLanes, defined before this text, is how many elements of a key or a value one load takes.
#include "scoring.cuh"

constexpr int kThreads = FewQueries::kThreads;
constexpr int kRows = FewQueries::kRows;
static_assert(kThreads == kRows * kWarp);

// A number for each of a block's rows.
using PerRow = Vector<Real, kRows>;

WEFT_DEVICE PerRow products_with_key(const PerRow* queries, const Element* key, int features) {
  PerRow products = {};
#pragma unroll 4
  for (int first = 0; first < features; first += kLanes) {
    const auto part = op::convert<Real>(op::load<kLanes>(key + first));
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      const PerRow query = queries[first + i];
#pragma unroll
      for (int row = 0; row < kRows; ++row) products.lane[row] += query.lane[row] * part.lane[i];
    }
  }
  return products;
}

// The softmax of one row, which a warp carries from tile to tile.
struct RunningSoftmax {
  // Turns the row's products in `tile` into weights. Gives what earlier sums must be multiplied by.
  WEFT_DEVICE Real weigh(const ScoreRow& row, PerRow* tile, Index first_key) {
    const int warp = threadIdx.x / kWarp;
    const int lane = threadIdx.x % kWarp;
    const Real before = highest;
#pragma unroll 1
    for (int i = lane; i < kThreads; i += kWarp) {
      Real& entry = tile[i].lane[warp];
      entry = row.score(entry, first_key + i);
      highest = greatest(highest, entry);
    }
    highest = across_warp(highest, Greatest{});
    const Real peak = peak_of(highest);
    const Real decay = op::exp(before - peak);
    total *= decay;
#pragma unroll 1
    for (int i = lane; i < kThreads; i += kWarp) {
      Real& entry = tile[i].lane[warp];
      const Real weight = op::exp(entry - peak);
      total += weight;
      entry = weight * row.dropout_factor(first_key + i);
    }
    return decay;
  }

  Real highest = minus_infinity();
  Real total = 0;  // Of this lane's keys.
};

extern "C" __global__ void __launch_bounds__(kThreads)
    attend_in_parts(const __grid_constant__ FewQueries given, const FewQueries* record) {
  const FewQueries a = chosen_record(given, record);
  const Scoring& scoring = a.scoring;
  const Index rows = scoring.queries * scoring.group;
  const Index row_sets = divide_up(rows, kRows);
  const Index first_row = blockIdx.x % row_sets * kRows;
  const Index split = blockIdx.x / row_sets % a.splits;
  const Index unit = blockIdx.x / row_sets / a.splits;
  if (unit >= a.units) return;
  take_turn();

  __shared__ PerRow queries[FewQueries::kMaxFeatures];
  __shared__ PerRow tile[kThreads];
  __shared__ Real decays[kRows];
  __shared__ Real shares[kThreads * kLanes];

  const int thread = threadIdx.x;
  const int warp = thread / kWarp;
  const int features = a.features;
  const int value_features = a.value_features;
  const ScoreRow row(scoring, unit, first_row + warp);
  for (int i = thread % kWarp; i < features; i += kWarp) {
    queries[i].lane[warp] =
        row.exists ? op::convert<Real>(op::load(row.place.in<const Element>(a.query) + i)) : 0;
  }

  // For the values, threads form teams. Each team has some of the keys, and each of its threads
  // kLanes of the features.
  const int team_size = value_features / kLanes;
  const int teams = kThreads / team_size;
  const int team = thread / team_size;
  const Place first(scoring.key_heads, 1, unit, 0);
  const Element* keys = first.in<const Element>(a.key);
  const Element* values = first.in<const Element>(a.value) + thread % team_size * kLanes;

  RunningSoftmax softmax;
  Vector<Real, kLanes> sums[kRows] = {};
  const Index end = least((split + 1) * a.keys_in_split, a.visible_keys);
  for (Index start = split * a.keys_in_split; start < end; start += kThreads) {
    const int count = least<Index>(end - start, kThreads);
    __syncthreads();
    tile[thread] = thread < count
                       ? products_with_key(queries, keys + (start + thread) * a.key.row, features)
                       : PerRow{};
    __syncthreads();
    const Real decay = softmax.weigh(row, tile, start);
    if (thread % kWarp == 0) decays[warp] = decay;
    __syncthreads();
    if (team >= teams) continue;
#pragma unroll
    for (int r = 0; r < kRows; ++r) sums[r] = op::mul(sums[r], op::splat<kLanes>(decays[r]));
#pragma unroll 4
    for (int key = team; key < count; key += teams) {
      const auto value = op::convert<Real>(op::load<kLanes>(values + (start + key) * a.value.row));
      const PerRow weights = tile[key];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
#pragma unroll
        for (int i = 0; i < kLanes; ++i) sums[r].lane[i] += weights.lane[r] * value.lane[i];
      }
    }
  }

  const Real total = across_warp(softmax.total, Plus{});
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (first_row + r >= rows) break;
    Real* part = global<Real>(a.parts) +
                 ((unit * rows + first_row + r) * a.splits + split) * (value_features + 2);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kLanes; ++i) shares[thread * kLanes + i] = sums[r].lane[i];
    __syncthreads();
#pragma unroll 1
    for (int feature = thread; feature < value_features; feature += kThreads) {
      Real sum = 0;
#pragma unroll 1
      for (int each = 0; each < teams; ++each) sum += shares[each * value_features + feature];
      part[feature] = sum;
    }
    if (thread == r * kWarp) {
      part[value_features] = softmax.highest;
      part[value_features + 1] = total;
    }
  }
}

// A block for each row.
extern "C" __global__ void __launch_bounds__(kThreads)
    merge_attention_parts(const __grid_constant__ FewQueries given, const FewQueries* record) {
  const FewQueries a = chosen_record(given, record);
  const Index rows = a.scoring.queries * a.scoring.group;
  const Index features = a.value_features;
  if (blockIdx.x >= a.units * rows || threadIdx.x >= features) return;
  take_turn();

  const Place place(a.scoring.key_heads, a.scoring.group, blockIdx.x / rows, blockIdx.x % rows);
  const Real* parts = global<const Real>(a.parts) + blockIdx.x * a.splits * (features + 2);
  const Real* end = parts + a.splits * (features + 2);
  Real highest = minus_infinity();
  for (const Real* part = parts; part != end; part += features + 2) {
    highest = greatest(highest, op::load(part + features));
  }
  const Real peak = peak_of(highest);
  for (Index feature = threadIdx.x; feature < features; feature += kThreads) {
    Real sum = 0;
    Real total = 0;
    for (const Real* part = parts; part != end; part += features + 2) {
      const Real decay = op::exp(op::load(part + features) - peak);
      sum += decay * op::load(part + feature);
      total += decay * op::load(part + features + 1);
    }
    store_rounded(a.output, a.remainder, place, feature, sum / divisor_of(total));
    if (feature == 0) store_statistics(a.scoring, place, peak, divisor_of(total));
  }
}
