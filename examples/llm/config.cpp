#include "config.h"

#include <weft/error.h>

#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <string_view>

#include "bpe.h"
#include "json.h"

namespace llm {
namespace {

// Far above any real model's. They keep a damaged file from asking for endless work.
constexpr std::int64_t kMaxCount = 1 << 12;
constexpr std::int64_t kMaxSize = 1 << 26;

// Llama 3 divides slow frequencies by `factor`, keeps fast ones, and blends those between.
double llama3_frequency(double frequency, const Json& rope) {
  const double turns =
      frequency * positive_at(rope, "original_max_position_embeddings") / (2 * std::numbers::pi);
  const double low = positive_at(rope, "low_freq_factor");
  const double high = positive_at(rope, "high_freq_factor");
  const double kept = turns < low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
  return std::lerp(frequency / positive_at(rope, "factor"), frequency, kept);
}

std::vector<float> rope_frequencies(const Json& file, std::int64_t head_dim) {
  // Version 5 of transformers writes the second.
  const Json& scaling = member(file, "rope_scaling");
  const Json& rope = scaling.is_null() ? member(file, "rope_parameters") : scaling;
  if (!rope.is_null() && !rope.is_object()) throw weft::Error("rope_scaling must be an object");
  const std::string type = text_at(rope, "rope_type", text_at(rope, "type", "default"));
  if (type != "default" && type != "linear" && type != "llama3") refuse("rope scaling", type);
  for (const Json* object : {&file, &rope}) {
    if (positive_at(*object, "partial_rotary_factor", 1) != 1) {
      refuse("option", "partial_rotary_factor");
    }
  }
  if (flag_at(file, "rope_interleaved", false)) refuse("option", "rope_interleaved");

  // In float32, as the models were trained.
  const auto theta =
      static_cast<float>(positive_at(rope, "rope_theta", positive_at(file, "rope_theta", 10'000)));
  std::vector<float> frequencies;
  for (std::int64_t i = 0; i < head_dim; i += 2) {
    double frequency = 1 / std::pow(theta, static_cast<float>(i) / static_cast<float>(head_dim));
    if (type == "linear") frequency /= positive_at(rope, "factor");
    if (type == "llama3") frequency = llama3_frequency(frequency, rope);
    frequencies.push_back(static_cast<float>(frequency));
  }
  return frequencies;
}

void check_architecture(const Json& file) {
  for (const Json& name : list_at(file, "architectures")) {
    if (!name.is_string()) throw weft::Error("architectures must be a list of names");
    if (name != "LlamaForCausalLM") refuse("architecture", name.get<std::string>());
  }
  if (const std::string type = text_at(file, "model_type"); type != "llama") {
    refuse("architecture", type);
  }
  const std::string activation = text_at(file, "hidden_act", "silu");
  if (activation != "silu" && activation != "swish") refuse("activation", activation);
  if (const Json& quantization = member(file, "quantization_config"); !quantization.is_null()) {
    refuse("quantization", text_at(quantization, "quant_method", "quantization_config"));
  }
}

// It may be null, one id or a list.
void add_eos_tokens(const Json& file, Config& config) {
  for (const Json& id : member(file, "eos_token_id")) {
    config.eos_token_ids.push_back(integer_of(id, "eos_token_id", -1, kMaxToken));
  }
}

Config parse_config(std::string_view text) {
  const Json file = parse_json(text);
  check_architecture(file);
  const auto size = [&](const char* key, std::int64_t most,
                        std::optional<std::int64_t> fallback = std::nullopt) {
    const Json& value = member(file, key);
    if (value.is_null() && fallback) return integer_of(*fallback, key, 1, most);
    return integer_of(value, key, 1, most);
  };
  Config config{.vocab_size = size("vocab_size", kMaxSize),
                .hidden_size = size("hidden_size", kMaxSize),
                .intermediate_size = size("intermediate_size", kMaxSize),
                .num_hidden_layers = size("num_hidden_layers", kMaxCount),
                .num_attention_heads = size("num_attention_heads", kMaxCount),
                .max_position_embeddings = size("max_position_embeddings", kMaxSize, 2048),
                .rms_norm_eps = positive_at(file, "rms_norm_eps", 1e-6),
                .attention_bias = flag_at(file, "attention_bias", false),
                .mlp_bias = flag_at(file, "mlp_bias", false),
                .tie_word_embeddings = flag_at(file, "tie_word_embeddings", false)};
  config.num_key_value_heads = size("num_key_value_heads", kMaxCount, config.num_attention_heads);
  config.head_dim = size("head_dim", kMaxCount, config.hidden_size / config.num_attention_heads);
  if (config.num_attention_heads % config.num_key_value_heads != 0) {
    throw weft::Error("num_key_value_heads must divide num_attention_heads");
  }
  if (config.head_dim % 2 != 0) throw weft::Error("head_dim must be even");
  config.rope_frequencies = rope_frequencies(file, config.head_dim);
  add_eos_tokens(file, config);
  return config;
}

}  // namespace

void Config::check_length(std::int64_t length) const {
  if (length <= max_position_embeddings) return;
  throw weft::Error(std::to_string(length) + " tokens do not fit in the model's context of " +
                    std::to_string(max_position_embeddings));
}

Config load_config(const std::filesystem::path& folder) {
  Config config = parse_file(folder / "config.json", parse_config);
  if (const auto path = folder / "generation_config.json"; std::filesystem::exists(path)) {
    parse_file(path, [&](std::string_view text) { add_eos_tokens(parse_json(text), config); });
  }
  return config;
}

}  // namespace llm
