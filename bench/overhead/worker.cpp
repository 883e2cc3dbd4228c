// Weft's side: bench_overhead DEVICE THREADS. It answers each command with a line of numbers.
//   load CASE    prepares a case, runs it once, and gives the sum of the result
//   time COUNT   gives COUNT times the milliseconds that 1,000 ops take
#include <weft/weft.h>

#include <chrono>
#include <exception>
#include <functional>
#include <iostream>
#include <map>
#include <string>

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

double milliseconds_for_1000_ops(const Case& chosen, Device device) {
  const int runs = kOpsPerSample / chosen.ops;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < runs; ++i) chosen.run();
  synchronize(device);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  return time.count() * 1000 / (runs * chosen.ops);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("this program is run by ./dev bench overhead");
  const Device device(argv[1]);
  set_num_threads(std::stoi(argv[2]));
  Case chosen{1, nullptr};
  for (std::string command, argument; std::cin >> command >> argument; std::cout << std::endl) {
    if (command == "load") {
      chosen = make_case(argument, device);
      std::cout << chosen.run().sum().item<double>();
    } else if (command == "time") {
      for (int i = std::stoi(argument); i > 0; --i) {
        std::cout << milliseconds_for_1000_ops(chosen, device) << ' ';
      }
    } else {
      throw Error("unknown command " + command);
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bench_overhead: " << error.what() << '\n';
  return 1;
}
