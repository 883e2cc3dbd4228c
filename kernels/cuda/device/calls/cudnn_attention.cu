// What goes before and after cuDNN's fused attention.
#include "call_support.cuh"

constexpr int kThreads = kAttentionThreads;

// A warp for each row of the mask.
extern "C" __global__ void __launch_bounds__(kThreads) mask_to_bias(MaskToBias a) {
  const Index row = (Index{blockIdx.x} * kThreads + threadIdx.x) / kWarp;
  const Index batch = row / a.queries / a.heads;
  if (batch >= a.batch) return;
  const auto* mask =
      row_of<const unsigned char>(a.mask, batch, row / a.queries % a.heads, row % a.queries);
  Element* bias = global<Element>(a.bias) + row * a.bias_row;
  const int lane = threadIdx.x % kWarp;
  Index first = a.keys;
  for (Index key = lane; key < a.bias_row; key += kWarp) {
    const bool is_seen = key < a.keys && op::load(mask + key) != 0;
    bias[key] = op::convert<Element>(is_seen ? 0 : minus_infinity());
    if (is_seen) first = least(first, key);
  }
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    first = least(first, op::shuffle(first, lane ^ distance));
  }
  if (lane == 0) global<Index>(a.first_keys)[row] = first;
}

// cuDNN gives no remainder, and does not say what it makes of a row that is all masked.
extern "C" __global__ void __launch_bounds__(kThreads) complete_attention(Completion a) {
  constexpr int kLanes = Completion::kFeaturesOfThread;
  const Index pieces = a.features / kLanes;
  const Index index = Index{blockIdx.x} * kThreads + threadIdx.x;
  const Index feature = index % pieces * kLanes;
  const Index query = index / pieces % a.queries;
  const Index head = index / pieces / a.queries % a.heads;
  const Index batch = index / pieces / a.queries / a.heads;
  if (batch >= a.batch) return;

  const Vector<Element, kLanes> zeros = {};
  op::store(row_of<Element>(a.remainder, batch, head, query) + feature, zeros);
  if (a.first_keys.address == 0) return;
  const Index end = a.is_causal ? least(query + 1, a.keys) : a.keys;
  if (op::load(row_of<const Index>(a.first_keys, batch, head, query)) < end) return;
  op::store(row_of<Element>(a.output, batch, head, query) + feature, zeros);
  if (feature == 0) *row_of<Real>(a.logsumexp, batch, head, query) = 0;
}
