#include "frontend/io/onnx/operators/shape_rules.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "frontend/io/elements.h"
#include "frontend/io/onnx/tensor_data.h"

namespace weft::io::onnx {

Shape valid_shape(const Ints& sizes) {
  if (std::ranges::any_of(sizes, [](std::int64_t size) { return size < 0; })) {
    fail("the shape {} has a negative size", Shape(sizes));
  }
  return checked_shape("the result", {sizes.begin(), sizes.end()}, DType::UInt8);
}

Shape reshaped_shape(const Call& call) {
  const Shape from = call.value(0).shape();
  const Ints asked = call.ints(1);
  Ints sizes = asked;
  for (std::size_t i = 0; i < std::min(sizes.size(), from.size()); ++i) {
    if (sizes[i] == 0 && !call.flag("allowzero")) sizes[i] = from[i];
  }
  if (const auto free = std::ranges::find(sizes, -1); free != sizes.end()) {
    *free = 1;
    *free = from.numel() / std::max<std::int64_t>(valid_shape(sizes).numel(), 1);
  }
  Shape to = valid_shape(sizes);
  if (to.numel() != from.numel()) fail("{} cannot take the shape {}", from, Shape(asked));
  return to;
}

Shape squeezed_shape(const Call& call) {
  const Shape from = call.value(0).shape();
  const Ints axes = checked_axes(call.ints_of("axes", 1), from.size());
  Shape to;
  for (std::size_t i = 0; i < from.size(); ++i) {
    const bool is_dropped = axes.empty() ? from[i] == 1 : std::ranges::count(axes, i) != 0;
    if (is_dropped && from[i] != 1) fail("axis {} of {} does not have size 1", i, from);
    if (!is_dropped) to.push_back(from[i]);
  }
  return to;
}

Shape unsqueezed_shape(const Call& call) {
  const Shape from = call.value(0).shape();
  const Ints given = call.ints_of("axes", 1);
  const std::size_t rank = from.size() + given.size();
  check_rank("the result", rank);
  const Ints axes = checked_axes(given, rank);
  Shape to;
  for (std::size_t i = 0, next = 0; i < rank; ++i) {
    to.push_back(std::ranges::count(axes, i) != 0 ? 1 : from[next++]);
  }
  return to;
}

Shape flattened_shape(const Call& call) {
  const Shape from = call.value(0).shape();
  const std::int64_t given = call.integer("axis", 1);
  const std::int64_t axis = checked_axis(given, from.size() + (given < 0 ? 0 : 1));
  Shape to = {1, 1};
  for (std::size_t i = 0; i < from.size(); ++i) to[std::cmp_less(i, axis) ? 0 : 1] *= from[i];
  return to;
}

Shape shape_input(const Call& call, std::size_t input) { return valid_shape(call.ints(input)); }

Shape broadcast_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shape(b, a);
  Shape both = a;
  for (std::size_t i = 0; i < b.size(); ++i) {
    std::int64_t& size = both[a.size() - b.size() + i];
    if (size != b[i] && size != 1 && b[i] != 1) fail("{} and {} do not broadcast", a, b);
    if (size == 1) size = b[i];
  }
  return valid_shape(both.to_vector());
}

Ints permutation(const Call& call) {
  const Shape shape = call.value(0).shape();
  Ints reversed = counting(0, std::ssize(shape));
  std::ranges::reverse(reversed);
  Ints order = checked_axes(call.ints("perm", reversed), shape.size());
  if (order.size() != shape.size()) fail("{} is no permutation for {}", Dims(order), shape);
  return order;
}

std::vector<SliceRange> slice_ranges(const Call& call) {
  const Shape shape = call.value(0).shape();
  const Ints starts = call.ints_of("starts", 1);
  const Ints ends = call.ints_of("ends", 2);
  Ints axes = call.ints_of("axes", 3);
  axes = checked_axes(axes.empty() ? counting(0, std::ssize(starts)) : axes, shape.size());
  const Ints steps = call.has(4) ? call.ints(4) : Ints(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail("its starts, ends, axes and steps differ in length");
  }
  std::vector<SliceRange> ranges;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) fail("a step is 0");
    const std::int64_t size = shape[axes[i]];
    if (size == 0) continue;
    const std::int64_t step = std::clamp(steps[i], -size, size);
    const std::int64_t last = step > 0 ? size : size - 1;
    const auto position = [&](std::int64_t index, std::int64_t first) {
      return std::clamp(index < 0 ? index + size : index, first, last);
    };
    const std::int64_t start = position(starts[i], 0);
    const std::int64_t span =
        step > 0 ? position(ends[i], 0) - start : start - position(ends[i], -1);
    const std::int64_t count = span > 0 ? (span - 1) / std::abs(step) + 1 : 0;
    ranges.push_back({axes[i], count > 0 ? start : 0, count, count > 1 ? step : 1});
  }
  return ranges;
}

std::int64_t range_length(const Call& call) {
  // It holds every int64 and every double.
  const auto exact = [&](std::size_t input) {
    return std::visit([](auto number) -> long double { return number; }, call.number(input));
  };
  const long double steps = (exact(1) - exact(0)) / exact(2);
  // The standard divides reals in their own type.
  const DType dtype = compute_type(call.value(0).dtype());
  const long double length = std::ceil(
      is_floating_point(dtype) ? as_real(round_to(dtype, static_cast<double>(steps))) : steps);
  if (exact(2) == 0 || !(length < 0x1p62)) fail("the range has no end");
  return length > 0 ? static_cast<std::int64_t>(length) : 0;
}

HostArray fill_value(const Call& call) {
  if (!call.has_attribute("value")) return host_scalar(DType::Float32, 0.0);
  const std::optional<Number> number = only_element(call.attribute<TensorData>("value"));
  if (!number) fail("its value must be one element of a type that Weft has");
  return host_scalar(dtype_of(call.attribute<TensorData>("value").type), *number);
}

}  // namespace weft::io::onnx
