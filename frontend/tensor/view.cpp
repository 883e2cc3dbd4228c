#include "frontend/tensor/view.h"

#include <cstddef>
#include <utility>
#include <vector>

#include "runtime/types/layout.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/op_table.h"

namespace weft::detail {
namespace {

using autograd::Variable;

// A scatter stores one element at a time where a slice fills vectors of 8 or more, and on a GPU
// each thread walks all of its indices.
constexpr std::int64_t kMinScatterSaving = 8;
constexpr std::int64_t kMaxScatterIndices = 4096;

Variable reshaped(Variable x, const Shape& shape) {
  return autograd::apply(ir::table_op<"reshape">(), std::move(x), {shape});
}

Variable with_slice(Variable source, Variable update, const View& view, std::int64_t step) {
  const Device device = source.value->device();
  autograd::Inputs inputs(3);
  inputs.add(std::move(source)).add(std::move(update)).add(Number(*view.offset));
  const ir::Attributes attributes{view.attributes.front(), step};
  return autograd::apply(ir::table_op<"update_slice">(), std::move(inputs), attributes, device)[0];
}

// For an op that has the view's own attributes.
Variable updated(const ir::Op& op, const View& view, Variable source, Variable update) {
  const Device device = source.value->device();
  autograd::Inputs inputs(2);
  inputs.add(std::move(source)).add(std::move(update));
  return autograd::apply(op, std::move(inputs), view.attributes, device)[0];
}

}  // namespace

View::~View() {
  // Without recursion, however many views of views there are.
  while (previous.use_count() == 1) previous = std::exchange(previous->previous, nullptr);
}

const ir::Op& op_of(const View& view) {
  switch (view.kind) {
    case View::Kind::Reshape: return ir::table_op<"reshape">();
    case View::Kind::Permute: return ir::table_op<"permute">();
    case View::Kind::Transpose: return ir::table_op<"transpose">();
    case View::Kind::Expand: return ir::table_op<"expand">();
    case View::Kind::Slice: return ir::table_op<"slice">();
    case View::Kind::Diagonal: return ir::table_op<"diagonal">();
    case View::Kind::Windows: return ir::table_op<"windows">();
    case View::Kind::Select: break;
  }
  return ir::table_op<"select">();
}

Variable read_step(const View& view, Variable source) {
  const Device device = source.value->device();
  autograd::Inputs inputs(2);
  inputs.add(std::move(source));
  if (view.offset) inputs.add(Number(*view.offset));
  return std::move(autograd::apply(op_of(view), std::move(inputs), view.attributes, device)[0]);
}

Variable write_step(const View& view, Variable source, Variable update) {
  Shape shape = source.value->type().shape;
  switch (view.kind) {
    case View::Kind::Reshape: return reshaped(std::move(update), shape);
    case View::Kind::Expand:
      // One that repeats elements cannot be written to, so this one only adds or empties.
      return view.shape.numel() == 0 ? source : reshaped(std::move(update), shape);
    case View::Kind::Permute:
      return autograd::apply(op_of(view), std::move(update),
                             {ir::inverse_permutation(std::get<Dims>(view.attributes.front()))});
    case View::Kind::Transpose: return read_step(view, std::move(update));
    case View::Kind::Slice:
      return with_slice(std::move(source), std::move(update), view,
                        std::get<std::int64_t>(view.attributes.back()));
    case View::Kind::Diagonal:
      return updated(ir::table_op<"update_diagonal">(), view, std::move(source), std::move(update));
    case View::Kind::Windows:
      return updated(ir::table_op<"update_windows">(), view, std::move(source), std::move(update));
    case View::Kind::Select: break;
  }
  shape[std::get<std::int64_t>(view.attributes.front())] = 1;
  return with_slice(std::move(source), reshaped(std::move(update), shape), view, 1);
}

std::optional<Region> small_region(std::span<const View* const> steps, const Shape& shape) {
  if (steps.size() < 2 || steps.back()->shape.numel() == 0) return std::nullopt;
  Region region{std::vector(shape.size(), 0), std::vector(shape.size(), 1), shape, {}};
  // The cell's dimension for each of the current step's.
  std::vector<std::int64_t> dims = ir::dim_range(0, shape.size()).to_vector();
  std::int64_t rewritten = 0;
  for (const View* step : steps) {
    if (!step->offset) return std::nullopt;
    const auto position = std::get<std::int64_t>(step->attributes.front());
    const std::int64_t dim = dims[position];
    region.starts[dim] += *step->offset * region.steps[dim];
    if (step->kind == View::Kind::Select) {
      region.sizes[dim] = 1;
      dims.erase(dims.begin() + position);
    } else {
      region.sizes[dim] = step->shape[position];
      region.steps[dim] *= std::get<std::int64_t>(step->attributes.back());
    }
    if (rewritten == 0 && region.sizes != shape) rewritten = region.sizes.numel();
  }
  if (rewritten < kMinScatterSaving * region.sizes.numel()) return std::nullopt;
  std::size_t first = 0;
  std::size_t end = shape.size();
  while (region.sizes[first] == shape[first]) ++first;
  while (region.sizes[end - 1] == shape[end - 1]) --end;
  region.spanned = ir::dim_range(first, end);
  if (ir::count_over(region.sizes, region.spanned) > kMaxScatterIndices) return std::nullopt;
  return region;
}

Variable write_region(const Region& region, Variable source, Variable update) {
  const Device device = source.value->device();
  autograd::Inputs inputs(2 + region.spanned.size());
  inputs.add(std::move(source)).add(reshaped(std::move(update), region.sizes));
  Dims steps;
  for (const std::int64_t dim : region.spanned) {
    inputs.add(Number(region.starts[dim]));
    steps.push_back(region.steps[dim]);
  }
  const ir::Attributes attributes{region.spanned[0], steps};
  return autograd::apply(ir::table_op<"update_region">(), std::move(inputs), attributes, device)[0];
}

autograd::Edge tape_step(const View& view, const ir::TensorType& source,
                         autograd::Edge source_edge) {
  std::vector<Number> numbers;
  std::optional<autograd::SlicePlace> slice;
  if (view.offset) {
    numbers.emplace_back(*view.offset);
    const auto step =
        view.kind == View::Kind::Slice ? std::get<std::int64_t>(view.attributes.back()) : 1;
    slice = {source.shape, std::get<std::int64_t>(view.attributes.front()), *view.offset, step};
  }
  return autograd::tape_view(op_of(view), view.attributes, source, std::move(source_edge), numbers,
                             std::move(slice));
}

// Going outwards, the old dimensions fall into runs that are each evenly spaced in memory. The new
// ones must split each run exactly.
std::optional<Dims> strides_for_reshape(const Shape& old_shape, const Dims& old_strides,
                                        const Shape& shape) {
  Dims strides = Layout::row_major(shape.size()).strides(shape);
  if (shape.numel() <= 1) return strides;

  std::size_t old_dim = old_shape.size();
  std::int64_t left_in_run = 1;
  std::int64_t stride = 1;
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    if (left_in_run == 1 && shape[dim] != 1) {
      while (old_shape[old_dim - 1] == 1) --old_dim;
      stride = old_strides[old_dim - 1];
      while (old_dim > 0 &&
             (old_shape[old_dim - 1] == 1 || old_strides[old_dim - 1] == stride * left_in_run)) {
        left_in_run *= old_shape[--old_dim];
      }
    }
    if (left_in_run % shape[dim] != 0) return std::nullopt;
    strides[dim] = stride;
    stride *= shape[dim];
    left_in_run /= shape[dim];
  }
  return strides;
}

}  // namespace weft::detail
