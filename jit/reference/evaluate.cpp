#include "jit/reference/evaluate.h"

#include "runtime/base/check.h"
#include "runtime/dist/world.h"
#include "tracer/ir/collectives.h"

namespace weft::reference {
namespace {

using enum ir::Primitive;

// On the host, whatever the device.
Array collective(const Call& call) {
  const Layout layout = Layout::row_major(1);
  const Buffer result(Device::cpu(), call.result.bytes());
  dist::run_on_host(ir::collective_of(call.node, call.input(0).type),
                    store(call.input(0), layout)->data(), result.data());
  return load(call.result, result, layout);
}

Array evaluate_one(const Call& call) {
  if (is_elementwise(call.primitive())) return elementwise(call);
  if (is_convolution(call.primitive())) return convolution(call);
  if (is_collective(call.primitive())) return collective(call);
  switch (call.primitive()) {
    case Constant: return filled(call.result, call.node.attribute<Number>("value"));
    case Iota: return iota(call);
    case RandomBits: return random_bits(call);
    case Broadcast: return broadcast(call);
    case Reshape:
    case WithLayout: return {call.result, call.input(0).elements};
    case Permute: return permuted(call.input(0), call.node.attribute<Dims>("dims"));
    case Slice: return slice(call);
    case UpdateSlice: return update_slice(call);
    case Unfold: return unfold(call);
    case ReduceSum:
    case ReduceMax:
    case ReduceMin:
    case ReduceProduct: return reduce(call);
    case Fold: return fold(call);
    case Gather: return gather(call);
    case Scatter:
    case ScatterDistinct:
    case ScatterMax:
    case ScatterProduct:
    case ScatterAdd: return scatter(call);
    case CumulativeSum:
    case CumulativeProduct: return scan(call);
    case Matmul: return matmul(call);
    default: fail_internal(format_text("cannot interpret {}", call.node.op->op_type_name));
  }
}

}  // namespace

std::vector<Array> evaluate(const Call& call) {
  if (call.node.is(Moments)) return moments(call);
  std::vector<Array> results;
  results.push_back(evaluate_one(call));
  return results;
}

}  // namespace weft::reference
