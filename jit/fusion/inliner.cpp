#include "jit/fusion/inliner.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "jit/passes/view_layouts.h"
#include "tracer/ops/common/math.h"

namespace weft::compiler {
namespace {

using ir::Extents;
using ir::Primitive;
using ir::Size;
using ir::ValueId;
using loop::Expr;
using loop::ExprId;
using loop::Index;
using loop::Reduction;

// A scan cannot be summed in blocks, and no order makes the roundings of a product fewer.
DType arithmetic_type(const ir::Node& node, DType dtype) {
  const bool drifts = ir::is_scan(node.primitive()) || node.is(Primitive::ReduceProduct);
  return drifts && is_floating_point(dtype) ? DType::Float64 : compute_type(dtype);
}

// Narrow integers wrap the same in 32 bits, which a GPU can shuffle.
DType accumulator_type(const ir::Node& node, DType dtype) {
  if (is_floating_point(dtype)) return arithmetic_type(node, dtype);
  return dtype == DType::Int64 ? dtype : DType::Int32;
}

Reduction::Kind reduction_kind(const ir::Node& node, DType dtype) {
  switch (node.primitive()) {
    case Primitive::ReduceMax: return Reduction::Kind::Max;
    case Primitive::ReduceMin: return Reduction::Kind::Min;
    case Primitive::ReduceProduct:
    case Primitive::CumulativeProduct: return Reduction::Kind::Product;
    case Primitive::Moments: return Reduction::Kind::Moments;
    case Primitive::CumulativeSum:
      return dtype == DType::Float64 ? Reduction::Kind::CompensatedSum : Reduction::Kind::Sum;
    default: return Reduction::Kind::Sum;
  }
}

// The expression as an index, if it only adds and subtracts a few positions and small constants.
std::optional<Index> as_position(const loop::Nest& nest, ExprId id, int depth = 3) {
  const Expr& expr = nest.exprs[id];
  if (expr.dtype != DType::Int64) return std::nullopt;
  if (expr.kind == Expr::Kind::Position && nest.is_affine(expr.index)) return expr.index;
  if (expr.kind == Expr::Kind::Constant && std::abs(as_real(expr.number)) < 0x1p40) {
    return Index{static_cast<std::int64_t>(as_real(expr.number))};
  }
  const bool adds = expr.primitive == Primitive::Add;
  if (depth == 0 || (!adds && expr.primitive != Primitive::Sub)) return std::nullopt;
  const auto a = as_position(nest, expr.operands[0], depth - 1);
  const auto b = as_position(nest, expr.operands[1], depth - 1);
  if (!a || !b) return std::nullopt;
  return adds ? *a + *b : *a - *b;
}

}  // namespace

Inliner::Inliner(const LaidOutGraph& laid_out, const Aliases& aliases, loop::Nest& nest,
                 std::function<bool(ValueId)> is_loaded)
    : laid_out_(laid_out),
      graph_(laid_out.graph),
      aliases_(aliases),
      nest_(nest),
      is_loaded_(std::move(is_loaded)) {}

std::vector<Inliner::Defined> Inliner::define(ValueId value, std::span<const Index> axes) {
  const ir::Node& node = *graph_.producer(value);
  const Iteration iteration = iteration_of(laid_out_, aliases_, value);
  Point point(iteration.shape.size());
  const Dims dims = iteration.axis_dims();
  for (std::size_t axis = 0; axis < dims.size(); ++axis) point[dims[axis]] = axes[axis];

  if (ir::is_scatter(node.primitive())) return {scatter(node, point)};
  if (writes_in_part(aliases_, node)) return {write_slice(node, point)};
  if (ir::is_scan(node.primitive())) {
    nest_.ordered = true;
    return {{value, address(value, point), reduce(node, point)[0]}};
  }
  const std::vector<ExprId> results =
      iteration.reduced.empty() ? std::vector{compute(node, point)} : reduce(node, point);
  Point kept;
  for (const std::int64_t dim : ir::other_dims(iteration.reduced, point.size())) {
    kept.push_back(point[dim]);
  }
  std::vector<Defined> defined;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const ValueId output = node.outputs[i];
    everywhere_[output] = results[i];
    defined.push_back({output, address(output, kept), results[i]});
  }
  return defined;
}

Inliner::Defined Inliner::write_slice(const ir::Node& node, const Point& point) {
  const Point target = in_slice(node, graph_.type(node.inputs[1]).shape, point);
  return {node.outputs[0], address(node.outputs[0], target),
          credit(node, element(node.inputs[1], point))};
}

