// A pretrained ResNet-50. It computes in the dtype of BATCH's "images".
//   resnet50 DEVICE WEIGHTS BATCH RESULT                                 logits, in eval mode
//   resnet50 DEVICE WEIGHTS BATCH RESULT STEPS LR MOMENTUM WEIGHT_DECAY  jitted training
#include <weft/weft.h>

#include <string>
#include <vector>

#include "tests/parity/worker.h"

namespace weft::test {
namespace {

StateDict infer(models::ResNet& net, const StateDict& batch) {
  const NoGradGuard no_grad;
  net.eval();
  return {{"eager", net(batch.at("images"))}, {"jitted", jit(net)(batch.at("images"))}};
}

// Every loss, and the gradients and the state after the first step.
StateDict train(models::ResNet& net, const StateDict& batch, int steps, optim::SGDOptions sgd) {
  optim::SGD optimizer(net.parameters(), sgd);
  auto step = jit([&](const Tensor& images, const Tensor& labels) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy(net(images), labels);
    loss.backward();
    optimizer.step();
    return loss;
  });
  StateDict result;
  std::vector<double> losses;
  for (int i = 0; i < steps; ++i) {
    losses.push_back(step(batch.at("images"), batch.at("labels")).item<double>());
    if (i > 0) continue;
    for (const auto& [name, value] : net.named_parameters()) result["grad." + name] = value.grad();
    for (const auto& [name, value] : net.state_dict()) result["state." + name] = value.clone();
  }
  result["losses"] = tensor(losses);
  return result;
}

}  // namespace

WORKER(resnet50) {
  const Device device(args.at(0));
  const StateDict batch = io::load_safetensors(args.at(2), {.device = device});
  models::ResNet net = models::resnet50();
  net.load_state_dict(io::load_safetensors(args.at(1)));
  net.to(device, batch.at("images").dtype());
  io::save_safetensors(args.at(3), args.size() == 4
                                       ? infer(net, batch)
                                       : train(net, batch, std::stoi(args.at(4)),
                                               {.lr = std::stod(args.at(5)),
                                                .momentum = std::stod(args.at(6)),
                                                .weight_decay = std::stod(args.at(7))}));
}

}  // namespace weft::test
