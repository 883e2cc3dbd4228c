/// @file
/// Images of 8 bits a channel, and functions of them with Pillow's results. They run on the calling
/// thread and compile nothing, whatever the sizes.
#pragma once

#include <weft/io.h>
#include <weft/tensor.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::data {

/// A rectangle of pixels.
struct Box {
  /// Its first row.
  std::int64_t top = 0;
  /// Its first column.
  std::int64_t left = 0;
  /// In pixels.
  std::int64_t height = 0;
  /// In pixels.
  std::int64_t width = 0;

  friend bool operator==(const Box&, const Box&) = default;
};

/// A grey or RGB image, with the semantics of a value. One from a file is decoded when its pixels
/// are first needed, and where the format allows only what has not been cropped away by then. A
/// file that cannot be read throws BadExampleError, at either time.
class Image {
 public:
  /// Black, with 1 or 3 channels.
  Image(std::int64_t channels, std::int64_t height, std::int64_t width);
  /// From uint8 [channels, height, width].
  explicit Image(const Tensor& tensor);
  /// A file that io::read_image() takes, as RGB. The options' dtype must be UInt8.
  static Image open(const std::filesystem::path& path, const io::ImageOptions& options = {});
  /// The same, from a file's bytes.
  static Image decode(std::vector<std::uint8_t> bytes, const io::ImageOptions& options = {});

  /// 1 or 3.
  std::int64_t channels() const { return channels_; }
  /// In pixels.
  std::int64_t height() const { return box_.height; }
  /// In pixels.
  std::int64_t width() const { return box_.width; }
  /// Rows from the top, with each pixel's channels side by side.
  std::span<std::uint8_t> pixels();

 private:
  friend Image crop(Image image, const Box& box);
  struct File;

  explicit Image(std::shared_ptr<const File> file);

  std::int64_t channels_;
  // While there is a `file_`, the part of it that is wanted.
  Box box_;
  std::shared_ptr<const File> file_;
  std::vector<std::uint8_t> pixels_;
};

/// As uint8 [channels, height, width].
Tensor to_tensor(Image image);

/// Pillow's filters of these names.
enum class Interpolation : std::uint8_t { Nearest, Bilinear, Bicubic };

/// Red, green and blue. A grey image takes the first.
using Rgb = std::array<std::uint8_t, 3>;

/// @name Geometry
/// @{

/// What `box` has outside the image is black.
Image crop(Image image, const Box& box);
/// Bilinear and bicubic are antialiased.
Image resize(Image image, std::int64_t height, std::int64_t width,
             Interpolation interpolation = Interpolation::Bilinear);
/// Swaps left and right.
Image hflip(Image image);
/// Swaps top and bottom.
Image vflip(Image image);

/// For warp_affine() and rotate().
struct WarpOptions {
  /// How pixels are resampled.
  Interpolation interpolation = Interpolation::Bilinear;
  /// For the pixels that come from outside the image.
  Rgb fill = {};
};

/// An affine map, given backwards as `{a, b, c, d, e, f}`: the result at (x, y) is the image at
/// (ax + by + c, dx + ey + f). The origin is the top left corner of the first pixel.
Image warp_affine(Image image, const std::array<double, 6>& matrix,
                  const WarpOptions& options = {});
/// Anticlockwise about the centre. The size stays.
Image rotate(Image image, double degrees, const WarpOptions& options = {});
/// @}

/// @name Colour
/// @{

/// Stretches each channel to reach from 0 to 255.
Image autocontrast(Image image);
/// Flattens each channel's histogram.
Image equalize(Image image);
/// 255 less each value.
Image invert(Image image);
/// Keeps the highest `bits` bits, from 0 to 8.
Image posterize(Image image, int bits);
/// Inverts the values from `threshold` up.
Image solarize(Image image, int threshold);
/// Adds `amount` to the values below `threshold`.
Image solarize_add(Image image, int amount, int threshold = 128);

/// A `factor` of 1 changes nothing, and one of 0 gives black.
Image adjust_brightness(Image image, double factor);
/// Likewise; 0 gives the mean grey.
Image adjust_contrast(Image image, double factor);
/// Likewise; 0 gives each pixel's grey.
Image adjust_saturation(Image image, double factor);
/// Likewise; 0 gives a blurred image.
Image adjust_sharpness(Image image, double factor);
/// @}

}  // namespace weft::data
#pragma GCC visibility pop
