// Finds the training and validation images in the folder that the user names.
#pragma once

#include <weft/data.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "options.h"

namespace classifier {

namespace data = weft::data;
namespace fs = std::filesystem;

struct Datasets {
  data::SharedDataset training;
  // It may be empty.
  data::SharedDataset validation;
  std::vector<std::string> classes;
};

inline data::ImageTransform training_transform(const Options& options,
                                               const data::ImageTransform& plain) {
  if (options.augment == "none") return plain;
  data::ImageTransform transform = data::swin_training_transform(options.size);
  transform.normalize = plain.normalize;
  if (options.augment == "basic") {
    transform.steps.resize(2);  // The crop and the flip.
    transform.erasing.reset();
  }
  return transform;
}

inline Datasets open_mnist(const Options& options) {
  const data::ImageTransform plain{.steps = {data::Resize{{options.size, options.size}}},
                                   .normalize = data::Normalize{{0.5}, {0.5}}};
  const data::MNIST training(options.data, {.transform = training_transform(options, plain)});
  std::vector<std::string> classes(training.num_classes());
  for (std::size_t i = 0; i < classes.size(); ++i) classes[i] = std::to_string(i);
  return {training, data::MNIST(options.data, {.train = false, .transform = plain}), classes};
}

// The first of these folders that `root` has; empty if none.
inline fs::path first_folder(const fs::path& root, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (fs::is_directory(root / name)) return root / name;
  }
  return {};
}

inline Datasets open_image_folders(const Options& options) {
  const fs::path train = first_folder(options.data, {"train", "Train", "training"});
  const fs::path val =
      first_folder(options.data, {"val", "Val", "valid", "validation", "test", "Test"});
  // Trains are a class too, but then their folder has no folders in it.
  const bool is_split =
      !train.empty() && std::ranges::any_of(fs::directory_iterator(train), [](auto& entry) {
        return entry.is_directory() && !entry.path().filename().string().starts_with('.');
      });
  const data::ImageTransform plain = data::imagenet_evaluation_transform(options.size);
  const data::ImageFolder images(is_split ? train : options.data,
                                 {.transform = training_transform(options, plain)});
  if (is_split && !val.empty()) {
    return {images, data::ImageFolder(val, {plain, /*allow_empty=*/true, images.classes()}),
            images.classes()};
  }
  // The same images are held out whatever the seed.
  const std::vector<std::int64_t> order = data::RandomSampler()({.dataset_size = images.size()});
  const auto split = order.begin() + std::llround(options.val_fraction * images.size());
  return {data::Subset(images, {split, order.end()}),
          data::Subset(images.with_transform(plain), {order.begin(), split}), images.classes()};
}

}  // namespace classifier
