// Weft's side: bench_onnx_models DEVICE THREADS. It answers each command with a line of numbers.
//   inputs FILE   reads the inputs, by their names
//   load MODEL    gives the milliseconds of loading the model and calling it once. "built-in" is
//                 Weft's own ResNet-50.
//   save FILE     writes the outputs
//   time COUNT    gives COUNT times the milliseconds of one call
#include <weft/weft.h>

#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "../worker.h"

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

void serve(Device device) {
  const NoGradGuard no_grad;
  StateDict inputs;
  Step step;
  const auto read_inputs = [&] {
    inputs = io::load_safetensors(bench::argument(), {.device = device});
  };
  const auto prepare = [&] {
    const std::string path = bench::argument();
    std::cout << bench::milliseconds(device, [&] {
      step = load(path, inputs, device);
      step();
    });
  };
  const auto save = [&] {
    StateDict outputs;
    for (const Tensor& output : step()) outputs.emplace(std::to_string(outputs.size()), output);
    io::save_safetensors(bench::argument(), outputs);
  };
  bench::answer_commands([&] { return bench::milliseconds(device, step); },
                         {{"inputs", read_inputs}, {"load", prepare}, {"save", save}});
}

}  // namespace

int main(int argc, char** argv) { return bench::worker_main(argc, argv, serve); }