Inliner::Defined Inliner::scatter(const ir::Node& node, const Point& point) {
  const ValueId result = node.outputs[0];
  const auto dim = node.attribute<std::int64_t>("dim");
  const Size extent = graph_.type(result).shape[dim];
  const ExprId index = element(node.inputs[1], point);
  Point target = point;
  target[dim] = nest_.indexer.dynamic(index, extent);
  nest_.ordered = ir::is_ordered(node.primitive());
  nest_.destination = target[dim];
  ExprId value = element(node.inputs[2], point);
  if (const Primitive combine = combiner_of(node.primitive()); combine != Primitive::None) {
    value = apply(combine, graph_.type(result).dtype, {load(result, target), value});
  }
  const ExprId unclamped = apply(Primitive::Equal, DType::Bool, {index, position(target[dim])});
  return {result, address(result, target), value, credit(node, unclamped)};
}

ExprId Inliner::element(ValueId value, const Point& point) {
  if (const auto known = everywhere_.find(value); known != everywhere_.end()) return known->second;
  std::pair key{value, point};
  if (const auto known = elements_.find(key); known != elements_.end()) return known->second;
  const ir::Node* node = graph_.producer(value);
  const ExprId id =
      node == nullptr || is_loaded_(value) ? load(value, point) : compute(*node, point);
  if (node != nullptr && node->is(Primitive::Constant)) everywhere_[value] = id;
  elements_.emplace(std::move(key), id);
  return id;
}

ExprId Inliner::load(ValueId value, const Point& point) {
  const ir::Type& type = graph_.type(value);
  return nest_.add(Expr{.kind = aliases_.is_number[value] ? Expr::Kind::Argument : Expr::Kind::Load,
                        .dtype = type.dtype,
                        .source = value,
                        .index = address(value, point),
                        .limit = type.shape.numel()});
}

ExprId Inliner::compute(const ir::Node& node, const Point& point) {
  const Primitive primitive = node.primitive();
  const ir::Type& type = graph_.type(node.outputs[0]);
  ExprId result = 0;
  if (ir::is_elementwise(primitive)) {
    std::vector<ExprId> operands;
    operands.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) operands.push_back(element(input, point));
    result = apply(primitive, type.dtype, std::move(operands));
  } else if (is_reduction(node)) {
    result = unrolled(node, point);
  } else if (primitive == Primitive::Constant) {
    const std::optional<Size> size = ir::constant_size(node);
    result = size && !size->is_constant() ? convert(position({*size}), type.dtype)
                                          : constant(type.dtype, node.attribute<Number>("value"));
  } else if (primitive == Primitive::Iota) {
    result = convert(position(point[node.attribute<std::int64_t>("dim")]), type.dtype);
  } else if (primitive == Primitive::RandomBits) {
    const ExprId count = position(address(type.shape, Layout::row_major(type.rank()), point));
    const ExprId counter =
        apply(Primitive::Add, DType::Int64, {element(node.inputs[1], {}), count});
    result = nest_.add(
        Expr{Expr::Kind::RandomBits, DType::Int64, {element(node.inputs[0], {}), counter}});
  } else {
    result = view(node, point);
  }
  return credit(node, result);
}

ExprId Inliner::view(const ir::Node& node, Point point) {
  const ValueId source = node.inputs[0];
  const Extents& from = graph_.type(source).shape;
  const Extents& to = graph_.type(node.outputs[0]).shape;
  switch (node.primitive()) {
    case Primitive::Broadcast:
      for (std::size_t dim = 0; dim < from.size(); ++dim) {
        if (from[dim].is(1)) point[dim] = {};
      }
      break;
    case Primitive::Reshape: point = before_reshape(from, to, point); break;
    case Primitive::Permute: {
      const Point permuted = point;
      const auto& dims = node.attribute<Dims>("dims");
      for (std::size_t dim = 0; dim < dims.size(); ++dim) point[dims[dim]] = permuted[dim];
      break;
    }
    case Primitive::Slice: point = in_slice(node, to, point); break;
    case Primitive::Gather: {
      const auto dim = node.attribute<std::int64_t>("dim");
      point[dim] = coordinate(element(node.inputs[1], point), from[dim]);
      break;
    }
    case Primitive::UpdateSlice: return update_slice(node, point);
    case Primitive::Unfold: return unfold(node, point);
    default: WEFT_ASSERT(node.is(Primitive::WithLayout));
  }
  return element(source, point);
}

// Each run of dimensions is flattened and cut again by itself, so that the others stay out of its
// divisions also where sizes vary.
Inliner::Point Inliner::before_reshape(const Extents& from, const Extents& to, const Point& point) {
  Point source(from.size());
  for (const Run& run : runs_of(from, to)) {
    Extents shape;
    Point within;
    for (const std::int64_t dim : run.targets) {
      shape.push_back(to[dim]);
      within.push_back(point[dim]);
    }
    const Index flat = address(shape, Layout::row_major(shape.size()), within);
    Size stride = 1;
    for (const std::int64_t dim : std::views::reverse(run.sources)) {
      source[dim] = nest_.indexer.div(flat, stride);
      if (dim != run.sources.front()) source[dim] = nest_.indexer.mod(source[dim], from[dim]);
      stride *= from[dim];
    }
  }
  return source;
}

