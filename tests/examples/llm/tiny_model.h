#pragma once

#include <weft/weft.h>

#include <nlohmann/json.hpp>
#include <string>

#include "examples/llm/loading.h"
#include "tests/examples/llm/tiny_tokenizer.h"
#include "tests/frontend/io/files.h"

namespace weft::test {

// A test whose folder holds a model with random weights.
class TinyModel : public FileTest {
 protected:
  TinyModel() {
    write("tokenizer.json", "\uFEFF" + std::string(kTinyTokenizer));
    configure("{}");
    manual_seed(0);
    weights_ = llm::Model(llm::load_config(folder_)).state_dict();
    weights_.erase("lm_head.weight");
    weights_.at("model.embed_tokens.weight").mul_(0.2);
    for (const auto& [name, weight] : weights_) {
      if (weight.dim() == 1) weight.uniform_(0.5, 1.5);
    }
    io::save_safetensors(folder_ / "model.safetensors", weights_);
  }

  void configure(const std::string& changes) const {
    auto json = nlohmann::json::parse(R"({
      "architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 16,
      "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4,
      "num_key_value_heads": 2, "max_position_embeddings": 24, "rms_norm_eps": 0.01,
      "rope_theta": 100, "tie_word_embeddings": true})");
    json.merge_patch(nlohmann::json::parse(changes));
    write("config.json", "\uFEFF" + json.dump() + "\r\n");
  }

  StateDict weights_;
};

}  // namespace weft::test
