// Names what a photograph shows, with a ResNet checkpoint that has torchvision's or timm's names.
#include <weft/weft.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <fstream>
#include <numeric>
#include <string>
#include <vector>

using namespace weft;

namespace {

constexpr std::int64_t kShortSide = 256;
constexpr std::int64_t kCrop = 224;

struct Options {
  std::string photo;
  std::string checkpoint;
  std::string labels;
  std::string model = "resnet50";
  std::string device;
  std::size_t top = 5;
};

// The [kCrop, from] matrix that resizes `from` pixels to `to` and keeps the middle ones. The filter
// is bilinear, widened when shrinking so that fine detail does not alias.
Tensor resize_and_crop(std::int64_t from, std::int64_t to) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double first = std::nearbyint(static_cast<double>(to - kCrop) / 2);
  const Tensor pixels = arange(from, {.dtype = DType::Float64}) + 0.5;
  const Tensor centres = (arange(kCrop, {.dtype = DType::Float64}) + (first + 0.5)) * scale;
  const Tensor weights = relu(1 - abs(pixels - centres.unsqueeze(1)) / std::max(scale, 1.0));
  return (weights / weights.sum({1}, {.keepdim = true})).to(DType::Float32);
}

// torchvision's recipe for ImageNet: uint8 [3, height, width] to float32 [1, 3, 224, 224].
Tensor preprocess(const Tensor& photo) {
  const std::int64_t short_side = std::min(photo.size(1), photo.size(2));
  auto along = [&](int dim) {
    return resize_and_crop(photo.size(dim), photo.size(dim) * kShortSide / short_side);
  };
  const Tensor crop = matmul(matmul(along(1), photo.to(DType::Float32)), along(2).t());
  const Tensor mean = tensor({0.485, 0.456, 0.406}).reshape({3, 1, 1});
  const Tensor deviation = tensor({0.229, 0.224, 0.225}).reshape({3, 1, 1});
  return ((crop / 255 - mean) / deviation).unsqueeze(0);
}

models::ResNet load_model(const Options& options) {
  const StateDict state = io::load_safetensors(options.checkpoint);
  models::ResNetOptions head;
  if (state.contains("fc.bias")) head.num_classes = state.at("fc.bias").numel();
  auto net = options.model == "resnet18" ? models::resnet18(head) : models::resnet50(head);
  net.load_state_dict(state);
  net.eval();
  return net;
}

std::vector<std::string> read_labels(const std::string& path, std::size_t classes) {
  if (path.empty()) return std::vector<std::string>(classes);
  std::ifstream file(path);
  std::vector<std::string> labels;
  for (std::string line; std::getline(file, line);) labels.push_back(line);
  while (labels.size() > classes && labels.back().empty()) labels.pop_back();
  if (labels.size() != classes) {
    throw Error("'" + path + "' has " + std::to_string(labels.size()) + " lines, but there are " +
                std::to_string(classes) + " classes");
  }
  return labels;
}

void classify(const Options& options) {
  const Device device = options.device.empty() ? best_device() : Device(options.device);
  const Tensor input = jit(preprocess)(io::read_image(options.photo)).to(device);
  models::ResNet net = load_model(options);
  net.to(device);

  const NoGradGuard no_grad;
  auto predict = jit([&](const Tensor& x) { return net(x).softmax(1); });
  const std::vector<float> chances = predict(input).to_vector<float>();

  const std::vector<std::string> labels = read_labels(options.labels, chances.size());
  std::vector<std::size_t> order(chances.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return chances[i]; });
  order.resize(std::min(options.top, order.size()));
  for (const std::size_t i : order) {
    std::printf("%6.2f%%  class %3zu  %s\n", 100 * chances[i], i, labels[i].c_str());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Names what a photograph shows.");
  app.option_defaults()->always_capture_default();
  app.add_option("photo", options.photo, "an image file")->required();
  app.add_option("checkpoint", options.checkpoint, "a safetensors file")->required();
  app.add_option("--labels", options.labels, "a class name a line")->check(CLI::ExistingFile);
  app.add_option("--model", options.model)->check(CLI::IsMember({"resnet18", "resnet50"}));
  app.add_option("--device", options.device, "cpu, cuda or cuda:N (default: the best there is)");
  app.add_option("--top", options.top, "how many classes to print");
  CLI11_PARSE(app, argc, argv);
  classify(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "classify: %s\n", error.what());
  return 1;
}
