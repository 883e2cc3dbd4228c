#include "frontend/io/image.h"

#include <weft/from_host.h>
#include <weft/io.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/check.h"
#include "runtime/file.h"

namespace weft::io {
namespace {

using Bytes = std::span<const std::uint8_t>;

struct Format {
  Region (*measure)(Bytes);
  Pixels (*decode)(Bytes, const Region&);
};

constexpr std::array<std::uint8_t, 3> kJpegSignature = {0xFF, 0xD8, 0xFF};
constexpr std::array<std::uint8_t, 8> kPngSignature = {0x89, 'P', 'N', 'G', '\r', '\n', 0x1A, '\n'};

bool starts_with(Bytes bytes, Bytes prefix) {
  return bytes.size() >= prefix.size() && std::ranges::equal(bytes.first(prefix.size()), prefix);
}

Format format_of(Bytes start) {
  if (starts_with(start, kJpegSignature)) return {measure_jpeg, decode_jpeg};
  if (starts_with(start, kPngSignature)) return {measure_png, decode_png};
  fail("it is {}", start.empty() ? "empty" : "neither a JPEG nor a PNG image");
}

Tensor decode_whole(Bytes file, const ImageOptions& options) {
  const Region whole = measure_image(file, options.max_pixels);
  return from_host(decode_region(file, whole).data(), {whole.height, whole.width, 3}, DType::UInt8)
      .permute({2, 0, 1});
}

}  // namespace

std::vector<std::uint8_t> read_image_file(const std::filesystem::path& path) {
  const InputFile file(path);
  // The signature comes first, so that a huge file of another kind is never read.
  std::vector<std::uint8_t> bytes(std::min<std::uint64_t>(file.size(), kPngSignature.size()));
  file.read(0, bytes.data(), bytes.size());
  format_of(bytes);
  bytes.resize(file.size());
  file.read(0, bytes.data(), bytes.size());
  return bytes;
}

Region measure_image(Bytes file, std::int64_t max_pixels) {
  const Region whole = format_of(file).measure(file);
  // Neither format allows a side of 2^31 or more.
  if (whole.height * whole.width > max_pixels) {
    fail("the image has {} x {} pixels, more than max_pixels ({})", whole.width, whole.height,
         max_pixels);
  }
  return whole;
}

Pixels decode_region(Bytes file, const Region& region) {
  return format_of(file).decode(file, region);
}

void keep_region(Pixels& pixels, std::int64_t width, std::int64_t channels, const Region& region) {
  const std::int64_t row_bytes = region.width * channels;
  if (region.top != 0 || region.width != width) {
    for (std::int64_t y = 0; y < region.height; ++y) {
      std::memmove(&pixels[y * row_bytes],
                   &pixels[((region.top + y) * width + region.left) * channels], row_bytes);
    }
  }
  pixels.resize(region.height * row_bytes);
}

Tensor read_image(const std::filesystem::path& path, const ImageOptions& options) {
  return naming_errors("read_image", path,
                       [&] { return decode_whole(read_image_file(path), options); });
}

Tensor decode_image(Bytes bytes, const ImageOptions& options) {
  return naming_errors("decode_image", {}, [&] { return decode_whole(bytes, options); });
}

}  // namespace weft::io
