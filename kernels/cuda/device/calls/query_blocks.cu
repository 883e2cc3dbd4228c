// What lies between the matmuls of attention in blocks of queries.
#include "scoring.cuh"

constexpr int kThreads = kAttentionThreads;
constexpr int kColumns = Repacking::kColumnsOfThread;
constexpr int kLanes = 4;

using Reals = Vector<Real, kLanes>;

// The columns that a thread copies, when each unit has `rows` rows.
struct Piece {
  WEFT_DEVICE Piece(const Repacking& a, Index rows) {
    const Index pieces = a.columns / kColumns;
    const Index index = Index{blockIdx.x} * kThreads + threadIdx.x;
    column = index % pieces * kColumns;
    row = index / pieces % rows;
    unit = index / pieces / rows;
  }

  Index unit;
  Index row;
  Index column;
};

// Rows and columns that the tensor lacks become zeros.
extern "C" __global__ void __launch_bounds__(kThreads) pack_rows(Repacking a) {
  const Piece piece(a, a.rows);
  if (piece.unit >= a.units) return;
  const Place place(a.key_heads, a.group, a.first_unit + piece.unit, piece.row);
  const Element* from = place.in<const Element>(a.tensor) + piece.column;
  const Index count = place.row < a.length ? a.features - piece.column : 0;
  // NVRTC 13.0 never finishes if the choice is between halves, so it is made in the wide type.
  const auto elements = op::generate<kColumns>(
      [&](int i) { return i < count ? op::convert<Real>(op::load(from + i)) : Real{0}; });
  const Index row = piece.unit * a.rows + piece.row;
  op::store(global<Element>(a.packed) + row * a.columns + piece.column,
            op::convert<Element>(elements));
}

// Rows that the workspace lacks, those of keys that no query sees, become zeros.
extern "C" __global__ void __launch_bounds__(kThreads) unpack_rows(Repacking a) {
  const Piece piece(a, a.length * a.group);
  if (piece.unit >= a.units) return;
  const Place place(a.key_heads, a.group, a.first_unit + piece.unit, piece.row);
  Vector<Real, kColumns> sums = {};
  if (piece.row < a.rows) {
    const Index row = piece.unit * a.rows + piece.row;
    Real factor = a.scale != 0 ? op::load(global<const Real>(a.scale)) : 1;
    if (a.row_factors != 0) factor *= op::load(global<const Real>(a.row_factors) + row);
    sums = op::load<kColumns>(global<const Real>(a.packed) + row * a.columns + piece.column);
    sums = op::mul(sums, op::splat<kColumns>(factor));
  }
#pragma unroll
  for (int i = 0; i < kColumns; ++i) {
    if (piece.column + i >= a.features) break;
    store_rounded(a.tensor, a.remainder, place, piece.column + i, sums.lane[i]);
  }
}

// The threads that share a row of a tile: one warp, or the whole block.
struct Crew {
  WEFT_DEVICE explicit Crew(const ScoreTile& a) : threads(a.warps_in_row * kWarp) {
    const Index index = Index{blockIdx.x} * (kThreads / threads) + threadIdx.x / threads;
    unit = index / a.rows;
    row = a.first_row + index % a.rows;
    start = index * a.width;
    first_key = threadIdx.x % threads * kLanes;
    step = threads * kLanes;
  }

  // `shared` has a place for each warp, and serves one merge.
  template <typename Merge>
  WEFT_DEVICE Real merged(Real x, Merge merge, Real* shared) const {
    x = across_warp(x, merge);
    if (threads == kWarp) return x;
    if (threadIdx.x % kWarp == 0) shared[threadIdx.x / kWarp] = x;
    __syncthreads();
    x = shared[0];
    for (int warp = 1; warp < kThreads / kWarp; ++warp) x = merge(x, shared[warp]);
    return x;
  }

  int threads;
  Index unit;
  Index row;
  Index start;  // Of the row, in a tile.
  Index first_key;
  Index step;
};

// Stores factors of the next matmul. In a half type each is two numbers, the rounded one and the
// rest, whose products add up. So tensor cores do the work, and the factor keeps 16 bits or more.
WEFT_DEVICE void store_factors(const ScoreTile& a, Address tile, Index index, Reals exact) {
  const auto rounded = op::convert<Element>(exact);
  op::store(global<Element>(tile) + index, rounded);
  if constexpr (kIsHalf) {
    const Reals rest = op::generate<kLanes>([&](int i) {
      const Real difference = exact.lane[i] - op::convert<Real>(rounded.lane[i]);
      return difference - difference == 0 ? difference : 0;  // An infinity has no rest.
    });
    op::store(global<Element>(tile) + a.part_stride + index, op::convert<Element>(rest));
  }
}

