// The decoders behind read_image(). Their errors say only the cause.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace weft::io {

// Rows from the top, three bytes a pixel.
struct RgbImage {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::vector<std::uint8_t> pixels;
};

RgbImage decode_jpeg(std::span<const std::uint8_t> bytes, std::int64_t max_pixels);
RgbImage decode_png(std::span<const std::uint8_t> bytes, std::int64_t max_pixels);

// A black image, if it is within the limit.
RgbImage make_image(std::uint32_t height, std::uint32_t width, std::int64_t max_pixels);

}  // namespace weft::io
