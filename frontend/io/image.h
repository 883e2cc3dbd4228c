// The decoders behind read_image() and data::Image. Their errors say only the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace weft::io {

// A part of an image.
struct Region {
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
};

// Rows from the top, with each pixel's channels side by side.
using Pixels = std::vector<std::uint8_t>;

// The bytes of a file that starts as a JPEG or a PNG does.
std::vector<std::uint8_t> read_image_file(const std::filesystem::path& path);

// The whole image, from the header alone, if it is within the limit.
Region measure_image(std::span<const std::uint8_t> file, std::int64_t max_pixels);

// The RGB pixels of `region`, which is not empty and lies within the image. They are the same as in
// a decoding of the whole, and a truncated file is refused wherever the region is.
Pixels decode_region(std::span<const std::uint8_t> file, const Region& region);

// Keeps only `region` of an image that is `width` pixels wide.
void keep_region(Pixels& pixels, std::int64_t width, std::int64_t channels, const Region& region);

// The same for each format.
Region measure_jpeg(std::span<const std::uint8_t> file);
Region measure_png(std::span<const std::uint8_t> file);
Pixels decode_jpeg(std::span<const std::uint8_t> file, const Region& region);
Pixels decode_png(std::span<const std::uint8_t> file, const Region& region);

}  // namespace weft::io
