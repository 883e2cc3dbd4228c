// The ops of object detectors. Both read their boxes on the host, which inside `jit` is a break.
#include <weft/from_host.h>
#include <weft/indexing.h>
#include <weft/manipulation.h>
#include <weft/ops.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "frontend/io/onnx/operators/operators.h"

namespace weft::io::onnx {
namespace {

// In float32, since a box whose overlap is exactly the threshold stays.
struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

Box box_at(const float* numbers, bool is_centred) {
  Box box{};
  for (int i = 0; i < 2; ++i) {
    const float a = numbers[i];
    const float b = numbers[i + 2];
    box.low[i] = is_centred ? a - b / 2 : std::min(a, b);
    box.high[i] = is_centred ? a + b / 2 : std::max(a, b);
  }
  return box;
}

float intersection_over_union(const Box& a, const Box& b) {
  float shared = 1;
  for (int i = 0; i < 2; ++i) {
    shared *= std::max(std::min(a.high[i], b.high[i]) - std::max(a.low[i], b.low[i]), 0.0F);
  }
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

Results suppress_non_maxima(const Call& call) {
  const Shape shape = call.value(1).shape();
  if (shape.size() != 3 || call.value(0).shape() != Shape{shape[0], shape[2], 4}) {
    fail("the boxes {} do not fit the scores {}", call.value(0).shape(), shape);
  }
  const std::vector<float> boxes = call[0].to_vector<float>();
  const std::vector<float> scores = call[1].to_vector<float>();
  const std::int64_t most = call.has(2) ? call.integer(2) : 0;
  const double overlap = call.has(3) ? as_real(call.number(3)) : 0;
  const double least =
      call.has(4) ? as_real(call.number(4)) : -std::numeric_limits<double>::infinity();
  Ints selected;
  for (std::int64_t row = 0; row < shape[0] * shape[1] && shape[2] > 0; ++row) {
    const std::int64_t sample = row / shape[1];
    const auto score = [&](std::int64_t i) { return scores[row * shape[2] + i]; };
    Ints order = counting(0, shape[2]);
    std::erase_if(order, [&](std::int64_t i) { return !(score(i) > least); });
    std::ranges::stable_sort(order, std::greater(), score);
    std::vector<Box> kept;
    for (const std::int64_t i : order) {
      if (std::ssize(kept) >= most) break;
      const Box box = box_at(&boxes[(sample * shape[2] + i) * 4], call.flag("center_point_box"));
      const auto hides = [&](const Box& other) {
        return intersection_over_union(box, other) > overlap;
      };
      if (std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      selected.insert(selected.end(), {sample, row % shape[1], i});
    }
  }
  return tensor(selected, call.options()).reshape({selected.size() / 3, 3});
}

// Along one axis of a region: for each sample of each bin, two pixels and their weights.
struct RegionTaps {
  std::int64_t samples = 0;
  Ints pixels;
  std::vector<double> weights;
};

RegionTaps region_taps(const Call& call, double start, double end, std::int64_t bins,
                       std::int64_t size) {
  const bool is_shifted =
      call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const double scale = call.real("spatial_scale", 1);
  const double length = (end - start) * scale;
  const double bin = (is_shifted ? length : std::max(length, 1.0)) / static_cast<double>(bins);
  const std::int64_t asked = call.integer("sampling_ratio", 0);
  const double samples = asked > 0 ? static_cast<double>(asked) : std::max(std::ceil(bin), 1.0);
  if (bins < 1 || size < 1 || !(samples * static_cast<double>(bins) < 1e6) ||
      !std::isfinite(start)) {
    fail("the region from {} to {} cannot be cut into {} bins", start, end, bins);
  }
  RegionTaps taps{.samples = static_cast<std::int64_t>(samples)};
  for (std::int64_t i = 0; i < bins * taps.samples; ++i) {
    const double x =
        start * scale - (is_shifted ? 0.5 : 0) + (static_cast<double>(i) + 0.5) * bin / samples;
    const double counts = x >= -1 && x <= static_cast<double>(size) ? 1 : 0;
    const double inside = std::clamp(x, 0.0, static_cast<double>(size - 1));
    const auto low = static_cast<std::int64_t>(inside);
    const double fraction = inside - static_cast<double>(low);
    taps.pixels.insert(taps.pixels.end(), {low, std::min(low + 1, size - 1)});
    taps.weights.insert(taps.weights.end(), {counts * (1 - fraction), counts * fraction});
  }
  return taps;
}

Results align_regions(const Call& call) {
  const Tensor x = call[0];
  const std::vector<double> regions = call.reals(1);
  const Ints samples = call.ints(2);
  if (x.dim() != 4 || regions.size() != 4 * samples.size()) {
    fail("the input {} or the regions {} have the wrong shape", x.shape(), call.value(1).shape());
  }
  const std::array bins = {call.integer("output_height", 1), call.integer("output_width", 1)};
  const bool averages = call.choice("mode", {"avg", "max"}) == "avg";
  std::vector<Tensor> pooled;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    Tensor y = x[samples[i]];
    // The axis that is done next is the second, and its bins go to the end.
    for (const int axis : {0, 1}) {
      const double* ends = &regions[4 * i + 1 - axis];
      const RegionTaps taps = region_taps(call, ends[0], ends[2], bins[axis], y.size(1));
      y = index_select(y, 1, tensor(taps.pixels, call.options())).transpose(1, 2);
      y = (y * tensor(taps.weights, call.options(y.dtype()))).unflatten(2, {bins[axis], -1});
      y = averages ? sum(y, 3) / taps.samples : amax(y, 3);
    }
    pooled.push_back(y);
  }
  return pooled.empty() ? x.new_zeros({0, x.size(1), bins[0], bins[1]}) : stack(pooled);
}

}  // namespace

Operators detection_operators() {
  return {
      {"NonMaxSuppression", suppress_non_maxima, {2}},
      {"RoiAlign", align_regions},
  };
}

}  // namespace weft::io::onnx
