#include "loading.h"

#include <weft/io.h>
#include <weft/nn/quantize.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

namespace llm {
namespace {

// Older checkpoints also hold the rotary frequencies.
void load_chosen(nn::Module& module, const std::filesystem::path& weights,
                 const std::function<bool(const std::string&)>& is_chosen) {
  weft::io::load_module(module, weights, {.rename = [&](const std::string& name) {
                          return is_chosen(name) && !name.ends_with(".inv_freq") ? name : "";
                        }});
}

// Some of a model's modules, under their full names.
struct Selection : nn::Module {
  explicit Selection(nn::NamedModules<nn::Module> chosen) : members(std::move(chosen)) {}
  void visit_members(nn::MemberVisitor& visitor) const override {
    for (const auto& [name, module] : members) visitor.visit(name, *module);
  }

  nn::NamedModules<nn::Module> members;
};

// A layer at a time, so that the whole model is never held in its wide type.
void load_quantized(Model& model, const std::filesystem::path& weights, int bits) {
  nn::NamedModules<nn::Module> layers;
  for (Layer& layer : model.model.layers) {
    layers.emplace_back("model.layers." + std::to_string(layers.size()), &layer);
  }
  const auto is_in = [](const std::string& name, const auto& layer) {
    return name.starts_with(layer.first + '.');
  };
  Selection ends({{"model.embed_tokens", &model.model.embed_tokens},
                  {"model.norm", &model.model.norm},
                  {"lm_head", &model.lm_head}});
  load_chosen(ends, weights, [&](const std::string& name) {
    return std::ranges::none_of(layers, [&](const auto& layer) { return is_in(name, layer); });
  });
  nn::quantize(ends, {.bits = 8});
  for (const auto& layer : layers) {
    Selection one({layer});
    load_chosen(one, weights, [&](const std::string& name) { return is_in(name, layer); });
    nn::quantize(one, {.bits = bits});
  }
}

Model uninitialized_model(const Config& config, const LoadOptions& options) {
  const nn::ConstructionGuard guard(
      {.dtype = options.dtype, .device = options.device, .initialize = false});
  return Model(config);
}

}  // namespace

Model load_model(const std::filesystem::path& folder, const LoadOptions& options) {
  Model model = uninitialized_model(load_config(folder), options);
  model.requires_grad_(false);
  model.eval();
  if (options.bits == 0) {
    load_chosen(model, folder, [](const std::string& /*name*/) { return true; });
  } else {
    load_quantized(model, folder, options.bits);
  }
  return model;
}

}  // namespace llm
