#include "jit/passes/call_site.h"

#include <algorithm>
#include <utility>

#include "runtime/base/check.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::compiler {
namespace {

using ir::Extents;
using ir::Primitive;
using ir::Size;
using Order = kernels::Storage::Order;

bool has_matrices(const View& view) {
  const auto runs_along = [&](std::size_t inner, std::size_t outer) {
    return (view.shape[inner].is(1) || view.strides[inner].is(1)) &&
           (view.shape[outer].is(1) || surely_at_most(view.shape[inner], view.strides[outer]));
  };
  const std::size_t last = view.shape.size() - 1;
  return runs_along(last, last - 1) || runs_along(last - 1, last);
}

bool has_flat_batch(const View& view) {
  std::optional<Size> expected;
  for (std::size_t dim = view.shape.size() - 2; dim-- > 0;) {
    if (view.shape[dim].is(1)) continue;
    if (expected && !same(view.strides[dim], *expected)) return false;
    expected = view.strides[dim] * view.shape[dim];
  }
  return true;
}

Size flops_of(const ir::Graph& graph, const ir::Node& node) {
  if (!is_product(node)) return 0;
  const Extents& a = graph.type(node.inputs[0]).shape;
  const Extents& b = graph.type(node.inputs[1]).shape;
  const Extents& result = graph.type(node.outputs[0]).shape;
  if (node.is(Primitive::Matmul)) return 2 * result.numel() * a.back();
  const Extents& y = node.is(Primitive::Convolution) ? result : a;
  const Extents& w = node.is(Primitive::ConvolutionWeightGradient) ? result : b;
  return 2 * y.numel() * (w.numel() / w[0]);
}

}  // namespace

View dense_view(const ir::Type& type, const Layout& layout) {
  return {type.dtype, type.shape, strides_of(type.shape, layout.order)};
}

bool is_whole(const View& view, ir::Size elements) {
  std::vector<std::size_t> left;
  for (std::size_t dim = 0; dim < view.shape.size(); ++dim) {
    if (!view.shape[dim].is(1)) left.push_back(dim);
  }
  ir::Size covered = 1;
  while (!left.empty()) {
    const auto next = std::ranges::find_if(
        left, [&](std::size_t dim) { return same(view.strides[dim], covered); });
    if (next == left.end()) return false;
    covered *= view.shape[*next];
    left.erase(next);
  }
  return view.offset.is(0) && view.shifts.empty() && same(covered, elements);
}

bool is_dense(const kernels::Storage& storage) { return storage.order <= Order::ColumnMajor; }

bool takes(const kernels::Storage& storage, const View& view) {
  if (storage.order == Order::Matrices &&
      (!has_matrices(view) || (storage.flat_batch && !has_flat_batch(view)))) {
    return false;
  }
  if (storage.order == Order::Rows && !view.shape.empty() && !view.shape.back().is(1) &&
      !view.strides.back().is(1)) {
    return false;
  }
  const auto is_aligned = [&](Size elements) {
    return is_multiple(elements * element_size(view.dtype), storage.alignment);
  };
  return is_aligned(view.offset) && std::ranges::all_of(view.shifts, [&](const View::Shift& shift) {
           return storage.moving_start && is_aligned(shift.stride);
         });
}

Layout plain_layout(const kernels::Storage& storage, std::size_t rank, const Layout& wanted) {
  if (storage.order == Order::ChannelsLast) return Layout::channels_last(rank);
  Layout layout = Layout::row_major(rank);
  if (storage.order == Order::ColumnMajor && rank > 2)
    std::swap(layout.order[rank - 2], layout.order[rank - 1]);
  if (storage.order == Order::Rows && rank > 0 && wanted.order.back() == layout.order.back()) {
    return wanted;
  }
  if (storage.order == Order::Matrices && rank >= 2 &&
      wanted.order.back() == layout.order[rank - 2]) {
    std::swap(layout.order[rank - 2], layout.order[rank - 1]);
  }
  return layout;
}

