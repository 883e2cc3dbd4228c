// What is behind read_image() and data::Image. Errors say only the cause.
#pragma once

#include <weft/io.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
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

inline constexpr std::string_view kImageFormats = "JPEG, PNG, WebP, TIFF, BMP, PGM or PPM";

// Whether a file that starts so is an image, in a format that can be read or in another.
bool looks_like_an_image(std::string_view start);

// The bytes of a file that starts as one of kImageFormats does.
std::vector<std::uint8_t> read_image_file(const std::filesystem::path& path);

// The whole image as `options` would have it turned, from the headers alone, if it is within their
// limit.
Region measure_image(std::span<const std::uint8_t> file, const ImageOptions& options);

// The RGB pixels of `region`, which is not empty and lies within what measure_image() gave. They
// are the same as in a decoding of the whole, and a truncated file is refused wherever the region
// is.
Pixels decode_region(std::span<const std::uint8_t> file, const Region& region,
                     const ImageOptions& options = {});

// Keeps only `region` of an image that is `width` pixels wide.
void keep_region(Pixels& pixels, std::int64_t width, std::int64_t pixel_bytes,
                 const Region& region);

}  // namespace weft::io
