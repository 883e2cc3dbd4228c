// Resampling, one dimension at a time: each result is a weighted sum of a few gathered neighbours.
#include <algorithm>
#include <bit>
#include <numbers>
#include <optional>
#include <string_view>

#include "tracer/ops/common/slices.h"
#include "tracer/ops/common/windows.h"

namespace weft::ir::ops {
namespace {

Value triangle(Value distance) { return maximum(1 - distance, 0); }

// Keys's cubic, whose slope at a distance of 1 is `a`.
Value cubic(Value distance, double a) {
  const Value near = (distance * (a + 2) - (a + 3)) * distance * distance + 1;
  const Value far = ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a;
  const Value outer = where(distance < 2, far, 0);
  return where(distance < 1, near, outer);
}

Value lanczos(Value distance) {
  const auto sinc = [](Value x) { return sin(x) / x; };
  const Value angle = distance * std::numbers::pi;
  const Value inner = sinc(angle);
  const Value lobes = inner * sinc(angle / 3);
  const Value off_centre = where(distance < 3, lobes, 0);
  return where(eq(distance, 0), 1, off_centre);
}

// A mode that blends neighbours. Each filter gives the weight at a distance, and is 0 from
// `radius`.
struct Blend {
  std::string_view mode;
  std::size_t rank;
  std::int64_t radius;
  Value (*filter)(Value);
  Value (*antialiasing_filter)(Value);
};

// With antialiasing the cubic is Pillow's, and otherwise OpenCV's, as in PyTorch.
constexpr Blend kBlends[] = {
    {"linear", 1, 1, triangle, nullptr},
    {"bilinear", 2, 1, triangle, triangle},
    {"trilinear", 3, 1, triangle, nullptr},
    {"bicubic", 2, 2, [](Value x) { return cubic(x, -0.75); },
     [](Value x) { return cubic(x, -0.5); }},
    {"lanczos", 2, 3, nullptr, lanczos},
};

// One spatial dimension.
struct Axis {
  std::int64_t dim;
  Size from;
  Size to;
  bool align_corners;
  // The caller's scale factor, where it is not `to / from`. Aligned corners overrule it.
  Value scale;

  // How many steps lie between the ends, of the input and of the result.
  Size steps_from() const { return from - (align_corners ? 1 : 0); }
  Size steps_to() const { return to - (align_corners ? 1 : 0); }

