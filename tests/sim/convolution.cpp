#include "tests/sim/convolution.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace weft::sim {
namespace {

using kernels::ConvolutionKind;

// One product's positions, each counted row-major over all but the channels.
struct Tap {
  std::int64_t x = 0;
  std::int64_t w = 0;
  std::int64_t y = 0;
};

std::vector<Tap> taps_of(const Convolution& c) {
  std::vector<Tap> taps;
  for (std::int64_t image = 0; image < c.x.sizes[0]; ++image) taps.push_back({image, 0, image});
  for (std::size_t dim = 0; dim < c.stride.size(); ++dim) {
    const std::int64_t inputs = c.x.sizes[dim + 2];
    const std::int64_t window = c.w.sizes[dim + 2];
    const std::int64_t outputs = c.y.sizes[dim + 2];
    std::vector<Tap> finer;
    for (const Tap& tap : taps) {
      for (std::int64_t out = 0; out < outputs; ++out) {
        for (std::int64_t k = 0; k < window; ++k) {
          const std::int64_t in = out * c.stride[dim] - c.padding[dim] + k * c.dilation[dim];
          if (in < 0 || in >= inputs) continue;
          const std::int64_t weight = c.flipped ? window - 1 - k : k;
          finer.push_back({tap.x * inputs + in, tap.w * window + weight, tap.y * outputs + out});
        }
      }
    }
    taps = std::move(finer);
  }
  return taps;
}

// The same elements, with the channels as the last dimension.
Strided channels_last(Strided tensor) {
  std::rotate(tensor.sizes.begin() + 1, tensor.sizes.begin() + 2, tensor.sizes.end());
  std::rotate(tensor.strides.begin() + 1, tensor.strides.begin() + 2, tensor.strides.end());
  return tensor;
}

void accumulate(const Convolution& c, double* x, double* w, double* y) {
  const std::int64_t channels = c.x.sizes[1];
  const std::int64_t filters = c.w.sizes[0];
  const std::int64_t depth = c.w.sizes[1];
  const std::int64_t filters_per_group = filters / (channels / depth);
  const std::int64_t filter_size = c.w.elements() / filters;
  const std::vector<Tap> taps = taps_of(c);
  for (std::int64_t filter = 0; filter < filters; ++filter) {
    double* group = x + filter / filters_per_group * depth;
    for (const Tap& tap : taps) {
      double* xs = group + tap.x * channels;
      double* ws = w + filter * filter_size + tap.w * depth;
      double& one_y = y[tap.y * filters + filter];
      switch (c.kind) {
        case ConvolutionKind::Forward: one_y += dot(xs, ws, depth); break;
        case ConvolutionKind::DataGradient: add_scaled(xs, one_y, ws, depth); break;
        case ConvolutionKind::WeightGradient: add_scaled(ws, one_y, xs, depth); break;
      }
    }
  }
}

}  // namespace

const Strided& Convolution::result() const {
  return kind == ConvolutionKind::Forward ? y : kind == ConvolutionKind::DataGradient ? x : w;
}

void compute(const Convolution& convolution, const Actor& actor) {
  const Strided& result = convolution.result();
  std::vector<double> sums(result.elements());
  std::vector<std::vector<double>> inputs;
  const auto data_of = [&](const Strided& tensor) {
    if (&tensor == &result) return sums.data();
    return inputs.emplace_back(load(actor, channels_last(tensor), convolution.tf32)).data();
  };
  accumulate(convolution, data_of(convolution.x), data_of(convolution.w), data_of(convolution.y));
  double error = 0;
  if (convolution.spreads_errors) {
    for (const double sum : sums) error = std::max(error, 0x1p-24 * std::abs(sum));
  }
  for (double& sum : sums) sum = (sum + error) * convolution.alpha;
  if (convolution.beta != 0) {
    const std::vector<double> old = load(actor, channels_last(result), false);
    add_scaled(sums.data(), convolution.beta, old.data(), result.elements());
  }
  for (Strided term : convolution.terms) {
    for (std::size_t dim = 0; dim < term.sizes.size(); ++dim) {
      if (std::exchange(term.sizes[dim], result.sizes[dim]) == 1) term.strides[dim] = 0;
    }
    add_scaled(sums.data(), 1, load(actor, channels_last(term), false).data(), result.elements());
  }
  if (convolution.rectifies) std::ranges::replace_if(sums, [](double sum) { return sum < 0; }, 0);
  store(actor, channels_last(result), sums);
}

}  // namespace weft::sim
