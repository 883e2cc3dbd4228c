// The ops that make tensors, and those that rearrange their elements.
#include <weft/activations.h>
#include <weft/indexing.h>
#include <weft/manipulation.h>
#include <weft/ops.h>

#include <algorithm>
#include <string_view>

#include "frontend/io/onnx/operators/operators.h"
#include "frontend/io/onnx/operators/shape_rules.h"

namespace weft::io::onnx {
namespace {

template <Shape (*rule)(const Call&)>
Results reshaped(const Call& call) {
  return call[0].reshape(rule(call));
}

Results shape_of(const Call& call) {
  const Ints sizes = call.value(0).shape().to_vector();
  const std::int64_t rank = std::ssize(sizes);
  const auto position = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t start = position(call.integer("start", 0));
  const std::int64_t end = std::max(start, position(call.integer("end", rank)));
  return host_vector({sizes.begin() + start, sizes.begin() + end});
}

Results slice(const Call& call) {
  Tensor x = call[0];
  for (const auto& [axis, start, count, step] : slice_ranges(call)) {
    const std::int64_t last = start + (count - 1) * step;
    x = step > 0 ? x.slice(axis, start, last + 1, step)
                 : flip(x.slice(axis, last, start + 1, -step), axis);
  }
  return x;
}

Results concat(const Call& call) { return cat(call.tensors(call.values()), call.integer("axis")); }

Results split_parts(const Call& call) {
  const Shape shape = call.value(0).shape();
  const std::int64_t axis = call.axis(0, shape.size());
  Ints sizes = call.ints_of("split", 1);
  if (sizes.empty()) {
    const auto parts = static_cast<std::int64_t>(call.output_count());
    const std::int64_t each = (shape[axis] + parts - 1) / parts;
    for (std::int64_t i = 0; i < parts; ++i) {
      sizes.push_back(std::clamp<std::int64_t>(shape[axis] - i * each, 0, each));
    }
  }
  const std::vector<Tensor> parts = split(call[0], Shape(sizes), axis);
  const HostArray* array = call.value(0).host();
  if (array == nullptr || shape.size() != 1) return parts;
  // The parts of a shape stay on the host.
  Values arrays;
  auto next = array->elements.begin();
  for (const std::int64_t size : sizes) {
    arrays.emplace_back(HostArray{array->dtype, {size}, {next, next + size}});
    next += size;
  }
  return arrays;
}

// For each position of the padded axis, the one that it repeats.
Tensor padding_sources(const Call& call, std::string_view mode, std::int64_t size,
                       std::int64_t before, std::int64_t after) {
  const Tensor positions = arange(-before, size + after, call.options());
  if (mode == "edge" || size <= 1) return clamp(positions, 0, size - 1);
  if (mode == "wrap") return positions % size;
  return size - 1 - abs(positions % (2 * size - 2) - (size - 1));
}

Results padded(const Call& call) {
  Tensor x = call[0];
  const Ints pads = call.ints_of("pads", 1);
  const Ints axes = call.has(3) ? checked_axes(call.ints(3), x.dim()) : counting(0, x.dim());
  if (pads.size() != 2 * axes.size()) fail("it has {} pads for {} axes", pads.size(), axes.size());
  // No tensor is this long, and the sums below cannot overflow.
  constexpr std::int64_t kMaxPad = std::int64_t{1} << 60;
  if (std::ranges::any_of(pads, [](std::int64_t n) { return n < -kMaxPad || n > kMaxPad; })) {
    fail("the pads {} are out of range", Dims(pads));
  }
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Scalar value = call.has(2) ? to_scalar(call.number(2)) : Scalar(call.real("value", 0));
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t before = std::max<std::int64_t>(pads[i], 0);
    const std::int64_t after = std::max<std::int64_t>(pads[i + axes.size()], 0);
    // Negative pads crop: what a constant has padded, and what the other modes will repeat.
    const auto crop = [&] {
      const std::int64_t start = before - pads[i];
      const std::int64_t length = x.size(axes[i]) - start - (after - pads[i + axes.size()]);
      if (length != x.size(axes[i])) x = x.narrow(axes[i], start, length);
    };
    if (mode != "constant") crop();
    if (before != 0 || after != 0) {
      Ints amounts(2 * (x.dim() - 1 - axes[i]));
      amounts.insert(amounts.end(), {before, after});
      x = mode == "constant"
              ? pad(x, Sizes(amounts), {.value = value})
              : index_select(x, axes[i],
                             padding_sources(call, mode, x.size(axes[i]), before, after));
    }
    if (mode == "constant") crop();
  }
  return x;
}

Results depth_to_space(const Call& call) {
  const Tensor x = call[0];
  const std::int64_t block = call.integer("blocksize");
  if (call.choice("mode", {"DCR", "CRD"}) == "CRD") return pixel_shuffle(x, block);
  return pixel_shuffle(x.unflatten(1, {block, block, -1}).movedim(3, 1).flatten(1, 3), block);
}

Results space_to_depth(const Call& call) {
  const std::int64_t block = call.integer("blocksize");
  const Tensor y = pixel_unshuffle(call[0], block);
  if (call.choice("mode", {"DCR", "CRD"}) == "CRD") return y;
  return y.unflatten(1, {-1, block, block}).movedim(1, 3).flatten(1, 3);
}

Results triangle(const Call& call) {
  const std::int64_t diagonal = call.has(1) ? call.integer(1) : 0;
  return call.flag("upper", true) ? triu(call[0], diagonal) : tril(call[0], diagonal);
}

Results constant_of_shape(const Call& call) {
  const HostArray value = fill_value(call);
  return full(shape_input(call, 0), to_scalar(value.elements[0]), call.options(value.dtype));
}

Results range(const Call& call) {
  const DType dtype = call.value(0).dtype();
  Tensor values = arange(range_length(call), call.options(compute_type(dtype)));
  if (as_real(call.number(2)) != 1) values = values * to_scalar(call.number(2));
  if (as_real(call.number(0)) != 0) values = values + to_scalar(call.number(0));
  return values.to(dtype);
}

Results eye_like(const Call& call) {
  const Tensor x = call[0];
  const Tensor rows = arange(x.size(0), call.options()).unsqueeze(1);
  const Tensor ones = arange(x.size(1), call.options()) - rows == call.integer("k", 0);
  return ones.to(call.dtype("dtype", x.dtype()));
}

Results one_hot_values(const Call& call) {
  const Tensor indices = call[0].to(DType::Int64);
  const std::int64_t depth = call.integer(1);
  const Tensor positions = arange(depth, call.options());
  const Tensor is_on = where(indices < 0, indices + depth, indices).unsqueeze(-1) == positions;
  return where(is_on, call[2][1], call[2][0]).movedim(-1, call.axis(-1, is_on.dim()));
}

// A node's own seed is ignored, so that manual_seed() rules every draw.
Tensor random_values(const Call& call, bool is_normal) {
  const bool is_like = call.has(0);
  const Shape shape = is_like ? call.value(0).shape() : Shape(call.attribute<Ints>("shape"));
  const TensorOptions options =
      call.options(call.dtype("dtype", is_like ? call.value(0).dtype() : DType::Float32));
  if (is_normal) return randn(shape, options) * call.real("scale", 1) + call.real("mean", 0);
  const double low = call.real("low", 0);
  return rand(shape, options) * (call.real("high", 1) - low) + low;
}

}  // namespace

