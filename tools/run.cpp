// weft run: runs an ONNX model on arrays from .npy files.
#include <weft/guards.h>
#include <weft/io.h>
#include <weft/jit.h>
#include <weft/onnx.h>
#include <weft/profiler.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>
#include <string>
#include <system_error>
#include <vector>

#include "tools/subcommands.h"

namespace weft::tools {
namespace {

// Each argument is NAME=FILE, or a FILE for the first input that has none.
std::vector<Tensor> read_inputs(const std::vector<std::string>& arguments,
                                const std::vector<std::string>& names, Device device) {
  std::vector<std::string> files(names.size());
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const auto named = std::ranges::find_if(
        names, [&](const std::string& name) { return argument.starts_with(name + '='); });
    if (named == names.end()) {
      unnamed.push_back(argument);
    } else {
      files[named - names.begin()] = argument.substr(named->size() + 1);
    }
  }
  if (arguments.size() != names.size() || std::ranges::count(files, "") != std::ssize(unnamed)) {
    std::string list;
    for (const std::string& name : names) list += format_text(" {:?}", name);
    throw UsageError("expected one .npy file for each of the model's inputs:" + list);
  }
  std::vector<Tensor> inputs;
  auto next = unnamed.begin();
  for (const std::string& file : files) {
    inputs.push_back(io::load_npy(file.empty() ? *next++ : file, {.device = device}));
  }
  return inputs;
}

// The name comes from the model, so it must not choose the folder.
std::string file_name_for(std::string name, std::set<std::string>& taken) {
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  while (!taken.insert(name).second) name += '_';
  return name + ".npy";
}

ExitCode run_model(const Arguments& arguments) {
  const Device device =
      arguments.has("--device") ? Device(arguments.get("--device")) : best_device();
  const io::OnnxModel model = io::load_onnx(arguments.get("MODEL"), {.device = device});
  const std::vector<Tensor> inputs = read_inputs(arguments.rest, model.input_names(), device);
  const NoGradGuard no_grad;
  const auto compiled = jit(model);
  const std::vector<Tensor> outputs = compiled(inputs);

  const std::filesystem::path folder = arguments.get("--output");
  if (std::error_code error; !folder.empty() && !create_directories(folder, error) && error) {
    fail("cannot make the folder '{}': {}", folder.string(), error.message());
  }
  std::set<std::string> taken;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    const std::string& name = model.outputs()[i].name;
    if (folder.empty()) {
      print_line("{:?}: {}{}\n{}", name, output.dtype(), output.shape(), to_string(output));
      continue;
    }
    const std::filesystem::path file = folder / file_name_for(name, taken);
    // NumPy has no bfloat16.
    io::save_npy(file, output.dtype() == DType::BFloat16 ? output.to(DType::Float32) : output);
    print_line("{:?}: {}{} in {}", name, output.dtype(), output.shape(), file.string());
  }
  if (arguments.has("--profile")) {
    // The first call compiled, and the second packs the weights that stayed the same.
    compiled(inputs);
    profiler::Profile profile;
    compiled(inputs);
    profile.stop();
    print_line("\n{}", profile.table());
  }
  return ExitCode::Success;
}

}  // namespace

Command run_command() {
  return {.name = "run",
          .summary = "Run an ONNX model",
          .parameters = {{"MODEL", "An .onnx file"},
                         {"INPUTS...", "A .npy file for each input, in order or as NAME=FILE"},
                         {"-o,--output FOLDER", "Write each output there, and do not print it"},
                         {"--device DEVICE", "cpu, cuda or cuda:N; by default the best"},
                         {"--profile", "Time the kernels of a further call"}},
          .run = run_model};
}

}  // namespace weft::tools
