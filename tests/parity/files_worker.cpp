// Weft's side of files_part.py: `files DEVICE FOLDER` turns each NAME.npy in FOLDER into
// NAME.ours.npy and NAME.ours.safetensors, and theirs.safetensors into ours.safetensors and a
// checkpoint. A file that is refused gets NAME.error instead.
#include <weft/weft.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tests/parity/worker.h"

namespace weft::test {

WORKER(files) {
  namespace fs = std::filesystem;
  const io::LoadOptions options{.device = Device(args.at(0))};
  const fs::path folder = args.at(1);
  for (fs::path path : std::vector<fs::path>(fs::directory_iterator(folder), {})) {
    if (path.extension() != ".npy") continue;
    try {
      const Tensor array = io::load_npy(path, options);
      io::save_npy(fs::path(path).replace_extension("ours.npy"), array);
      io::save_safetensors(path.replace_extension("ours.safetensors"), {{"array", array}});
    } catch (const Error& error) {
      std::ofstream(path.replace_extension("error")) << error.what();
    }
  }

  const StateDict tensors = io::load_safetensors(folder / "theirs.safetensors", options);
  const io::SaveOptions same{io::load_safetensors_metadata(folder / "theirs.safetensors")};
  io::save_safetensors(folder / "ours.safetensors", tensors, same);
  io::TrainingState state;
  for (const auto& [name, value] : tensors) state.push_back({name, value});
  io::save_checkpoint(folder / "checkpoint.safetensors", state, same);
}

// `weights DEVICE PATH...` writes the tensors of each PATH that can be read to PATH.ours, as
// safetensors, and the errors to PATH.error.
WORKER(weights) {
  for (const std::string& path : std::span(args).subspan(1)) {
    std::ofstream errors(path + ".error");
    const auto attempt = [&](const std::function<void()>& action) {
      try {
        action();
      } catch (const Error& error) {
        errors << error.what() << '\n';
      }
    };
    attempt([&] {
      StateDict readable;
      for (const auto& [name, value] : io::load_weights(path, {.device = Device(args.at(0))})) {
        attempt([&] {
          value.to_vector<double>();
          readable[name] = value;
        });
      }
      io::save_safetensors(path + ".ours", readable);
    });
  }
}

}  // namespace weft::test
