#include "tracer/ops/softmax.h"

#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {
namespace {

void add_softmax(Table& table, const char* name, Value (*normalize)(Value shifted, const Dims&)) {
  table.add(name, {"input"}, {attribute<std::int64_t>("dim")}, [normalize](const Call& call) {
    const Value x = call.real("input");
    const std::size_t rank = x.type().rank();
    const Dims dims = softmax_dims(call.wrap_dim(call.get<std::int64_t>("dim"), rank), rank);
    return convert(normalize(shift_logits(widen(x), dims), dims), x.dtype());
  });
}

Value softmax(Value shifted, const Dims& dims) {
  const Value weights = exp(shifted);
  return weights / unsqueeze(sum(weights, dims), dims);
}

Value log_softmax(Value shifted, const Dims& dims) {
  return shifted - unsqueeze(log(sum(exp(shifted), dims)), dims);
}

}  // namespace

Value shift_logits(Value logits, const Dims& dims) {
  if (count_over(logits.shape(), dims) == 0) return logits;
  return logits - unsqueeze(stop_gradient(amax(logits, dims)), dims);
}

Dims softmax_dims(std::int64_t dim, std::size_t rank) {
  if (rank == 0) return {};
  return {dim < 0 ? dim + static_cast<std::int64_t>(rank) : dim};
}

void list_softmax(Table& table) {
  add_softmax(table, "softmax", softmax);
  add_softmax(table, "log_softmax", log_softmax);
}

}  // namespace weft::ir::ops
