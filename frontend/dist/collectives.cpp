#include <weft/dist.h>
#include <weft/manipulation.h>
#include <weft/ops.h>

#include <limits>

#include "frontend/dist/exchange.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/tensor_impl.h"
#include "runtime/dist/settings.h"
#include "runtime/dist/world.h"
#include "tracer/ops/common/slices.h"

namespace weft::dist {
namespace {

using Kind = Collective::Kind;

Reduction reduction_of(ReduceOp op) {
  switch (op) {
    case ReduceOp::Sum: return Reduction::Sum;
    case ReduceOp::Avg: return Reduction::Mean;
    case ReduceOp::Product: return Reduction::Product;
    case ReduceOp::Min: return Reduction::Min;
    case ReduceOp::Max: return Reduction::Max;
  }
  fail("all_reduce: {} is not a ReduceOp", static_cast<int>(op));
}

Tensor exchange(const char* name, Collective collective, const Tensor& tensor) {
  collective.dtype = detail::impl_of(tensor, name).dtype();
  collective.ranks = world_size();
  Tensor result;
  dispatch::as_one_program([&] {
    if (collective.ranks > 1 && tensor.numel() > 0) {
      const Parcel parcel{tensor.shape(), Layout::row_major(tensor.shape().size())};
      const Exchange ops(name, collective, {&parcel, 1});
      result = ops.finish(ops.start({&tensor, 1})).front();
    } else if (collective.kind == Kind::AllGather) {
      result =
          tensor.detach().expand(ir::ops::joined(Shape{collective.ranks}, tensor.shape())).clone();
    } else {
      result = tensor.detach().clone();
    }
  });
  return result;
}

}  // namespace

int rank() { return place().rank; }
int world_size() { return place().size; }
int local_rank() { return place().local_rank; }

Device device() {
  const int turn = local_rank();
  const Device best = best_device();
  if (best.is_cpu() || best.index() >= cuda_device_count()) return best;
  return Device::cuda((best.index() + turn) % cuda_device_count());
}

double timeout() { return timeout_seconds(); }
void set_timeout(double seconds) { set_timeout_seconds(seconds); }

Tensor all_reduce(const Tensor& tensor, ReduceOp op) {
  const DType dtype = detail::impl_of(tensor, "all_reduce").dtype();
  if (op == ReduceOp::Avg && !is_floating_point(dtype)) {
    fail("all_reduce: Avg needs a floating-point tensor, but this is {}", dtype);
  }
  const Collective collective{.kind = Kind::AllReduce, .reduction = reduction_of(op)};
  if ((op != ReduceOp::Min && op != ReduceOp::Max) || !is_floating_point(dtype)) {
    return exchange("all_reduce", collective, tensor);
  }
  // The minimum and maximum of MPI and NCCL may drop a NaN, so a flag travels beside each element.
  Tensor result;
  dispatch::as_one_program([&] {
    const Tensor values = tensor.detach();
    const Tensor flags = isnan(values).to(dtype) * (op == ReduceOp::Max ? 1 : -1);
    const Tensor both = exchange("all_reduce", collective, stack({values, flags}));
    result = both[0].masked_fill(both[1] != 0, std::numeric_limits<double>::quiet_NaN());
  });
  return result;
}

Tensor broadcast(const Tensor& tensor, int src) {
  if (src < 0 || src >= world_size()) {
    fail("broadcast: src is {}, but the ranks are 0 to {}", src, world_size() - 1);
  }
  return exchange("broadcast", {.kind = Kind::Broadcast, .root = src}, tensor);
}

Tensor all_gather(const Tensor& tensor) {
  return exchange("all_gather", {.kind = Kind::AllGather}, tensor);
}

void barrier() {
  prepare_host_collective("barrier");
  roll_call("barrier");
}

}  // namespace weft::dist
