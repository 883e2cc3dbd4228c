#include <gmock/gmock.h>
#include <weft/weft.h>

#include <cmath>
#include <map>
#include <random>
#include <string>
#include <valarray>
#include <vector>

#include "examples/llm/generator.h"
#include "examples/llm/lora.h"
#include "tests/examples/llm/tiny_model.h"
#include "tests/support/errors.h"

namespace weft::test {
namespace {

using Row = std::valarray<double>;

// The tiny model in plain loops, a token at a time.
class PlainModel {
 public:
  explicit PlainModel(const StateDict& weights) : weights_(weights) {}

  Tensor logits_after(const llm::Tokens& tokens) {
    Row x;
    for (const llm::Token token : tokens) {
      x = Row(weight("embed_tokens")[std::slice(32 * token, 32, 1)]);
      for (const std::string layer : {"layers.0.", "layers.1."}) {
        x += attend(layer + "self_attn.", normed(layer + "input_layernorm", x));
        const Row h = normed(layer + "post_attention_layernorm", x);
        const Row gate = times(layer + "mlp.gate_proj", h);
        x += times(layer + "mlp.down_proj",
                   gate / (1.0 + std::exp(-gate)) * times(layer + "mlp.up_proj", h));
      }
    }
    const Row logits = times("embed_tokens", normed("norm", x));
    return tensor(std::vector<float>(std::begin(logits), std::end(logits)));
  }

 private:
  Row weight(const std::string& name) const {
    const auto values = weights_.at("model." + name + ".weight").to_vector<double>();
    return {values.data(), values.size()};
  }
  Row times(const std::string& name, const Row& x) const {
    const Row matrix = weight(name);
    Row y(matrix.size() / x.size());
    for (std::size_t i = 0; i < matrix.size(); ++i) y[i / x.size()] += matrix[i] * x[i % x.size()];
    return y;
  }
  Row normed(const std::string& name, const Row& x) const {
    return x / std::sqrt((x * x).sum() / 32 + 0.01) * weight(name);
  }
  static Row rotated(const Row& x, std::size_t position) {
    Row y(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double angle = static_cast<double>(position) * std::pow(100, -0.25 * double(i % 4));
      y[i] = x[i] * std::cos(angle) + (i % 8 < 4 ? -x[i + 4] : x[i - 4]) * std::sin(angle);
    }
    return y;
  }
  Row attend(const std::string& name, const Row& x) {
    auto& seen = keys_and_values_[name];
    const Row query = rotated(times(name + "q_proj", x), seen.size());
    seen.emplace_back(rotated(times(name + "k_proj", x), seen.size()), times(name + "v_proj", x));
    Row mixed(32);
    for (std::size_t head = 0; head < 4; ++head) {
      const std::slice own(8 * head, 8, 1);
      const std::slice shared(8 * (head / 2), 8, 1);
      double total = 0;
      for (const auto& [key, value] : std::as_const(seen)) {
        const double share = std::exp((query[own] * key[shared]).sum() / std::sqrt(8));
        mixed[own] += Row(value[shared] * share);
        total += share;
      }
      mixed[own] /= Row(total, 8);
    }
    return times(name + "o_proj", mixed);
  }

