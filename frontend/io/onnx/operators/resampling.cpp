// Resize is interpolate() where the two agree. Otherwise each axis in turn is a weighted sum of
// slices, whose positions and weights are worked out on the host.
#include <weft/from_host.h>
#include <weft/geometry.h>
#include <weft/indexing.h>
#include <weft/interpolate.h>
#include <weft/ops.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <vector>

#include "frontend/io/onnx/operators/operators.h"
#include "frontend/io/onnx/operators/shape_rules.h"

namespace weft::io::onnx {
namespace {

struct ResizedAxis {
  std::int64_t axis = 0;
  std::int64_t from = 0;
  std::int64_t to = 0;
  double scale = 1;
  // The part of the input that is kept, as fractions of it.
  double start = 0;
  double end = 1;
};

std::vector<ResizedAxis> resized_axes(const Call& call) {
  const Shape shape = call.value(0).shape();
  const Ints axes = checked_axes(call.ints("axes", counting(0, std::ssize(shape))), shape.size());
  const bool has_region = call.opset() >= 11 && call.step().node.op_type == "Resize";
  const auto reals = [&](std::size_t i) {
    return call.has(i) ? call.reals(i) : std::vector<double>();
  };
  std::vector<double> scales = reals(has_region ? 2 : 1);
  if (call.has_attribute("scales")) {
    const auto& listed = call.attribute<std::vector<float>>("scales");
    scales.assign(listed.begin(), listed.end());
  }
  const std::vector<double> sizes = reals(3);
  const std::vector<double> region = has_region ? reals(1) : std::vector<double>();
  if ((sizes.empty() ? scales : sizes).size() != axes.size()) {
    fail("it needs a scale or a size for each of {} axes", axes.size());
  }
  if (!sizes.empty()) scales.resize(axes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i)
    scales[i] = sizes[i] / static_cast<double>(shape[axes[i]]);
  const std::string_view policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (!sizes.empty() && policy != "stretch") {
    std::ranges::fill(scales,
                      policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
  }
  std::vector<ResizedAxis> all;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t from = shape[axes[i]];
    const double length = scales[i] * static_cast<double>(from);
    if (!(scales[i] > 0 && length < 0x1p31)) fail("the scale {} is out of range", scales[i]);
    const double to = sizes.empty() ? std::floor(length) : std::round(length);
    ResizedAxis& one = all.emplace_back(axes[i], from, static_cast<std::int64_t>(to), scales[i]);
    if (region.size() == 2 * axes.size()) {
      one.start = region[i];
      one.end = region[i + axes.size()];
    }
  }
  return all;
}

// For each position of the output, `count` positions of the input and their weights.
struct Taps {
  std::int64_t count = 0;
  Ints positions;
  std::vector<double> weights;
  // Which positions of the output lie outside the input.
  std::vector<bool> outside;
};

class Resampler {
 public:
  explicit Resampler(const Call& call)
      : mode_(call.choice("mode", {"nearest", "linear", "cubic"})),
        coordinates_(call.choice(
            "coordinate_transformation_mode",
            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
             "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(call.choice("nearest_mode",
                              {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        cubic_a_(call.real("cubic_coeff_a", -0.75)),
        antialias_(call.flag("antialias")),
        excludes_outside_(call.flag("exclude_outside")) {
    if (call.opset() < 11) {
      coordinates_ = "asymmetric";
      rounding_ = "floor";
    }
  }

  bool crops() const { return coordinates_ == "tf_crop_and_resize"; }

  // The options with which interpolate() does the same, if there are any.
  std::optional<InterpolateOptions> as_interpolation(const std::vector<ResizedAxis>& axes,
                                                     const Shape& shape) const {
    if (shape.size() < 3 || shape.size() > 5 || antialias_) return std::nullopt;
    Shape sizes = shape;
    for (const ResizedAxis& one : axes) {
      const bool is_exact =
          std::abs(one.scale * static_cast<double>(one.from) - static_cast<double>(one.to)) < 1e-9;
      if (!is_exact || (one.to != one.from && (one.axis < 2 || one.to < 2))) return std::nullopt;
      sizes[one.axis] = one.to;
    }
    InterpolateOptions options{.size = Ints(sizes.begin() + 2, sizes.end())};
    if (mode_ == "nearest" && coordinates_ == "asymmetric" && rounding_ == "floor") return options;
    options.align_corners = coordinates_ == "align_corners";
    const bool is_centred = coordinates_ == "half_pixel" || coordinates_ == "pytorch_half_pixel";
    if (mode_ != "linear" || !(is_centred || options.align_corners)) return std::nullopt;
    options.mode = shape.size() == 3   ? InterpolationMode::Linear
                   : shape.size() == 4 ? InterpolationMode::Bilinear
                                       : InterpolationMode::Trilinear;
    return options;
  }

  Taps taps(const ResizedAxis& axis) const {
    // The scale of an empty output may be so small that no integer holds the filter's reach.
    const double narrowing = antialias_ && axis.to > 0 ? std::min(axis.scale, 1.0) : 1;
    const auto reach = static_cast<std::int64_t>(std::ceil((mode_ == "cubic" ? 2 : 1) / narrowing));
    Taps taps{.count = mode_ == "nearest" ? 1 : 2 * reach};
    for (std::int64_t i = 0; i < axis.to; ++i) {
      const auto last = static_cast<double>(axis.from - 1);
      double x = source(axis, static_cast<double>(i));
      taps.outside.push_back(crops() && !(x >= 0 && x <= last));
      if (taps.outside.back()) x = 0;
      const double first =
          mode_ == "nearest" ? nearest(x) : std::floor(x) + static_cast<double>(1 - reach);
      double total = 0;
      for (std::int64_t k = 0; k < taps.count; ++k) {
        const double at = first + static_cast<double>(k);
        const bool counts = !excludes_outside_ || (at >= 0 && at <= last);
        taps.positions.push_back(static_cast<std::int64_t>(std::clamp(at, 0.0, last)));
        total += taps.weights.emplace_back(counts ? weight(std::abs(at - x) * narrowing) : 0);
      }
      for (std::int64_t k = 0; k < taps.count && total != 0; ++k)
        taps.weights[i * taps.count + k] /= total;
    }
    return taps;
  }

 private:
  double source(const ResizedAxis& axis, double x) const {
    const auto from = static_cast<double>(axis.from);
    const auto to = static_cast<double>(axis.to);
    if (coordinates_ == "asymmetric") return x / axis.scale;
    if (coordinates_ == "align_corners") return axis.to == 1 ? 0 : x * (from - 1) / (to - 1);
    if (coordinates_ == "tf_half_pixel_for_nn") return (x + 0.5) / axis.scale;
    if (coordinates_ == "pytorch_half_pixel" && axis.to == 1) return 0;
    if (crops()) {
      const double part = axis.to == 1 ? 0.5 : x / (to - 1);
      return (axis.start + part * (axis.end - axis.start)) * (from - 1);
    }
    const bool is_symmetric = coordinates_ == "half_pixel_symmetric";
    const double shift = is_symmetric ? from / 2 * (1 - to / (axis.scale * from)) : 0;
    return shift + (x + 0.5) / axis.scale - 0.5;
  }

  double nearest(double x) const {
    if (rounding_ == "floor") return std::floor(x);
    if (rounding_ == "ceil") return std::ceil(x);
    return rounding_ == "round_prefer_ceil" ? std::floor(x + 0.5) : std::ceil(x - 0.5);
  }

  // The cubic is Keys's.
  double weight(double distance) const {
    if (mode_ != "cubic") return std::max(1 - distance, 0.0);
    const double d = distance;
    if (d <= 1) return ((cubic_a_ + 2) * d - (cubic_a_ + 3)) * d * d + 1;
    return d < 2 ? cubic_a_ * (((d - 5) * d + 8) * d - 4) : 0;
  }

  std::string_view mode_;
  std::string_view coordinates_;
  std::string_view rounding_;
  double cubic_a_;
  bool antialias_;
  bool excludes_outside_;
};

Results resize(const Call& call) {
  Tensor x = call[0];
  const DType dtype = x.dtype();
  const Resampler resampler(call);
  const std::vector<ResizedAxis> axes = resized_axes(call);
  const std::optional<InterpolateOptions> options = resampler.as_interpolation(axes, x.shape());
  if (options && x.is_floating_point()) return interpolate(x, *options);
  const TensorOptions reals =
      call.options(x.is_floating_point() ? compute_type(dtype) : DType::Float32);
  for (const ResizedAxis& axis : axes) {
    if (axis.scale == 1 && !resampler.crops()) continue;
    const Taps taps = resampler.taps(axis);
    Ints shape(x.dim() - axis.axis, 1);
    x = index_select(x, axis.axis, tensor(taps.positions, call.options()));
    if (taps.count > 1) {
      shape[0] = axis.to * taps.count;
      x = x * tensor(taps.weights, reals).reshape(shape);
      x = sum(x.unflatten(axis.axis, {axis.to, taps.count}), axis.axis + 1);
    }
    shape[0] = axis.to;
    if (resampler.crops()) {
      const Tensor outside = tensor(taps.outside, call.options(DType::Bool)).reshape(shape);
      x = where(outside, call.real("extrapolation_value", 0), x);
    }
  }
  if (is_floating_point(dtype) || !x.is_floating_point()) return x.to(dtype);
  return saturate(round(x), dtype);
}

Results sample_grid(const Call& call) {
  const std::string_view mode =
      call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  return grid_sample(call[0], call[1],
                     {.mode = mode == "nearest"         ? GridMode::Nearest
                              : mode.ends_with("cubic") ? GridMode::Bicubic
                                                        : GridMode::Bilinear,
                      .padding_mode = padding == "zeros"    ? GridPadding::Zeros
                                      : padding == "border" ? GridPadding::Border
                                                            : GridPadding::Reflection,
                      .align_corners = call.flag("align_corners")});
}

}  // namespace

Operators resampling_operators() {
  return {
      {"Resize", resize, {1}},
      {"Upsample", resize, {1}},
      {"GridSample", sample_grid},
      {"AffineGrid",
       [](const Call& c) {
         return affine_grid(c[0], shape_input(c, 1), {.align_corners = c.flag("align_corners")});
       },
       {1}},
  };
}

}  // namespace weft::io::onnx
