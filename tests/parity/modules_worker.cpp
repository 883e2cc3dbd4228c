// `modules DEVICE FOLDER`: runs each module of modules_part.py on the state and inputs in FOLDER.
#include <weft/weft.h>

#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tests/parity/worker.h"

namespace weft::test {
namespace {

using Tensors = std::vector<Tensor>;

class Cases {
 public:
  explicit Cases(const Args& args) : device_(args.at(0)), folder_(args.at(1)) {}

  template <typename M, typename Call>
  void run(const std::string& name, M module, const Call& call) const {
    run_erased(name, module, [&](const Tensors& x) -> Tensors { return call(module, x); });
  }

  template <typename M>
  void run(const std::string& name, M module) const {
    run(name, std::move(module), [](const M& m, const Tensors& x) {
      if constexpr (nn::Layer<M>) {
        return Tensors{m(x[0])};
      } else {
        return Tensors{m(x[0], x[1])};
      }
    });
  }

 private:
  // Two jitted steps of training, so that running statistics have a history, and an eager call in
  // eval mode.
  void run_erased(const std::string& name, nn::Module& module,
                  const std::function<Tensors(const Tensors&)>& call) const {
    StateDict result;
    for (const auto& [key, tensor] : module.state_dict()) result["initial." + key] = tensor.clone();
    module.load_state_dict(io::load_safetensors(folder_ / (name + ".state")));
    module.to(device_);
    Tensors inputs;
    for (const auto& [key, x] : io::load_safetensors(folder_ / (name + ".inputs"), {device_})) {
      inputs.push_back(x.requires_grad_(x.is_floating_point()));
    }
    const auto keep = [&](const std::string& prefix, const Tensors& tensors) {
      for (std::size_t i = 0; i < tensors.size(); ++i)
        result[prefix + std::to_string(i)] = tensors[i];
    };
    const auto train = jit([&](double scale) {
      Tensors scaled = inputs;
      if (scaled[0].is_floating_point()) scaled[0] = scaled[0] * scale;
      const Tensors outputs = call(scaled);
      Tensor loss = outputs[0].sin().sum();
      if (outputs.size() > 1) loss = loss + outputs[1].sin().sum();
      loss.backward();
      return outputs;
    });
    train(0.5);
    keep("train.", train(1));
    if (inputs[0].requires_grad()) result["grad.input"] = inputs[0].grad();
    for (const auto& [key, tensor] : module.named_parameters())
      result["grad." + key] = tensor.grad();
    module.eval();
    keep("eval.", call(inputs));
    for (const auto& [key, tensor] : module.state_dict()) result["state." + key] = tensor;
    io::save_safetensors(folder_ / (name + ".result"), result);
  }

