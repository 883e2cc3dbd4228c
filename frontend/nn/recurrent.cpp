#include <weft/nn/recurrent.h>

#include <weft/functional.h>
#include <weft/manipulation.h>
#include <weft/ops.h>
#include <weft/scan.h>
#include "frontend/nn/construction.h"
#include "frontend/ops/record.h"
#include "frontend/tensor/checks.h"
#include "frontend/tensor/tensor_impl.h"

namespace weft::nn {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int kRNNGates = 1;
constexpr int kGRUGates = 3;
constexpr int kLSTMGates = 4;

// `W` is a RecurrentCell or the Weights of a layer.
template <typename W>
void initialize(W& w, const char* name, int gates, std::int64_t input_size,
                std::int64_t hidden_size, const RecurrentOptions& options) {
  detail::check_at_least(name, "input_size", input_size, 1);
  detail::check_at_least(name, "hidden_size", hidden_size, 1);
  if (gates != kRNNGates && options.nonlinearity != Nonlinearity::Tanh)
    fail("{}: it has no choice of nonlinearity", name);
  const std::int64_t rows = gates * hidden_size;
  const std::int64_t state_size = options.proj_size > 0 ? options.proj_size : hidden_size;
  w.weight_ih = initial_parameter({rows, input_size}, hidden_size, Layout::row_major(2));
  w.weight_hh = initial_parameter({rows, state_size}, hidden_size, Layout::row_major(2));
  if (!options.bias) return;
  w.bias_ih = initial_bias(rows, hidden_size);
  w.bias_hh = initial_bias(rows, hidden_size);
}

// One step, from a state that is h, and for an LSTM c. The compiler takes the product with the
// input out of a loop.
template <typename W>
Tensors step(const W& w, int gates, Nonlinearity nonlinearity, const Tensor& input,
             const Tensors& state) {
  const Tensor& h = state[0];
  const Tensor from_input = linear(input, w.weight_ih, w.bias_ih);
  const Tensor from_state = linear(h, w.weight_hh, w.bias_hh);
  if (gates == kRNNGates) {
    const Tensor sum = from_input + from_state;
    return {nonlinearity == Nonlinearity::Tanh ? tanh(sum) : relu(sum)};
  }
  if (gates == kGRUGates) {
    const Tensors x = chunk(from_input, gates, -1);
    const Tensors s = chunk(from_state, gates, -1);
    const Tensor fresh = tanh(x[2] + sigmoid(x[0] + s[0]) * s[2]);
    const Tensor update = sigmoid(x[1] + s[1]);
    return {fresh + update * (h - fresh)};
  }
  const Tensors gate = chunk(from_input + from_state, gates, -1);
  const Tensor kept = sigmoid(gate[1]) * state[1];
  const Tensor cell_input = tanh(gate[2]);
  const Tensor c = kept + sigmoid(gate[0]) * cell_input;
  const Tensor squashed = tanh(c);
  return {sigmoid(gate[3]) * squashed, c};
}

// Checks the input, and gives the state for it, whose sizes are `leading` and then the features.
template <typename W>
Tensors checked_state(const char* name, const W& w, int gates, const Tensor& input,
                      const LSTMState& given, const Shape& leading) {
  if (input.size(-1) != w.weight_ih.size(1)) {
    fail("{}: input {} must have input_size={} features", name, input.shape(), w.weight_ih.size(1));
  }
  const auto part = [&](const char* what, const Tensor& tensor, std::int64_t features) {
    Shape shape = leading;
    shape.push_back(features);
    if (!tensor.defined())
      return zeros(shape, {.dtype = w.weight_hh.dtype(), .device = input.device()});
    if (tensor.shape() != shape)
      fail("{}: for input {}, {} must be {}, but is {}", name, input.shape(), what, shape,
           tensor.shape());
    return tensor;
  };
  Tensors state = {part("the hidden state", given.h, w.weight_hh.size(1))};
  if (gates == kLSTMGates)
    state.push_back(part("the cell state", given.c, w.weight_hh.size(0) / gates));
  return state;
}

LSTMState named(const Tensors& state) { return {state[0], state.size() > 1 ? state[1] : Tensor()}; }

LSTMState run_cell(const char* name, const RecurrentCell& cell, int gates, const Tensor& input,
                   const LSTMState& given, Nonlinearity nonlinearity = Nonlinearity::Tanh) {
  const Shape& shape = detail::impl_of(input, name).shape();
  if (shape.size() != 1 && shape.size() != 2)
    fail("{}: input must have 1 or 2 dimensions, but is {}", name, shape);
  return ops::fused([&] {
    const Tensors state = checked_state(name, cell, gates, input, given,
                                        shape.size() == 2 ? Shape{shape[0]} : Shape());
    return named(step(cell, gates, nonlinearity, input, state));
  });
}

// Whether each step of each sequence counts, as [steps, batch, 1].
Tensor mask_of(const char* name, const Tensor& lengths, const Tensor& input) {
  const std::int64_t steps = input.size(0);
  if (lengths.is_floating_point() || lengths.dim() > 1 || lengths.numel() != input.size(1)) {
    fail("{}: lengths must be {} integers, but is {}{}", name, input.size(1), lengths.dtype(),
         lengths.shape());
  }
  const Tensor counts = lengths.flatten().to(DType::Int64);
  const Tensor from_zero = counts >= 0;
  ops::require(
      from_zero & (counts <= steps), counts,
      format_text("{}: lengths must be from 0 to the number of steps, but has {{}}", name));
  return (arange(steps, {.device = input.device()}).unsqueeze(1) < counts).unsqueeze(2);
}

// One direction of one layer. `mask` may be undefined.
std::pair<Tensors, Tensor> run_direction(const Recurrent::Weights& w, int gates,
                                         Nonlinearity nonlinearity, const Tensor& input,
                                         const Tensor& mask, const Tensors& initial, bool reverse) {
  const auto body = [&](const Tensors& state, const Tensors& now) {
    Tensors next = step(w, gates, nonlinearity, now[0], state);
    if (w.weight_hr.defined()) next[0] = linear(next[0], w.weight_hr);
    const Tensor output = mask.defined() ? where(now[1], next[0], 0) : next[0];
    for (std::size_t i = 0; i < next.size(); ++i) {
      next[i] = next[i].to(state[i].dtype());  // Autocast may have narrowed it.
      if (mask.defined()) next[i] = where(now[1], next[i], state[i]);
    }
    return std::pair(next, output);
  };
  return scan(body, initial, mask.defined() ? Tensors{input, mask} : Tensors{input},
              {.reverse = reverse});
}

}  // namespace

