// Generates text with a Llama-style model from a Hugging Face folder, and fine-tunes it with LoRA.
#include <weft/weft.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <map>
#include <optional>
#include <random>
#include <string>

#include "generator.h"
#include "loading.h"
#include "lora.h"
#include "text.h"
#include "tokenizer.h"

using namespace weft;
using llm::Token;
using llm::Tokens;

namespace {

using Clock = std::chrono::steady_clock;

struct Options {
  std::filesystem::path folder;
  std::string dtype = "float32";
  std::string device;
  int bits = 0;
  std::string adapters;
  std::optional<std::uint64_t> seed;
  bool explain = false;

  std::string prompt;
  std::string prompt_file;
  std::int64_t count = 256;
  llm::Sampling sampling{.temperature = 0.8, .top_k = 40, .top_p = 0.95};

  std::string text;
  std::string output;
  std::string log_dir;
  llm::LoraOptions lora;
  int steps = 100;
  std::int64_t batch = 1;
  std::int64_t length = 512;
  double lr = 2e-4;
};

const std::map<std::string, DType> kDTypes = {
    {"float32", DType::Float32}, {"bfloat16", DType::BFloat16}, {"float16", DType::Float16}};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void print_now(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write to the standard output");
  }
}

llm::Model load_model(const Options& options) {
  const Device device = options.device.empty() ? best_device() : Device(options.device);
  return llm::load_model(options.folder, {kDTypes.at(options.dtype), device, options.bits});
}

void check_tokens(const Tokens& tokens, const llm::Config& config) {
  if (tokens.empty()) throw Error("the text has no tokens");
  if (const Token last = std::ranges::max(tokens); last >= config.vocab_size) {
    throw Error("the tokenizer gives the id " + std::to_string(last) +
                ", but the model's vocab_size is " + std::to_string(config.vocab_size));
  }
}

void generate(const llm::Config& config, const llm::Tokenizer& tokenizer, const Options& options) {
  Tokens tokens = tokenizer.encode(
      options.prompt_file.empty() ? options.prompt : llm::read_text(options.prompt_file));
  check_tokens(tokens, config);
  const std::int64_t prompt_length = std::ssize(tokens);
  config.check_length(prompt_length);
  // The last token is drawn, but never fed back.
  const std::int64_t count =
      std::min(options.count, config.max_position_embeddings - prompt_length + 1);

  llm::Model model = load_model(options);
  if (!options.adapters.empty()) llm::load_adapters(model, options.adapters);
  llm::Generator generator(model, options.sampling, options.seed.value_or(std::random_device()()));
  // A larger --count takes its memory only if the text goes on so long.
  constexpr std::int64_t kFirstRoom = 1024;
  generator.restart(prompt_length + std::min(count - 1, kFirstRoom));

  llm::Utf8Stream characters;
  std::int64_t made = 0;
  const Clock::time_point start = Clock::now();
  for (; made < count; ++made) {
    tokens = {generator.next(tokens)};
    if (std::ranges::count(config.eos_token_ids, tokens[0]) != 0) break;
    print_now(characters.push(tokenizer.bytes_of(tokens[0])));
  }
  print_now(characters.finish() + '\n');
  std::fprintf(stderr, "%jd tokens after a prompt of %jd, in %.2f s\n", std::intmax_t{made},
               std::intmax_t{prompt_length}, seconds_since(start));
  if (options.explain) std::fputs(generator.step().explain().c_str(), stderr);
  if (made == count && count < options.count) {
    throw Error("the text has filled the model's context of " +
                std::to_string(config.max_position_embeddings) + " tokens");
  }
}

