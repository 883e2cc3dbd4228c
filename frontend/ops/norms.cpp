#include <weft/norms.h>
#include <weft/ops.h>

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/ops/record.h"
#include "frontend/ops/tracked_norm.h"
#include "frontend/tensor/promotion.h"
#include "runtime/base/check.h"
#include "runtime/types/number.h"

namespace weft {
namespace {

using ops::as_dims;
using ops::autocast_up;
using ops::record;

Scalar checked_eps(std::string_view op, double eps) {
  if (!(eps >= 0)) fail("{}: eps must not be negative, but is {}", op, eps);
  return eps;
}

// `vector`, or in its absence what `make` gives for each channel of `input`.
Tensor or_else(const Tensor& vector, const Tensor& input,
               Tensor (*make)(const Shape&, const TensorOptions&)) {
  if (vector.defined() || !input.defined()) return vector;
  return make({input.dim() < 2 ? 0 : input.size(1)},
              {.dtype = input.dtype(), .device = input.device()});
}

// A norm without running statistics.
template <ir::OpName Name>
Tensor plain_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, double eps,
                  const ir::Attribute& extent) {
  const Scalar least = checked_eps(ir::table_op<Name>().op_type_name, eps);
  const Tensor x = autocast_up(input);
  const Tensor scale = autocast_up(weight);
  const Tensor shift = autocast_up(bias);
  if (!shift.defined()) return ops::record_with_optional<Name>(scale, {extent}, x, least);
  return record<Name>({x, least, scale.defined() ? scale : ones_like(shift), shift}, {extent});
}

}  // namespace

Tensor ops::tracked_norm(const ir::Op& op, const Tensor& input, const Tensor& running_mean,
                         const Tensor& running_var, const Tensor& weight, const Tensor& bias,
                         bool use_input_stats, dispatch::Operand momentum, double eps) {
  const std::string_view name = op.op_type_name;
  if (running_mean.defined() != running_var.defined()) {
    fail("{}: running_mean and running_var must be given together", name);
  }
  const Scalar least = checked_eps(name, eps);
  Tensor output;
  dispatch::as_one_program([&] {
    const Tensor scale = or_else(weight, input, ones);
    const Tensor shift = or_else(bias, input, zeros);
    const dispatch::Operand operands[] = {input,        scale,       shift,   least,
                                          running_mean, running_var, momentum};
    std::vector<Tensor> results = dispatch::apply_all(
        op, std::span(operands, running_mean.defined() ? 7 : 4), {use_input_stats});
    if (results.size() > 1) {
      dispatch::assign(name, running_mean, std::move(results[1]));
      dispatch::assign(name, running_var, std::move(results[2]));
    }
    output = results[0];
  });
  return output;
}

Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  return ops::tracked_norm(ir::table_op<"batch_norm">(), input, running_mean, running_var, weight,
                           bias, options.training, Scalar(options.momentum), options.eps);
}

Tensor instance_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                     const Tensor& weight, const Tensor& bias, const InstanceNormOptions& options) {
  return ops::tracked_norm(ir::table_op<"instance_norm">(), input, running_mean, running_var,
                           weight, bias, options.use_input_stats, Scalar(options.momentum),
                           options.eps);
}

Tensor group_norm(const Tensor& input, std::int64_t num_groups, const Tensor& weight,
                  const Tensor& bias, const EpsOptions& options) {
  return plain_norm<"group_norm">(input, weight, bias, options.eps, num_groups);
}

Tensor layer_norm(const Tensor& input, const Sizes& normalized_shape, const Tensor& weight,
                  const Tensor& bias, const EpsOptions& options) {
  return plain_norm<"layer_norm">(input, weight, bias, options.eps, as_dims(normalized_shape));
}

Tensor rms_norm(const Tensor& input, const Sizes& normalized_shape, const Tensor& weight,
                const RmsNormOptions& options) {
  const bool is_double = input.defined() && input.dtype() == DType::Float64;
  const double eps = options.eps.value_or(epsilon_of(is_double ? DType::Float64 : DType::Float32));
  return plain_norm<"rms_norm">(input, weight, {}, eps, as_dims(normalized_shape));
}

Tensor normalize(const Tensor& input, const NormalizeOptions& options) {
  const Scalar eps = checked_eps("normalize", options.eps);
  Tensor output;
  dispatch::as_one_program([&] {
    const Tensor given = autocast_up(input);
    // In float16 the default eps would be 0.
    const Tensor x = given.to(compute_type(given.dtype()));
    const Tensor length = norm(x, {options.dim}, {.p = options.p, .keepdim = true});
    output = (x / maximum(length, eps)).to(given.dtype());
  });
  return output;
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2,
                         const CosineSimilarityOptions& options) {
  const Scalar eps = checked_eps("cosine_similarity", options.eps);
  const Tensor a = autocast_up(x1);
  const Tensor b = autocast_up(x2);
  return record<"cosine_similarity">({a, b, eps}, {ops::result_type(a, b), options.dim});
}

}  // namespace weft
