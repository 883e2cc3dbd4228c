/// @file
/// What turns an image into a model's input, with the names and defaults of torchvision and timm.
#pragma once

#include <weft/data/dataset.h>
#include <weft/data/image.h>
#include <weft/data/random.h>
#include <weft/sizes.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::data {

/// One step in 8 bits: any of the structs below, or a function of your own. Workers call it at the
/// same time.
using ImageStep = std::function<Image(Image, Random&)>;

/// resize(), as a step.
struct Resize {
  /// `{height, width}`; or one number, for the shorter side, with the other in proportion.
  Sizes size = {};
  /// How pixels are resampled.
  Interpolation interpolation = Interpolation::Bilinear;

  Image operator()(Image image, Random& random) const;
};

/// The box in the middle. A smaller image is padded with black.
struct CenterCrop {
  /// `{height, width}`, or one number for a square.
  Sizes size = {};

  Image operator()(Image image, Random& random) const;
};

/// A box of a given size, at a random place.
struct RandomCrop {
  /// `{height, width}`, or one number for a square.
  Sizes size = {};
  /// Black pixels that are first added on every side.
  std::int64_t padding = 0;

  Image operator()(Image image, Random& random) const;
};

/// A box of random area and shape, resized to `size`.
struct RandomResizedCrop {
  /// `{height, width}`, or one number for a square.
  Sizes size = {};
  /// The range of its share of the area.
  std::pair<double, double> scale = {0.08, 1};
  /// The range of its width over its height, which is drawn log-uniformly.
  std::pair<double, double> ratio = {3.0 / 4, 4.0 / 3};
  /// How pixels are resampled.
  Interpolation interpolation = Interpolation::Bilinear;

  /// Draws the box. If ten do not fit, it is the largest central one that `ratio` allows.
  Box get_params(std::int64_t height, std::int64_t width, Random& random) const;
  Image operator()(Image image, Random& random) const;
};

/// hflip(), by chance.
struct RandomHorizontalFlip {
  /// The chance.
  double p = 0.5;

  Image operator()(Image image, Random& random) const;
};

/// The ops of RandAugment.
enum class AugmentOp : std::uint8_t {
  AutoContrast,
  Equalize,
  Invert,
  Rotate,
  Posterize,
  Solarize,
  SolarizeAdd,
  Color,
  Contrast,
  Brightness,
  Sharpness,
  ShearX,
  ShearY,
  TranslateX,
  TranslateY,
};

/// An op that RandAugment has drawn.
struct Augmentation {
  /// Which one.
  AugmentOp op = AugmentOp::AutoContrast;
  /// From -1 to 1: the magnitude over 10, with a sign that only ops with a direction heed.
  double strength = 0;
};

/// timm's RandAugment with the ops that grow with the magnitude. The defaults are its
/// "rand-m9-mstd0.5-inc1".
struct RandAugment {
  /// How many ops are drawn. One may come twice.
  int num_ops = 2;
  /// The mean of each op's magnitude, which is clipped to between 0 and 10.
  double magnitude = 9;
  /// Its standard deviation.
  double magnitude_std = 0.5;
  /// The chance that a drawn op is applied.
  double p = 0.5;
  /// How pixels are resampled.
  Interpolation interpolation = Interpolation::Bicubic;
  /// For the pixels that a geometric op brings in from outside.
  Rgb fill = {124, 116, 104};

  /// Draws the ops that are applied.
  std::vector<Augmentation> get_params(Random& random) const;
  /// Applies one op.
  Image apply(Image image, const Augmentation& augmentation) const;
  Image operator()(Image image, Random& random) const;
};

/// To float32, as `(value / 255 - mean) / std`, with one number for each channel or for all.
struct Normalize {
  /// Of values from 0 to 1.
  std::vector<double> mean = {0};
  /// Their standard deviation.
  std::vector<double> std = {1};

  /// What models that were trained on ImageNet expect.
  static Normalize imagenet() { return {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}; }
};

/// Fills a box of the normalised image with standard normal noise, as timm's "pixel" mode does.
struct RandomErasing {
  /// The chance that an image gets a box.
  double p = 0.5;
  /// The range of its share of the area.
  std::pair<double, double> scale = {0.02, 1.0 / 3};
  /// The range of its height over its width, which is drawn log-uniformly.
  std::pair<double, double> ratio = {0.3, 1 / 0.3};

  /// Draws the box, if there is to be one and one of ten fits.
  std::optional<Box> get_params(std::int64_t height, std::int64_t width, Random& random) const;
};

/// From an image to a field [channels, height, width], which is written straight into its batch. It
/// is stored channels-last, as convolutions prefer.
struct ImageTransform {
  /// Applied in order.
  std::vector<ImageStep> steps = {};
  /// Without it, the field is uint8.
  std::optional<Normalize> normalize = std::nullopt;
  /// Needs `normalize`.
  std::optional<RandomErasing> erasing = std::nullopt;

  /// Adds the field to `example`.
  void operator()(Image image, Random& random, Example& example) const;
  /// Gives it as a tensor.
  Tensor operator()(Image image, Random& random) const;
};

/// The recipe that DeiT and Swin train with: a bicubic RandomResizedCrop, a flip, RandAugment,
/// ImageNet's normalisation, and RandomErasing with a chance of 0.25.
ImageTransform swin_training_transform(std::int64_t size = 224);

/// A bicubic Resize to `size / crop_fraction`, a CenterCrop, and ImageNet's normalisation.
ImageTransform imagenet_evaluation_transform(std::int64_t size = 224, double crop_fraction = 0.875);

}  // namespace weft::data
#pragma GCC visibility pop
