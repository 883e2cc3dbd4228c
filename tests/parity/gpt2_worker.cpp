// `gpt2 DEVICE CHECKPOINT INPUTS RESULT COUNT STEPS LR`: examples/gpt2's model on the token ids
// `prompt` and `batch`. The result also has each task's time, in milliseconds.
#include <weft/weft.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "examples/gpt2/model.h"
#include "tests/parity/worker.h"

namespace weft::test {
namespace {

Tensor best_milliseconds(int runs, const std::function<void()>& task) {
  std::chrono::duration<double, std::milli> best(std::numeric_limits<double>::infinity());
  for (int i = 0; i < runs; ++i) {
    const auto start = std::chrono::steady_clock::now();
    task();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return tensor(best.count());
}

}  // namespace

WORKER(gpt2) {
  const Device device(args.at(0));
  gpt2::Model model = gpt2::load(args.at(1));
  model.to(device);
  const StateDict inputs = io::load_safetensors(args.at(2), {.device = device});
  const Tensor& batch = inputs.at("batch");
  StateDict result;
  {
    const NoGradGuard no_grad;
    result["logits, eager"] = model(batch);
    result["logits, jitted"] = jit(model)(batch);
  }

  const gpt2::Generator generator(model);
  result["generate ms"] = best_milliseconds(
      3, [&] { result["tokens"] = generator(inputs.at("prompt"), std::stoi(args.at(4))).cpu(); });
  result["programs"] = tensor(generator.step().stats().programs);

  // In eval mode, since dropout draws other numbers than PyTorch's.
  optim::AdamW optimizer(model.parameters(), {.lr = std::stod(args.at(6))});
  const auto step = jit([&] {
    Tensor loss = model.loss(batch);
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
    return loss;
  });
  std::vector<double> losses;
  result["step ms"] =
      best_milliseconds(std::stoi(args.at(5)), [&] { losses.push_back(step().item<double>()); });
  result["losses"] = tensor(losses);
  io::save_safetensors(args.at(3), result);
}

}  // namespace weft::test
