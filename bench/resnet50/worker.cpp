// Weft's side: bench_resnet50 DEVICE THREADS. It answers each command with a line of numbers.
//   load WEIGHTS BATCH   makes the model
//   time COUNT           runs steps, and gives the milliseconds of each
//   first_step RESULT    starts again from WEIGHTS, runs a step, saves the state, gives the loss
//   save_ir FILE         saves the last step's program
//   cache_misses         gives how many programs, kernels and tuning choices were made afresh
#include <weft/cache.h>
#include <weft/weft.h>

#include <chrono>
#include <exception>
#include <functional>
#include <iostream>
#include <optional>
#include <string>

using namespace weft;

namespace {

constexpr optim::SGDOptions kSgd{.lr = 0.001, .momentum = 0.9};

models::ResNet load_model(const StateDict& weights, Device device) {
  models::ResNet net = models::resnet50();
  net.load_state_dict(weights);
  net.to(device);
  return net;
}

class Trainer {
 public:
  Trainer(Device device, const std::string& weights, const std::string& batch)
      : device_(device),
        start_(io::load_safetensors(weights)),
        batch_(io::load_safetensors(batch, {.device = device})),
        net_(load_model(start_, device)),
        optimizer_(net_.parameters(), kSgd) {}

  double timed_step() {
    const auto start = std::chrono::steady_clock::now();
    step();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    return time.count();
  }

  float first_step(const std::string& result) {
    net_.load_state_dict(start_);
    optimizer_ = optim::SGD(net_.parameters(), kSgd);
    const float loss = step();
    io::save_safetensors(result, net_.state_dict());
    return loss;
  }

  void save_ir(const std::string& path) const { jitted_.save_ir(path); }

 private:
  float step() {
    const auto loss = jitted_(batch_.at("images"), batch_.at("labels")).item<float>();
    synchronize(device_);
    return loss;
  }

  Device device_;
  StateDict start_;
  StateDict batch_;
  models::ResNet net_;
  optim::SGD optimizer_;
  Jitted<std::function<Tensor(const Tensor&, const Tensor&)>> jitted_ =
      jit(std::function([this](const Tensor& images, const Tensor& labels) {
        optimizer_.zero_grad();
        Tensor loss = cross_entropy(net_(images), labels);
        loss.backward();
        optimizer_.step();
        return loss;
      }));
};

std::string next_word() {
  std::string word;
  std::cin >> word;
  return word;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("this program is run by ./dev bench resnet50");
  set_num_threads(std::stoi(argv[2]));
  std::cout.precision(9);
  std::optional<Trainer> trainer;
  for (std::string command; std::cin >> command; std::cout << std::endl) {
    if (command == "cache_misses") {
      std::cout << cache_stats().misses;
      continue;
    }
    const std::string argument = next_word();
    if (command == "load") {
      trainer.emplace(Device(argv[1]), argument, next_word());
    } else if (command == "time") {
      std::string times;
      for (int i = std::stoi(argument); i > 0; --i) {
        times += std::to_string(trainer.value().timed_step()) + ' ';
      }
      std::cout << times;
    } else if (command == "save_ir") {
      trainer.value().save_ir(argument);
    } else if (command == "first_step") {
      std::cout << trainer.value().first_step(argument);
    } else {
      throw Error("unknown command " + command);
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bench_resnet50: " << error.what() << '\n';
  return 1;
}
