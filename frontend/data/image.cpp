#include <weft/data/dataset.h>
#include <weft/data/image.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <string>
#include <utility>

#include "frontend/data/blaming_file.h"
#include "frontend/data/image_grid.h"
#include "frontend/io/image.h"
#include "frontend/tensor/checks.h"
#include "runtime/base/check.h"

namespace weft::data {
namespace {

// So that sums and products of sides cannot overflow.
constexpr std::int64_t kMaxSide = (std::int64_t{1} << 30) - 1;

void check_size(std::string_view name, std::int64_t height, std::int64_t width) {
  if (std::min(height, width) < 1 || std::max(height, width) > kMaxSide) {
    fail("{}: the height and the width must be from 1 to {}, but are {} and {}", name, kMaxSide,
         height, width);
  }
}

const Tensor& checked_image(const Tensor& tensor) {
  if (tensor.dtype() != DType::UInt8 || tensor.dim() != 3) {
    fail("Image: expected uint8[channels, height, width], but got {}{}", tensor.dtype(),
         tensor.shape());
  }
  return tensor;
}

io::Region region_of(const Box& box) { return {box.top, box.left, box.height, box.width}; }

pixels::Filter filter_of(Interpolation interpolation) {
  switch (interpolation) {
    case Interpolation::Nearest: return pixels::Filter::Nearest;
    case Interpolation::Bilinear: return pixels::Filter::Linear;
    case Interpolation::Bicubic: break;
  }
  return pixels::Filter::Cubic;
}

Image black_like(const Image& image) { return {image.channels(), image.height(), image.width()}; }

constexpr int kLevels = 256;
using Table = std::array<std::uint8_t, kLevels>;
using Histogram = std::array<std::int64_t, kLevels>;

// `function` of each level, clipped.
template <typename Function>
Table table_of(const Function& function) {
  Table table{};
  for (int level = 0; level < kLevels; ++level) {
    table[level] = static_cast<std::uint8_t>(std::clamp<double>(function(level), 0, kLevels - 1));
  }
  return table;
}

template <typename Function>
Image map_levels(Image image, const Function& function) {
  const Table table = table_of(function);
  for (std::uint8_t& value : image.pixels()) value = table[value];
  return image;
}

// Maps each channel by the table that `table_for` makes of its histogram.
Image map_channels(Image image, Table (*table_for)(const Histogram&)) {
  const std::span<std::uint8_t> values = image.pixels();
  const std::size_t step = image.channels();
  for (std::size_t channel = 0; channel < step; ++channel) {
    Histogram counts{};
    for (std::size_t i = channel; i < values.size(); i += step) ++counts[values[i]];
    const Table table = table_for(counts);
    for (std::size_t i = channel; i < values.size(); i += step) values[i] = table[values[i]];
  }
  return image;
}

// The darkest and the brightest level that occur.
std::pair<int, int> range_of(const Histogram& counts) {
  int low = 0;
  int high = kLevels - 1;
  while (counts[low] == 0) ++low;
  while (counts[high] == 0) --high;
  return {low, high};
}

// Beyond kLevels, every difference is clipped anyway.
float checked_factor(std::string_view name, double factor) {
  detail::check_at_least(name, "the factor", factor, 0);
  return static_cast<float>(std::min<double>(factor, kLevels));
}

Image scale_about(Image image, int centre, float factor) {
  return map_levels(std::move(image), [=](int level) {
    return static_cast<float>(centre) + factor * static_cast<float>(level - centre);
  });
}

Image changed(Image& image, void (*change)(pixels::Grid from, pixels::Grid to)) {
  Image result = black_like(image);
  change(grid_of(image), grid_of(result));
  return result;
}

Image blend(Image image, void (*make_base)(pixels::Grid, pixels::Grid), float factor) {
  Image base = changed(image, make_base);
  pixels::blend(grid_of(image), grid_of(base), factor);
  return image;
}

}  // namespace

struct Image::File {
  std::string path;
  std::vector<std::uint8_t> bytes;
  io::ImageOptions options;
};

Image::Image(std::int64_t channels, std::int64_t height, std::int64_t width)
    : channels_(channels), box_{.height = height, .width = width} {
  if (channels != 1 && channels != 3) fail("Image: it has 1 or 3 channels, not {}", channels);
  check_size("Image", height, width);
  pixels_.resize(channels * height * width);
}

Image::Image(const Tensor& tensor)
    : Image(checked_image(tensor).size(0), checked_image(tensor).size(1),
            checked_image(tensor).size(2)) {
  // Not by permute(), which would compile a program.
  const std::vector<std::uint8_t> planes = tensor.to_vector<std::uint8_t>();
  const std::int64_t area = height() * width();
  for (std::int64_t channel = 0; channel < channels_; ++channel) {
    for (std::int64_t i = 0; i < area; ++i) {
      pixels_[i * channels_ + channel] = planes[channel * area + i];
    }
  }
}

Image::Image(std::shared_ptr<const File> file) : channels_(3), file_(std::move(file)) {
  if (file_->options.dtype != DType::UInt8) {
    fail("Image: it has 8 bits a channel; for {}, use io::read_image", file_->options.dtype);
  }
  const io::Region whole =
      blaming_file(file_->path, [&] { return io::measure_image(file_->bytes, file_->options); });
  box_ = {.height = whole.height, .width = whole.width};
}

Image Image::open(const std::filesystem::path& path, const io::ImageOptions& options) {
  File file{path, blaming_file(path, [&] { return io::read_image_file(path); }), options};
  return Image(std::make_shared<File>(std::move(file)));
}

Image Image::decode(std::vector<std::uint8_t> bytes, const io::ImageOptions& options) {
  return Image(std::make_shared<File>(File{.bytes = std::move(bytes), .options = options}));
}

std::span<std::uint8_t> Image::pixels() {
  if (file_) {
    pixels_ = blaming_file(file_->path, [&] {
      return io::decode_region(file_->bytes, region_of(box_), file_->options);
    });
    file_.reset();
  }
  return pixels_;
}

Image crop(Image image, const Box& box) {
  check_size("crop", box.height, box.width);
  const std::int64_t channels = image.channels();
  if (box.top >= image.height() || box.top <= -box.height || box.left >= image.width() ||
      box.left <= -box.width) {
    return {channels, box.height, box.width};
  }
  Box inside{std::max<std::int64_t>(box.top, 0), std::max<std::int64_t>(box.left, 0)};
  inside.height = std::min(box.top + box.height, image.height()) - inside.top;
  inside.width = std::min(box.left + box.width, image.width()) - inside.left;
  if (!image.file_) io::keep_region(image.pixels_, image.width(), channels, region_of(inside));
  image.box_ = {image.box_.top + inside.top, image.box_.left + inside.left, inside.height,
                inside.width};
  if (inside == box) return image;

  Image padded(channels, box.height, box.width);
  const pixels::Grid from = grid_of(image);
  const pixels::Grid to = grid_of(padded);
  for (std::int64_t y = 0; y < from.height; ++y) {
    std::copy_n(from.row(y), from.row_size(),
                to.row(y + inside.top - box.top) + (inside.left - box.left) * channels);
  }
  return padded;
}

Image resize(Image image, std::int64_t height, std::int64_t width, Interpolation interpolation) {
  check_size("resize", height, width);
  if (height == image.height() && width == image.width()) return image;
  Image result(image.channels(), height, width);
  pixels::resample(grid_of(image), grid_of(result), filter_of(interpolation));
  return result;
}

Image hflip(Image image) {
  pixels::mirror(grid_of(image));
  return image;
}

Image vflip(Image image) {
  const pixels::Grid grid = grid_of(image);
  for (std::int64_t y = 0; y < grid.height / 2; ++y) {
    std::swap_ranges(grid.row(y), grid.row(y + 1), grid.row(grid.height - 1 - y));
  }
  return image;
}

Image warp_affine(Image image, const std::array<double, 6>& matrix, const WarpOptions& options) {
  for (const double entry : matrix) {
    if (!std::isfinite(entry)) fail("warp_affine: the matrix must be finite, but has {}", entry);
  }
  Image result = black_like(image);
  pixels::warp(grid_of(image), grid_of(result), matrix, filter_of(options.interpolation),
               options.fill);
  return result;
}

Image rotate(Image image, double degrees, const WarpOptions& options) {
  if (!std::isfinite(degrees)) fail("rotate: the angle must be finite, but is {}", degrees);
  const double cos = std::cos(degrees * std::numbers::pi / 180);
  const double sin = std::sin(degrees * std::numbers::pi / 180);
  const double x = static_cast<double>(image.width()) / 2;
  const double y = static_cast<double>(image.height()) / 2;
  return warp_affine(std::move(image),
                     {cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y}, options);
}

Image autocontrast(Image image) {
  return map_channels(std::move(image), [](const Histogram& counts) {
    const auto [low, high] = range_of(counts);
    if (low == high) return table_of(std::identity());
    const double scale = (kLevels - 1.0) / (high - low);
    return table_of([&](int level) { return level * scale - low * scale; });
  });
}

Image equalize(Image image) {
  return map_channels(std::move(image), [](const Histogram& counts) {
    Histogram darker{};
    std::exclusive_scan(counts.begin(), counts.end(), darker.begin(), std::int64_t{0});
    const std::int64_t step = darker[range_of(counts).second] / (kLevels - 1);
    if (step == 0) return table_of(std::identity());
    return table_of([&](int level) -> std::int64_t { return (darker[level] + step / 2) / step; });
  });
}

Image invert(Image image) { return solarize(std::move(image), 0); }

Image posterize(Image image, int bits) {
  if (bits < 0 || bits > 8) fail("posterize: bits must be from 0 to 8, but is {}", bits);
  return map_levels(std::move(image), [=](int level) { return level & (0xFF00 >> bits); });
}

Image solarize(Image image, int threshold) {
  return map_levels(std::move(image),
                    [=](int level) { return level < threshold ? level : kLevels - 1 - level; });
}

Image solarize_add(Image image, int amount, int threshold) {
  return map_levels(std::move(image), [=](int level) {
    return level < threshold ? std::int64_t{level} + amount : level;
  });
}

Image adjust_brightness(Image image, double factor) {
  return scale_about(std::move(image), 0, checked_factor("adjust_brightness", factor));
}

Image adjust_contrast(Image image, double factor) {
  Image grey = changed(image, pixels::to_grey);
  const std::span<const std::uint8_t> values = grey.pixels();
  const std::size_t sum = std::accumulate(values.begin(), values.end(), std::size_t{0});
  const auto mean = static_cast<int>((sum + values.size() / 2) / values.size());
  return scale_about(std::move(image), mean, checked_factor("adjust_contrast", factor));
}

Image adjust_saturation(Image image, double factor) {
  return blend(std::move(image), pixels::to_grey, checked_factor("adjust_saturation", factor));
}

Image adjust_sharpness(Image image, double factor) {
  return blend(std::move(image), pixels::smooth, checked_factor("adjust_sharpness", factor));
}

}  // namespace weft::data
