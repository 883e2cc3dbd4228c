// Fine-tuning with LoRA: a frozen layer W gains a change (alpha / rank) B A, and only A and B
// learn.
#pragma once

#include <weft/jit.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "model.h"

namespace llm {

struct LoraOptions {
  std::int64_t rank = 8;
  double alpha = 16;
  // The projections of each layer that get an adapter.
  std::vector<std::string> targets = {"q_proj", "k_proj", "v_proj", "o_proj"};
};

// They are float32, and at first change nothing.
void add_adapters(Model& model, const LoraOptions& options);

// A safetensors file, with the options in its metadata.
void save_adapters(const Model& model, const LoraOptions& options,
                   const std::filesystem::path& path);
// Adds the adapters of such a file, and gives their options.
LoraOptions load_adapters(Model& model, const std::filesystem::path& path);
// Throws if saving there would fail, or would replace anything but adapters.
void check_adapter_output(const std::filesystem::path& path);

// A step of AdamW on the adapters, for token ids [batch, length + 1]. It gives the loss.
using TrainingStep = weft::Jitted<std::function<Tensor(const Tensor&)>>;
// `model` must outlive it.
TrainingStep make_training_step(const Model& model, double lr);

}  // namespace llm
