// examples/llm's tokenizer and model.
#include <weft/weft.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "examples/llm/generator.h"
#include "examples/llm/loading.h"
#include "examples/llm/tokenizer.h"
#include "tests/parity/worker.h"

namespace weft::test {

// `llm_tokens TOKENIZER RESULT TEXT...`: the ids of each file's very bytes, under its name.
WORKER(llm_tokens) {
  const auto tokenizer = llm::Tokenizer::load(args.at(0));
  StateDict result;
  for (std::size_t i = 2; i < args.size(); ++i) {
    std::ifstream file(args[i], std::ios::binary);
    result[std::filesystem::path(args[i]).filename()] =
        tensor(tokenizer.encode(std::string(std::istreambuf_iterator<char>(file), {})));
  }
  io::save_safetensors(args.at(1), result);
}

// `llm DEVICE FOLDER INPUTS RESULT COUNT`: the logits of the ids `text`, and the greedy tokens
// after the ids `prompt`.
WORKER(llm) {
  const Device device(args.at(0));
  const llm::Model model = llm::load_model(args.at(1), {.device = device});
  const StateDict inputs = io::load_safetensors(args.at(2), {.device = device});
  StateDict result{{"logits, eager", model(inputs.at("text"))},
                   {"logits, jitted", jit(model)(inputs.at("text"))}};
  llm::Generator generator(model);
  llm::Tokens tokens{generator.next(inputs.at("prompt").to_vector<llm::Token>())};
  while (std::ssize(tokens) < std::stoi(args.at(4)))
    tokens.push_back(generator.next({tokens.back()}));
  result["tokens"] = tensor(tokens);
  result["last logits"] = tensor(generator.logits());
  io::save_safetensors(args.at(3), result);
}

}  // namespace weft::test
