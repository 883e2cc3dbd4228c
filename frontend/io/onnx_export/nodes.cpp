#include "frontend/io/onnx_export/nodes.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/base/check.h"
#include "tracer/ir/expand.h"
#include "tracer/ir/loop.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft::io::exporting {
namespace {

using ir::Primitive;

Written write_constant(const NodeCall& call) {
  if (const auto number = ir::constant_number(call.node))
    return call.out.filled(call.type(), *number);
  const ir::Size size = ir::constant_size(call.node).value();
  const DType dtype = call.type().dtype;
  Written result{call.out.cast(call.out.scalar_size(size), DType::Int64, dtype), call.type(), {}};
  if (dtype == DType::Int64) result.size = size;
  return result;
}

Written write_iota(const NodeCall& call) {
  const auto& [dtype, shape] = call.type();
  const auto dim = call.get<std::int64_t>("dim");
  ir::Extents stored{shape[dim]};
  while (stored.size() < shape.size() - dim) stored.push_back(1);
  const std::string line = call.out.cast(call.out.range(shape[dim]), DType::Int64, dtype);
  return {stored.size() == 1 ? line : call.out.reshape(line, stored), call.type(), stored};
}

// The same tensor, which also broadcasts to the result's shape.
Written retyped(const NodeCall& call) {
  Written result = call[0];
  result.type = call.type();
  return result;
}

Written write_reshape(const NodeCall& call) {
  const ir::Extents& from = call[0].type.shape;
  const ir::Extents& to = call.type().shape;
  const bool only_prepends = to.size() >= from.size() &&
                             same(ir::Extents(std::span(to).last(from.size())), from) &&
                             !from.has_zero();
  if (only_prepends || call[0].stored.empty()) return retyped(call);
  return call.result(call.out.reshape(call.out.dense(call[0]), to));
}

Written write_permute(const NodeCall& call) {
  const Integers dims = call.list("dims");
  if (call[0].stored.empty() || std::ranges::is_sorted(dims)) return retyped(call);
  return call.result(call.out.op("Transpose", {call.out.dense(call[0])}, {{"perm", dims}}));
}

Written write_reduction(const NodeCall& call, const char* type, Number of_nothing) {
  if (call[0].type.shape.numel().is(0)) return call.out.filled(call.type(), of_nothing);
  const DType dtype = working_type(compute_type(call.type().dtype));
  const Names inputs = {call.out.dense(call[0], dtype), call.out.sizes(call.get<Dims>("dims"))};
  return call.result(call.out.op(type, inputs, {{"keepdims", 0}}), dtype);
}

std::vector<Written> write_moments(const NodeCall& call) {
  GraphWriter& out = call.out;
  if (call[0].type.shape.numel().is(0)) return {2, out.filled(call.type(), NAN)};
  const std::string x = out.dense(call[0]);
  const std::string axes = out.sizes(call.get<Dims>("dims"));
  const std::string mean = out.op("ReduceMean", {x, axes});
  const std::string centred = out.op("Sub", {x, mean});
  const std::string squares = out.op("Mul", {centred, centred});
  return {call.result(out.op("Squeeze", {mean, axes})),
          call.result(out.op("ReduceMean", {squares, axes}, {{"keepdims", 0}}))};
}

Written write_cumulative_sum(const NodeCall& call) {
  const DType dtype = working_type(compute_type(call.type().dtype));
  const std::string axis = call.out.scalar_size(call.get<std::int64_t>("dim"));
  return call.result(call.out.op("CumSum", {call.out.dense(call[0], dtype), axis}), dtype);
}

// Opset 20 has no cumulative product.
Written write_cumulative_product(const NodeCall& call) {
  GraphWriter& out = call.out;
  if (call.type().shape.numel().is(0)) return call[0];
  const auto dim = call.get<std::int64_t>("dim");
  ir::Type row{working_type(compute_type(call.type().dtype)), {}};
  for (const auto other : ir::other_dims({dim}, call.type().rank()))
    row.shape.push_back(call.type().shape[other]);
  const Names inputs = {out.new_name(), out.new_name()};
  const auto body = out.subgraph({value_info(inputs[0], row), value_info(inputs[1], row)}, [&] {
    return std::vector(2, Written{out.op("Mul", inputs), row, row.shape});
  });
  const onnx::Attributes attributes = {{"body", body},
                                       {"num_scan_inputs", 1},
                                       {"scan_input_axes", Integers{dim}},
                                       {"scan_output_axes", Integers{dim}}};
  const Names operands = {out.dense(out.filled(row, 1.0)), out.dense(call[0], row.dtype)};
  return call.result(out.append("Scan", operands, attributes, 2)[1], row.dtype);
}

Written write_matmul(const NodeCall& call) {
  if (call[0].type.shape.back().is(0)) return call.out.filled(call.type(), 0.0);
  const DType dtype = working_type(call.type().dtype);
  return call.result(
      call.out.op("MatMul", {call.out.dense(call[0], dtype), call.out.dense(call[1], dtype)}),
      dtype);
}

Written write_convolution(const NodeCall& call) {
  GraphWriter& out = call.out;
  const DType dtype = working_type(call.type().dtype);
  const Names inputs = {out.dense(call[0], dtype), out.dense(call[1], dtype)};
  const Dims& padding = call.get<Dims>("padding");
  const Integers strides = call.list("stride");
  onnx::Attributes attributes = {{"strides", strides},
                                 {"dilations", call.list("dilation")},
                                 {"group", call.get<std::int64_t>("groups")}};
  if (call.node.is(Primitive::Convolution)) {
    attributes["pads"] = ir::ops::joined(padding, padding).to_vector();
    return call.result(out.op("Conv", inputs, attributes), dtype);
  }
  // How far the input's last window fell short of its end may change with the sizes. So this
  // computes all that any window could reach, and cuts the input's part from it.
  Integers extra = strides;
  for (std::int64_t& cells : extra) --cells;
  attributes["output_padding"] = extra;
  std::string name = out.op("ConvTranspose", inputs, attributes);
  for (std::int64_t j = 0; j < std::ssize(padding); ++j) {
    name = out.slice(name, j + 2, padding[j], call.type().shape[j + 2] + padding[j]);
  }
  return call.result(name, dtype);
}

std::vector<Written> write_loop(const NodeCall& call) {
  GraphWriter& out = call.out;
  const ir::LoopForm form = ir::form_of(call.node);
  const ir::Graph& body = *call.node.body();
  std::vector<Written> results;
  if (form.steps.is(0)) {
    for (std::size_t i = 0; i < call.node.outputs.size(); ++i) {
      results.push_back(form.is_carry(i) ? call[i] : out.filled(call.type(i), 0.0));
    }
    return results;
  }
  // The body reads its constants from the graph around it.
  std::vector<Written> parameters(call.operands.begin(), call.operands.end());
  Names operands;
  std::vector<onnx::ValueInfo> inputs;
  for (std::size_t i = 0; i < form.carries + form.sequences; ++i) {
    const ir::Type& type = body.type(body.inputs()[i]);
    operands.push_back(out.dense(call[i]));
    parameters[i] = {out.new_name(), type, type.shape};
    inputs.push_back(value_info(parameters[i].name, type));
  }
  // A Scan takes its number of steps from a sequence.
  if (form.sequences == 0) {
    operands.push_back(out.range(form.steps));
    inputs.push_back(value_info(out.new_name(), {DType::Int64, {}}));
  }
  const std::size_t sequences = inputs.size() - form.carries;
  const std::size_t stacks = body.outputs().size() - form.carries;
  onnx::Attributes attributes = {
      {"num_scan_inputs", static_cast<std::int64_t>(sequences)},
      {"body", out.subgraph(inputs, [&] { return write_graph(out, body, parameters); })}};
  if (form.reverse) attributes["scan_input_directions"] = Integers(sequences, 1);
  if (form.reverse && stacks != 0) attributes["scan_output_directions"] = Integers(stacks, 1);
  for (const std::string& name : out.append("Scan", operands, attributes, body.outputs().size())) {
    const ir::Type& type = call.type(results.size());
    results.push_back({name, type, type.shape});
  }
  return results;
}

std::vector<Written> refused(const NodeCall& call, std::string_view reason) {
  std::vector<Written> results;
  for (std::size_t i = 0; i < call.node.outputs.size(); ++i) {
    results.push_back({call.out.unsupported(reason), call.type(i), call.type(i).shape});
  }
  return results;
}

std::vector<Written> write_primitive(const NodeCall& call) {
  using enum Primitive;
  const Primitive primitive = call.node.primitive();
  if (ir::is_elementwise(primitive)) return {write_elementwise(call)};
  if (ir::is_collective(primitive)) return refused(call, "ONNX has no collectives");
  switch (primitive) {
    case Constant: return {write_constant(call)};
    case Iota: return {write_iota(call)};
    case Broadcast:
    case WithLayout: return {retyped(call)};
    case Reshape: return {write_reshape(call)};
    case Permute: return {write_permute(call)};
    case ReduceSum: return {write_reduction(call, "ReduceSum", 0.0)};
    case ReduceMax: return {write_reduction(call, "ReduceMax", 0.0)};
    case ReduceMin: return {write_reduction(call, "ReduceMin", 0.0)};
    case ReduceProduct: return {write_reduction(call, "ReduceProd", 1.0)};
    case Moments: return write_moments(call);
    case CumulativeSum: return {write_cumulative_sum(call)};
    case CumulativeProduct: return {write_cumulative_product(call)};
    case Matmul: return {write_matmul(call)};
    case Convolution:
    case ConvolutionDataGradient: return {write_convolution(call)};
    case Loop: return write_loop(call);
    // ONNX cannot raise an error.
    case Check: return {};
    case RandomBits:
      return refused(call,
                     "of the random ops, only rand and randn can be. If it is a module's dropout, "
                     "call eval() first");
    case ConvolutionWeightGradient:
      return refused(call, "ONNX has no gradient of a convolution's weight");
    case Custom: return refused(call, "it is a custom kernel");
    default: return {write_indexing(call)};
  }
}

std::vector<Written> write_nodes(GraphWriter& out, const ir::Graph& graph,
                                 std::span<const Written> inputs, bool sets_origin);

std::vector<Written> write_node(const NodeCall& call) {
  if (call.node.op->primitive) return write_primitive(call);
  const std::optional<Written> standard = write_standard_op(call);
  if (standard && call.node.outputs.size() == 1) return {*standard};
  // Further results, such as the indices of a max pool, are dropped later if nothing reads them.
  std::vector<Written> results = write_nodes(call.out, ir::definition_of(call.graph, call.node),
                                             call.operands, /*sets_origin=*/false);
  if (standard) results[0] = *standard;
  return results;
}

std::vector<Written> write_nodes(GraphWriter& out, const ir::Graph& graph,
                                 std::span<const Written> inputs, bool sets_origin) {
  std::vector<Written> values(graph.value_count());
  const auto gather = [&](const std::vector<ir::ValueId>& ids) {
    std::vector<Written> gathered;
    for (const ir::ValueId id : ids) gathered.push_back(values[id]);
    return gathered;
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i]] = inputs[i];
  for (const ir::Node& node : graph.nodes()) {
    if (sets_origin && !node.is(Primitive::Constant)) out.set_origin(ir::base_name(*node.op));
    const std::vector<Written> results = write_node({out, graph, node, gather(node.inputs)});
    for (std::size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
  }
  return gather(graph.outputs());
}

}  // namespace

const Written* NodeCall::find(std::string_view input) const {
  const auto position = node.op->inputs.position(input, 0, operands.size());
  return position ? &operands[*position] : nullptr;
}

std::vector<Written> write_graph(GraphWriter& out, const ir::Graph& graph,
                                 std::span<const Written> inputs) {
  return write_nodes(out, graph, inputs, /*sets_origin=*/true);
}

}  // namespace weft::io::exporting
