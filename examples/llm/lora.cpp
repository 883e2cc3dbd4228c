#include "lora.h"

#include <unistd.h>
#include <weft/weft.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <memory>
#include <set>
#include <sstream>

namespace llm {

using namespace weft;

namespace {

// Holds the rank, alpha and the targets, with spaces between.
constexpr const char* kOptionsKey = "weft.lora";

bool is_adapter(const std::string& name) { return name.find(".lora_") != std::string::npos; }

LoraOptions stored_options(const std::filesystem::path& path) {
  LoraOptions options{.targets = {}};
  std::istringstream words(io::load_safetensors_metadata(path)[kOptionsKey]);
  words >> options.rank >> options.alpha;
  for (std::string target; words >> target;) options.targets.push_back(target);
  if (options.targets.empty()) throw Error("'" + path.string() + "' is not a file of adapters");
  return options;
}

void attach_adapters(Model& model, const LoraOptions& options, bool initialize) {
  if (options.rank < 1 || options.rank > model.config.hidden_size ||
      !std::isfinite(options.alpha)) {
    throw Error("the adapters' rank must be from 1 to the model's width, and alpha finite");
  }
  const nn::ConstructionGuard guard({.device = model.device(), .initialize = initialize});
  std::set<std::string> unmatched(options.targets.begin(), options.targets.end());
  for (const auto& [name, module] : model.named_modules()) {
    auto* projection = dynamic_cast<Projection*>(module);
    const std::string kind = name.substr(name.rfind('.') + 1);
    if (projection == nullptr || std::ranges::count(options.targets, kind) == 0) continue;
    unmatched.erase(kind);
    projection->lora_A = nn::Linear(projection->in_features, options.rank, {.bias = false});
    projection->lora_B = nn::Linear(options.rank, projection->out_features, {.bias = false});
    nn::init::zeros_(projection->lora_B->weight);
    projection->lora_scale = options.alpha / static_cast<double>(options.rank);
  }
  if (!unmatched.empty()) throw Error("the model has no projection '" + *unmatched.begin() + "'");
}

}  // namespace

void add_adapters(Model& model, const LoraOptions& options) {
  attach_adapters(model, options, /*initialize=*/true);
}

void save_adapters(const Model& model, const LoraOptions& options,
                   const std::filesystem::path& path) {
  StateDict state = model.state_dict();
  std::erase_if(state, [](const auto& entry) { return !is_adapter(entry.first); });
  std::ostringstream words;
  words << options.rank << ' ' << std::setprecision(17) << options.alpha;
  for (const std::string& target : options.targets) words << ' ' << target;
  io::save_safetensors(path, state, {.metadata = {{kOptionsKey, words.str()}}});
}

LoraOptions load_adapters(Model& model, const std::filesystem::path& path) {
  LoraOptions options = stored_options(path);
  attach_adapters(model, options, /*initialize=*/false);
  const auto [missing, unexpected] = io::load_module(model, path, {.strict = false});
  const std::string misfit = "'" + path.string() + "' is for another model: it has ";
  if (!unexpected.empty()) throw Error(misfit + unexpected.front());
  if (const auto name = std::ranges::find_if(missing, is_adapter); name != missing.end()) {
    throw Error(misfit + "no " + *name);
  }
  return options;
}

void check_adapter_output(const std::filesystem::path& path) {
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  if (!std::filesystem::is_directory(folder) || access(folder.c_str(), W_OK) != 0) {
    throw Error("cannot write in the folder '" + folder.string() + "'");
  }
  try {
    const bool is_blank = std::filesystem::is_regular_file(path) && std::filesystem::is_empty(path);
    if (std::filesystem::exists(path) && !is_blank) stored_options(path);
  } catch (const Error&) {
    throw Error("'" + path.string() + "' is not a file of adapters, so it will not be replaced");
  }
}

TrainingStep make_training_step(const Model& model, double lr) {
  std::vector<Tensor> adapters = model.parameters();
  std::erase_if(adapters, [](const Tensor& parameter) { return !parameter.requires_grad(); });
  const auto optimizer =
      std::make_shared<optim::AdamW>(optim::AdamW(adapters, {.lr = lr, .weight_decay = 0}));
  return jit(std::function([&model, optimizer](const Tensor& ids) {
    Tensor loss = model.loss(ids);
    loss.backward();
    optimizer->step();
    optimizer->zero_grad();
    return loss.detach();
  }));
}

}  // namespace llm
