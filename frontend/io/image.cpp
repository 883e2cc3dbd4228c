#include "frontend/io/image.h"

#include <weft/from_host.h>
#include <weft/io.h>

#include <algorithm>
#include <array>

#include "runtime/check.h"
#include "runtime/file.h"

namespace weft::io {
namespace {

using Bytes = std::span<const std::uint8_t>;
using Decoder = RgbImage (*)(Bytes, std::int64_t);

constexpr std::array<std::uint8_t, 3> kJpegSignature = {0xFF, 0xD8, 0xFF};
constexpr std::array<std::uint8_t, 8> kPngSignature = {0x89, 'P', 'N', 'G', '\r', '\n', 0x1A, '\n'};

bool starts_with(Bytes bytes, Bytes prefix) {
  return bytes.size() >= prefix.size() && std::ranges::equal(bytes.first(prefix.size()), prefix);
}

Decoder decoder_for(Bytes start) {
  if (starts_with(start, kJpegSignature)) return decode_jpeg;
  if (starts_with(start, kPngSignature)) return decode_png;
  fail("it is {}", start.empty() ? "empty" : "neither a JPEG nor a PNG image");
}

Tensor to_tensor(const RgbImage& image) {
  return from_host(image.pixels.data(), {image.height, image.width, 3}, DType::UInt8)
      .permute({2, 0, 1});
}

}  // namespace

RgbImage make_image(std::uint32_t height, std::uint32_t width, std::int64_t max_pixels) {
  // Neither format allows a side of 2^31 or more.
  const std::int64_t pixels = std::int64_t{height} * width;
  if (pixels > max_pixels) {
    fail("the image has {} x {} pixels, more than max_pixels ({})", width, height, max_pixels);
  }
  return {height, width, std::vector<std::uint8_t>(static_cast<std::size_t>(pixels) * 3)};
}

Tensor read_image(const std::filesystem::path& path, const ImageOptions& options) {
  return naming_errors("read_image", path, [&] {
    const InputFile file(path);
    // The signature comes first, so that a huge file of another kind is never read.
    std::vector<std::uint8_t> bytes(std::min<std::uint64_t>(file.size(), kPngSignature.size()));
    file.read(0, bytes.data(), bytes.size());
    const Decoder decode = decoder_for(bytes);
    bytes.resize(file.size());
    file.read(0, bytes.data(), bytes.size());
    return to_tensor(decode(bytes, options.max_pixels));
  });
}

Tensor decode_image(Bytes bytes, const ImageOptions& options) {
  return naming_errors("decode_image", {},
                       [&] { return to_tensor(decoder_for(bytes)(bytes, options.max_pixels)); });
}

}  // namespace weft::io
