// bench_steps DEVICE THREADS: the workloads of networks.py and layers.py, behind runner.h.
#include <weft/weft.h>

#include <exception>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "../../examples/gpt2/model.h"
#include "runner.h"

using namespace weft;
using bench::Workload;

namespace {

constexpr gpt2::Config kGpt2{
    .vocab_size = 8192, .n_positions = 128, .n_embd = 256, .n_layer = 4, .n_head = 4, .dropout = 0};

template <typename Net>
Workload network(Net made) {
  const auto net = std::make_shared<Net>(std::move(made));
  return {net, [net](const StateDict& batch) { return (*net)(batch.at("input")); }};
}

Workload language_model() {
  const auto net = std::make_shared<gpt2::Model>(kGpt2);
  return {
      .net = net,
      .forward = [net](const StateDict& batch) { return (*net)(batch.at("input")).flatten(0, 1); },
      .adamw = true};
}

nn::Sequential mlp() {
  return nn::Sequential(nn::Linear(784, 512), nn::ReLU(), nn::Linear(512, 512), nn::ReLU(),
                        nn::Linear(512, 10));
}

struct Parameters : nn::Module {
  explicit Parameters(const StateDict& weights) {
    for (const auto& [name, tensor] : weights) by_name.emplace(name, nn::Parameter(tensor));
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

Workload on_host(const std::string& name, const StateDict& weights) {
  if (name == "resnet50") return network(models::resnet50());
  if (name == "mobilenet_v2") return network(models::mobilenet_v2({.dropout = 0}));
  if (name == "gpt2") return language_model();
  if (name == "mlp") return network(mlp());
  const auto net = std::make_shared<Parameters>(weights);
  return {.net = net,
          .forward = [name, net](const StateDict& batch) { return layer(name, *net, batch); },
          .adamw = name == "adamw"};
}

Workload make_workload(const std::string& name, const StateDict& weights, Device device) {
  Workload workload = on_host(name, weights);
  workload.net->load_state_dict(weights);
  workload.net->to(device);
  return workload;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("this program is run by ./dev bench");
  set_num_threads(std::stoi(argv[2]));
  bench::serve(Device(argv[1]), make_workload, std::cin, std::cout);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bench_steps: " << error.what() << '\n';
  return 1;
}
