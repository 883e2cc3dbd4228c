#include "autograd/batching_rules.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "autograd/batching.h"
#include "autograd/rules.h"
#include "tracer/ops/attention.h"
#include "tracer/ops/common/loop_builder.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/quantized.h"
#include "tracer/ops/softmax.h"

namespace weft::autograd {
namespace {

using namespace ir;
using enum Primitive;
using Values = std::vector<Value>;

Value operand(const BatchedNode& call, std::size_t i) {
  return for_each_example(call.operands[i], call.size);
}

Dims shifted(Dims dims) {
  for (std::int64_t& dim : dims) ++dim;
  return dims;
}

// The node's attributes, for operands with one more dimension in front.
Attributes shifted_attributes(const BatchedNode& call) {
  Attributes attributes = call.node.attributes;
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    const std::string_view name = call.node.op->attributes[i].name;
    Attribute& attribute = attributes[i];
    if (name == "dim") {
      ++std::get<std::int64_t>(attribute);
    } else if (name == "shape") {
      attribute = with_size(as_extents(attribute), 0, call.size);
    } else if (name == "order" || call.node.is(Permute)) {
      Dims order{0};
      for (const std::int64_t dim : std::get<Dims>(attribute)) order.push_back(dim + 1);
      attribute = order;
    } else if (name == "dims") {
      attribute = shifted(std::get<Dims>(attribute));
    }
  }
  return attributes;
}

// For an op that treats a dimension which its attributes do not name as a batch already. Its last
// `shared` operands are scalars that it takes as they are.
Values along_front(const BatchedNode& call, std::size_t shared = 0) {
  Values operands;
  for (std::size_t i = 0; i < call.operands.size(); ++i) {
    const bool is_shared = i + shared >= call.operands.size();
    // No public op takes a seed from a tensor.
    WEFT_ASSERT(!is_shared || !call.operands[i].mapped);
    operands.push_back(is_shared ? call.operands[i].value : operand(call, i));
  }
  return call.builder.apply(*call.node.op, operands, shifted_attributes(call));
}

// With a start for each example, a slice is a gather and a write to one is a scatter.
Values slice_rule(const BatchedNode& call) {
  if (!call.operands.back().mapped) return along_front(call, 1);
  const bool reads = call.node.is(Slice);
  const std::int64_t dim = call.node.attribute<std::int64_t>("dim") + 1;
  const auto step = call.node.attribute<std::int64_t>("step");
  const Value x = operand(call, 0);
  Extents shape = x.shape();
  shape[dim] = reads ? call.node.attribute<Size>("length") : operand(call, 1).shape()[dim];

  const Size last_start = x.shape()[dim] - 1 - (shape[dim] - 1) * step;
  const Value start = minimum(maximum(call.operands.back().value, 0), last_start);
  const Value steps = iota(call.builder, dim, {DType::Int64, shape}) * step;
  const Value index = along(start, 0, shape.size()) + steps;
  if (reads) return {gather(x, index, dim)};
  return {call.builder.apply(Scatter, {x, index, operand(call, 1)}, {dim})};
}

// A dimension of an example that is to hold the whole batch: it is cut into `groups` equal parts,
// and each part is followed by the same part of the next example.
struct Host {
  std::int64_t dim;
  std::int64_t groups = 1;
};

// The shape of a mapped value, with the host dimension cut in two: groups, and what each holds.
Extents cut(Extents shape, Host host) {
  shape[host.dim + 1] /= host.groups;
  return with_size(shape, host.dim + 1, host.groups);
}

Value merge_batch(Value x, Host host) {
  const Extents shape = x.shape();
  Extents merged;
  for (std::size_t i = 1; i < shape.size(); ++i) merged.push_back(shape[i]);
  merged[host.dim] *= shape[0];
  return reshape(move_dim(reshape(x, cut(shape, host)), 0, host.dim + 1), merged);
}

// The inverse.
Value split_batch(Value x, Host host, Size size) {
  Extents example = x.shape();
  example[host.dim] /= size;
  Extents parts = example;
  parts[host.dim] /= host.groups;
  parts = with_size(with_size(parts, host.dim, size), host.dim, host.groups);
  return reshape(move_dim(reshape(x, parts), host.dim + 1, 0), with_size(example, 0, size));
}

// For an empty batch, which would leave an op with no channels or groups.
Values empty_results(const BatchedNode& call) {
  Values results;
  for (const ValueId id : call.node.outputs) {
    const Type& example = call.graph.type(id);
    results.push_back(constant(call.builder, 0, {example.dtype, with_size(example.shape, 0, 0)}));
  }
  return results;
}

// A shared operand is never repeated: the batch becomes more rows, or more columns.
Values matmul_rule(const BatchedNode& call) {
  const auto [a, a_mapped] = call.operands[0];
  const auto [b, b_mapped] = call.operands[1];
  if (a_mapped == b_mapped || call.size == 0) return along_front(call);
  const auto rank = static_cast<std::int64_t>((a_mapped ? b : a).type().rank());
  const Host host{a_mapped ? rank - 2 : rank - 1};
  const Value product =
      a_mapped ? matmul(merge_batch(a, host), b) : matmul(a, merge_batch(b, host));
  return {split_batch(product, host, call.size)};
}

struct ConvolutionHosts {
  std::array<Host, 2> operands;  // That of a shared operand is not used.
  Host result;
};

// With one operand mapped, the batch becomes more images, filters or channels. With both, it
// becomes more groups.
ConvolutionHosts hosts_for(const BatchedNode& call) {
  const Host first{0};
  const Host second{1};
  const auto groups = call.node.attribute<std::int64_t>("groups");
  const Host filters{0, groups};
  const Host channels{1, groups};
  const bool both = call.operands[0].mapped && call.operands[1].mapped;
  if (call.node.is(ConvolutionWeightGradient)) {
    if (both) return {{{second, second}}, first};
    return {{{channels, channels}}, call.operands[0].mapped ? filters : second};
  }
  if (both) return {{{second, first}}, second};
  return {{{first, call.node.is(Convolution) ? filters : second}},
          call.operands[0].mapped ? first : channels};
}

Values convolution_rule(const BatchedNode& call) {
  if (call.size == 0) return empty_results(call);
  const ConvolutionHosts hosts = hosts_for(call);
  Values operands;
  for (std::size_t i = 0; i < 2; ++i) {
    const auto [value, mapped] = call.operands[i];
    operands.push_back(mapped ? merge_batch(value, hosts.operands[i]) : value);
  }
  const Op& op = *call.node.op;
  Attributes attributes = call.node.attributes;
  if (call.operands[0].mapped && call.operands[1].mapped) {
    std::get<std::int64_t>(attributes[op.attribute_index("groups")]) *= call.size.pinned();
  }
  if (!call.node.is(Convolution)) {
    Extents shape = call.node.attribute<Extents>("shape");
    shape[hosts.result.dim] *= call.size;
    attributes[op.attribute_index("shape")] = shape;
  }
  return {split_batch(call.builder.apply(op, operands, attributes)[0], hosts.result, call.size)};
}

Values softmax_rule(const BatchedNode& call) {
  const Value x = operand(call, 0);
  const Dims dims =
      ops::softmax_dims(call.node.attribute<std::int64_t>("dim"), x.type().rank() - 1);
  // The softmax of a scalar is that of a row of one.
  const Value rows = dims.empty() ? unsqueeze(x, {1}) : x;
  Attributes attributes = call.node.attributes;
  attributes[call.node.op->attribute_index("dim")] = dims.empty() ? 1 : dims[0] + 1;
  return {reshape(ir::call(*call.node.op, {rows}, attributes), x.shape())};
}

Values flip_rule(const BatchedNode& call) {
  const Value x = operand(call, 0);
  if (x.type().rank() == 1) return {x};
  Dims dims = call.node.attribute<Dims>("dims");
  for (std::int64_t& dim : dims) dim += dim < 0 ? 0 : 1;
  return {ir::call(*call.node.op, {x}, {dims})};
}

// Each example has statistics of its own, so the batch becomes more channels.
Values normalize_batch_rule(const BatchedNode& call) {
  if (call.size == 0) return empty_results(call);
  const Value weight = operand(call, 1);
  const auto [eps, eps_mapped] = call.operands[3];
  const Value channel_eps =
      eps_mapped ? merge_batch(broadcast_to(unsqueeze(eps, {1}), weight.shape()), {0}) : eps;
  const Values operands{merge_batch(operand(call, 0), {1}), merge_batch(weight, {0}),
                        merge_batch(operand(call, 2), {0}), channel_eps};
  Values results = call.builder.apply(*call.node.op, operands);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = split_batch(results[i], {i == 0 ? 1 : 0}, call.size);
  }
  return results;
}

