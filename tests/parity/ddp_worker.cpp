// One rank of ResNet-50's data-parallel training, in the dtype of its files.
//   ddp DEVICE FOLDER STEPS LR MOMENTUM WEIGHT_DECAY
// It reads FOLDER/weights-RANK and FOLDER/batches-RANK, and writes FOLDER/weft-RANK.
#include <weft/dist.h>
#include <weft/weft.h>

#include <string>
#include <vector>

#include "tests/parity/worker.h"

namespace weft::test {

WORKER(ddp) {
  set_best_device(Device(args.at(0)));
  const auto file = [&](const std::string& name) {
    return args.at(1) + "/" + name + "-" + std::to_string(dist::rank());
  };
  const StateDict batches = io::load_safetensors(file("batches"), {.device = dist::device()});
  models::ResNet net = models::resnet50();
  net.to(dist::device(), batches.at("images").dtype());
  net.load_state_dict(io::load_safetensors(file("weights")));

  const dist::DistributedDataParallel ddp(net);
  optim::SGD optimizer(net.parameters(), {.lr = std::stod(args.at(3)),
                                          .momentum = std::stod(args.at(4)),
                                          .weight_decay = std::stod(args.at(5))});
  auto step = jit([&](const Tensor& images, const Tensor& labels) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy(ddp(images), labels);
    loss.backward();
    optimizer.step();
    return loss;
  });
  std::vector<double> losses;
  for (int i = 0; i < std::stoi(args.at(2)); ++i) {
    losses.push_back(step(batches.at("images")[i], batches.at("labels")[i]).item<double>());
  }
  StateDict result{{"losses", tensor(losses)}};
  for (const auto& [name, value] : net.named_parameters()) result["grad." + name] = value.grad();
  for (const auto& [name, value] : net.state_dict()) result["state." + name] = value;
  io::save_safetensors(file("weft"), result);
}

}  // namespace weft::test
