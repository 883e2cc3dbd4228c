// bench_steps DEVICE THREADS: the workloads of networks.py and layers.py, behind runner.h.
#include <weft/weft.h>

#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <type_traits>

#include "../../examples/gpt2/model.h"
#include "../worker.h"
#include "convnext.h"
#include "runner.h"
#include "transformer_models.h"
#include "unet.h"

using namespace weft;
using bench::Workload;

namespace {

constexpr gpt2::Config kGpt2{
    .vocab_size = 8192, .n_positions = 128, .n_embd = 256, .n_layer = 4, .n_head = 4, .dropout = 0};
constexpr gpt2::Config kFullSizeGpt2{.n_layer = 12, .dropout = 0};

// The GPU bundle interprets the host's ops, which would take minutes over a large model's random
// weights, and seconds to copy others over them. So each workload does as little there as it can.

// In one program with the load that overwrites them, the random weights are never drawn.
template <typename Make>
Workload network(const Make& make, const StateDict& weights, Device device) {
  std::shared_ptr<decltype(make())> net;
  const auto make_and_load = [&] {
    net = std::make_shared<decltype(make())>(make());
    net->load_state_dict(weights);
  };
  device.is_cuda() ? jit(make_and_load)() : make_and_load();
  net->to(device);
  return {net, [net](const StateDict& batch) {
            if constexpr (std::is_same_v<decltype(make()), bench::UNet>) {
              return (*net)(batch.at("input"), batch.at("time"));
            } else {
              return (*net)(batch.at("input"));
            }
          }};
}

template <typename Net>
Workload with_adamw(const StateDict& weights, Device device) {
  Workload workload = network([] { return Net(); }, weights, device);
  workload.adamw = true;
  return workload;
}

// It is made one element wide, and its parameters are then replaced.
Workload language_model(const gpt2::Config& config, const StateDict& weights, Device device) {
  gpt2::Config narrow = config;
  narrow.vocab_size = narrow.n_embd = 1;
  const auto net = std::make_shared<gpt2::Model>(narrow);
  net->config = config;
  for (const auto& named : net->named_modules()) {
    const auto take = [&](const char* member) {
      return nn::Parameter(weights.at(named.first + '.' + member).to(device));
    };
    if (auto* table = dynamic_cast<nn::Embedding*>(named.second)) {
      table->weight = take("weight");
    } else if (auto* projection = dynamic_cast<gpt2::Projection*>(named.second)) {
      projection->weight = take("weight");
      projection->bias = take("bias");
    } else if (auto* norm = dynamic_cast<nn::LayerNorm*>(named.second)) {
      norm->normalized_shape = config.n_embd;
      norm->weight = take("weight");
      norm->bias = take("bias");
    }
  }
  return {
      .net = net,
      .forward = [net](const StateDict& batch) { return (*net)(batch.at("input")).flatten(0, 1); },
      .adamw = true};
}

nn::Sequential mlp() {
  return nn::Sequential(nn::Linear(784, 512), nn::ReLU(), nn::Linear(512, 512), nn::ReLU(),
                        nn::Linear(512, 10));
}

struct Encoder : nn::Module {
  nn::TransformerEncoder encoder{
      256, 4, 4, {.dim_feedforward = 1024, .dropout = 0, .activation = gelu, .batch_first = true}};
  nn::Linear head{256, 16};
  WEFT_MEMBERS(encoder, head)

  Tensor operator()(const Tensor& x) const { return head(encoder(x).mean({1})); }
};

struct Parameters : nn::Module {
  Parameters(const StateDict& weights, Device device) {
    for (const auto& [name, tensor] : weights) {
      by_name.emplace(name, nn::Parameter(tensor.to(device)));
    }
  }
  const Tensor& operator[](const std::string& name) const { return by_name.at(name); }
  void visit_members(nn::MemberVisitor& visitor) const override {
    for (const auto& [name, parameter] : by_name) visitor.visit(name, parameter);
  }

  std::map<std::string, nn::Parameter> by_name;
};

Tensor layer(const std::string& name, const Parameters& weights, const StateDict& batch) {
  const Tensor& x = weights["input"];
  if (name == "bias_gelu") return gelu(x + weights["bias"]);
  if (name == "softmax") return softmax(x, 1);
  if (name == "layer_norm") return layer_norm(x, x.size(1), weights["weight"], weights["bias"]);
  if (name == "cross_entropy") return cross_entropy(x, batch.at("labels"));
  if (name != "batch_norm_relu") throw Error("unknown workload " + name);
  const Tensor y = batch_norm(x.permute({0, 3, 1, 2}), {}, {}, weights["weight"], weights["bias"],
                              {.training = true});
  return relu(y).permute({0, 2, 3, 1});
}

Workload make_workload(const std::string& name, const StateDict& weights, Device device) {
  if (name == "resnet50") return network([] { return models::resnet50(); }, weights, device);
  if (name == "mobilenet_v2") {
    return network([] { return models::mobilenet_v2({.dropout = 0}); }, weights, device);
  }
  if (name == "convnext_tiny") return with_adamw<bench::ConvNeXtTiny>(weights, device);
  if (name == "vit_small") return with_adamw<bench::VitSmall>(weights, device);
  if (name == "unet") return with_adamw<bench::UNet>(weights, device);
  if (name == "text_encoder") return network([] { return bench::TextEncoder(); }, weights, device);
  if (name == "mlp") return network(mlp, weights, device);
  if (name.starts_with("encoder_")) return network([] { return Encoder(); }, weights, device);
  if (name == "gpt2") return language_model(kGpt2, weights, device);
  if (name == "gpt2_124m") return language_model(kFullSizeGpt2, weights, device);
  const auto net = std::make_shared<Parameters>(weights, device);
  return {.net = net,
          .forward = [name, net](const StateDict& batch) { return layer(name, *net, batch); },
          .adamw = name == "adamw"};
}

}  // namespace

int main(int argc, char** argv) {
  return bench::worker_main(
      argc, argv, [](Device device) { bench::serve(device, make_workload, std::cin, std::cout); });
}