bool is_attention(const ir::Node& node) {
  return node.op->op_type_name == "attend" || node.op->op_type_name == "attend_backward";
}

// The batch joins attention's own. A mask that all of both share is not repeated.
Values attend_rule(const BatchedNode& call) {
  if (call.size == 0) return empty_results(call);
  const Size batch = call.graph.type(call.node.inputs[ops::kQuery]).shape[0];
  Values operands;
  for (std::size_t i = 0; i < call.operands.size(); ++i) {
    const auto [value, mapped] = call.operands[i];
    Extents shape = call.graph.type(call.node.inputs[i]).shape;
    const bool is_mask = i == ops::kMask && call.node.attribute<bool>("masked");
    if (shape.empty() || (is_mask && !mapped && shape[0].is(1))) {
      operands.push_back(value);
      continue;
    }
    shape[0] = batch;
    operands.push_back(
        merge_batch(broadcast_to(operand(call, i), with_size(shape, 0, call.size)), {0}));
  }
  Values results = call.builder.apply(*call.node.op, operands, call.node.attributes);
  for (Value& result : results) result = split_batch(result, {0}, call.size);
  return results;
}

// Examples that share the weights are more rows of one product.
Values quantized_matmul_rule(const BatchedNode& call) {
  if (call.size == 0) return empty_results(call);
  const Batched& codes = call.operands[1];
  const Batched& scales = call.operands[2];
  if (codes.mapped || scales.mapped) {
    return {ops::times_dequantized(operand(call, 0), operand(call, 1), operand(call, 2),
                                   call.node.attributes)};
  }
  const Value product =
      ir::call(*call.node.op, {merge_batch(operand(call, 0), {0}), codes.value, scales.value},
               call.node.attributes);
  return {split_batch(product, {0}, call.size)};
}

