// The views, and Fold, which walks Unfold's windows backwards.
#include <algorithm>

#include "jit/reference/evaluate.h"
#include "jit/reference/loops.h"

namespace weft::reference {
namespace {

struct Region {
  Dims strides;
  std::int64_t first;
};

// Where a slice of `shape` lies in the call's first input. The start is its last input.
Region slice_region(const Call& call, const Shape& shape) {
  const Shape& whole = call.input(0).type.shape;
  const auto dim = call.node.attribute<std::int64_t>("dim");
  // A step that is never taken may be of any size.
  const std::int64_t step = shape[dim] > 1 ? call.node.attribute<std::int64_t>("step") : 1;
  const std::int64_t reach = (shape[dim] - 1) * step + 1;
  const std::int64_t start =
      std::clamp<std::int64_t>(call.inputs.back()->integers()[0], 0, whole[dim] - reach);
  Dims strides = row_major_strides(whole);
  const std::int64_t first = start * strides[dim];
  strides[dim] *= step;
  return {strides, first};
}

// Calls visit(i, at) for each element i of `windows` that stands for the element `at` of `whole`.
template <typename Visit>
void for_each_window_element(const ir::Node& node, const Shape& whole, const Shape& windows,
                             Visit visit) {
  const Dims& dims = node.attribute<Dims>("dims");
  const Dims& stride = node.attribute<Dims>("stride");
  const Dims& dilation = node.attribute<Dims>("dilation");
  const Dims& padding = node.attribute<Dims>("padding");
  Index position;
  for_each_index(windows, [&](std::int64_t i, const Index& index) {
    position = index;
    for (std::size_t j = 0; j < dims.size(); ++j) {
      position[dims[j]] =
          index[dims[j]] * stride[j] - padding[j] + index[whole.size() + j] * dilation[j];
    }
    std::int64_t at = 0;
    for (std::size_t dim = 0; dim < whole.size(); ++dim) {
      if (position[dim] < 0 || position[dim] >= whole[dim]) return;
      at = at * whole[dim] + position[dim];
    }
    visit(i, at);
  });
}

}  // namespace

Array broadcast(const Call& call) {
  const Shape& from = call.input(0).type.shape;
  Dims strides = row_major_strides(from);
  for (std::size_t dim = 0; dim < from.size(); ++dim) {
    if (from[dim] == 1) strides[dim] = 0;
  }
  return gather(call.input(0), call.result.shape, strides);
}

Array slice(const Call& call) {
  const Region region = slice_region(call, call.result.shape);
  return gather(call.input(0), call.result.shape, region.strides, region.first);
}

Array update_slice(const Call& call) {
  const Array& update = call.input(1);
  const Region region = slice_region(call, update.type.shape);
  Array result = call.input(0);
  std::visit(
      [&]<typename Elements>(Elements& out) {
        const auto& from = std::get<Elements>(update.elements);
        for_each_offset(update.type.shape, region.strides,
                        [&](std::int64_t i, std::int64_t at) { out[region.first + at] = from[i]; });
      },
      result.elements);
  return result;
}

Array unfold(const Call& call) {
  const Array& x = call.input(0);
  Array result = filled(call.result, call.node.attribute<Number>("fill"));
  std::visit(
      [&]<typename Elements>(Elements& out) {
        const auto& from = std::get<Elements>(x.elements);
        for_each_window_element(call.node, x.type.shape, call.result.shape,
                                [&](std::int64_t i, std::int64_t at) { out[i] = from[at]; });
      },
      result.elements);
  return result;
}

Array fold(const Call& call) {
  const Array& x = call.input(0);
  return std::visit(
      [&]<typename Elements>(const Elements& from) {
        std::vector<Sum<ElementOf<Elements>>> sums(call.result.shape.numel());
        for_each_window_element(call.node, call.result.shape, x.type.shape,
                                [&](std::int64_t i, std::int64_t at) { sums[at] += from[i]; });
        return make_array(call.result, values_of(sums));
      },
      x.elements);
}

}  // namespace weft::reference
