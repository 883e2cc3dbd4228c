// Gives a pretrained ONNX classifier a new head, trains it on an image folder, and exports it.
// See docs/guide/exporting.md.
#include <weft/weft.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace {

using namespace weft;

struct Options {
  std::filesystem::path model;
  std::vector<std::string> features;
  std::filesystem::path data;
  std::filesystem::path out = "fine_tuned.onnx";
  std::filesystem::path log_dir;
  std::int64_t size = 224;
  std::int64_t epochs = 3;
  std::int64_t batch = 16;
  double val_fraction = 0.2;
  double lr = 2e-3;
  double backbone_lr = 2e-5;
};

// The backbone stays in eval mode, so that small batches do not disturb its norms' statistics.
struct Classifier : nn::Module {
  Classifier(const Options& options, std::int64_t classes)
      : backbone(io::load_onnx(options.model, {.outputs = options.features})),
        head(feature_count(options.size), classes) {}

  Tensor features(const Tensor& images) const { return backbone({images})[0].flatten(1); }
  Tensor operator()(const Tensor& images) const { return head(features(images)); }

  std::int64_t feature_count(std::int64_t size) const {
    const NoGradGuard no_grad;
    return jit([&] { return features(zeros({1, 3, size, size})); })().size(1);
  }

  io::OnnxModel backbone;
  nn::Linear head;
  WEFT_MEMBERS(backbone, head)
};

double accuracy(const Classifier& net, data::DataLoader& loader) {
  const NoGradGuard no_grad;
  const auto count_right = jit([&](const Tensor& images, const Tensor& labels) {
    return (net(images).argmax({1}) == labels).sum();
  });
  double right = 0;
  std::int64_t count = 0;
  for (const data::Batch& batch : loader) {
    right += count_right(batch[0], batch[1]).item<double>();
    count += batch[1].size(0);
  }
  return right / static_cast<double>(count);
}

void train(Classifier& net, data::DataLoader& loader, const Options& options,
           const std::optional<io::SummaryWriter>& board) {
  std::vector<optim::ParamGroup> groups = {{net.head.parameters(), {{"lr", options.lr}}}};
  if (options.backbone_lr > 0) {
    groups.push_back({net.backbone.parameters(), {{"lr", options.backbone_lr}}});
  } else {
    net.backbone.requires_grad_(false);
  }
  optim::AdamW optimizer(groups);
  const auto step = jit([&](const Tensor& images, const Tensor& labels) {
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(net(images), labels);
    loss.backward();
    optimizer.step();
    return loss.detach();
  });
  std::int64_t steps = 0;
  for (std::int64_t epoch = 0; epoch < options.epochs; ++epoch) {
    loader.set_epoch(epoch);
    double total = 0;
    for (const data::Batch& batch : loader) {
      const auto loss = step(batch[0], batch[1]).item<double>();
      total += loss;
      if (board) board->add_scalar("train/loss", loss, ++steps);
    }
    std::printf("epoch %ld/%ld  loss %.4f\n", epoch + 1, options.epochs,
                total / static_cast<double>(loader.size()));
    std::fflush(stdout);
  }
}

void fine_tune(const Options& options) {
  const data::ImageTransform plain = data::imagenet_evaluation_transform(options.size);
  data::ImageTransform flipped = plain;
  flipped.steps.emplace_back(data::RandomHorizontalFlip());
  const data::ImageFolder images(options.data, {.transform = flipped});
  const std::vector<std::int64_t> order = data::RandomSampler()({.dataset_size = images.size()});
  const auto split =
      order.begin() + std::llround(options.val_fraction * static_cast<double>(images.size()));
  if (split == order.end()) throw Error("no image is left to train on");

  Classifier net(options, std::ssize(images.classes()));
  data::DataLoader training(data::Subset(images, {split, order.end()}),
                            {.batch_size = options.batch, .shuffle = true});
  std::optional<io::SummaryWriter> board;
  if (!options.log_dir.empty()) board.emplace(options.log_dir);
  train(net, training, options, board);
  if (split != order.begin()) {
    data::DataLoader held_out(data::Subset(images.with_transform(plain), {order.begin(), split}),
                              {.batch_size = options.batch});
    const double right = accuracy(net, held_out);
    std::printf("accuracy %.1f%% on %td held-out images\n", 100 * right, split - order.begin());
    if (board) board->add_scalar("val/accuracy", right, options.epochs * training.size());
  }

  std::string classes;
  for (const std::string& name : images.classes()) classes += name + '\n';
  io::save_onnx(options.out, net, {zeros({1, 3, options.size, options.size})},
                {.input_names = {"images"},
                 .output_names = {"logits"},
                 .dynamic_dims = {{{0, "batch"}}},
                 .metadata = {{"classes", classes}}});
  std::printf("The model is in %s\n", options.out.c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Fine-tunes an ONNX image classifier that takes ImageNet's normalisation.");
  app.add_option("MODEL", options.model, "an .onnx file whose batch size may change")->required();
  app.add_option("FOLDER", options.data, "a folder of CLASS/IMAGE")->required();
  app.add_option("--features", options.features,
                 "the value that the old head reads, as `weft inspect --nodes` names it (default: "
                 "the model's output)")
      ->expected(1);
  app.add_option("--log-dir", options.log_dir, "a folder for TensorBoard's events");
  app.option_defaults()->always_capture_default();
  app.add_option("--out", options.out);
  app.add_option("--size", options.size, "the side of the model's input")
      ->check(CLI::Range(8, 4096));
  app.add_option("--epochs", options.epochs)->check(CLI::PositiveNumber);
  app.add_option("--batch", options.batch)->check(CLI::PositiveNumber);
  app.add_option("--val-fraction", options.val_fraction, "what is held out")
      ->check(CLI::Range(0.0, 1.0));
  app.add_option("--lr", options.lr, "the new head's rate")->check(CLI::PositiveNumber);
  app.add_option("--backbone-lr", options.backbone_lr, "the rest's; 0 freezes it")
      ->check(CLI::NonNegativeNumber);
  CLI11_PARSE(app, argc, argv);
  if (std::isnan(options.val_fraction + options.lr + options.backbone_lr))
    throw Error("an option is not a number");
  fine_tune(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fine_tune_onnx: %s\n", error.what());
  return 1;
}
