// RNN, GRU and LSTM. Each direction is a scan().
#include <weft/activations.h>
#include <weft/functional.h>
#include <weft/manipulation.h>
#include <weft/ops.h>
#include <weft/scan.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/io/onnx/operators/operators.h"

namespace weft::io::onnx {
namespace {

using States = std::vector<Tensor>;

struct Activation {
  std::string_view name;
  double alpha = 0;
  double beta = 0;
  // Bounds the input, if it is positive.
  double clip = 0;

  Tensor operator()(const Tensor& input) const {
    const Tensor x = clip > 0 ? clamp(input, -clip, clip) : input;
    if (name == "Sigmoid") return sigmoid(x);
    if (name == "Tanh") return tanh(x);
    if (name == "Relu") return relu(x);
    if (name == "Affine") return x * alpha + beta;
    if (name == "LeakyRelu") return leaky_relu(x, alpha);
    if (name == "ThresholdedRelu") return where(x > alpha, x, 0);
    if (name == "ScaledTanh") return tanh(x * beta) * alpha;
    if (name == "HardSigmoid") return clamp(x * alpha + beta, 0, 1);
    if (name == "Elu") return elu(x, alpha);
    if (name == "Softsign") return softsign(x);
    if (name == "Softplus") return softplus(x);
    fail("the activation '{}' is not supported", name);
  }
};

// Those of all directions. Each takes the next alpha and beta, if it has a use for them.
std::vector<Activation> activations_of(const Call& call, const std::vector<std::string_view>& usual,
                                       std::int64_t directions) {
  static const std::map<std::string_view, std::vector<double>> defaults = {
      {"Affine", {1, 0}},     {"LeakyRelu", {0.01}},       {"ThresholdedRelu", {1}},
      {"ScaledTanh", {1, 1}}, {"HardSigmoid", {0.2, 0.5}}, {"Elu", {1}}};
  std::array<std::size_t, 2> taken = {};
  const auto parameter = [&](std::string_view activation, std::size_t which) -> double {
    const auto found = defaults.find(activation);
    if (found == defaults.end() || which >= found->second.size()) return 0;
    const char* name = which == 0 ? "activation_alpha" : "activation_beta";
    if (!call.has_attribute(name)) return found->second[which];
    const auto& given = call.attribute<std::vector<float>>(name);
    return taken[which] < given.size() ? given[taken[which]++] : found->second[which];
  };
  std::vector<Activation> all;
  for (std::size_t i = 0; i < usual.size() * directions; ++i) {
    std::string_view name = usual[i % usual.size()];
    if (call.has_attribute("activations")) {
      const auto& names = call.attribute<std::vector<std::string>>("activations");
      if (i >= names.size()) fail("it has too few activations");
      name = names[i];
    }
    all.push_back({name, parameter(name, 0), parameter(name, 1), call.real("clip", 0)});
  }
  return all;
}

// One direction's operands. The last three may be undefined.
struct Direction {
  const Activation* activations = nullptr;
  Tensor input_weight;
  Tensor state_weight;
  Tensor input_bias;
  Tensor state_bias;
  Tensor peepholes;
};

States rnn_step(const Call& /*call*/, const Direction& d, const Tensor& x, const States& state) {
  return {d.activations[0](linear(x, d.input_weight, d.input_bias) +
                           linear(state[0], d.state_weight, d.state_bias))};
}

// The gates are update, reset and hidden.
States gru_step(const Call& call, const Direction& d, const Tensor& x, const States& state) {
  const Tensor& h = state[0];
  const States from_input = chunk(linear(x, d.input_weight, d.input_bias), 3, 1);
  const auto project = [&](const Tensor& of, std::int64_t gate, std::int64_t gates) {
    const auto rows = [&](const Tensor& all) {
      return all.defined() && gates < 3 ? all.narrow(0, gate * h.size(1), gates * h.size(1)) : all;
    };
    return chunk(linear(of, rows(d.state_weight), rows(d.state_bias)), gates, 1);
  };
  const bool resets_last = call.flag("linear_before_reset");
  const States from_state = project(h, 0, resets_last ? 3 : 2);
  const Tensor update = d.activations[0](from_input[0] + from_state[0]);
  const Tensor reset = d.activations[0](from_input[1] + from_state[1]);
  const Tensor fresh = d.activations[1](
      from_input[2] + (resets_last ? reset * from_state[2] : project(reset * h, 2, 1)[0]));
  return {fresh + update * (h - fresh)};
}

// The gates are input, output, forget and cell.
States lstm_step(const Call& call, const Direction& d, const Tensor& x, const States& state) {
  const Tensor from_input = linear(x, d.input_weight, d.input_bias);
  const States sums = chunk(from_input + linear(state[0], d.state_weight, d.state_bias), 4, 1);
  const auto gate = [&](std::size_t which, const Tensor& cell) {
    if (!d.peepholes.defined()) return d.activations[0](sums[which]);
    return d.activations[0](sums[which] + chunk(d.peepholes, 3)[which] * cell);
  };
  const Tensor input = gate(0, state[1]);
  const Tensor kept = (call.flag("input_forget") ? 1 - input : gate(2, state[1])) * state[1];
  const Tensor cell = kept + input * d.activations[1](sums[3]);
  const Tensor output = gate(1, cell);
  return {output * d.activations[2](cell), cell};
}

struct RecurrentKind {
  States (*step)(const Call&, const Direction&, const Tensor& x, const States&);
  std::int64_t gates = 1;
  std::size_t states = 1;
  std::vector<std::string_view> activations;
};

Direction direction_of(const Call& call, const RecurrentKind& kind, std::int64_t index) {
  const auto part = [&](std::size_t input) {
    return call.has(input) ? call[input][index] : Tensor();
  };
  Direction d{.input_weight = part(1), .state_weight = part(2), .peepholes = part(7)};
  const std::int64_t hidden = d.state_weight.size(-1);
  if (hidden == 0 || d.state_weight.shape() != Shape{kind.gates * hidden, hidden} ||
      d.input_weight.size(0) != kind.gates * hidden ||
      (d.peepholes.defined() && d.peepholes.shape() != Shape{3 * hidden})) {
    fail("its weights {} and {} do not fit {} gates", call[1].shape(), call[2].shape(), kind.gates);
  }
  if (call.has(3)) {
    const States biases = split(part(3), Shape{kind.gates * hidden, kind.gates * hidden});
    d.input_bias = biases[0];
    d.state_bias = biases[1];
  }
  return d;
}

Results run_recurrent(const Call& call, const RecurrentKind& kind) {
  const bool is_batch_first = call.flag("layout");
  const auto time_first = [&](const Tensor& x) { return is_batch_first ? x.transpose(0, 1) : x; };
  const std::string_view way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const std::int64_t directions = way == "bidirectional" ? 2 : 1;
  const std::vector<Activation> activations = activations_of(call, kind.activations, directions);
  States inputs = {time_first(call[0])};
  // Whether each step of each sequence counts.
  if (call.has(4)) {
    inputs.push_back(
        (arange(inputs[0].size(0), call.options()).unsqueeze(1) < call[4]).unsqueeze(2));
  }
  // For each output, the part of each direction.
  std::vector<States> outputs(1 + kind.states);
  for (std::int64_t index = 0; index < directions; ++index) {
    Direction d = direction_of(call, kind, index);
    d.activations = &activations[index * kind.activations.size()];
    States initial;
    for (std::size_t input = 5; input < 5 + kind.states; ++input) {
      initial.push_back(
          call.has(input) ? time_first(call[input])[index]
                          : d.state_weight.new_zeros({inputs[0].size(1), d.state_weight.size(1)}));
    }
    const auto body = [&](const States& state, const States& now) {
      States next = kind.step(call, d, now[0], state);
      const Tensor y = call.has(4) ? where(now[1], next[0], 0) : next[0];
      for (std::size_t i = 0; i < next.size(); ++i) {
        next[i] = next[i].to(state[i].dtype());  // Autocast may have narrowed it.
        if (call.has(4)) next[i] = where(now[1], next[i], state[i]);
      }
      return std::pair(next, y);
    };
    const auto [last, ys] =
        scan(body, initial, inputs, {.reverse = way == "reverse" || index == 1});
    outputs[0].push_back(ys);
    for (std::size_t i = 0; i < last.size(); ++i) outputs[i + 1].push_back(last[i]);
  }
  // Exporters move the directions next to the features, so they are stacked there.
  const Tensor y = stack(outputs[0], 2);
  Values results = {is_batch_first ? y.transpose(0, 1) : y.transpose(1, 2)};
  for (std::size_t i = 1; i < outputs.size(); ++i)
    results.emplace_back(time_first(stack(outputs[i])));
  return results;
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"RNN", [](const Call& c) { return run_recurrent(c, {rnn_step, 1, 1, {"Tanh"}}); }},
      {"GRU",
       [](const Call& c) { return run_recurrent(c, {gru_step, 3, 1, {"Sigmoid", "Tanh"}}); }},
      {"LSTM",
       [](const Call& c) {
         return run_recurrent(c, {lstm_step, 4, 2, {"Sigmoid", "Tanh", "Tanh"}});
       }},
  };
}

}  // namespace weft::io::onnx