// Every carry is mapped, whether or not it starts so.
Values loop_batching_rule(const BatchedNode& call) {
  const Graph& body = *call.node.body();
  const LoopForm form = form_of(call.node);
  Batching batching{.draws_apart = call.draws_apart};
  batching.output_dims.assign(body.outputs().size(), 0);
  Values operands;
  for (std::size_t i = 0; i < call.operands.size(); ++i) {
    const auto [value, mapped] = call.operands[i];
    operands.push_back(form.is_carry(i)                ? operand(call, i)
                       : form.is_sequence(i) && mapped ? move_dim(value, 0, 1)
                                                       : value);
    batching.input_dims.push_back(form.is_carry(i) || mapped ? std::optional(0) : std::nullopt);
  }
  Values results =
      apply_loop(call.builder, form, operands, batched_graph(body, batching, call.size));
  for (Value& stack : std::span(results).subspan(form.carries)) stack = move_dim(stack, 1, 0);
  return results;
}

// Nothing is known of a user's kernel, so it runs once for each example.
Values example_by_example(const BatchedNode& call) {
  LoopBuilder loop(call.builder, call.size);
  Values operands;
  for (const auto& [value, mapped] : call.operands) {
    operands.push_back(mapped ? loop.each_of(value) : loop.constant(value));
  }
  for (const Value result : loop.body().apply(*call.node.op, operands, call.node.attributes)) {
    loop.stack(result);
  }
  return std::move(loop).finish().stacks;
}

