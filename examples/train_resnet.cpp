// Trains a ResNet on one random batch. Forward, backward and the optimizer are one jitted step.
#include <weft/weft.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <exception>
#include <string>
#include <vector>

using namespace weft;

namespace {

struct Options {
  std::string model = "resnet50";
  std::string device;
  int batch = 4;
  int size = 224;
  int steps = 12;
  double lr = 0.002;
  bool explain = false;
};

void train(const Options& options) {
  constexpr int kClasses = 1000;
  const Device device = options.device.empty() ? best_device() : Device(options.device);
  const Shape shape{options.batch, 3, options.size, options.size};
  const Tensor images = randn(shape, {.device = device});
  const Tensor labels = randint(0, kClasses, {options.batch}, {.device = device});
  std::printf("Training %s on %s, on one random batch of shape %s\n", options.model.c_str(),
              to_string(device).c_str(), to_string(shape).c_str());

  models::ResNet net = options.model == "resnet18" ? models::resnet18() : models::resnet50();
  net.to(device);
  optim::SGD optimizer(net.parameters(), {.lr = options.lr, .momentum = 0.9});
  auto step = jit([&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy(net(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  });

  std::vector<double> times;
  for (int i = 0; i < options.steps; ++i) {
    // A learning rate is an argument of the program, so a schedule compiles nothing.
    optimizer.set_lr(options.lr * std::pow(0.9, i));
    const auto start = std::chrono::steady_clock::now();
    const float loss = step(images, labels).item<float>();
    synchronize(device);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    std::printf("step %3d  loss %7.4f  %9.1f ms%s\n", i + 1, loss, time.count(),
                i == 0 && jit_enabled() ? "  (with compiling)" : "");
    std::fflush(stdout);
    if (i > 0) times.push_back(time.count());
  }

  if (!times.empty()) {
    std::ranges::sort(times);
    const double median = times[times.size() / 2];
    std::printf("%.1f ms per step (median), %.1f images/s; programs: %ld, kernels a step: %ld\n",
                median, options.batch * 1e3 / median, step.stats().programs, step.stats().kernels);
  }
  if (options.explain) std::fputs(step.explain().c_str(), stdout);
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Trains a ResNet on one random batch, and prints the loss and the speed.");
  app.footer("To train on images of your own, see: ./dev run --data DIR --help");
  const CLI::Range positive(1, 1 << 30, "POSITIVE");
  app.option_defaults()->always_capture_default();
  app.add_option("--model", options.model)->check(CLI::IsMember({"resnet18", "resnet50"}));
  app.add_option("--device", options.device, "cpu, cuda or cuda:N (default: the best there is)");
  app.add_option("--batch", options.batch, "images in the batch")->check(positive);
  app.add_option("--size", options.size, "their height and width")->check(positive);
  app.add_option("--steps", options.steps)->check(positive);
  app.add_option("--lr", options.lr, "the first learning rate");
  app.add_flag("--explain", options.explain, "describe the compiled program");
  CLI11_PARSE(app, argc, argv);
  train(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "train_resnet: %s\n", error.what());
  return 1;
}
