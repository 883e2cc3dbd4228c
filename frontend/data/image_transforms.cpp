#include <weft/data/image_transforms.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string_view>

#include "frontend/data/batch_builder.h"
#include "frontend/data/image_grid.h"
#include "frontend/tensor/checks.h"

namespace weft::data {
namespace {

using Range = std::pair<double, double>;

constexpr int kBoxTries = 10;
constexpr int kAugmentOps = static_cast<int>(AugmentOp::TranslateY) + 1;
constexpr double kMaxMagnitude = 10;
// No JPEG has a longer side.
constexpr std::int64_t kMaxSize = 65535;

// {height, width}.
std::pair<std::int64_t, std::int64_t> checked_size(std::string_view name, const Sizes& size) {
  const auto is_valid = [](std::int64_t side) { return side >= 1 && side <= kMaxSize; };
  if (size.empty() || size.size() > 2 || !std::ranges::all_of(size, is_valid)) {
    fail("{}: size must be one or two numbers from 1 to {}, but is {}", name, kMaxSize, size);
  }
  return {size[0], size.back()};
}

void check_range(std::string_view name, std::string_view option, const Range& range) {
  if (!(range.first > 0 && range.first <= range.second && std::isfinite(range.second))) {
    fail("{}: {} must be a range of positive numbers, but is from {} to {}", name, option,
         range.first, range.second);
  }
}

// Halves go to the even neighbour, as in Python.
std::int64_t rounded(double value) { return std::llrint(std::min(value, 0x1p62)); }

// The sides of a box with a random share of `area`, the first being a random multiple of the other.
std::pair<std::int64_t, std::int64_t> draw_sides(std::int64_t area, const Range& scale,
                                                 const Range& ratio, Random& random) {
  const double wanted = random.uniform(scale.first, scale.second) * static_cast<double>(area);
  const double aspect = std::exp(random.uniform(std::log(ratio.first), std::log(ratio.second)));
  return {rounded(std::sqrt(wanted * aspect)), rounded(std::sqrt(wanted / aspect))};
}

// `box`, which fits, at a random place.
Box placed(Box box, std::int64_t height, std::int64_t width, Random& random) {
  box.top = random.randint(0, height - box.height + 1);
  box.left = random.randint(0, width - box.width + 1);
  return box;
}

void write_normalized(pixels::Grid from, float* to, const Normalize& normalize) {
  const auto of_channel = [&](const char* name, const std::vector<double>& all, std::size_t i) {
    if (all.size() != 1 && std::ssize(all) != from.channels) {
      fail("Normalize: {} has {} numbers, but the image's channels number {}", name, all.size(),
           from.channels);
    }
    return all[i % all.size()];
  };
  std::array<float, 3> scale{};
  std::array<float, 3> shift{};
  for (std::int64_t i = 0; i < from.channels; ++i) {
    const double deviation = of_channel("std", normalize.std, i);
    if (deviation == 0) fail("Normalize: std cannot be 0");
    scale[i] = static_cast<float>(1 / (255 * deviation));
    shift[i] = static_cast<float>(-of_channel("mean", normalize.mean, i) / deviation);
  }
  pixels::to_reals(from, to, scale, shift);
}

// Box and Muller's transform in float32, which makes two values of each word.
void fill_with_noise(std::span<float> values, Random& random) {
  for (std::size_t i = 0; i < values.size(); i += 2) {
    const std::uint64_t word = random();
    const float radius = std::sqrt(-2 * std::log(static_cast<float>((word >> 40) + 1) * 0x1p-24F));
    const float angle =
        static_cast<float>(word & 0xFFFFFF) * (0x1p-23F * std::numbers::pi_v<float>);
    values[i] = radius * std::cos(angle);
    if (i + 1 < values.size()) values[i + 1] = radius * std::sin(angle);
  }
}

}  // namespace

Image Resize::operator()(Image image, Random& /*random*/) const {
  auto [height, width] = checked_size("Resize", size);
  if (size.size() == 1) {
    const std::int64_t shorter = std::min(image.height(), image.width());
    height = height * image.height() / shorter;
    width = width * image.width() / shorter;
    // A file of a few bytes can hold a strip that would fill the memory.
    if (const std::int64_t limit = io::ImageOptions().max_pixels; height > limit / width) {
      throw BadExampleError(
          format_text("Resize: {} x {} pixels would become {} x {}, which is more than {}",
                      image.width(), image.height(), width, height, limit));
    }
  }
  return resize(std::move(image), height, width, interpolation);
}

Image CenterCrop::operator()(Image image, Random& /*random*/) const {
  const auto [height, width] = checked_size("CenterCrop", size);
  const auto start = [](std::int64_t spare) {
    return spare < 0 ? spare / 2 : rounded(static_cast<double>(spare) / 2);
  };
  const Box box{start(image.height() - height), start(image.width() - width), height, width};
  return crop(std::move(image), box);
}

Image RandomCrop::operator()(Image image, Random& random) const {
  const auto [height, width] = checked_size("RandomCrop", size);
  if (padding < 0 || padding > kMaxSize) {
    fail("RandomCrop: padding must be from 0 to {}, but is {}", kMaxSize, padding);
  }
  const std::int64_t full_height = image.height() + 2 * padding;
  const std::int64_t full_width = image.width() + 2 * padding;
  if (height > full_height || width > full_width) {
    fail("RandomCrop: the size {} does not fit an image of [{}, {}] with a padding of {}", size,
         image.height(), image.width(), padding);
  }
  const Box box = placed({.height = height, .width = width}, full_height, full_width, random);
  return crop(std::move(image), {box.top - padding, box.left - padding, height, width});
}

Box RandomResizedCrop::get_params(std::int64_t height, std::int64_t width, Random& random) const {
  check_range("RandomResizedCrop", "scale", scale);
  check_range("RandomResizedCrop", "ratio", ratio);
  for (int i = 0; i < kBoxTries; ++i) {
    const auto [across, down] = draw_sides(height * width, scale, ratio, random);
    if (across >= 1 && across <= width && down >= 1 && down <= height) {
      return placed({.height = down, .width = across}, height, width, random);
    }
  }
  const auto limited = [](double wanted, std::int64_t side) {
    return std::max<std::int64_t>(std::min(rounded(wanted), side), 1);
  };
  const std::int64_t down = limited(static_cast<double>(width) / ratio.first, height);
  const std::int64_t across = limited(static_cast<double>(height) * ratio.second, width);
  return {(height - down) / 2, (width - across) / 2, down, across};
}

Image RandomResizedCrop::operator()(Image image, Random& random) const {
  const auto [height, width] = checked_size("RandomResizedCrop", size);
  const Box box = get_params(image.height(), image.width(), random);
  return resize(crop(std::move(image), box), height, width, interpolation);
}

Image RandomHorizontalFlip::operator()(Image image, Random& random) const {
  detail::check_fraction("RandomHorizontalFlip", "p", p);
  if (random.bernoulli(p)) return hflip(std::move(image));
  return image;
}

std::vector<Augmentation> RandAugment::get_params(Random& random) const {
  detail::check_fraction("RandAugment", "p", p);
  detail::check_at_least("RandAugment", "num_ops", num_ops, 0);
  if (!(magnitude >= 0 && magnitude <= kMaxMagnitude)) {
    fail("RandAugment: magnitude must be from 0 to {}, but is {}", kMaxMagnitude, magnitude);
  }
  if (!(magnitude_std >= 0 && std::isfinite(magnitude_std))) {
    fail("RandAugment: magnitude_std must be finite and at least 0, but is {}", magnitude_std);
  }
  std::vector<Augmentation> drawn;
  for (int i = 0; i < num_ops; ++i) {
    if (!random.bernoulli(p)) continue;
    const auto op = static_cast<AugmentOp>(random.randint(0, kAugmentOps));
    const double size = std::clamp(random.normal(magnitude, magnitude_std), 0.0, kMaxMagnitude);
    drawn.push_back({op, (random.bernoulli(0.5) ? -size : size) / kMaxMagnitude});
  }
  return drawn;
}

Image RandAugment::apply(Image image, const Augmentation& augmentation) const {
  const double t = augmentation.strength;
  if (!(std::abs(t) <= 1)) fail("RandAugment: a strength must be from -1 to 1, but is {}", t);
  const auto part_of = [&](int whole) { return static_cast<int>(std::abs(t) * whole); };
  const double factor = std::max(0.1, 1 + 0.9 * t);
  const double shift_x = 0.45 * t * static_cast<double>(image.width());
  const double shift_y = 0.45 * t * static_cast<double>(image.height());
  const WarpOptions warp{interpolation, fill};
  switch (augmentation.op) {
    using enum AugmentOp;
    case AutoContrast: return autocontrast(std::move(image));
    case Equalize: return equalize(std::move(image));
    case Invert: return invert(std::move(image));
    case Rotate: return rotate(std::move(image), 30 * t, warp);
    case Posterize: return posterize(std::move(image), 4 - part_of(4));
    case Solarize: return solarize(std::move(image), 256 - part_of(256));
    case SolarizeAdd: return solarize_add(std::move(image), part_of(110));
    case Color: return adjust_saturation(std::move(image), factor);
    case Contrast: return adjust_contrast(std::move(image), factor);
    case Brightness: return adjust_brightness(std::move(image), factor);
    case Sharpness: return adjust_sharpness(std::move(image), factor);
    case ShearX: return warp_affine(std::move(image), {1, 0.3 * t, 0, 0, 1, 0}, warp);
    case ShearY: return warp_affine(std::move(image), {1, 0, 0, 0.3 * t, 1, 0}, warp);
    case TranslateX: return warp_affine(std::move(image), {1, 0, shift_x, 0, 1, 0}, warp);
    case TranslateY: return warp_affine(std::move(image), {1, 0, 0, 0, 1, shift_y}, warp);
  }
  fail("RandAugment: there is no op {}", static_cast<int>(augmentation.op));
}

Image RandAugment::operator()(Image image, Random& random) const {
  for (const Augmentation& drawn : get_params(random)) image = apply(std::move(image), drawn);
  return image;
}

std::optional<Box> RandomErasing::get_params(std::int64_t height, std::int64_t width,
                                             Random& random) const {
  detail::check_fraction("RandomErasing", "p", p);
  check_range("RandomErasing", "scale", scale);
  check_range("RandomErasing", "ratio", ratio);
  if (!random.bernoulli(p)) return std::nullopt;
  for (int i = 0; i < kBoxTries; ++i) {
    const auto [down, across] = draw_sides(height * width, scale, ratio, random);
    if (down < height && across < width) {
      return placed({.height = down, .width = across}, height, width, random);
    }
  }
  return std::nullopt;
}

void ImageTransform::operator()(Image image, Random& random, Example& example) const {
  if (erasing && !normalize) fail("ImageTransform: erasing needs normalize");
  for (const ImageStep& step : steps) {
    if (!step) fail("ImageTransform: a step is null");
    image = step(std::move(image), random);
  }
  const pixels::Grid grid = grid_of(image);
  const Shape shape{grid.channels, grid.height, grid.width};
  const FieldOptions layout{.channels_last = true};
  if (!normalize) {
    std::copy_n(grid.data, grid.size(), example.allocate<std::uint8_t>(shape, layout).data());
    return;
  }
  const std::span<float> reals = example.allocate<float>(shape, layout);
  write_normalized(grid, reals.data(), *normalize);
  if (const auto box =
          erasing ? erasing->get_params(grid.height, grid.width, random) : std::nullopt) {
    for (std::int64_t y = box->top; y < box->top + box->height; ++y) {
      const std::int64_t first = (y * grid.width + box->left) * grid.channels;
      fill_with_noise(reals.subspan(first, box->width * grid.channels), random);
    }
  }
}

Tensor ImageTransform::operator()(Image image, Random& random) const {
  BatchBuilder builder(1, Device::cpu());
  builder.append([&](Example& example) { (*this)(std::move(image), random, example); });
  return std::move(builder).only_example().front();
}

Tensor to_tensor(Image image) {
  Random unused(0);
  return ImageTransform()(std::move(image), unused);
}

ImageTransform swin_training_transform(std::int64_t size) {
  checked_size("swin_training_transform", size);
  return {.steps = {RandomResizedCrop{.size = size, .interpolation = Interpolation::Bicubic},
                    RandomHorizontalFlip(), RandAugment()},
          .normalize = Normalize::imagenet(),
          .erasing = RandomErasing{.p = 0.25}};
}

ImageTransform imagenet_evaluation_transform(std::int64_t size, double crop_fraction) {
  checked_size("imagenet_evaluation_transform", size);
  if (!(crop_fraction > 0 && crop_fraction <= 1)) {
    fail("imagenet_evaluation_transform: crop_fraction must be above 0 and at most 1, but is {}",
         crop_fraction);
  }
  const std::int64_t resized = rounded(std::floor(static_cast<double>(size) / crop_fraction));
  return {.steps = {Resize{resized, Interpolation::Bicubic}, CenterCrop{size}},
          .normalize = Normalize::imagenet()};
}

}  // namespace weft::data
