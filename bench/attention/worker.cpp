// Weft's side: bench_attention DEVICE THREADS. It answers each command with a line of numbers.
//   load FILE CAUSAL   reads the operands, [batch, length, heads, features], and perhaps a mask and
//                      the output's gradient
//   save FILE          writes the results, and gives the bytes that they took beside the operands
//   time COUNT         gives COUNT times the milliseconds of one call
#include <weft/weft.h>

#include <chrono>
#include <exception>
#include <functional>
#include <iostream>
#include <string>
#include <vector>

using namespace weft;

namespace {

StateDict attend(const StateDict& given, bool is_causal) {
  const std::vector operands{given.at("query"), given.at("key"), given.at("value")};
  const Tensor output =
      scaled_dot_product_attention(
          operands[0].transpose(1, 2), operands[1].transpose(1, 2), operands[2].transpose(1, 2),
          {.attn_mask = given.contains("mask") ? given.at("mask") : Tensor(),
           .is_causal = is_causal,
           .enable_gqa = true})
          .transpose(1, 2);
  if (!given.contains("gradient")) return {{"output", output}};
  const std::vector<Tensor> found =
      autograd::grad({output}, operands, {.grad_outputs = {given.at("gradient")}});
  return {{"output", output.detach()}, {"query", found[0]}, {"key", found[1]}, {"value", found[2]}};
}

auto load(const std::string& path, bool is_causal, Device device) {
  StateDict given = io::load_safetensors(path, {.device = device});
  for (const char* name : {"query", "key", "value"}) {
    given[name] = given.at(name).clone().requires_grad_(given.contains("gradient"));
  }
  return jit(std::function<StateDict()>([=] { return attend(given, is_causal); }));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("this program is run by ./dev bench attention");
  const Device device(argv[1]);
  set_num_threads(std::stoi(argv[2]));
  auto step = jit(std::function<StateDict()>());
  for (std::string command, word; std::cin >> command >> word; std::cout << std::endl) {
    if (bool is_causal = false; command == "load" && std::cin >> is_causal) {
      step = load(word, is_causal, device);
    } else if (command == "save") {
      io::save_safetensors(word, step());
      std::cout << step.stats().peak_bytes;
    } else if (command == "time") {
      for (int count = std::stoi(word); count > 0; --count) {
        const auto start = std::chrono::steady_clock::now();
        step();
        synchronize(device);
        const std::chrono::duration<double, std::milli> time =
            std::chrono::steady_clock::now() - start;
        std::cout << time.count() << ' ';
      }
    } else {
      throw Error("unknown command " + command);
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bench_attention: " << error.what() << '\n';
  return 1;
}
