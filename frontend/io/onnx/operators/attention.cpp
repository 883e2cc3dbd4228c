#include <weft/activations.h>
#include <weft/functional.h>
#include <weft/guards.h>
#include <weft/manipulation.h>
#include <weft/ops.h>
#include <weft/scan.h>

#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "frontend/io/onnx/operators/operators.h"
#include "frontend/io/onnx/operators/shape_rules.h"

namespace weft::io::onnx {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

// [batch, length, heads * size] as [batch, heads, length, size], and back.
Tensor split_heads(const Tensor& x, std::int64_t heads) {
  if (heads < 1) fail("the number of heads is {}", heads);
  return x.unflatten(2, {heads, x.size(2) / heads}).transpose(1, 2);
}
Tensor merge_heads(const Tensor& x) { return x.transpose(1, 2).flatten(2); }

// Gives each of `heads` the one that it shares with its neighbours.
Tensor share_heads(const Tensor& x, std::int64_t heads) {
  return x.size(1) == heads || x.size(1) == 0 ? x : repeat_interleave(x, heads / x.size(1), 1);
}

Tensor added(const Tensor& sum, const Tensor& term) { return sum.defined() ? sum + term : term; }

Tensor as_bias(const Tensor& mask, DType dtype) {
  return (mask.dtype() == DType::Bool ? where(mask, 0.0, kMinusInfinity) : mask).to(dtype);
}

// What the Attention op adds to the scores, if anything. Its queries follow `past` keys.
Tensor attention_bias(const Call& call, const Tensor& query, std::int64_t keys, std::int64_t past) {
  const DType dtype = query.dtype();
  Tensor bias;
  if (call.has(3)) {
    bias = as_bias(call[3], dtype);
    if (bias.size(-1) < keys)
      bias = pad(bias, {0, keys - bias.size(-1)}, {.value = kMinusInfinity});
  }
  const Tensor columns = arange(keys, call.options());
  Tensor rows = arange(past, past + query.size(2), call.options()).unsqueeze(1);
  if (call.has(6)) {
    const Tensor lengths = call[6].reshape({-1, 1, 1, 1});
    bias = added(bias, as_bias(columns < lengths, dtype));
    rows = rows + lengths - query.size(2);
  }
  const std::int64_t left = call.integer("left_window_size", -1);
  const std::int64_t right = call.flag("is_causal") ? 0 : call.integer("right_window_size", -1);
  if (left >= 0) bias = added(bias, as_bias(rows - columns <= left, dtype));
  return right >= 0 ? added(bias, as_bias(columns - rows <= right, dtype)) : bias;
}

// The output, and the scores at the stage that the node asks for.
std::pair<Tensor, Tensor> attend_in_stages(const Call& call, const Tensor& query, const Tensor& key,
                                           const Tensor& value, const Tensor& bias, double scale) {
  const double root = std::sqrt(scale);
  std::vector<Tensor> stages = {matmul(query * root, share_heads(key, query.size(1)).mT() * root)};
  const double cap = call.real("softcap", 0);
  stages.push_back(cap > 0 ? tanh(stages[0] / cap) * cap : stages[0]);
  stages.push_back(added(bias, stages[1]));
  const Tensor scores = stages[2].to(call.dtype("softmax_precision", stages[2].dtype()));
  const Tensor is_blind = all(isneginf(scores), -1, {.keepdim = true});
  stages.push_back(where(is_blind, 0, softmax(where(is_blind, 0, scores), -1)).to(query.dtype()));
  return {matmul(stages[3].to(value.dtype()), share_heads(value, query.size(1))).to(query.dtype()),
          stages[checked_axis(call.integer("qk_matmul_output_mode", 0), stages.size())]};
}

Results attention(const Call& call) {
  const bool is_merged = call.value(0).shape().size() == 3;
  const auto operand = [&](std::size_t input, const char* heads) {
    return is_merged ? split_heads(call[input], call.integer(heads)) : call[input];
  };
  const Tensor query = operand(0, "q_num_heads");
  Tensor key = operand(1, "kv_num_heads");
  Tensor value = operand(2, "kv_num_heads");
  const std::int64_t past = call.has(4) ? call[4].size(2) : 0;
  if (call.has(4)) {
    key = cat({call[4], key}, 2);
    value = cat({call[5], value}, 2);
  }
  AttentionOptions options{
      .scale = call.real("scale", 1 / std::sqrt(static_cast<double>(query.size(3)))),
      .enable_gqa = query.size(1) != key.size(1)};
  const bool needs_stages =
      call.wants(3) || call.real("softcap", 0) > 0 || value.dtype() != query.dtype();
  options.is_causal = call.flag("is_causal") && !needs_stages && past == 0 && !call.has(3) &&
                      !call.has(6) && call.integer("left_window_size", -1) < 0;
  if (!options.is_causal) options.attn_mask = attention_bias(call, query, key.size(2), past);
  const auto [y, scores] =
      needs_stages ? attend_in_stages(call, query, key, value, options.attn_mask, *options.scale)
                   : std::pair(scaled_dot_product_attention(query, key, value, options), Tensor());
  return Values{is_merged ? merge_heads(y) : y, key, value, scores};
}

// What fuse_layers() makes of attention's arithmetic: see Matcher::attention().
class FusedAttention {
 public:
  explicit FusedAttention(const Call& call)
      : call_(call), steps_(call.attribute<std::vector<std::string>>("steps")) {}