// For an op whose operands and results all start with a batch dimension of its own.
Values joined_batch_rule(const BatchedNode& call) {
  if (call.size == 0) return empty_results(call);
  Values operands;
  for (std::size_t i = 0; i < call.operands.size(); ++i) {
    operands.push_back(merge_batch(operand(call, i), {0}));
  }
  Values results = call.builder.apply(*call.node.op, operands, call.node.attributes);
  for (Value& result : results) result = split_batch(result, {0}, call.size);
  return results;
}

Values composite_batching_rule(const BatchedNode& call) {
  const std::string_view name = call.node.op->op_type_name;
  if (is_attention(call.node)) return attend_rule(call);
  if (name == "softmax" || name == "log_softmax" || name == "safe_softmax") {
    return softmax_rule(call);
  }
  if (name == "flip") return flip_rule(call);
  if (name == "quantized_matmul") return quantized_matmul_rule(call);
  if (name == "normalize_batch") return normalize_batch_rule(call);
  if (name == "stop_gradient" || name == "relu" || name == "sigmoid" || name == "window_max" ||
      name == "unpool" || name == "binary_surprise" || name == "sum_over_broadcast" ||
      name == "check_with_sizes") {
    return along_front(call);
  }
  if (function_rule(*call.node.op) != nullptr) return along_front(call);
  if (linalg_rule(*call.node.op) != nullptr) return joined_batch_rule(call);
  fail_internal(format_text("{} has a derivative rule, but no batching rule", name));
}

}  // namespace

bool needs_definition_to_batch(const ir::Node& node) {
  // The rules of these only save time.
  const std::string_view name = node.op->op_type_name;
  if (name == "roll" || name == "extend") return true;
  return is_attention(node) && node.attribute<bool>("dropout");
}

Values apply_batching_rule(const BatchedNode& call) {
  if (!call.node.op->primitive) return composite_batching_rule(call);
  const Primitive primitive = *call.node.op->primitive;
  if (is_elementwise(primitive)) return along_front(call);
  if (is_convolution(primitive)) return convolution_rule(call);
  switch (primitive) {
    case RandomBits: return along_front(call, 2);
    case Slice:
    case UpdateSlice: return slice_rule(call);
    case Matmul: return matmul_rule(call);
    case Loop: return loop_batching_rule(call);
    case Custom: return example_by_example(call);
    case Broadcast:
    case Reshape:
    case Permute:
    case Unfold:
    case WithLayout:
    case ReduceSum:
    case ReduceMax:
    case ReduceMin:
    case ReduceProduct:
    case Moments:
    case Fold:
    case Gather:
    case Scatter:
    case ScatterAdd:
    case ScatterMax:
    case ScatterProduct:
    case ScatterDistinct:
    case CumulativeSum:
    case CumulativeProduct:
    case Check: return along_front(call);
    default: fail_internal(format_text("{} has no batching rule", call.node.op->op_type_name));
  }
}

Value for_each_example(const Batched& x, Size size) {
  return x.mapped ? x.value : broadcast_to(x.value, with_size(x.value.shape(), 0, size));
}

Value move_dim(Value x, std::int64_t from, std::int64_t to) {
  Dims order = other_dims({from}, x.type().rank());
  order.push_back(from);
  std::rotate(order.begin() + to, order.end() - 1, order.end());
  return permute(x, order);
}

Extents with_size(Extents shape, std::int64_t dim, Size size) {
  shape.push_back(size);
  std::rotate(shape.begin() + dim, shape.end() - 1, shape.end());
  return shape;
}

}  // namespace weft::autograd
