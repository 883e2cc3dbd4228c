// Weft's side: bench_onnx_models DEVICE THREADS. It answers each command with a line of numbers.
//   inputs FILE   reads the inputs, by their names
//   load MODEL    gives the milliseconds of loading the model and calling it once. "built-in" is
//                 Weft's own ResNet-50.
//   save FILE     writes the outputs
//   time COUNT    gives COUNT times the milliseconds of one call
#include <weft/weft.h>

#include <chrono>
#include <exception>
#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

using namespace weft;

namespace {

using Step = std::function<std::vector<Tensor>()>;

Step load(const std::string& path, const StateDict& named, Device device) {
  if (path == "built-in") {
    const auto net = std::make_shared<models::ResNet>(models::resnet50());
    net->to(device);
    net->eval();
    return jit([net, images = named.begin()->second] { return std::vector{(*net)(images)}; });
  }
  const auto model = std::make_shared<io::OnnxModel>(io::load_onnx(path, {.device = device}));
  std::vector<Tensor> inputs;
  for (const std::string& name : model->input_names()) inputs.push_back(named.at(name));
  return jit([model, inputs] { return (*model)(inputs); });
}

void print_time(Device device, const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  synchronize(device);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::cout << time.count() << ' ';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("this program is run by ./dev bench onnx");
  const Device device(argv[1]);
  set_num_threads(std::stoi(argv[2]));
  const NoGradGuard no_grad;
  StateDict inputs;
  Step step;
  for (std::string command, word; std::cin >> command >> word; std::cout << std::endl) {
    if (command == "inputs") {
      inputs = io::load_safetensors(word, {.device = device});
    } else if (command == "load") {
      print_time(device, [&] {
        step = load(word, inputs, device);
        step();
      });
    } else if (command == "save") {
      StateDict outputs;
      for (const Tensor& output : step()) outputs.emplace(std::to_string(outputs.size()), output);
      io::save_safetensors(word, outputs);
    } else if (command == "time") {
      for (int count = std::stoi(word); count > 0; --count) print_time(device, step);
    } else {
      throw Error("unknown command " + command);
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bench_onnx_models: " << error.what() << '\n';
  return 1;
}