RecurrentCell::RecurrentCell(const char* name, int gates, std::int64_t input_size,
                             std::int64_t hidden_size, const RecurrentCellOptions& options) {
  initialize(*this, name, gates, input_size, hidden_size,
             {.nonlinearity = options.nonlinearity, .bias = options.bias});
}

RNNCell::RNNCell(std::int64_t input_size, std::int64_t hidden_size,
                 const RecurrentCellOptions& options)
    : RecurrentCell("RNNCell", kRNNGates, input_size, hidden_size, options),
      nonlinearity(options.nonlinearity) {}

Tensor RNNCell::operator()(const Tensor& input, const Tensor& hx) const {
  return run_cell("RNNCell", *this, kRNNGates, input, {hx}, nonlinearity).h;
}

LSTMCell::LSTMCell(std::int64_t input_size, std::int64_t hidden_size,
                   const RecurrentCellOptions& options)
    : RecurrentCell("LSTMCell", kLSTMGates, input_size, hidden_size, options) {}

LSTMState LSTMCell::operator()(const Tensor& input, const LSTMState& hx) const {
  return run_cell("LSTMCell", *this, kLSTMGates, input, hx);
}

GRUCell::GRUCell(std::int64_t input_size, std::int64_t hidden_size,
                 const RecurrentCellOptions& options)
    : RecurrentCell("GRUCell", kGRUGates, input_size, hidden_size, options) {}

Tensor GRUCell::operator()(const Tensor& input, const Tensor& hx) const {
  return run_cell("GRUCell", *this, kGRUGates, input, {hx}).h;
}

Recurrent::Recurrent(const char* name, int gates, std::int64_t input_size, std::int64_t hidden_size,
                     const RecurrentOptions& options)
    : name_(name), gates_(gates), options_(options) {
  detail::check_at_least(name, "num_layers", options.num_layers, 1);
  detail::check_fraction(name, "dropout", options.dropout);
  const std::int64_t projected = options.proj_size;
  if (projected != 0 && gates != kLSTMGates) fail("{}: only an LSTM has a proj_size", name);
  if (projected != 0 && (projected < 0 || projected >= hidden_size)) {
    fail("{}: proj_size must be from 0 to below hidden_size={}, but is {}", name, hidden_size,
         projected);
  }
  const std::int64_t directions = options.bidirectional ? 2 : 1;
  for (std::int64_t i = 0; i < options.num_layers * directions; ++i) {
    const std::int64_t features =
        i < directions ? input_size : directions * weights[0].weight_hh.size(1);
    Weights& w = weights.emplace_back();
    initialize(w, name, gates, features, hidden_size, options);
    if (projected > 0)
      w.weight_hr = initial_parameter({projected, hidden_size}, hidden_size, Layout::row_major(2));
  }
}

