#include "frontend/dist/exchange.h"

#include <utility>

#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/tensor_impl.h"
#include "tracer/ir/collectives.h"
#include "tracer/ir/expand.h"
#include "tracer/ops/common/slices.h"

#if WEFT_WITH_CUDA
#include "runtime/cuda/collectives.h"
#endif

namespace weft::dist {
namespace {

using ir::Value;

// Narrow types are reduced in wide ones, and so round once however many ranks there are.
DType travelling_dtype(const Collective& collective) {
  if (collective.kind != Collective::Kind::AllReduce || element_size(collective.dtype) >= 4) {
    return collective.dtype;
  }
  return is_floating_point(collective.dtype) ? DType::Float32 : DType::Int32;
}

ir::Graph packing_graph(const Collective& collective, std::span<const Parcel> parcels) {
  ir::Builder builder;
  std::vector<Value> pieces;
  for (const Parcel& parcel : parcels) {
    pieces.push_back(builder.input({collective.dtype, parcel.shape}));
  }
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const Value wide = convert(pieces[i], travelling_dtype(collective));
    pieces[i] = ir::ops::flatten(permute(wide, parcels[i].layout.order));
  }
  const Value result = ir::apply_collective(collective, ir::ops::concatenate(pieces, 0));
  return std::move(builder).finish({&result, 1});
}

ir::Graph unpacking_graph(const Collective& collective, std::span<const Parcel> parcels,
                          const ir::Type& packed_type) {
  ir::Builder builder;
  const Value packed = builder.input(packed_type);
  std::vector<Value> results;
  std::int64_t start = 0;
  for (const auto& [shape, layout] : parcels) {
    const Value piece = ir::ops::slice(packed, 0, start, shape.numel());
    const Value stored = reshape(piece, ir::ops::sizes_of(shape, layout.order));
    results.push_back(
        convert(permute(stored, ir::inverse_permutation(layout.order)), collective.dtype));
    start += shape.numel();
  }
  return std::move(builder).finish(results);
}

Parcel gathered(const Parcel& parcel, int ranks) {
  Parcel all{ir::ops::joined(Shape{ranks}, parcel.shape), Layout::row_major(1)};
  for (const std::int64_t dim : parcel.layout.order) all.layout.order.push_back(dim + 1);
  return all;
}

trace::Trace& trace_for_collective(std::string_view name) {
  trace::Trace& trace = detail::current_trace();
  if (trace.capturing()) fail("{}: a transformed function cannot talk to other ranks", name);
  return trace;
}

}  // namespace

Exchange::Exchange(std::string_view name, const Collective& collective,
                   std::span<const Parcel> parcels) {
  ir::Graph packing = packing_graph(collective, parcels);
  const ir::Type packed = packing.type(packing.outputs()[0]);
  std::vector<Parcel> results(parcels.begin(), parcels.end());
  if (collective.kind == Collective::Kind::AllGather) {
    results = {gathered(parcels[0], collective.ranks)};
  }
  start_ = ir::graph_op(name, std::move(packing));
  finish_ = ir::graph_op(name, unpacking_graph(collective, results, packed));
}

Tensor Exchange::start(std::span<const Tensor> tensors) const {
  trace::Trace& trace = trace_for_collective(base_name(*start_));
  const Device device = tensors[0].device();
  trace.run_collectives({"a collective on another device"}, device);
#if WEFT_WITH_CUDA
  // Now, and not when the trace runs, so that it has the same place in every rank's order.
  if (device.is_cuda()) cuda::connect_ranks(device);
#endif
  const NoGradGuard no_grad;
  const std::vector<dispatch::Operand> operands(tensors.begin(), tensors.end());
  Tensor packed;
  trace.batch([&] {
    packed = dispatch::apply(*start_, operands);
    trace.note_collective(device);
  });
  return packed;
}

std::vector<Tensor> Exchange::finish(const Tensor& packed) const {
  const dispatch::Operand operand(packed);
  return dispatch::apply_all(*finish_, {&operand, 1});
}

void prepare_host_collective(const char* name) {
  trace_for_collective(name).run_collectives({name});
}

}  // namespace weft::dist
