#include "jit/passes/channel_scales.h"

#include <map>

#include "jit/passes/rewrite.h"
#include "jit/passes/tails.h"
#include "tracer/ops/common/math.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Value;
using ir::ValueId;

struct ScaledConvolution {
  const ir::Node* convolution;
  ValueId scale;
  ValueId shift;
};

// Scaling the weights must cost less than the kernel that it saves. They could leave float16's
// range.
bool is_worth_folding(const ir::Graph& graph, const ir::Node& convolution, const Target& target,
                      const Claims& claims) {
  const ir::Type& result = graph.type(convolution.outputs[0]);
  const kernels::CallKind* kind = claims.kind_of(convolution);
  if (kind == nullptr || !kind->tail.bias || result.dtype == DType::Float16 ||
      likely_less(result.bytes() + target.launch_bytes,
                  graph.type(convolution.inputs[1]).bytes())) {
    return false;
  }
  CallSite site = claims.site_of(graph, convolution);
  site.add_tail({.bias = true}, result.shape[1]);
  return claims.takes(site);
}

// By the value that the shift gives.
std::map<ValueId, ScaledConvolution> find_scaled(const ir::Graph& graph, const Target& target,
                                                 const Claims& claims) {
  const TailFinder finder(graph);
  std::map<ValueId, ScaledConvolution> found;
  for (const ir::Node& node : graph.nodes()) {
    if (!node.is(Primitive::Convolution)) continue;
    ValueId value = node.outputs[0];
    const ir::Node* widening = finder.sole_user(value, Primitive::Convert);
    if (widening != nullptr && widens_half(graph, *widening)) value = widening->outputs[0];
    const ir::Node* scaling = finder.sole_user(value, Primitive::Mul);
    const ir::Node* shifting =
        scaling == nullptr ? nullptr : finder.sole_user(scaling->outputs[0], Primitive::Add);
    if (shifting == nullptr) continue;
    const auto scale = finder.vector_beside(*scaling, value, 1);
    const auto shift = finder.vector_beside(*shifting, scaling->outputs[0], 1);
    // A result in a half type takes a bias in that type, so it must end as one.
    const ir::Node* rounding = finder.sole_user(shifting->outputs[0], Primitive::Convert);
    const ValueId end =
        (widening != nullptr && rounding != nullptr ? rounding : shifting)->outputs[0];
    if (scale && shift && graph.type(end).dtype == graph.type(node.outputs[0]).dtype &&
        is_worth_folding(graph, node, target, claims)) {
      found[shifting->outputs[0]] = {&node, *scale, *shift};
    }
  }
  return found;
}

}  // namespace

ir::Graph fold_channel_scales(ir::Graph graph, const Target& target, const Claims& claims) {
  const std::map<ValueId, ScaledConvolution> scaled = find_scaled(graph, target, claims);
  if (scaled.empty()) return graph;
  std::vector<Value> renamed(graph.value_count());
  return rewrite(
      graph, [&](ir::Builder& builder, const ir::Node& node, std::span<const Value> inputs) {
        for (std::size_t i = 0; i < inputs.size(); ++i) renamed[node.inputs[i]] = inputs[i];
        const auto found = scaled.find(node.outputs[0]);
        if (found == scaled.end()) return copy_node(builder, node, inputs);

        const auto& [convolution, scale, shift] = found->second;
        const Value weights = renamed[convolution->inputs[1]];
        const DType dtype = weights.dtype();
        const std::size_t rank = weights.type().rank();
        const Value folded = convert(widen(weights) * along(widen(renamed[scale]), 0, rank), dtype);
        const DType wide = inputs[0].dtype();
        const Value bias = convert(convert(renamed[shift], dtype), wide);
        builder.set_origin(convolution->origin);
        const Value product = copy_node(builder, *convolution,
                                        std::vector{renamed[convolution->inputs[0]], folded})[0];
        builder.set_origin(node.origin);
        return std::vector{convert(product, wide) + along(bias, 1, rank)};
      });
}

}  // namespace weft::compiler