void fine_tune(const llm::Config& config, const llm::Tokenizer& tokenizer, Options options) {
  config.check_length(options.length);
  llm::check_adapter_output(options.output);
  const Tokens tokens = tokenizer.encode(llm::read_text(options.text));
  if (tokens.size() < 2) throw Error("'" + options.text + "' has fewer than 2 tokens");
  check_tokens(tokens, config);
  const std::int64_t span = std::min(options.length + 1, std::ssize(tokens));
  std::optional<io::SummaryWriter> board;
  if (!options.log_dir.empty()) board.emplace(options.log_dir);

  llm::Model model = load_model(options);
  manual_seed(options.seed.value_or(0));
  if (options.adapters.empty()) {
    llm::add_adapters(model, options.lora);
  } else {
    options.lora = llm::load_adapters(model, options.adapters);
  }
  const llm::TrainingStep step = llm::make_training_step(model, options.lr);
  const Tensor text = tensor(tokens);
  for (int i = 1; i <= options.steps; ++i) {
    const Clock::time_point start = Clock::now();
    const Tensor starts = randint(0, text.numel() - span + 1, {options.batch, 1});
    const Tensor ids = text.gather(0, (starts + arange(span)).flatten());
    const auto loss = step(ids.reshape({options.batch, span}).to(model.device())).item<float>();
    if (board) board->add_scalar("train/loss", loss, i);
    if (!std::isfinite(loss)) {
      throw Error("the loss of step " + std::to_string(i) +
                  " is not finite, so nothing was saved; try a lower --lr");
    }
    std::printf("step %d: loss %.4f, %.2f s\n", i, loss, seconds_since(start));
    std::fflush(stdout);
  }
  if (options.explain) std::fputs(step.explain().c_str(), stderr);
  llm::save_adapters(model, options.lora, options.output);
}

// Unlike CLI::Range, it refuses NaN.
CLI::Validator number_from(double least, double most, const std::string& words) {
  const auto check = [=](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= least && value <= most ? "" : "must be " + words + ", not " + text;
  };
  return {check, words};
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Generates text with a Llama-style model, and fine-tunes it with LoRA.");
  app.option_defaults()->always_capture_default();
  app.require_subcommand(1);
  CLI::App* writer = app.add_subcommand("generate", "Prints the text that follows a prompt.");
  CLI::App* trainer = app.add_subcommand("fine-tune", "Trains on random windows of a text.");
  for (CLI::App* command : {writer, trainer}) {
    command->add_option("folder", options.folder, "has config.json, tokenizer.json and the weights")
        ->required()
        ->check(CLI::ExistingDirectory);
    command->add_option("--dtype", options.dtype)->check(CLI::IsMember(kDTypes));
    command->add_option("--device", options.device, "cpu, cuda or cuda:N (default: the best)");
    command->add_option("--bits", options.bits, "quantise the weights")
        ->check(CLI::IsMember({8, 4}));
    command->add_option("--adapters", options.adapters, "a file that fine-tune has written")
        ->check(CLI::ExistingFile);
    command->add_option("--seed", options.seed);
    command->add_flag("--explain", options.explain, "list the kernels of the last step");
  }
  const CLI::Validator count = number_from(1, 1e9, "from 1 to 10^9");
  const CLI::Validator amount = number_from(0, 1e9, "from 0 to 10^9");
  CLI::Option* prompt = writer->add_option("prompt", options.prompt, "the text to continue");
  writer->add_option("--prompt-file", options.prompt_file, "a file that holds it")
      ->excludes(prompt);
  writer->add_option("--count", options.count, "the most tokens to add")->check(count);
  writer->add_option("--temperature", options.sampling.temperature, "0 is greedy")->check(amount);
  writer->add_option("--top-k", options.sampling.top_k, "how many to draw from; 0 is all")
      ->check(amount);
  writer->add_option("--top-p", options.sampling.top_p, "the probability to draw from")
      ->check(number_from(0, 1, "from 0 to 1"));
  trainer->add_option("text", options.text, "a text file")->required();
  trainer->add_option("output", options.output, "the file of adapters to write")->required();
  trainer->add_option("--steps", options.steps)->check(count);
  trainer->add_option("--batch", options.batch, "windows in a step")->check(count);
  CLI::Option* length =
      trainer->add_option("--length", options.length, "tokens in a window")->check(count);
  trainer->add_option("--lr", options.lr, "AdamW's learning rate")->check(amount);
  trainer->add_option("--log-dir", options.log_dir, "a folder for TensorBoard's events");
  for (CLI::Option* shape :
       {trainer->add_option("--rank", options.lora.rank)->check(count),
        trainer->add_option("--alpha", options.lora.alpha, "over the rank, it scales the adapters")
            ->check(amount),
        trainer->add_option("--targets", options.lora.targets, "the projections to adapt")
            ->delimiter(',')}) {
    shape->excludes("--adapters");
  }
  CLI11_PARSE(app, argc, argv);

  const llm::Config config = llm::load_config(options.folder);
  const auto tokenizer = llm::Tokenizer::load(options.folder / "tokenizer.json");
  if (length->empty()) options.length = std::min(options.length, config.max_position_embeddings);
  if (writer->parsed()) generate(config, tokenizer, options);
  if (trainer->parsed()) fine_tune(config, tokenizer, options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "llm: %s\n", error.what());
  return 1;
}
