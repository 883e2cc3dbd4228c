// bench_llm FOLDER TOKENS ACTIVATIONS: Weft's side, which is examples/llm. TOKENS is a file of ids.
// It answers the commands that suite.py lists, and `explain` and `profile COUNT`, which write to
// stderr.
#include <weft/weft.h>

#include <chrono>
#include <cstdint>
#include <exception>
#include <fstream>
#include <functional>
#include <iostream>
#include <iterator>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "../../examples/llm/generator.h"
#include "../../examples/llm/loading.h"
#include "../../examples/llm/lora.h"

using namespace weft;

namespace {

using Numbers = std::vector<double>;

double milliseconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

// A tied tensor counts once.
double bytes_of(const nn::Module& module) {
  double bytes = 0;
  for (const std::vector<Tensor>& tensors : {module.parameters(), module.buffers()}) {
    for (const Tensor& one : tensors) {
      bytes += static_cast<double>(one.numel() * element_size(one.dtype()));
    }
  }
  return bytes;
}

class Server {
 public:
  Server(std::string folder, llm::Tokens tokens, DType activations)
      : folder_(std::move(folder)), tokens_(std::move(tokens)), activations_(activations) {}

  Numbers answer(std::istream& words) {
    std::string command;
    words >> command;
    if (command == "load") return {bytes_of(model_.emplace(load(next<std::string>(words))))};
    if (command == "quality") return quality(words);
    if (command == "time") return time(next<int>(words));
    if (command == "result") return result_;
    if (command == "prompt") {
      start_generating(next<std::int64_t>(words), 0);
    } else if (command == "decode") {
      const auto prompt = next<std::int64_t>(words);
      start_generating(prompt, next<std::int64_t>(words));
    } else if (command == "lora") {
      start_training(next<std::int64_t>(words), words);
    } else if (command == "explain") {
      std::cerr << (generator_ ? generator_->step() : static_cast<const JitBase&>(step_.value()))
                       .explain();
    } else if (command == "profile") {
      const profiler::Profile profile;
      time(next<int>(words));
      std::cerr << profile.table();
    } else {
      throw Error("unknown command '" + command + "'");
    }
    return {};
  }

 private:
  template <typename T>
  static T next(std::istream& words) {
    T value{};
    if (!(words >> value)) throw Error("a command lacks an argument");
    return value;
  }

  llm::Model load(const std::string& precision) const {
    const std::map<std::string, llm::LoadOptions> precisions = {
        {"float32", {}},
        {"bfloat16", {.dtype = DType::BFloat16}},
        {"8", {.dtype = activations_, .bits = 8}},
        {"4", {.dtype = activations_, .bits = 4}}};
    llm::LoadOptions options = precisions.at(precision);
    options.device = best_device();
    return llm::load_model(folder_, options);
  }

  llm::Tokens window(std::int64_t start, std::int64_t length) const {
    if (start + length > std::ssize(tokens_)) throw Error("the text is too short");
    return {tokens_.begin() + start, tokens_.begin() + start + length};
  }

  Tensor window_ids(std::int64_t start, std::int64_t length) const {
    return tensor(window(start, length), {.device = best_device()}).unsqueeze(0);
  }

  // Times the prompt, or if `count` is not 0, each of that many tokens after it.
  void start_generating(std::int64_t prompt, std::int64_t count) {
    llm::Generator& generator = generator_.emplace(model_.value());
    iteration_ = [this, &generator, prompt, count] {
      double time = milliseconds_of([&] {
        generator.restart(prompt + count);
        generator.next(window(0, prompt));
      });
      const auto decode = [&] {
        for (std::int64_t i = 0; i < count; ++i) generator.next(window(prompt + i, 1));
      };
      if (count > 0) time = milliseconds_of(decode) / static_cast<double>(count);
      result_.assign(generator.logits().begin(), generator.logits().end());
      return time;
    };
  }

  // PyTorch starts from the adapters that this saves.
  void start_training(std::int64_t length, std::istream& words) {
    const auto lr = next<double>(words);
    const llm::LoraOptions options;
    llm::add_adapters(model_.value(), options);
    llm::save_adapters(model_.value(), options, next<std::string>(words));
    const llm::TrainingStep& step = step_.emplace(llm::make_training_step(model_.value(), lr));
    iteration_ = [this, &step, ids = window_ids(0, length + 1)] {
      return milliseconds_of([&] { result_.push_back(step(ids).item<double>()); });
    };
  }

  Numbers time(int count) const {
    Numbers times(count);
    for (double& time : times) time = iteration_();
    return times;
  }

  Numbers quality(std::istream& words) const {
    const auto length = next<std::int64_t>(words);
    const auto windows = next<std::int64_t>(words);
    std::vector<llm::Model> models;
    for (std::string precision; words >> precision;) models.push_back(load(precision));
    const auto score = jit([](const llm::Model& model, const Tensor& ids, Tensor& reference) {
      const Tensor scores = log_softmax(model(ids.slice(1, 0, -1))[0].to(DType::Float32), 1);
      if (!reference.defined()) reference = scores;
      return stack({nll_loss(scores, ids[0].slice(0, 1)),
                    (exp(reference) * (reference - scores)).sum({1}).mean()});
    });
    Numbers all;
    for (std::int64_t i = 0; i < windows; ++i) {
      Tensor reference;
      for (const llm::Model& model : models) {
        const auto both =
            score(model, window_ids(i * length, length + 1), reference).to_vector<double>();
        all.insert(all.end(), {both[0], both[1], bytes_of(model)});
      }
    }
    return all;
  }

  std::string folder_;
  llm::Tokens tokens_;
  DType activations_;  // Beside quantised weights.
  std::optional<llm::Model> model_;
  std::optional<llm::Generator> generator_;
  std::optional<llm::TrainingStep> step_;
  std::function<double()> iteration_;
  Numbers result_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw Error("this program is run by ./dev bench");
  std::ifstream ids(argv[2]);
  Server server(argv[1], {std::istream_iterator<llm::Token>(ids), {}},
                std::string(argv[3]) == "bfloat16" ? DType::BFloat16 : DType::Float32);
  std::cout.precision(10);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    for (const double number : server.answer(words)) std::cout << number << ' ';
    std::cout << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bench_llm: " << error.what() << '\n';
  return 1;
}