// The int64 `index`, clamped to `extent`. One that counts positions, as a flip's does, stays
// affine.
Index Inliner::coordinate(ExprId index, Size extent) {
  const std::optional<Index> known = as_position(nest_, index);
  if (known && nest_.indexer.within(*known, extent)) return *known;
  return nest_.indexer.dynamic(index, extent);
}

// Where `point` of a Slice's or UpdateSlice's slice, of the given shape, lies in the whole.
Inliner::Point Inliner::in_slice(const ir::Node& node, const Extents& slice, Point point) {
  const auto dim = node.attribute<std::int64_t>("dim");
  point[dim] = point[dim] * node.attribute<std::int64_t>("step") + slice_start(node, slice[dim]);
  return point;
}

Index Inliner::slice_start(const ir::Node& node, Size length) {
  const ValueId start = node.inputs.back();
  const Size last = last_start(graph_, node, length);
  if (const auto known = constant_start(graph_, start)) return {clamp(*known, 0, last)};
  return same(last, 0) ? Index{} : nest_.indexer.dynamic(element(start, {}), last + 1);
}

ExprId Inliner::update_slice(const ir::Node& node, const Point& point) {
  const auto dim = node.attribute<std::int64_t>("dim");
  const auto step = node.attribute<std::int64_t>("step");
  const Size length = graph_.type(node.inputs[1]).shape[dim];
  const Index offset = point[dim] - slice_start(node, length);
  std::vector<ExprId> conditions;
  inside(nest_.indexer.mod(offset, step), 1, conditions);
  Point source = point;
  source[dim] = inside(nest_.indexer.div(offset, step), length, conditions);
  return guarded(conditions, element(node.inputs[1], source),
                 [&] { return element(node.inputs[0], point); });
}

ExprId Inliner::unfold(const ir::Node& node, const Point& point) {
  const ir::Type& type = graph_.type(node.inputs[0]);
  const auto& dims = node.attribute<Dims>("dims");
  Point source(point.begin(), point.begin() + static_cast<std::ptrdiff_t>(type.rank()));
  std::vector<ExprId> conditions;
  for (std::size_t j = 0; j < dims.size(); ++j) {
    const Index at = point[dims[j]] * node.attribute<Dims>("stride")[j] +
                     point[type.rank() + j] * node.attribute<Dims>("dilation")[j] +
                     -node.attribute<Dims>("padding")[j];
    source[dims[j]] = inside(at, type.shape[dims[j]], conditions);
  }
  return guarded(conditions, element(node.inputs[0], source),
                 [&] { return constant(type.dtype, node.attribute<Number>("fill")); });
}

// What one window adds to one element of a Fold's result, which is 0 if it does not cover it.
ExprId Inliner::fold_term(const ir::Node& node, const Point& point) {
  const ir::Type& type = graph_.type(node.inputs[0]);
  const auto& dims = node.attribute<Dims>("dims");
  loop::Indexer& indexer = nest_.indexer;
  Point source = point;
  std::vector<ExprId> conditions;
  for (std::size_t j = 0; j < dims.size(); ++j) {
    const std::size_t window_dim = type.rank() - dims.size() + j;
    const std::int64_t stride = node.attribute<Dims>("stride")[j];
    const std::int64_t dilation = node.attribute<Dims>("dilation")[j];
    const Index padded = point[dims[j]] + node.attribute<Dims>("padding")[j];
    const Index& candidate = point[window_dim];
    const Index within_window =
        dilation == 1 ? indexer.mod(padded, stride) + candidate * stride : candidate;
    const Index start = dilation == 1 ? (indexer.div(padded, stride) - candidate) * stride
                                      : padded - candidate * dilation;
    inside(indexer.mod(start, stride), 1, conditions);
    source[dims[j]] = inside(indexer.div(start, stride), type.shape[dims[j]], conditions);
    source[window_dim] = inside(within_window, type.shape[window_dim], conditions);
  }
  return guarded(conditions, element(node.inputs[0], source),
                 [&] { return constant(type.dtype, std::int64_t{0}); });
}

ExprId Inliner::term(const ir::Node& node, const Point& point) {
  return node.is(Primitive::Fold) ? fold_term(node, point) : element(node.inputs[0], point);
}