WEFT_DEVICE Reals load_scores(const ScoreTile& a, const Crew& crew, const ScoreRow& row,
                              Index key) {
  const Reals products = op::load<kLanes>(global<Real>(a.products) + crew.start + key);
  return op::generate<kLanes>([&](int i) { return row.score(products.lane[i], key + i); });
}

WEFT_DEVICE Reals dropout_factors(const ScoreRow& row, Index key) {
  return op::generate<kLanes>([&](int i) { return row.dropout_factor(key + i); });
}

// The weights are left undivided, and a row's factor makes up for that. Left to itself,
// ptxas spills registers on sm_75 to make room for a fourth block.
extern "C" __global__ void __launch_bounds__(kThreads, 3) weigh_scores(ScoreTile a) {
  __shared__ Real shared[2][kThreads / kWarp];
  const Crew crew(a);
  const ScoreRow row(a.scoring, a.first_unit + crew.unit, crew.row);

  Real highest = minus_infinity();
#pragma unroll 1
  for (Index key = crew.first_key; key < a.width; key += crew.step) {
    const Reals scores = load_scores(a, crew, row, key);
#pragma unroll
    for (int i = 0; i < kLanes; ++i) highest = greatest(highest, scores.lane[i]);
  }
  const Real peak = peak_of(crew.merged(highest, Greatest{}, shared[0]));

  Real total = 0;
#pragma unroll 1
  for (Index key = crew.first_key; key < a.width; key += crew.step) {
    const Reals weights = op::exp(op::sub(load_scores(a, crew, row, key), op::splat<kLanes>(peak)));
#pragma unroll
    for (int i = 0; i < kLanes; ++i) total += weights.lane[i];
    store_factors(a, a.weights, crew.start + key, op::mul(weights, dropout_factors(row, key)));
  }
  const Real divisor = divisor_of(crew.merged(total, Plus{}, shared[1]));
  if (crew.first_key != 0 || !row.exists) return;
  global<Real>(a.row_factors)[crew.unit * a.all_rows + crew.row] = 1 / divisor;
  store_statistics(a.scoring, row.place, peak, divisor);
}

// Gives the weights after dropout, and the scores' gradients without the scale. It has whole rows,
// so it takes their mean gradient from those and not from the rounded output.
extern "C" __global__ void __launch_bounds__(kThreads) differentiate_scores(ScoreTile a) {
  __shared__ Real shared[kThreads / kWarp];
  const Crew crew(a);
  const ScoreRow row(a.scoring, a.first_unit + crew.unit, crew.row);
  const auto statistic = [&](const Rows& tensor) {
    const bool is_there = row.exists && tensor.address != 0;
    return op::splat<kLanes>(is_there ? op::load(row.place.in<const Real>(tensor)) : Real{0});
  };
  const Reals peak = statistic(a.scoring.peak);
  const Reals logsumexp = statistic(a.scoring.logsumexp);
  const auto weights_at = [&](Index key) {
    return op::exp(op::sub(op::sub(load_scores(a, crew, row, key), peak), logsumexp));
  };
  const auto gradients_at = [&](Index key, Reals dropout) {
    return op::mul(op::load<kLanes>(global<Real>(a.weight_gradients) + crew.start + key), dropout);
  };

  Real mean = 0;
#pragma unroll 1
  for (Index key = crew.first_key; key < a.width; key += crew.step) {
    const Reals terms = op::mul(weights_at(key), gradients_at(key, dropout_factors(row, key)));
#pragma unroll
    for (int i = 0; i < kLanes; ++i) mean += key + i < a.scoring.keys ? terms.lane[i] : 0;
  }
  mean = crew.merged(mean, Plus{}, shared);

#pragma unroll 1
  for (Index key = crew.first_key; key < a.width; key += crew.step) {
    const Reals weights = weights_at(key);
    const Reals dropout = dropout_factors(row, key);
    const Reals gradients = gradients_at(key, dropout);
    store_factors(a, a.weights, crew.start + key, op::mul(weights, dropout));
    store_factors(a, a.score_gradients, crew.start + key, op::generate<kLanes>([&](int i) {
                    return row.sees(key + i) ? weights.lane[i] * (gradients.lane[i] - mean) : 0;
                  }));
  }
}
