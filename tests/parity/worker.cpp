// Weft's side of the comparison with PyTorch. It computes in the dtype of BATCH's "images".
//   parity_worker DEVICE WEIGHTS BATCH RESULT                               logits, in eval mode
//   parity_worker DEVICE WEIGHTS BATCH RESULT STEPS LR MOMENTUM WEIGHT_DECAY  jitted training
#include <weft/weft.h>

#include <exception>
#include <iostream>
#include <string>
#include <vector>

using namespace weft;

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

int main(int argc, char** argv) try {
  if (argc != 5 && argc != 9) throw Error("this program is run by ./dev parity");
  set_tf32_policy({.convolution = false, .matmul = false});
  const Device device(argv[1]);
  const StateDict batch = io::load_safetensors(argv[3], {.device = device});
  models::ResNet net = models::resnet50();
  net.load_state_dict(io::load_safetensors(argv[2]));
  net.to(device, batch.at("images").dtype());
  io::save_safetensors(argv[4], argc == 5 ? infer(net, batch)
                                          : train(net, batch, std::stoi(argv[5]),
                                                  {.lr = std::stod(argv[6]),
                                                   .momentum = std::stod(argv[7]),
                                                   .weight_decay = std::stod(argv[8])}));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "parity_worker: " << error.what() << '\n';
  return 1;
}
