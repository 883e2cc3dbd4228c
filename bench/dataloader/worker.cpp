// Weft's side of the loader benchmark: `bench_dataloader FOLDER DEVICE WORKERS BATCH`.
#include <weft/data.h>
#include <weft/device.h>

#include <chrono>
#include <cmath>
#include <exception>
#include <iostream>
#include <string>
#include <vector>

using namespace weft;

namespace {

// The shape of the last of `count` batches, and the root mean square of all their values.
void describe(data::DataLoader& loader, int count) {
  double squares = 0;
  Shape shape;
  for (int i = 0; i < count; ++i) {
    const Tensor images = loader.next().value()[0];
    for (const double value : images.to_vector<float>()) squares += value * value;
    shape = images.shape();
  }
  for (const std::int64_t size : shape) std::cout << size << ' ';
  std::cout << std::sqrt(squares / static_cast<double>(count * shape.numel()));
}

// The milliseconds that each of `count` batches takes to arrive.
void time_batches(data::DataLoader& loader, Device device, int count) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point last = Clock::now();
  for (int i = 0; i < count; ++i) {
    loader.next().value();
    synchronize(device);
    const Clock::time_point now = Clock::now();
    std::cout << std::chrono::duration<double, std::milli>(now - last).count() << ' ';
    last = now;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw Error("this program is run by ./dev bench dataloader");
  const Device device(argv[2]);
  data::DataLoader loader(
      data::ImageFolder(argv[1], {.transform = data::swin_training_transform(224)}),
      {.batch_size = std::stoi(argv[4]),
       .shuffle = true,
       .num_workers = std::stoi(argv[3]),
       .device = device});
  std::string command;
  for (int count = 0; std::cin >> command >> count; std::cout << std::endl) {
    if (command == "describe") describe(loader, count);
    if (command == "time") time_batches(loader, device, count);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bench_dataloader: " << error.what() << '\n';
  return 1;
}