  Tensor run() {
    const Tensor query = scaled(0);
    const Tensor key = scaled(2);
    const Tensor value = call_[4];
    if (const std::optional<AttentionOptions> options = fused_options(query, key, value)) {
      return scaled_dot_product_attention(query, key.mT(), value, *options);
    }
    Tensor scores = matmul(query, key) * scale_;
    std::size_t input = kFirstOperand;
    for (const std::string& step : steps_) scores = apply(step, scores, input);
    const Tensor weights = softmax_along_axis(call_, scores);
    return matmul((call_.flag("guarded") ? nan_to_num(weights) : weights).to(value.dtype()), value);
  }

 private:
  static constexpr std::size_t kFirstOperand = 5;

  std::optional<double> factor(std::size_t input) const {
    const HostArray* array = call_.value(input).host();
    if (array == nullptr || array->elements.size() != 1 || array->shape.size() > 1) return {};
    return as_real(array->elements[0]);
  }

  // The input times the next, unless that is a number and can go into the scale.
  Tensor scaled(std::size_t input) {
    if (!call_.has(input + 1)) return call_[input];
    const std::optional<double> number = factor(input + 1);
    scale_ *= number.value_or(1);
    return number ? call_[input] : call_[input] * call_[input + 1];
  }

  // Moves `input` past the step's operands.
  Tensor apply(const std::string& step, const Tensor& scores, std::size_t& input) const {
    const Tensor operand = call_[input++];
    if (step == "Add") return scores + operand;
    if (step == "Mul") return scores * operand;
    if (step == "Div") return scores / operand;
    const Tensor fill = call_[input++];
    return step == "Keep" ? where(operand, scores, fill) : where(operand, fill, scores);
  }