ExprId Inliner::unrolled(const ir::Node& node, const Point& point) {
  const Iteration terms = terms_of(laid_out_, node);
  Point at(terms.shape.size());
  const Dims kept = ir::other_dims(terms.reduced, at.size());
  for (std::size_t i = 0; i < kept.size(); ++i) at[kept[i]] = point[i];

  const DType dtype = graph_.type(node.outputs[0]).dtype;
  const DType wide = arithmetic_type(node, dtype);
  Primitive combine = Primitive::Add;
  if (node.is(Primitive::ReduceMax)) combine = Primitive::Maximum;
  if (node.is(Primitive::ReduceMin)) combine = Primitive::Minimum;
  if (node.is(Primitive::ReduceProduct)) combine = Primitive::Mul;
  std::optional<ExprId> total;
  if (combine == Primitive::Add) total = constant(wide, std::int64_t{0});
  const std::int64_t count = ir::count_over(terms.shape, terms.reduced).pinned();
  for (std::int64_t flat = 0; flat < count; ++flat) {
    std::int64_t rest = flat;
    for (std::size_t i = terms.reduced.size(); i-- > 0;) {
      const std::int64_t dim = terms.reduced[i];
      at[dim] = {rest % terms.shape[dim].pinned()};
      rest /= terms.shape[dim].pinned();
    }
    const ExprId next = convert(term(node, at), wide);
    total = total ? apply(combine, wide, {*total, next}) : next;
  }
  return convert(*total, dtype);
}

std::vector<ExprId> Inliner::reduce(const ir::Node& node, const Point& point) {
  const DType dtype = graph_.type(node.outputs[0]).dtype;
  const DType wide = accumulator_type(node, dtype);
  const Reduction::Kind kind = reduction_kind(node, dtype);
  Reduction reduction{kind, wide, {convert(term(node, point), wide)}};
  const std::vector<ExprId> state = nest_.add(std::move(reduction));
  credit(node, state[0]);
  if (kind == Reduction::Kind::CompensatedSum) {
    // The error of a sum that is not finite is NaN.
    const ExprId has_error = apply(Primitive::Equal, DType::Bool, {state[1], state[1]});
    const ExprId corrected = apply(Primitive::Add, dtype, {state[0], state[1]});
    return {apply(Primitive::Select, dtype, {has_error, corrected, state[0]})};
  }
  if (!node.is(Primitive::Moments)) return {convert(state[0], dtype)};
  return {state[0], apply(Primitive::Div, dtype, {state[1], state[2]})};
}

Index Inliner::address(ValueId value, const Point& point) {
  return address(graph_.type(value).shape, laid_out_.layouts[value], point);
}

Index Inliner::address(const Extents& shape, const Layout& layout, const Point& point) {
  return nest_.indexer.flatten(point, strides_of(shape, layout.order));
}

// An index that is always safe to read at. Adds the condition under which it is the one asked for.
Index Inliner::inside(const Index& index, Size extent, std::vector<ExprId>& conditions) {
  Index clamped = nest_.indexer.clamp(index, extent);
  if (clamped != index) {
    conditions.push_back(nest_.add(
        Expr{.kind = Expr::Kind::InRange, .dtype = DType::Bool, .index = index, .limit = extent}));
  }
  return clamped;
}

ExprId Inliner::guarded(const std::vector<ExprId>& conditions, ExprId value,
                        const std::function<ExprId()>& otherwise) {
  if (conditions.empty()) return value;
  ExprId all = conditions[0];
  for (const ExprId next : std::span(conditions).subspan(1)) {
    all = apply(Primitive::And, DType::Bool, {all, next});
  }
  const DType dtype = nest_.exprs[value].dtype;
  return apply(Primitive::Select, dtype, {all, value, otherwise()});
}

ExprId Inliner::constant(DType dtype, Number number) {
  return nest_.add(Expr{.kind = Expr::Kind::Constant, .dtype = dtype, .number = number});
}

ExprId Inliner::position(Index index) {
  return nest_.add(
      Expr{.kind = Expr::Kind::Position, .dtype = DType::Int64, .index = std::move(index)});
}

ExprId Inliner::apply(Primitive primitive, DType dtype, std::vector<ExprId> operands) {
  return nest_.add(Expr{Expr::Kind::Elementwise, dtype, std::move(operands), primitive});
}

ExprId Inliner::convert(ExprId value, DType dtype) {
  if (nest_.exprs[value].dtype == dtype) return value;
  // A position is computed in 32 bits when it can be, and need not pass through 64.
  if (nest_.exprs[value].kind == Expr::Kind::Position) {
    Expr narrowed = nest_.exprs[value];
    narrowed.dtype = dtype;
    return nest_.add(std::move(narrowed));
  }
  return apply(Primitive::Convert, dtype, {value});
}

ExprId Inliner::credit(const ir::Node& node, ExprId expr) {
  // Common subexpressions make a constant, or a view, belong to whichever op asked first.
  const bool works = !is_view(node) && !node.is(Primitive::Constant) && !node.is(Primitive::Iota);
  if (works && nest_.exprs[expr].origin.empty()) nest_.exprs[expr].origin = node.origin;
  return expr;
}

}  // namespace weft::compiler
