#include "jit/passes/parallel_order.h"

#include <vector>

#include "jit/passes/claims.h"
#include "jit/passes/long_scatters.h"
#include "jit/passes/rewrite.h"
#include "jit/passes/scatter_index.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"
#include "tracer/ops/sorting.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Size;
using ir::Value;

// A scatter with this many lines for each multiprocessor fills a GPU as it is.
constexpr std::int64_t kLinesThatFill = 1024;

// It has no definition, since it is used only where it is claimed.
const ir::Op& running_totals_op() {
  static const auto* const op =
      new ir::Op{.op_type_name = "running_totals",
                 .inputs = {"input", {"segments", ir::ArgTuple::Arity::Optional}},
                 .outputs = {"totals"},
                 .attributes = {ir::attribute<bool>("product")},
                 .infer = [](std::span<const ir::Type> inputs,
                             const ir::Attributes&) { return std::vector{inputs[0]}; },
                 .claimable = true};
  return *op;
}

Value running_totals(Value x, std::int64_t dim, bool product, Value segments = {}) {
  const ir::Extents shape = x.shape();
  const ir::Extents lines{ir::ops::sizes_between(shape, 0, dim).numel(), shape[dim],
                          ir::ops::sizes_between(shape, dim + 1, shape.size()).numel()};
  std::vector operands{reshape(x, lines)};
  if (segments) operands.push_back(reshape(broadcast_to(segments, shape), lines));
  return reshape(x.builder().apply(running_totals_op(), operands, {product})[0], shape);
}

// Each round doubles the stretch of its segment that an element has been combined with.
Value running_combinations(Value x, std::int64_t dim, Primitive combine, Value segments) {
  ir::Builder& builder = x.builder();
  const Value position = iota(builder, dim, segments.type());
  for (std::int64_t reach = 1; reach < x.shape()[dim]; reach *= 2) {
    const Value back = position - reach;
    const Value continues = eq(gather(segments, back, dim), segments);
    const Value earlier = gather(x, broadcast_to(back, x.shape()), dim);
    x = where(continues & (back >= 0), builder.apply(combine, {earlier, x}), x);
  }
  return x;
}

Value sorted_scatter(Value x, std::int64_t dim, Value given, Value updates, Primitive combine) {
  const Size size = x.shape()[dim];
  const Size count = updates.shape()[dim];
  const Value index = distinct_lines(given, dim);
  const Value from_start = index >= 0;
  // A radix sort takes a pass for each byte.
  const Value keys =
      convert(where(from_start & (index < size), index, size), ir::ops::narrowest_integer(size));
  const Value order = ir::ops::sorted_indices(keys, dim, count, ir::ops::Order::Ascending);
  const Value sorted = convert(gather(keys, order, dim), DType::Int64);

  const Value next = iota(x.builder(), dim, sorted.type()) + 1;
  const Value differs = ne(gather(sorted, next, dim), sorted);
  const Value target = broadcast_to(where(differs | eq(next, count), sorted, -1), updates.shape());
  Value values = gather(updates, broadcast_to(order, updates.shape()), dim);
  if (combine != Primitive::None) {
    const Value totals = combine == Primitive::Add
                             ? running_totals(values, dim, /*product=*/false, sorted)
                             : running_combinations(values, dim, combine, sorted);
    values = x.builder().apply(combine, {gather(x, target, dim), totals});
  }
  return ir::ops::scatter(x, dim, target, values, ir::ops::Write::Distinct);
}

bool is_serial(const ir::Graph& graph, const ir::Node& node, const Target& target) {
  if (!ir::is_ordered(node.primitive())) return false;
  const ir::Extents& shape = graph.type(node.inputs.back()).shape;
  const auto dim = node.attribute<std::int64_t>("dim");
  const Size lines = ir::ops::with_dim_as(shape, dim, {}).numel();
  return likely_less(kMaxRoundedUpdates, shape[dim]) &&
         (ir::is_scan(node.primitive()) ||
          likely_less(lines, kLinesThatFill * target.multiprocessors));
}

}  // namespace

ir::Graph parallelize_ordered(const ir::Graph& graph, const Target& target, const Claims& claims) {
  if (claims.kind_of({.op = &running_totals_op()}) == nullptr) return graph;
  const auto replace = [&](ir::Builder& builder, const ir::Node& node,
                           std::span<const Value> inputs) -> std::vector<Value> {
    if (!is_serial(graph, node, target)) return copy_node(builder, node, inputs);
    const auto dim = node.attribute<std::int64_t>("dim");
    if (ir::is_scan(node.primitive())) {
      return {running_totals(inputs[0], dim, node.is(Primitive::CumulativeProduct))};
    }
    return {sorted_scatter(inputs[0], dim, inputs[1], inputs[2], combiner_of(node.primitive()))};
  };
  return expand_unclaimed(rewrite(graph, replace), claims);
}

}  // namespace weft::compiler
