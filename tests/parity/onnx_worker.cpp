// Weft's side of onnx_part.py. In the files of tensors, input or output i has the name "i".
#include <weft/weft.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "jit/executors.h"
#include "tests/parity/worker.h"
#include "tracer/recording/compiled.h"

namespace weft::test {
namespace {

std::vector<Tensor> read_numbered(const std::filesystem::path& path, Device device) {
  const StateDict named = io::load_safetensors(path, {.device = device});
  std::vector<Tensor> tensors;
  while (tensors.size() < named.size()) tensors.push_back(named.at(std::to_string(tensors.size())));
  return tensors;
}

void write_numbered(const std::filesystem::path& path, const std::vector<Tensor>& tensors) {
  StateDict named;
  for (const Tensor& tensor : tensors) named.emplace(std::to_string(named.size()), tensor);
  io::save_safetensors(path, named);
}

}  // namespace

// WHERE FOLDER: runs each NAME.onnx on NAME.inputs, on a device or on the "interpreter", and writes
// NAME.outputs or else NAME.error.
WORKER(onnx_nodes) {
  namespace fs = std::filesystem;
  const bool interpreted = args.at(0) == "interpreter";
  if (interpreted) trace::install_executor(compiler::interpreting_executor());
  const Device device = interpreted ? Device::cpu() : Device(args[0]);
  for (fs::path path : std::vector<fs::path>(fs::directory_iterator(args.at(1)), {})) {
    if (path.extension() != ".onnx") continue;
    try {
      const auto model = jit(io::load_onnx(path, {.device = device}));
      const std::vector<Tensor> inputs = read_numbered(path.replace_extension("inputs"), device);
      write_numbered(path.replace_extension("outputs"), model(inputs));
    } catch (const Error& error) {
      std::ofstream(path.replace_extension("error")) << error.what();
    }
  }
}

// DEVICE MODEL INPUTS...: writes the outputs for each file to INPUTS.outputs, and prints the breaks
// of each call.
WORKER(onnx_model) {
  const Device device(args.at(0));
  const NoGradGuard no_grad;
  const auto model = jit(io::load_onnx(args.at(1), {.device = device}));
  for (std::size_t i = 2; i < args.size(); ++i) {
    write_numbered(args[i] + ".outputs", model(read_numbered(args[i], device)));
    std::cout << model.stats().breaks << '\n';
  }
}

// DEVICE MODEL INPUTS: writes the gradients of the first output's sum of sines to INPUTS.gradients.
WORKER(onnx_gradients) {
  const Device device(args.at(0));
  const io::OnnxModel model = io::load_onnx(args.at(1), {.device = device});
  jit([&] { sin(model(read_numbered(args.at(2), device))[0]).sum().backward(); })();
  StateDict gradients;
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (parameter.grad().defined()) gradients.emplace(name, parameter.grad());
  }
  io::save_safetensors(args[2] + ".gradients", gradients);
}

}  // namespace weft::test
