// Weft's side: bench_recurrent DEVICE THREADS. It answers each command with a line of numbers.
//   load FILE KIND TRAINS FORM   reads an "input" and a layer's state. KIND is LSTM or GRU, and
//                                FORM is "layer", "eager", or "scan" for a cell of the user's own
//   save FILE                    writes the outputs, and in training the gradients
//   time COUNT                   gives COUNT times the milliseconds of one call
#include <weft/weft.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "../worker.h"

using namespace weft;

namespace {

using Step = std::function<StateDict()>;

// As a user would write them.
Tensor own_lstm(const nn::Recurrent::Weights& w, const Tensor& input, const Tensor& blank) {
  const auto cell = [&](const std::pair<Tensor, Tensor>& state, const Tensor& x) {
    const std::vector<Tensor> gates = chunk(
        linear(x, w.weight_ih, w.bias_ih) + linear(state.first, w.weight_hh, w.bias_hh), 4, 1);
    const Tensor c = sigmoid(gates[1]) * state.second + sigmoid(gates[0]) * tanh(gates[2]);
    const Tensor h = sigmoid(gates[3]) * tanh(c);
    return std::pair(std::pair(h, c), h);
  };
  return scan(cell, std::pair(blank, blank), input).second;
}

Tensor own_gru(const nn::Recurrent::Weights& w, const Tensor& input, const Tensor& blank) {
  const auto cell = [&](const Tensor& h, const Tensor& x) {
    const std::vector<Tensor> a = chunk(linear(x, w.weight_ih, w.bias_ih), 3, 1);
    const std::vector<Tensor> b = chunk(linear(h, w.weight_hh, w.bias_hh), 3, 1);
    const Tensor update = sigmoid(a[1] + b[1]);
    const Tensor next = (1 - update) * tanh(a[2] + sigmoid(a[0] + b[0]) * b[2]) + update * h;
    return std::pair(next, next);
  };
  return scan(cell, blank, input).second;
}

template <typename Layer>
Step load(StateDict state, bool trains, const std::string& form, decltype(own_lstm)* own) {
  const Tensor input = state.extract("input").mapped().clone();
  const std::int64_t hidden = state.at("weight_hh_l0").size(1);
  const auto layer = std::make_shared<Layer>(input.size(2), hidden);
  layer->load_state_dict(state);
  layer->to(input.device());
  const Step step = [=] {
    const GradModeGuard mode(trains);
    const Tensor output = form == "scan"
                              ? own(layer->weights[0], input,
                                    zeros({input.size(1), hidden}, {.device = input.device()}))
                              : (*layer)(input).first;
    StateDict results = {{"output", output.detach()}};
    if (!trains) return results;
    layer->zero_grad();
    square(output).sum().backward();
    for (const auto& [name, parameter] : layer->named_parameters())
      results[name] = parameter.grad();
    return results;
  };
  return form == "eager" ? step : Step(jit(step));
}

void serve(Device device) {
  Step step;
  const auto prepare = [&] {
    const StateDict state = io::load_safetensors(bench::argument(), {.device = device});
    const std::string kind = bench::argument();
    const bool trains = bench::argument<bool>();
    const std::string form = bench::argument();
    step = kind == "LSTM" ? load<nn::LSTM>(state, trains, form, own_lstm)
                          : load<nn::GRU>(state, trains, form, own_gru);
  };
  const auto save = [&] { io::save_safetensors(bench::argument(), step()); };
  bench::answer_commands([&] { return bench::milliseconds(device, step); },
                         {{"load", prepare}, {"save", save}});
}

}  // namespace

int main(int argc, char** argv) { return bench::worker_main(argc, argv, serve); }