  const StateDict& weights_;
  std::map<std::string, std::vector<std::pair<Row, Row>>> keys_and_values_;
};

double distance(const Tensor& got, const Tensor& wanted) {
  const auto a = got.to_vector<double>();
  const auto b = wanted.to_vector<double>();
  const Row apart = Row(a.data(), a.size()) - Row(b.data(), b.size());
  return std::sqrt((apart * apart).sum() / std::pow(Row(b.data(), b.size()), 2.0).sum());
}

const llm::Tokens kText = {3, 1, 4, 1, 5, 9, 2, 6};

TEST_F(TinyModel, DecodesAsPlainLoopsDoWhileItsCacheGrows) {
  for (const Device device : {Device::cpu(), best_device()}) {
    const llm::Model model = llm::load_model(folder_, {.device = device});
    llm::Generator generator(model);
    PlainModel plain(weights_);
    for (const llm::Tokens& tokens : {llm::Tokens{3, 1, 4}, {1}, {5, 9}, {2}, {6}, {5}, {3}}) {
      const llm::Token chosen = generator.next(tokens);
      const Tensor wanted = plain.logits_after(tokens);
      EXPECT_LT(distance(tensor(generator.logits()), wanted), 1e-5);
      EXPECT_EQ(chosen, wanted.argmax().item<llm::Token>());
    }
    if (!device.is_cpu()) continue;
    const std::int64_t programs = generator.step().stats().programs;
    for (int i = 10; i < 24; ++i) generator.next({1});
    EXPECT_EQ(generator.step().stats().programs, programs);
    EXPECT_ERROR(generator.next({1}), "25 tokens do not fit in the model's context of 24");
  }
}

TEST_F(TinyModel, StaysCloseInNarrowTypes) {
  const Tensor wanted = PlainModel(weights_).logits_after(kText);
  for (const auto& [options, bound] : {std::pair(llm::LoadOptions{.dtype = DType::BFloat16}, 0.03),
                                       {{.bits = 8}, 0.03},
                                       {{.bits = 4}, 0.3}}) {
    const llm::Model model = llm::load_model(folder_, options);
    llm::Generator generator(model);
    generator.next(kText);
    EXPECT_LT(distance(tensor(generator.logits()), wanted), bound);
    if (options.bits == 0) continue;
    EXPECT_EQ(model.model.layers[1].mlp.up_proj.quantized->bits(), options.bits);
    EXPECT_EQ(model.lm_head.quantized, model.model.embed_tokens.quantized);
  }
}

TEST_F(TinyModel, ScalesItsRotaryFrequencies) {
  const auto frequencies = [&](const std::string& changes) {
    configure(changes);
    return llm::load_config(folder_).rope_frequencies;
  };
  const auto are = [](const std::vector<float>& wanted) {
    return testing::Pointwise(testing::FloatNear(1e-6), wanted);
  };
  EXPECT_THAT(frequencies(R"({"rope_parameters": {"rope_theta": 16}})"),
              are({1, 0.5, 0.25, 0.125}));
  EXPECT_THAT(frequencies(R"({"rope_theta": 16, "rope_scaling": {"type": "linear", "factor": 2}})"),
              are({0.5, 0.25, 0.125, 0.0625}));
  EXPECT_THAT(frequencies(R"({"rope_theta": 16, "rope_scaling": {"rope_type": "llama3", "factor": 2,
      "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 32}})"),
              are({1, 0.378873, 0.136385, 0.0625}));
}

TEST_F(TinyModel, RefusesWhatItLacksByName) {
  for (const auto& [changes, cause] : std::map<std::string, std::string>{
           {R"({"architectures": ["GemmaForCausalLM"]})", "architecture 'GemmaForCausalLM'"},
           {R"({"architectures": null, "model_type": "gpt2"})", "architecture 'gpt2'"},
           {R"({"hidden_act": "gelu"})", "activation 'gelu'"},
           {R"({"rope_scaling": {"rope_type": "yarn"}})", "rope scaling 'yarn'"},
           {R"({"quantization_config": {"quant_method": "gptq"}})", "quantization 'gptq'"},
           {R"({"num_key_value_heads": 3})", "must divide"},
           {R"({"hidden_size": "32"})", "hidden_size must be an integer"},
           {R"({"num_hidden_layers": 1})", "unexpected: model.layers.1."},
           {R"({"num_hidden_layers": 3})", "missing: model.layers.2."},
           {R"({"tie_word_embeddings": false})", "missing: lm_head.weight"}}) {
    configure(changes);
    EXPECT_ERROR(llm::load_model(folder_), cause);
    EXPECT_ERROR(llm::load_model(folder_, {.bits = 8}), cause);
  }
}

TEST_F(TinyModel, TrainsOnlyItsAdaptersAndLoadsThem) {
  llm::Model model = llm::load_model(folder_);
  const llm::LoraOptions options{.rank = 2, .alpha = 5, .targets = {"v_proj", "down_proj"}};
  llm::add_adapters(model, options);
  const llm::TrainingStep step = llm::make_training_step(model, 0.02);
  const Tensor ids = tensor(kText).unsqueeze(0);
  PlainModel plain(weights_);
  double first = 0;
  for (int i = 0; i < 7; ++i) {
    first -= log_softmax(plain.logits_after({kText[i]}), 0)[kText[i + 1]].item<double>() / 7;
  }
  EXPECT_NEAR(step(ids).item<double>(), first, 1e-5);
  for (int i = 0; i < 40; ++i) step(ids);
  llm::save_adapters(model, options, folder_ / "lora");
  EXPECT_EQ(io::load_safetensors(folder_ / "lora").size(), 8);
  const auto trained = step(ids).item<double>();
  EXPECT_LT(trained, first / 2);

  llm::Model other = llm::load_model(folder_);
  llm::load_adapters(other, folder_ / "lora");
  EXPECT_NEAR(llm::make_training_step(other, 0)(ids).item<double>(), trained, 1e-5);
  EXPECT_ERROR(llm::load_adapters(other, folder_ / "model.safetensors"), "not a file of adapters");
  EXPECT_ERROR(llm::add_adapters(other, {.targets = {"query"}}), "no projection 'query'");
}

TEST(Sampling, DrawsInProportionFromWhatIsKept) {
  const std::vector<float> logits = {std::log(0.1F), std::log(0.4F), std::log(0.2F),
                                     std::log(0.3F)};
  std::mt19937_64 random(0);
  const auto expect_shares = [&](const llm::Sampling& sampling, const std::vector<double>& wanted) {
    std::vector<double> shares(4);
    for (int i = 0; i < 20'000; ++i) shares.at(llm::sample(logits, sampling, random)) += 1 / 2e4;
    EXPECT_THAT(shares, testing::Pointwise(testing::DoubleNear(0.015), wanted));
  };
  expect_shares({}, {0, 1, 0, 0});
  expect_shares({.temperature = 1, .top_k = 9}, {0.1, 0.4, 0.2, 0.3});
  expect_shares({.temperature = 0.5}, {1 / 30., 16 / 30., 4 / 30., 9 / 30.});
  expect_shares({.temperature = 1, .top_k = 2}, {0, 4 / 7., 0, 3 / 7.});
  expect_shares({.temperature = 1, .top_p = 0.75}, {0, 4 / 9., 2 / 9., 3 / 9.});
  expect_shares({.temperature = 1, .top_k = 3, .top_p = 0.75}, {0, 4 / 7., 0, 3 / 7.});
  expect_shares({.temperature = 1e-30, .top_p = 0}, {0, 1, 0, 0});
  EXPECT_ERROR(llm::sample(std::vector{1.0F, NAN}, {}, random), "not finite");
}

}  // namespace
}  // namespace weft::test
