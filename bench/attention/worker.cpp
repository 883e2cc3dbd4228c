// Weft's side: bench_attention DEVICE THREADS. It answers each command with a line of numbers.
//   load FILE CAUSAL   reads the operands, [batch, length, heads, features], and perhaps a mask and
//                      the output's gradient
//   save FILE          writes the results, and gives the bytes that they took beside the operands
//   time COUNT         gives COUNT times the milliseconds of one call
#include <weft/weft.h>

#include <functional>
#include <iostream>
#include <string>
#include <vector>

#include "../worker.h"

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

void serve(Device device) {
  auto step = jit(std::function<StateDict()>());
  const auto prepare = [&] {
    const std::string path = bench::argument();
    step = load(path, bench::argument<bool>(), device);
  };
  const auto save = [&] {
    io::save_safetensors(bench::argument(), step());
    std::cout << step.stats().peak_bytes;
  };
  bench::answer_commands([&] { return bench::milliseconds(device, step); },
                         {{"load", prepare}, {"save", save}});
}

}  // namespace

int main(int argc, char** argv) { return bench::worker_main(argc, argv, serve); }
