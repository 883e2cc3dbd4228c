// A Llama-style model's sizes, under the names of its config.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace llm {

struct Config {
  // Throws if so many tokens do not fit in the model's context.
  void check_length(std::int64_t length) const;

  std::int64_t vocab_size = 0;
  std::int64_t hidden_size = 0;
  std::int64_t intermediate_size = 0;
  std::int64_t num_hidden_layers = 0;
  std::int64_t num_attention_heads = 0;
  std::int64_t num_key_value_heads = 0;
  std::int64_t head_dim = 0;
  std::int64_t max_position_embeddings = 0;
  double rms_norm_eps = 0;
  bool attention_bias = false;
  bool mlp_bias = false;
  bool tie_word_embeddings = false;
  // In radians a position, for each pair of a head's features.
  std::vector<float> rope_frequencies;
  std::vector<std::int64_t> eos_token_ids;
};

// From config.json, and generation_config.json if there is one. What the model does not implement
// is refused by name.
Config load_config(const std::filesystem::path& folder);

}  // namespace llm