  Device device_;
  std::filesystem::path folder_;
};

Tensors both(const nn::AttentionResult& result) { return {result.output, result.weights}; }

void run_small_layers(const Cases& cases) {
  using namespace nn;
  cases.run("smooth", Sequential(GELU(), SiLU(), Mish(), ELU(0.5), CELU(2), SELU(), Softsign(),
                                 GELU({.approximate = Approximate::Tanh}), Softplus({.beta = 2}),
                                 Tanh(), LogSigmoid(), Sigmoid()));
  cases.run("piecewise", Sequential(LeakyReLU(), PReLU(4, {.init = 2}), Hardswish(),
                                    Hardtanh(-0.2, 2), PReLU(), ReLU6(), Hardsigmoid(), ReLU()));
  cases.run("shapes", Sequential(Flatten(), GLU(), Identity(), Unflatten(1, {2, -1}), Softmax(1),
                                 LogSoftmax(-1)));
  cases.run("Linear", Linear(64, 48));
  cases.run("Embedding", Embedding(50, 40, {.padding_idx = -2}));
  cases.run("BatchNorm3d", BatchNorm3d(4, {.bias = false}));
  cases.run("BatchNorm1d-cumulative", BatchNorm1d(4, {.momentum = std::nullopt}));
  cases.run("InstanceNorm1d", InstanceNorm1d(4));
  cases.run("InstanceNorm2d-tracked",
            InstanceNorm2d(4, {.affine = true, .track_running_stats = true}));
  cases.run("InstanceNorm3d", InstanceNorm3d(4, {.affine = true}));
  cases.run("GroupNorm", GroupNorm(2, 4));
  cases.run("LayerNorm", LayerNorm({4, 5}));
  cases.run("RMSNorm", RMSNorm(5));
  cases.run("CosineSimilarity", CosineSimilarity());
  cases.run("MSELoss", MSELoss());
  cases.run("L1Loss", L1Loss({.reduction = Reduction::Sum}));
  cases.run("SmoothL1Loss", SmoothL1Loss());
  cases.run("HuberLoss", HuberLoss({.delta = 0.5}));
  cases.run("KLDivLoss", KLDivLoss({.reduction = Reduction::BatchMean}));
  cases.run("BCELoss", BCELoss({.weight = ones({5})}));
  cases.run("BCEWithLogitsLoss", BCEWithLogitsLoss({.pos_weight = ones({5})}));
  cases.run("NLLLoss", NLLLoss({.ignore_index = 1}));
  cases.run("CrossEntropyLoss", CrossEntropyLoss({.weight = ones({4}), .label_smoothing = 0.1}));
}

void run_attention(const Cases& cases) {
  using namespace nn;
  cases.run("attention-self", MultiheadAttention(32, 4), [](const auto& m, const Tensors& x) {
    return both(m(x[0], x[0], x[0], {.key_padding_mask = x[1], .attn_mask = x[2]}));
  });
  cases.run("attention-cross",
            MultiheadAttention(32, 2,
                               {.add_bias_kv = true,
                                .add_zero_attn = true,
                                .kdim = 24,
                                .vdim = 40,
                                .batch_first = true}),
            [](const auto& m, const Tensors& x) {
              return both(m(x[0], x[1], x[2], {.attn_mask = x[3], .average_attn_weights = false}));
            });
  cases.run("attention-unbatched", MultiheadAttention(32, 2, {.bias = false}),
            [](const auto& m, const Tensors& x) {
              return both(m(x[0], x[1], x[1], {.key_padding_mask = x[2]}));
            });
  cases.run("TransformerEncoderLayer",
            TransformerEncoderLayer(32, 4,
                                    {.dim_feedforward = 48,
                                     .dropout = 0,
                                     .activation = gelu,
                                     .batch_first = true,
                                     .norm_first = true}),
            [](const auto& m, const Tensors& x) { return Tensors{m(x[0], {.is_causal = true})}; });
  cases.run("Transformer", Transformer(32, 2, 2, 1, {.dim_feedforward = 48, .dropout = 0}),
            [](const auto& m, const Tensors& x) {
              const Tensor causal =
                  Transformer::generate_square_subsequent_mask(3, {.device = x[0].device()});
              return Tensors{m(x[0], x[1], {.src_key_padding_mask = x[2]},
                               {.tgt_mask = causal, .memory_key_padding_mask = x[2]})};
            });
}

Tensors both(const std::pair<Tensor, Tensor>& result) { return {result.first, result.second}; }

Tensors both(const std::pair<Tensor, nn::LSTMState>& result) {
  return {result.first, cat({result.second.h, result.second.c}, -1)};
}

void run_recurrent(const Cases& cases) {
  using namespace nn;
  const auto from_state = [](const auto& m, const Tensors& x) { return both(m(x[0], x[1])); };
  const auto with_lengths = [](const auto& m, const Tensors& x) {
    return both(m(x[0], {}, {x[1]}));
  };
  cases.run("RNNCell", RNNCell(20, 24, {.nonlinearity = Nonlinearity::ReLU}),
            [](const auto& m, const Tensors& x) { return Tensors{m(x[0], x[1])}; });
  cases.run("GRUCell", GRUCell(20, 24, {.bias = false}));
  cases.run("LSTMCell", LSTMCell(20, 24), [](const auto& m, const Tensors& x) {
    const auto [h, c] = m(x[0], {x[1], x[1] * 2});
    return Tensors{h, c};
  });
  cases.run("RNN", RNN(20, 24, {.num_layers = 2, .batch_first = true}), from_state);
  cases.run("GRU", GRU(20, 24, {.bidirectional = true}), from_state);
  cases.run("GRU-lengths", GRU(20, 32, {.num_layers = 2}), with_lengths);
  cases.run("LSTM", LSTM(20, 64, {.num_layers = 2}),
            [](const auto& m, const Tensors& x) { return both(m(x[0])); });
  cases.run("LSTM-lengths", LSTM(20, 24, {.num_layers = 2, .bidirectional = true, .proj_size = 10}),
            with_lengths);
}

}  // namespace

WORKER(modules) {
  run_small_layers(Cases(args));
  run_attention(Cases(args));
  run_recurrent(Cases(args));
}

}  // namespace weft::test
