// A model from a Hugging Face folder.
#pragma once

#include <weft/device.h>
#include <weft/dtype.h>

#include <filesystem>

#include "model.h"

namespace llm {

struct LoadOptions {
  // That of the activations, and of the weights that are not quantised.
  weft::DType dtype = weft::DType::Float32;
  weft::Device device = weft::Device::cpu();
  // 8 or 4 quantises the weights. The embeddings and the output layer lose the most by that, so
  // they get 8 either way.
  int bits = 0;
};

// Frozen, and in eval mode.
Model load_model(const std::filesystem::path& folder, const LoadOptions& options = {});

}  // namespace llm