kernels::Problem CallSite::problem(const std::function<std::int64_t(Size)>& integer) const {
  kernels::Problem made{.op = kind->op, .allow_tf32 = allow_tf32, .tail = tail};
  if (constant) made.constant_operand = constant->position;
  const auto one = [&](Size size) {
    const ir::Symbols* symbols = size.symbols();
    made.sizes_vary |= symbols != nullptr && symbols->heuristics() == ir::Heuristics::Estimated;
    return integer(size);
  };
  const auto all = [&](const Extents& sizes) {
    std::vector<std::int64_t> integers;
    for (const Size size : sizes) integers.push_back(one(size));
    return integers;
  };
  const auto strided = [&](const View& view) {
    return kernels::Strided{view.dtype, all(view.shape), all(view.strides)};
  };
  for (const View& view : operands) made.operands.push_back(strided(view));
  for (const View& view : results) made.results.push_back(strided(view));
  const auto converted = [&]<typename T>(const T& value) -> kernels::Attribute {
    if constexpr (std::is_same_v<T, Size> || std::is_same_v<T, std::int64_t>) {
      return one(value);
    } else if constexpr (std::is_convertible_v<T, Extents>) {
      return Dims(all(value));
    } else if constexpr (std::is_same_v<T, Number>) {
      const auto* whole = std::get_if<std::int64_t>(&value);
      return whole != nullptr ? kernels::Attribute(one(*whole)) : as_real(value);
    } else if constexpr (std::is_same_v<T, ir::Body>) {
      fail_internal("a call has no body");
    } else {
      return value;
    }
  };
  for (const ir::Attribute& attribute : attributes) {
    made.attributes.push_back(std::visit(converted, attribute));
  }
  return made;
}

void CallSite::add_tail(kernels::Tail parts, ir::Size channels) {
  tail = parts;
  operands.push_back(dense_view({results[0].dtype, {channels}}, Layout::row_major(1)));
  if (parts.residual) operands.push_back(results[0]);
}

kernels::Problem CallSite::sample_problem() const { return problem(&Size::sample); }

const kernels::CallKind* Claims::kind_of(const ir::Node& node) const {
  const bool is_call = is_product(node) || node.op->claimable || node.is(Primitive::Custom);
  return is_call ? planner_.kind(node.op->op_type_name) : nullptr;
}

CallSite Claims::site_of(const ir::Graph& graph, const ir::Node& node,
                         std::optional<DType> dtype) const {
  CallSite site{.kind = kind_of(node), .attributes = node.attributes};
  const auto view = [&](const kernels::Storage& storage, ir::ValueId value) {
    const ir::Type& type = graph.type(value);
    return dense_view({dtype.value_or(type.dtype), type.shape},
                      plain_layout(storage, type.rank(), Layout::row_major(type.rank())));
  };
  for (const ir::ValueId input : node.inputs)
    site.operands.push_back(view(site.kind->operands, input));
  for (const ir::ValueId output : node.outputs)
    site.results.push_back(view(site.kind->results, output));
  const Tf32Policy tf32 = signature_.tf32;
  site.allow_tf32 = has_tf32_ && site.results[0].dtype == DType::Float32 &&
                    (ir::is_convolution(node.primitive()) ? tf32.convolution : tf32.matmul);
  site.flops = flops_of(graph, node);
  site.key = hash_of(site.sample_problem());
  return site;
}

bool Claims::takes(const ir::Graph& graph, const ir::Node& node, std::optional<DType> dtype) const {
  const kernels::CallKind* kind = kind_of(node);
  if (kind == nullptr) return false;
  const CallSite site = site_of(graph, node, dtype);
  if (refused_.contains(site.key)) return false;
  // Planning can take milliseconds, so a problem that nothing will change is planned only once.
  const bool is_final = is_dense(kind->operands) && is_dense(kind->results) && !kind->weights &&
                        !kind->widens_operands;
  return is_final ? plan(site) != nullptr : takes(site);
}

bool Claims::takes(const CallSite& site) const {
  return planner_.plan(site.sample_problem(), /*tune=*/false) != nullptr;
}

kernels::CallRef Claims::plan(const CallSite& site) const {
  return planner_.plan(site.sample_problem(), /*tune=*/signature_.repeated);
}

void Claims::refuse(const CallSite& site) {
  // A pass that ignored a refusal would make planning start again without end.
  const bool is_new = refused_.insert(site.key).second;
  WEFT_ASSERT(is_new);
}

}  // namespace weft::compiler