Operators shape_operators() {
  return {
      {"Shape", shape_of},
      {"Size", [](const Call& c) { return host_scalar(DType::Int64, c.value(0).shape().numel()); }},
      {"Reshape", reshaped<reshaped_shape>, {1}},
      {"Squeeze", reshaped<squeezed_shape>, {1}},
      {"Unsqueeze", reshaped<unsqueezed_shape>, {1}},
      {"Flatten", reshaped<flattened_shape>},
      {"Transpose", [](const Call& c) { return c[0].permute(permutation(c)); }},
      {"Expand",
       [](const Call& c) {
         return c[0].expand(broadcast_shape(c.value(0).shape(), shape_input(c, 1)));
       },
       {1}},
      {"Tile", [](const Call& c) { return tile(c[0], shape_input(c, 1)); }, {1}},
      {"Slice", slice, {1}},
      {"Concat", concat},
      {"Split", split_parts, {1}},
      {"Pad", padded, {1}},
      {"DepthToSpace", depth_to_space},
      {"SpaceToDepth", space_to_depth},
      {"Trilu", triangle, {1}},
      {"ConstantOfShape", constant_of_shape, {0}},
      {"Range", range, {0}},
      {"EyeLike", eye_like},
      {"OneHot", one_hot_values, {1}},
      {"RandomNormal", [](const Call& c) { return random_values(c, true); }},
      {"RandomNormalLike", [](const Call& c) { return random_values(c, true); }},
      {"RandomUniform", [](const Call& c) { return random_values(c, false); }},
      {"RandomUniformLike", [](const Call& c) { return random_values(c, false); }},
      {"Bernoulli",
       [](const Call& c) { return bernoulli(c[0]).to(c.dtype("dtype", c[0].dtype())); }},
      {"Multinomial",
       [](const Call& c) {
         const Tensor drawn =
             multinomial(softmax(c[0], -1), c.integer("sample_size", 1), {.replacement = true});
         return drawn.to(c.dtype("dtype", DType::Int32));
       }},
  };
}

}  // namespace weft::io::onnx