  // The distance between two results, in input elements, from the sizes alone. It bounds step().
  Value ratio(Builder& builder, DType dtype) const {
    return quotient_of_sizes(builder, steps_from() * min(steps_to(), 1), max(steps_to(), 1), dtype);
  }
  Value step(Builder& builder, DType dtype) const {
    if (!scale || align_corners) return ratio(builder, dtype);
    return convert(1 / convert(scale, DType::Float64), dtype);
  }
  // A scalar that says whether `to` is `from` times `factor`. Null if it surely is not.
  Value grows_by(Builder& builder, std::int64_t factor) const {
    if (surely_less(to, from * factor) || surely_less(from * factor, to)) return {};
    return eq(constant(builder, to, {DType::Int64, {}}), from * factor);
  }
  // 0, ..., to - 1, as a column.
  Value results(Builder& builder, DType dtype) const { return iota(builder, 0, {dtype, {to, 1}}); }
};

// The gradient of this is a small sum, where that of a gather is a scatter.
Value repeat_along(Value x, const Axis& axis) {
  const Value split = unsqueeze(x, {axis.dim + 1});
  const Extents repeated = with_dim_as(split.shape(), axis.dim + 1, {axis.to / axis.from});
  return reshape(broadcast_to(split, repeated), with_dim_as(x.shape(), axis.dim, {axis.to}));
}

// Positions are float32, whose rounding decides the element where one falls on a boundary. With a
// power of two there is none, and PyTorch's "nearest" ignores the scale factor at 1 and 2.
Value nearest(Value x, const Axis& axis, bool exact) {
  const std::optional<Size> quotient = exact_quotient(axis.to, axis.from);
  const auto times =
      static_cast<std::uint64_t>(quotient && quotient->is_constant() ? quotient->pinned() : 0);
  if (std::has_single_bit(times) && (!axis.scale || (!exact && times <= 2))) {
    return repeat_along(x, axis);
  }
  Builder& builder = x.builder();
  const Value result = axis.results(builder, DType::Float32);
  Value step = axis.step(builder, DType::Float32);
  for (const std::int64_t factor : {1, 2}) {
    const Value ignores_scale = axis.scale && !exact ? axis.grows_by(builder, factor) : Value();
    if (ignores_scale) step = where(ignores_scale, 1.0 / static_cast<double>(factor), step);
  }
  return gather_tiles(x, axis.dim, convert((exact ? result + 0.5 : result) * step, DType::Int64));
}

// Reads `2 * radius` neighbours, whatever the step. Those past an end repeat the last element.
Value blend(Value x, const Axis& axis, const Blend& kind) {
  const bool may_copy = kind.radius == 1 || !axis.scale;
  if (may_copy && same(axis.from, axis.to)) return x;
  Builder& builder = x.builder();
  const Value copies = may_copy ? axis.grows_by(builder, 1) : Value();
  const Value result = axis.results(builder, x.dtype());
  const Value step = axis.step(builder, x.dtype());
  Value centre = axis.align_corners ? result * step : (result + 0.5) * step - 0.5;
  if (kind.radius == 1) centre = maximum(centre, 0);
  if (copies) centre = where(copies, result, centre);
  const std::int64_t taps = 2 * kind.radius;
  const Value offset = positions(builder, taps) - (kind.radius - 1);
  const Value before = floor(centre);
  const Value fraction = centre - before;
  const Value weight = kind.filter(abs(fraction - convert(offset, x.dtype())));
  const Value cells = gather_tiles(x, axis.dim, convert(before, DType::Int64) + offset);
  const std::size_t rank = x.type().rank();
  Value terms = cells * along_tiles(weight, axis.dim, rank);
  if (copies) {
    // A weight of 0 would not keep out a neighbour that is infinite.
    const Value is_unused = broadcast_to(copies & ne(offset, 0), weight.shape());
    terms = where(along_tiles(is_unused, axis.dim, rank), 0, terms);
  }
  return sum_tiles(terms, axis.dim, taps);
}

// Stretches the filter over a step of more than 1, so that every input counts. It is cut at the
// ends, and its weights are scaled to add up to 1.
Value blend_antialiased(Value x, const Axis& axis, const Blend& kind) {
  if (same(axis.from, axis.to)) return x;
  Builder& builder = x.builder();
  const Value copies = axis.grows_by(builder, 1);
  Value step = axis.step(builder, x.dtype());
  if (copies) step = where(copies, 1, step);
  const Value stretch = maximum(step, 1);
  const Value reach = stretch * kind.radius;
  const Value centre = (axis.results(builder, x.dtype()) + 0.5) * step;
  const Value start = maximum(convert(centre - reach + 0.5, DType::Int64), 0);
  const Value end = minimum(convert(centre + reach + 0.5, DType::Int64), axis.from);
  const Size span = max(axis.steps_from(), max(axis.steps_to(), 1)) * (2 * kind.radius);
  const Size taps = min(divide_up(span, max(axis.steps_to(), 1)), axis.from);
  const Value index = start + positions(builder, taps);
  Value inside = index < end;
  if (copies) inside = where(copies, eq(index, axis.results(builder, DType::Int64)), inside);
  const Value distance = abs((convert(index, x.dtype()) - centre + 0.5) / stretch);
  const Value raw = where(inside, kind.antialiasing_filter(distance), 0);
  const Value weight = raw / unsqueeze(sum(raw, {1}), {1});

  const std::size_t rank = x.type().rank();
  const Value cells = gather_tiles(x, axis.dim, index);
  const Value terms = cells * along_tiles(weight, axis.dim, rank);
  return sum_tiles(where(along_tiles(inside, axis.dim, rank), terms, 0), axis.dim, taps);
}

// In the order of the work. Those that shrink come first, so that no step's result is larger than
// both input and output. Among the others the innermost does, since it has the dearest loads.
std::vector<Axis> axes_of(const Call& call, std::size_t rank) {
  const Dims dims = spatial_dims(call, rank);
  expect_some_channel(call, rank);
  const Extents sizes = call.extents("size", rank, 1);
  const Dims& multiples = call.get<Dims>("multiples");
  for (std::size_t j = 0; j < multiples.size(); ++j) {
    WEFT_ASSERT(sizes[j] == call["input"].shape()[dims[j]] * multiples[j]);
  }
  std::vector<Value> scales = call.list("scale_factor");
  scales.resize(rank);
  std::vector<Axis> axes;
  for (std::size_t j = rank; j-- > 0;) {
    axes.push_back({dims[j], call["input"].shape()[dims[j]], sizes[j],
                    call.get<bool>("align_corners"), scales[j]});
  }
  std::ranges::stable_partition(axes,
                                [](const Axis& axis) { return likely_less(axis.to, axis.from); });
  return axes;
}

Value blended(const Call& call, std::size_t rank, const Blend& kind) {
  const bool antialias = call.get<bool>("antialias");
  if (rank != kind.rank) {
    call.refuse("mode {} needs an input of {} dimensions, but it is {}", kind.mode, kind.rank + 2,
                call["input"].shape());
  }
  if (kind.filter == nullptr && (!antialias || call.get<bool>("align_corners"))) {
    call.refuse("mode {} needs antialias, and cannot align corners", kind.mode);
  }
  const DType dtype = call["input"].dtype();
  const bool bytes = dtype == DType::UInt8;
  Value x = bytes ? convert(call["input"], DType::Float32) : widen(call.real("input"));
  for (const Axis& axis : axes_of(call, rank)) {
    x = antialias ? blend_antialiased(x, axis, kind) : blend(x, axis, kind);
  }
  return convert(bytes ? minimum(maximum(x + 0.5, 0), 255) : x, dtype);
}

Value interpolate(const Call& call) {
  Value x = call["input"];
  if (x.type().rank() < 3 || x.type().rank() > kMaxSpatialRank + 2) {
    call.refuse("input must be [N, C] and 1 to 3 spatial dimensions, but is {}", x.shape());
  }
  const std::size_t rank = x.type().rank() - 2;
  const auto& mode = call.get<std::string>("mode");
  const Blend* kind = std::ranges::find(kBlends, mode, &Blend::mode);
  const bool blends = kind != std::end(kBlends);
  if (call.get<bool>("antialias") && (!blends || kind->antialiasing_filter == nullptr)) {
    call.refuse("antialias needs the mode bilinear, bicubic or lanczos, not {}", mode);
  }
  if (blends) return blended(call, rank, *kind);
  if (call.get<bool>("align_corners")) call.refuse("mode {} cannot align corners", mode);
  if (mode == "area") {
    const Extents sizes = call.extents("size", spatial_dims(call, rank).size(), 0);
    return ir::call(find_op(format_text("adaptive_avg_pool_{}d", rank)), {call.real("input")},
                    {sizes});
  }
  for (const Axis& axis : axes_of(call, rank)) x = nearest(x, axis, mode == "nearest-exact");
  return x;
}

}  // namespace

void list_interpolate(Table& table) {
  // `multiples` is empty, or says that `size` is those multiples of the input's, whatever they are.
  table.add(
      "interpolate", {"input", {"scale_factor", kVariadic}},
      {size_attribute<Dims>("size"), attribute<Dims>("multiples"), attribute<std::string>("mode"),
       attribute<bool>("align_corners"), attribute<bool>("antialias")},
      interpolate);
}

}  // namespace weft::ir::ops
