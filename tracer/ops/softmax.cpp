#include "tracer/ops/softmax.h"

#include <limits>

#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {
namespace {

Dims summed_dims(const Call& call) {
  const std::size_t rank = call["input"].type().rank();
  return softmax_dims(call.wrap_dim(call.get<std::int64_t>("dim"), rank), rank);
}

void add_softmax(Table& table, const char* name, Value (*normalize)(Value shifted, const Dims&)) {
  table.add(name, {"input"}, {attribute<std::int64_t>("dim")}, [normalize](const Call& call) {
    const Value x = call.real("input");
    const Dims dims = summed_dims(call);
    return convert(normalize(shift_logits(widen(x), dims), dims), x.dtype());
  });
}

Value softmax(Value shifted, const Dims& dims) {
  const Value weights = exp(shifted);
  return weights * unsqueeze(1 / sum(weights, dims), dims);
}

Value log_softmax(Value shifted, const Dims& dims) {
  return shifted - unsqueeze(log(sum(exp(shifted), dims)), dims);
}

// Attention's softmax: a row that is all -inf gives zeros, not NaN.
Value safe_softmax(const Call& call) {
  const Value x = widen(call.real("input"));
  const Dims dims = summed_dims(call);
  const DType dtype = call["input"].dtype();
  if (x.shape().numel() == 0) return convert(x, dtype);
  const Value peak = stop_gradient(amax(x, dims));
  const Value is_masked = eq(peak, -std::numeric_limits<double>::infinity());
  const Value weights = exp(x - unsqueeze(where(is_masked, 0, peak), dims));
  const Value share = 1 / where(is_masked, 1, sum(weights, dims));
  return convert(weights * unsqueeze(share, dims), dtype);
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
  table.add("safe_softmax", {"input"}, {attribute<std::int64_t>("dim")}, safe_softmax);
}

}  // namespace weft::ir::ops
