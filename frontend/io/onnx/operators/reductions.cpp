// Reductions, running totals and softmax.
#include <weft/activations.h>
#include <weft/manipulation.h>
#include <weft/ops.h>

#include "frontend/io/onnx/operators/operators.h"

namespace weft::io::onnx {
namespace {

using Reducer = Tensor (*)(const Tensor& x, const Dims& dims);

// The reducer keeps the dimensions. With no axes and "noop_with_empty_axes" it still squares,
// takes logarithms and so on, so it reduces a new dimension.
template <Reducer reducer>
Results reduce(const Call& call) {
  const Tensor x = call[0];
  Ints axes = checked_axes(call.ints_of("axes", 1), x.dim());
  if (axes.empty() && !call.flag("noop_with_empty_axes")) axes = counting(0, x.dim());
  if (axes.empty()) return reducer(x.unsqueeze(0), 0).squeeze(0).to(x.dtype());
  Tensor y = reducer(x, axes);
  if (!x.is_floating_point()) y = y.to(x.dtype());
  return call.flag("keepdims", true) ? y : y.squeeze(Dims(axes));
}

Tensor total(const Tensor& x, const Dims& dims) { return sum(x, dims, {.keepdim = true}); }
Tensor real_valued(const Tensor& x) { return x.is_floating_point() ? x : x.to(DType::Float64); }

// Of nothing, it is the far end of the type's range.
template <bool is_max>
Tensor extreme(const Tensor& x, const Dims& dims) {
  if (x.numel() != 0) return is_max ? amax(x, dims, {true}) : amin(x, dims, {true});
  return x.new_full(total(x, dims).shape(), is_max ? least_of(x.dtype()) : greatest_of(x.dtype()));
}

Tensor product_along(const Tensor& x, const Dims& dims) { return prod(x, dims, {.keepdim = true}); }
Tensor average(const Tensor& x, const Dims& dims) { return mean(real_valued(x), dims, {true}); }
Tensor l1_norm(const Tensor& x, const Dims& dims) { return total(abs(x), dims); }
Tensor sum_of_squares(const Tensor& x, const Dims& dims) { return total(square(x), dims); }
Tensor l2_norm(const Tensor& x, const Dims& dims) {
  return norm(real_valued(x), dims, {.keepdim = true});
}
Tensor log_of_sum(const Tensor& x, const Dims& dims) { return log(total(x, dims)); }
Tensor log_sum_exp(const Tensor& x, const Dims& dims) {
  return x.numel() == 0 ? log_of_sum(x, dims) : logsumexp(real_valued(x), dims, {true});
}

template <Tensor (*find)(const Tensor&, const Dims&, const KeepDimOptions&)>
Results position_of(const Call& call) {
  const Tensor x = call[0];
  const std::int64_t axis = call.axis(0, x.dim());
  const KeepDimOptions options{call.flag("keepdims", true)};
  if (!call.flag("select_last_index")) return find(x, axis, options);
  return x.size(axis) - 1 - find(flip(x, axis), axis, options);
}

template <Tensor (*accumulate)(const Tensor&, std::int64_t, const ScanOptions&), int identity>
Results running(const Call& call) {
  Tensor x = call[0];
  const std::int64_t axis = checked_axis(call.integer(1), x.dim());
  if (call.flag("reverse")) x = flip(x, axis);
  if (call.flag("exclusive") && x.numel() != 0) {
    x = cat({full_like(x.narrow(axis, 0, 1), identity), x.slice(axis, 0, -1)}, axis);
  }
  x = accumulate(x, axis, {.dtype = x.dtype()});
  return call.flag("reverse") ? flip(x, axis) : x;
}

// Each round doubles the length of the prefix that a position has taken in.
Results running_log_sum_exp(const Call& call) {
  const DType dtype = call.value(0).dtype();
  Tensor x = call[0].to(compute_type(dtype));
  const std::int64_t axis = call.axis(0, x.dim());
  for (std::int64_t reach = 1; reach < x.size(axis); reach *= 2) {
    x = cat({x.slice(axis, 0, reach), logaddexp(x.slice(axis, reach), x.slice(axis, 0, -reach))},
            axis);
  }
  return x.to(dtype);
}

Tensor along_softmax_axis(const Call& call, const Tensor& x,
                          Tensor (*function)(const Tensor&, std::int64_t)) {
  const bool flattens = call.opset() < 13;
  const std::int64_t axis = call.axis(flattens ? 1 : -1, x.dim());
  if (!flattens || axis == x.dim() - 1) return function(x, axis);
  return function(x.flatten(axis), axis).reshape(x.shape());
}

// The standard wants a log-probability near 0 to keep its relative precision. So the sum leaves
// out the 1 of the largest element, which log1p() puts back.
Tensor precise_log_softmax(const Tensor& input, std::int64_t axis) {
  if (input.numel() == 0) return input;
  const Tensor x = input.to(compute_type(input.dtype()));
  const Tensor shifted = x - amax(x.detach(), axis, {true});
  const Tensor is_peak = shifted == 0;
  const Tensor rest = total(where(is_peak, expm1(shifted), exp(shifted)), axis);
  return (shifted - log1p(rest + (total(is_peak, axis) - 1))).to(input.dtype());
}

Tensor hardmax(const Tensor& x, std::int64_t axis) {
  const Tensor first = argmax(x, axis, {.keepdim = true});
  return scatter(zeros_like(x), axis, first, ones_like(first, {.dtype = x.dtype()}));
}

}  // namespace

Tensor softmax_along_axis(const Call& call, const Tensor& input) {
  return along_softmax_axis(call, input, softmax);
}

Operators reduction_operators() {
  return {
      {"ReduceSum", reduce<total>, {1}},
      {"ReduceProd", reduce<product_along>, {1}},
      {"ReduceMean", reduce<average>, {1}},
      {"ReduceMax", reduce<extreme<true>>, {1}},
      {"ReduceMin", reduce<extreme<false>>, {1}},
      {"ReduceL1", reduce<l1_norm>, {1}},
      {"ReduceL2", reduce<l2_norm>, {1}},
      {"ReduceSumSquare", reduce<sum_of_squares>, {1}},
      {"ReduceLogSum", reduce<log_of_sum>, {1}},
      {"ReduceLogSumExp", reduce<log_sum_exp>, {1}},
      {"ArgMax", position_of<argmax>},
      {"ArgMin", position_of<argmin>},
      {"CumSum", running<cumsum, 0>, {1}},
      {"CumProd", running<cumprod, 1>, {1}},
      {"LogCumSumExp", running_log_sum_exp},
      {"Softmax", [](const Call& c) { return softmax_along_axis(c, c[0]); }},
      {"LogSoftmax",
       [](const Call& c) { return along_softmax_axis(c, c[0], precise_log_softmax); }},
      {"Hardmax", [](const Call& c) { return along_softmax_axis(c, c[0], hardmax); }},
  };
}

}  // namespace weft::io::onnx