  // The steps are linear, so they come to a scale, and to what they would make of scores of zero.
  std::optional<AttentionOptions> fused_options(const Tensor& query, const Tensor& key,
                                                const Tensor& value) const {
    const std::int64_t rank = query.dim();
    if (rank < 3 || key.dim() != rank || value.dim() != rank || !query.is_floating_point() ||
        call_.axis(call_.opset() < 13 ? 1 : -1, rank) != rank - 1) {
      return std::nullopt;
    }
    if (value.dtype() != query.dtype() && !autocast_dtype()) return std::nullopt;
    Shape scores = query.shape();
    scores[rank - 1] = key.size(-1);
    for (std::int64_t dim = 0; dim < rank - 2; ++dim) {
      if (key.size(dim) != scores[dim] || value.size(dim) != scores[dim]) return std::nullopt;
    }
    AttentionOptions options{.scale = scale_};
    Tensor& bias = options.attn_mask;
    std::size_t input = kFirstOperand;
    for (const std::string& step : steps_) {
      if (step == "Mul" || step == "Div") {
        const std::optional<double> number = factor(input);
        if (!number) return std::nullopt;
        *options.scale *= step == "Mul" ? *number : 1 / *number;
      }
      if (bias.defined() || step == "Keep" || step == "Drop") {
        bias = apply(step, bias.defined() ? bias : query.new_zeros({}), input);
      } else if (step == "Add") {
        bias = call_[input++];
      } else {
        ++input;
      }
    }
    if (!bias.defined()) return options;
    if (broadcast_shape(scores, bias.shape()) != scores) return std::nullopt;
    while (bias.dim() < 2) bias = bias.unsqueeze(0);
    bias = bias.to(query.dtype());
    return options;
  }

  const Call& call_;
  const std::vector<std::string>& steps_;
  double scale_ = 1;
};

// A recurrence over a matrix for each head, which sums keys times values.
Results linear_attention(const Call& call) {
  const std::int64_t key_heads = call.integer("kv_num_heads");
  const std::int64_t heads =
      call.integer("v_num_heads", 0) > 0 ? call.integer("v_num_heads") : key_heads;
  const std::int64_t query_heads = std::max(call.integer("q_num_heads"), heads);
  // [steps, batch, heads, size].
  const auto steps_of = [&](std::size_t input, std::int64_t given, std::int64_t wanted) {
    return share_heads(split_heads(call[input].to(DType::Float32), given), wanted).movedim(2, 0);
  };
  const Tensor query = steps_of(0, call.integer("q_num_heads"), query_heads);
  const Tensor key = steps_of(1, key_heads, heads);
  const Tensor value = steps_of(2, heads, heads);
  const std::string_view rule =
      call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  std::vector<Tensor> inputs = {query, key, value};
  if (rule.starts_with("gated")) inputs.push_back(exp(steps_of(4, heads, heads)));
  if (rule.ends_with("delta")) inputs.push_back(steps_of(5, call[5].size(2), heads));
  const auto step = [&](Tensor state, const std::vector<Tensor>& now) {
    const auto read = [](const Tensor& x, const Tensor& matrix) {
      return matmul(x.unsqueeze(2), matrix).squeeze(2);
    };
    if (rule.starts_with("gated")) state = state * now[3].unsqueeze(3);
    const Tensor written =
        rule.ends_with("delta") ? now.back() * (now[2] - read(now[1], state)) : now[2];
    state = state + now[1].unsqueeze(3) * written.unsqueeze(2);
    std::vector<Tensor> outputs = {read(now[0], share_heads(state, query_heads))};
    if (call.wants(2)) outputs.push_back(state);
    return std::pair(state, outputs);
  };
  const Tensor initial = call.has(3)
                             ? call[3].to(DType::Float32)
                             : key.new_zeros({key.size(1), heads, key.size(3), value.size(3)});
  const auto [last, outputs] = scan(step, initial, inputs);
  const double given = call.real("scale", 0);
  const double scale = given != 0 ? given : 1 / std::sqrt(static_cast<double>(key.size(3)));
  const DType state_dtype = call.value(call.has(3) ? 3 : 0).dtype();
  Values results = {(outputs[0] * scale).transpose(0, 1).flatten(2).to(call.value(0).dtype()),
                    last.to(state_dtype)};
  if (call.wants(2)) results.emplace_back(outputs[1].transpose(0, 1).to(state_dtype));
  return results;
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", attention},
      {"weft.fused.Attention", [](const Call& c) { return FusedAttention(c).run(); }},
      {"LinearAttention", linear_attention},
  };
}

}  // namespace weft::io::onnx
