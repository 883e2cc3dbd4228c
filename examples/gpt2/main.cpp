// Generates with a pretrained GPT-2, and fine-tunes it. Token ids go in and come out.
#include <weft/weft.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "model.h"

using namespace weft;

namespace {

using Clock = std::chrono::steady_clock;

struct Options {
  std::string checkpoint;
  std::string device;
  std::uint64_t seed = 0;
  bool explain = false;

  std::vector<std::int64_t> prompt;
  std::int64_t count = 50;
  int repeat = 1;
  gpt2::Sampling sampling;

  std::string tokens;
  std::string output;
  std::string log_dir;
  int steps = 20;
  std::int64_t batch = 4;
  std::int64_t length = 128;
  double lr = 5e-5;
};

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

void generate(const gpt2::Model& model, Device device, const Options& options) {
  const gpt2::Generator generator(model, options.sampling);
  const Tensor prompt = tensor(options.prompt, {.device = device}).unsqueeze(0);
  for (int i = 0; i < options.repeat; ++i) {
    const Clock::time_point start = Clock::now();
    const auto tokens = generator(prompt, options.count).to_vector<std::int64_t>();
    const double each = milliseconds_since(start) / static_cast<double>(options.count);
    for (const std::int64_t token : tokens) std::printf("%jd ", std::intmax_t{token});
    std::printf("\n");
    std::fprintf(stderr, "%.1f ms a token%s\n", each, i == 0 ? ", with compiling" : "");
  }
  if (options.explain) std::fputs(generator.step().explain().c_str(), stderr);
}

Tensor read_tokens(const std::string& path, std::int64_t least) {
  std::ifstream file(path);
  std::vector<std::int64_t> ids;
  for (std::int64_t id = 0; file >> id;) ids.push_back(id);
  if (!file.eof()) {
    throw Error("'" + path + "': word " + std::to_string(ids.size() + 1) + " is not a token id");
  }
  if (std::ssize(ids) < least) {
    throw Error("'" + path + "' has " + std::to_string(ids.size()) +
                " tokens, but --length needs " + std::to_string(least));
  }
  return tensor(ids);
}

void fine_tune(gpt2::Model& model, Device device, const Options& options) {
  const std::int64_t span = options.length + 1;
  const Tensor text = read_tokens(options.tokens, span).to(device);
  std::optional<io::SummaryWriter> board;
  if (!options.log_dir.empty()) board.emplace(options.log_dir);
  model.train();
  optim::AdamW optimizer(model.parameters(), {.lr = options.lr});
  auto step = jit([&] {
    const TensorOptions here{.device = device};
    const Tensor starts = randint(0, text.numel() - span + 1, {options.batch, 1}, here);
    const Tensor ids = text.gather(0, (starts + arange(span, here)).flatten());
    Tensor loss = model.loss(ids.reshape({options.batch, span}));
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
    return loss;
  });
  for (int i = 1; i <= options.steps; ++i) {
    const Clock::time_point start = Clock::now();
    const auto loss = step().item<float>();
    if (board) board->add_scalar("train/loss", loss, i);
    std::printf("step %d: loss %.4f, %.0f ms\n", i, loss, milliseconds_since(start));
    std::fflush(stdout);
  }
  if (options.explain) std::fputs(step.explain().c_str(), stderr);
  io::save_safetensors(options.output, model.state_dict(), {.metadata = {{"format", "pt"}}});
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Generates with a pretrained GPT-2, and fine-tunes it.");
  app.option_defaults()->always_capture_default();
  app.require_subcommand(1);
  CLI::App* writer = app.add_subcommand("generate", "Prints the tokens that follow a prompt.");
  CLI::App* trainer = app.add_subcommand("fine-tune", "Trains on random windows of a text.");
  for (CLI::App* command : {writer, trainer}) {
    command->add_option("checkpoint", options.checkpoint, "a model.safetensors")->required();
    command->add_option("--device", options.device, "cpu, cuda or cuda:N (default: the best)");
    command->add_option("--seed", options.seed);
    command->add_flag("--explain", options.explain, "list the kernels of the last step");
  }
  const CLI::Validator& positive = CLI::PositiveNumber;
  writer->add_option("prompt", options.prompt, "token ids")->required();
  writer->add_option("--count", options.count, "how many tokens")->check(positive);
  writer->add_option("--repeat", options.repeat, "how many continuations")->check(positive);
  writer->add_option("--temperature", options.sampling.temperature, "0 is greedy")
      ->check(CLI::NonNegativeNumber);
  writer->add_option("--top-k", options.sampling.top_k, "how many to draw from")->check(positive);
  trainer->add_option("tokens", options.tokens, "a file of ids, with white space between")
      ->required()
      ->check(CLI::ExistingFile);
  trainer->add_option("output", options.output, "the checkpoint to write")->required();
  trainer->add_option("--steps", options.steps)->check(positive);
  trainer->add_option("--batch", options.batch, "windows in a step")->check(positive);
  trainer->add_option("--length", options.length, "tokens in a window")->check(positive);
  trainer->add_option("--lr", options.lr, "AdamW's learning rate");
  trainer->add_option("--log-dir", options.log_dir, "a folder for TensorBoard's events");
  CLI11_PARSE(app, argc, argv);

  const Device device = options.device.empty() ? best_device() : Device(options.device);
  gpt2::Model model = gpt2::load(options.checkpoint);
  model.to(device);
  manual_seed(options.seed);
  if (writer->parsed()) generate(model, device, options);
  if (trainer->parsed()) fine_tune(model, device, options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpt2: %s\n", error.what());
  return 1;
}
