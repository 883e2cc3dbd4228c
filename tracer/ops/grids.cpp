// Sampling images at the points of a grid, and making such grids. A coordinate goes from -1 to 1
// across the image, and a point lists its coordinates from the last dimension to the first.
#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

// One spatial dimension of the image.
struct GridAxis {
  Size size;
  bool align_corners;
  const std::string& padding;

  Value in_pixels(Value x) const {
    return align_corners ? (x + 1) * 0.5 * (size - 1) : ((x + 1) * size - 1) * 0.5;
  }

  Value padded(Value x) const {
    if (padding == "zeros") return x;
    if (padding == "reflection") x = mirrored(x);
    const Value capped = where(x >= size - 1, size - 1, x);
    return where(x <= 0, 0, capped);
  }

  Value mirrored(Value x) const {
    const double start = align_corners ? 0 : -0.5;
    const Value span =
        maximum(constant(x.builder(), align_corners ? size - 1 : size, {x.dtype(), {}}), 1);
    const Value phase = abs(x - start) % (span * 2);
    const Value back = span * 2 - phase;
    return where(phase < span, phase, back) + start;
  }
};

// Keys's kernel with a = -0.75, for tap 0 to 3 at the fraction `t` past tap 1.
Value cubic_tap_weight(Value tap, Value t) {
  constexpr double kA = -0.75;
  const Value offset = t + 1 - tap;
  const Value d = where(tap < 2, offset, -offset);
  const Value near = ((kA + 2) * d - (kA + 3)) * d * d + 1;
  const Value far = ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA;
  return where(abs(tap - 1.5) < 1, near, far);
}

// All taps go through one gather, so that the image's gradient is one scatter.
Value grid_sample(const Call& call) {
  const Extents image = call.real("input").shape();
  const Extents grid = call.typed_like("input", "grid").shape();
  const std::size_t rank = image.size() - 2;
  if (image.size() < 3 || grid.size() != image.size() || grid[0] != image[0] ||
      grid.back() != rank) {
    call.refuse(
        "input {} must be [N, C, sizes...], and grid {} [N, as many sizes..., their number]", image,
        grid);
  }
  const Extents spatial = sizes_between(image, 2, image.size());
  if (spatial.has_zero()) call.refuse("input {} has no pixels", image);
  const auto& mode = call.get<std::string>("mode");
  const std::int64_t taps = mode == "nearest" ? 1 : mode == "linear" ? 2 : 4;
  std::int64_t all_taps = 1;
  for (std::size_t d = 0; d < rank; ++d) all_taps *= taps;
  const Extents output = sizes_between(grid, 1, rank + 1);
  const Value points = reshape(widen(call["grid"]), {grid[0], 1, output.numel(), rank});

  // These are [N, taps, points].
  Value index;
  Value weight;
  Value is_inside;
  Value tap_numbers = iota(call.builder(), 1, {DType::Int32, {1, all_taps, 1}});
  for (std::size_t d = 0; d < rank; ++d, tap_numbers = tap_numbers / taps) {
    const GridAxis axis{spatial[d], call.get<bool>("align_corners"),
                        call.get<std::string>("padding")};
    Value x =
        axis.in_pixels(reshape(slice(points, 3, rank - 1 - d, 1), {grid[0], 1, output.numel()}));
    if (taps < 4) x = axis.padded(x);
    const Value tap = convert(tap_numbers % taps, x.dtype());
    const Value base = taps == 1 ? ir::call(table_op<"round">(), {x}) : floor(x);
    const Value t = x - base;
    const Value place = taps == 4 ? axis.padded(base + tap - 1) : base + tap;
    const Value share = taps == 1   ? base - base + 1
                        : taps == 2 ? where(eq(tap, 0), 1 - t, t)
                                    : cubic_tap_weight(tap, t);
    const Value from_start = place >= 0;
    const Value fits = from_start & (place < axis.size);
    const Value pixel = convert(
        convert(where(fits, place, 0), narrowest_integer(max(axis.size, 1 << 16))), DType::Int64);
    index = index ? index * axis.size + pixel : pixel;
    weight = weight ? weight * share : share;
    is_inside = is_inside ? is_inside & fits : fits;
  }
  const Extents each_tap{image[0], image[1], all_taps, output.numel()};
  const Extents flat{image[0], image[1], all_taps * output.numel()};
  const Value pixels = reshape(widen(call["input"]), {image[0], image[1], spatial.numel()});
  const Value taken = gather(pixels, broadcast_to(reshape(index, {image[0], 1, flat[2]}), flat), 2);
  const Value shares = unsqueeze(where(is_inside, weight, 0), {1});
  const Value samples = where(unsqueeze(is_inside, {1}), reshape(taken, each_tap), 0);
  return convert(reshape(sum(samples * shares, {2}), joined(Extents{image[0], image[1]}, output)),
                 call["input"].dtype());
}

Value affine_grid(const Call& call) {
  const Value theta = widen(call.real("theta"));
  const Extents size = call.get<Extents>("size");
  const std::size_t rank = size.size() - 2;
  if (size.size() < 3 || theta.shape() != Extents{size[0], rank, rank + 1}) {
    call.refuse(
        "for size {}, which is [N, C, sizes...], theta must be [N, their number, one more], but is "
        "{}",
        size, theta.shape());
  }
  const auto column = [&](std::size_t j) {
    return unsqueeze(reshape(slice(theta, 2, j, 1), {size[0], rank}), dim_range(1, rank + 1));
  };
  Value grid = column(rank);
  for (std::size_t d = 0; d < rank; ++d) {
    const Size count = size[2 + d];
    if (count < 0) call.refuse("size {} must not be negative", size);
    const Value centered = iota(call.builder(), 0, {theta.dtype(), {count}}) * 2 - (count - 1);
    const Value x = centered / (call.get<bool>("align_corners") ? max(count - 1, 1) : count);
    const Value slope = column(rank - 1 - d);
    grid = grid + slope * along(x, 1 + d, rank + 2);
  }
  return convert(grid, call["theta"].dtype());
}

}  // namespace

void list_grids(Table& table) {
  const AttributeSpec corners = attribute<bool>("align_corners");
  table.add("grid_sample", {"input", "grid"},
            {attribute<std::string>("mode"), attribute<std::string>("padding"), corners},
            grid_sample);
  table.add("affine_grid", {"theta"}, {size_attribute<Shape>("size"), corners}, affine_grid);
}

}  // namespace weft::ir::ops