void Recurrent::visit_members(MemberVisitor& visitor) const {
  const std::size_t directions = options_.bidirectional ? 2 : 1;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const std::string suffix =
        format_text("_l{}{}", i / directions, i % directions == 1 ? "_reverse" : "");
    visitor.visit("weight_ih" + suffix, weights[i].weight_ih);
    visitor.visit("weight_hh" + suffix, weights[i].weight_hh);
    visitor.visit("bias_ih" + suffix, weights[i].bias_ih);
    visitor.visit("bias_hh" + suffix, weights[i].bias_hh);
    visitor.visit("weight_hr" + suffix, weights[i].weight_hr);
  }
  visitor.leave_out(weights);
}

std::pair<Tensor, LSTMState> Recurrent::run(const Tensor& input, const LSTMState& initial,
                                            const Tensor& lengths) const {
  const Shape& shape = detail::impl_of(input, name_).shape();
  if (shape.size() != 2 && shape.size() != 3)
    fail("{}: input must have 2 or 3 dimensions, but is {}", name_, shape);
  const bool is_batch = shape.size() == 3;
  const bool swaps = is_batch && options_.batch_first;
  const Tensor lengths_here = lengths.defined() ? lengths.to(input.device()) : lengths;
  return ops::fused([&] {
    Tensor x = !is_batch ? input.unsqueeze(1) : swaps ? input.transpose(0, 1) : input;
    const Tensors first =
        checked_state(name_, weights[0], gates_, input, initial,
                      is_batch ? Shape{weights.size(), x.size(1)} : Shape{weights.size()});
    const Tensor mask = lengths.defined() ? mask_of(name_, lengths_here, x) : Tensor();
    if (mask.defined()) x = where(mask, x, 0);  // A NaN in the padding would reach the gradients.

    const std::size_t directions = options_.bidirectional ? 2 : 1;
    std::vector<Tensors> last(first.size());
    Tensors outputs;
    for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
      Tensors state;
      for (const Tensor& part : first) state.push_back(is_batch ? part[i] : part[i].unsqueeze(0));
      const auto [end, output] = run_direction(weights[i], gates_, options_.nonlinearity, x, mask,
                                               state, !outputs.empty());
      for (std::size_t part = 0; part < end.size(); ++part)
        last[part].push_back(is_batch ? end[part] : end[part][0]);
      outputs.push_back(output);
      if (outputs.size() < directions) continue;
      x = directions == 1 ? output : cat(outputs, 2);
      outputs.clear();
      if (i + 1 < std::ssize(weights)) x = dropout(x, options_.dropout, {is_training()});
    }
    Tensors stacked;
    for (const Tensors& part : last) stacked.push_back(stack(part));
    return std::pair(!is_batch ? x.squeeze(1) : swaps ? x.transpose(0, 1) : x, named(stacked));
  });
}

RNN::RNN(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options)
    : Recurrent("RNN", kRNNGates, input_size, hidden_size, options) {}

std::pair<Tensor, Tensor> RNN::operator()(const Tensor& input, const Tensor& hx,
                                          const SequenceOptions& options) const {
  const auto [output, state] = run(input, {hx}, options.lengths);
  return {output, state.h};
}

LSTM::LSTM(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options)
    : Recurrent("LSTM", kLSTMGates, input_size, hidden_size, options) {}

std::pair<Tensor, LSTMState> LSTM::operator()(const Tensor& input, const LSTMState& hx,
                                              const SequenceOptions& options) const {
  return run(input, hx, options.lengths);
}

GRU::GRU(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options)
    : Recurrent("GRU", kGRUGates, input_size, hidden_size, options) {}

std::pair<Tensor, Tensor> GRU::operator()(const Tensor& input, const Tensor& hx,
                                          const SequenceOptions& options) const {
  const auto [output, state] = run(input, {hx}, options.lengths);
  return {output, state.h};
}

}  // namespace weft::nn
