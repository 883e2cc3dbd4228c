// Weft's side: bench_overhead DEVICE THREADS. It answers each command with a line of numbers.
//   load CASE    prepares a case, runs it once, and gives the sum of the result
//   time COUNT   gives COUNT times the milliseconds that 1,000 ops take
#include <weft/weft.h>

#include <functional>
#include <iostream>
#include <map>
#include <string>

#include "../worker.h"

using namespace weft;

namespace {

// A sample is much shorter than a time slice, so that few are preempted and the median is not.
constexpr int kOpsPerSample = 600;
constexpr int kLayers = 100;

struct Case {
  int ops;
  std::function<Tensor()> run;
};

Tensor layers(Tensor x, const Tensor& w) {
  for (int i = 0; i < kLayers; ++i) x = relu(x * w + 0.5);
  return x;
}

Tensor transposed_layers(Tensor x, const Tensor& w) {
  for (int i = 0; i < kLayers; ++i) x = x.t() * w + 0.5;
  return x;
}

// A jitted case is timed whole: with its key, its look-up, its tape's destruction and its run.
Case make_case(const std::string& name, Device device) {
  const Tensor a = arange(16.0, {.device = device}) - 4;
  const Tensor b = full({16}, 0.5, {.device = device});
  const Tensor w = b.clone().requires_grad_();
  const Tensor square_a = a.view({4, 4}).clone();
  const Tensor square_b = b.view({4, 4}).clone();
  const auto backward = [=] {
    w.set_grad({});
    layers(a, w).backward(b);
    return w.grad();
  };
  const std::map<std::string, Case> cases = {
      {"record", {3 * kLayers, jit([=] { return layers(a, b); })}},
      {"record-views", {3 * kLayers, jit([=] { return transposed_layers(square_a, square_b); })}},
      {"record-grad", {3 * kLayers, jit([=] { return layers(a, w).detach(); })}},
      {"record-backward", {2 * 3 * kLayers, jit(backward)}},
      {"add", {1, [=] { return a + b; }}},
      {"add-number", {1, [=] { return a + 0.5; }}},
      {"add-in-place", {1, [=] { return a.add_(b); }}},
      {"relu", {1, [=] { return relu(a); }}},
      {"sum", {1, [=] { return a.sum(); }}},
      {"matmul", {1, [=] { return matmul(square_a, square_b); }}},
      {"mul-grad", {1, [=] { return a * w; }}}};
  if (!cases.contains(name)) throw Error("unknown case " + name);
  return cases.at(name);
}

void serve(Device device) {
  Case chosen{1, nullptr};
  const auto prepare = [&] {
    chosen = make_case(bench::argument(), device);
    std::cout << chosen.run().sum().item<double>();
  };
  const auto time_1000_ops = [&] {
    return bench::milliseconds(device, chosen.run, kOpsPerSample / chosen.ops) * 1000 / chosen.ops;
  };
  bench::answer_commands(time_1000_ops, {{"load", prepare}});
}

}  // namespace

int main(int argc, char** argv) { return bench::worker_main(argc, argv, serve); }
