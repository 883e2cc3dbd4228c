#include "frontend/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "frontend/ops/record.h"
#include "frontend/tensor/checks.h"
#include "frontend/tensor/promotion.h"
#include "tracer/ir/result_types.h"

namespace weft {
namespace {

double default_scale(const Tensor& query) {
  const std::int64_t features = query.defined() && query.dim() > 0 ? query.size(-1) : 1;
  return 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(features, 1)));
}

// The draws that dropout needs. Bad operands are refused here, before the generator moves.
std::int64_t count_weights(const ir::Op& op, std::span<const dispatch::Operand> operands,
                           const ir::Attributes& attributes) {
  std::vector<ir::TensorType> types;
  for (const dispatch::Operand& operand : operands) types.push_back(operand.type());
  return ir::result_types(op, types, attributes)->back().shape.numel();
}

}  // namespace

std::vector<Tensor> ops::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                const AttentionOptions& options, bool need_weights) {
  const ir::Op& op = ir::table_op<"scaled_dot_product_attention">();
  detail::check_fraction("scaled_dot_product_attention", "dropout_p", options.dropout_p);
  const Tensor q = autocast_down(query);
  const Tensor k = autocast_down(key);
  const Tensor v = autocast_down(value);
  const Tensor mask = autocast_up(options.attn_mask);
  const Scalar scale = options.scale.value_or(default_scale(query));
  const bool drops = options.dropout_p > 0;
  const ir::Attributes attributes{drops, options.is_causal, options.enable_gqa, need_weights};

  const auto operands = [&](dispatch::RandomDraw draw) {
    std::vector<dispatch::Operand> all{q,         k,          v, scale, Scalar(options.dropout_p),
                                       draw.seed, draw.offset};
    if (mask.defined()) all.emplace_back(mask);
    return all;
  };
  dispatch::RandomDraw draw{0, 0};
  if (drops) {
    const ir::Attributes with_weights{drops, options.is_causal, options.enable_gqa, true};
    draw = dispatch::reserve_random(count_weights(op, operands(draw), with_weights));
  }
  return dispatch::apply_all(op, operands(draw), attributes);
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  return ops::attend(query, key, value, options, /*need_weights=*/false).front();
}

}  // namespace weft
