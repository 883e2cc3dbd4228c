// The models to choose from, behind one call.
#pragma once

#include <weft/weft.h>

#include <functional>
#include <map>
#include <memory>
#include <string>

namespace classifier {

using namespace weft;

// For small images: three convolutions that each halve the size, and a linear layer.
struct ConvNet : nn::Module {
  ConvNet(std::int64_t channels, std::int64_t side, std::int64_t classes)
      : fc(128 * (side / 8) * (side / 8), classes) {
    for (const std::int64_t width : {32, 64, 128}) {
      features.append(nn::Conv2d(channels, width, 3, {.padding = 1, .bias = false}));
      features.append(nn::BatchNorm2d(width));
      features.append(nn::MaxPool2d(2));
      features.append(nn::ReLU());
      channels = width;
    }
  }

  Tensor operator()(const Tensor& images) const { return fc(features(images).flatten(1)); }

  nn::Sequential features;
  nn::Linear fc;
  WEFT_MEMBERS(features, fc)
};

struct Network {
  std::shared_ptr<nn::Module> module;
  std::function<Tensor(const Tensor&)> logits;
};

inline Network make_network(const std::string& name, std::int64_t channels, std::int64_t side,
                            std::int64_t classes) {
  if (name == "convnet") {
    const auto net = std::make_shared<ConvNet>(channels, side, classes);
    return {net, [net](const Tensor& images) { return (*net)(images); }};
  }
  using enum models::ResNetBlock;
  const std::map<std::string, std::pair<models::ResNetBlock, std::array<int, 4>>> resnets = {
      {"resnet18", {Basic, {2, 2, 2, 2}}},
      {"resnet34", {Basic, {3, 4, 6, 3}}},
      {"resnet50", {Bottleneck, {3, 4, 6, 3}}},
      {"resnet101", {Bottleneck, {3, 4, 23, 3}}}};
  const auto& [block, depths] = resnets.at(name);
  const auto net = std::make_shared<models::ResNet>(
      block, depths, models::ResNetOptions{.num_classes = classes, .zero_init_residual = true});
  // Grey images are given three equal channels.
  return {net, [net](const Tensor& images) { return (*net)(images.expand({-1, 3, -1, -1})); }};
}

// The model that these weights are for, if they are for any of ours.
inline std::string model_of(const StateDict& weights) {
  if (weights.contains("features.0.weight")) return "convnet";
  if (weights.contains("layer3.22.conv3.weight")) return "resnet101";
  if (weights.contains("layer3.5.conv3.weight")) return "resnet50";
  return weights.contains("layer3.5.conv2.weight") ? "resnet34" : "resnet18";
}

// A last layer for another number of classes is left as it was made.
inline void load_pretrained(nn::Module& module, StateDict weights) {
  const StateDict own = module.state_dict();
  if (!weights.contains("fc.bias") || weights["fc.bias"].shape() != own.at("fc.bias").shape()) {
    for (const char* name : {"fc.weight", "fc.bias"}) weights[name] = own.at(name);
  }
  module.load_state_dict(weights);
}

}  // namespace classifier
