#include "frontend/io/image.h"

#include <weft/from_host.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "frontend/io/images/formats.h"
#include "frontend/io/images/orientation.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/file_kind.h"

namespace weft::io {
namespace {

using namespace std::string_view_literals;

// A '?' in a signature stands for any byte.
struct Signature {
  std::string_view bytes;
  std::string_view name;
  // Null if it cannot be read.
  const ImageFormat* format = nullptr;
};

constexpr std::array kSignatures = {
    Signature{"\xFF\xD8\xFF", "JPEG", &kJpeg},
    Signature{"\x89PNG\r\n\x1A\n", "PNG", &kPng},
    Signature{"RIFF????WEBP", "WebP", &kWebp},
    Signature{"II*\0"sv, "TIFF", &kTiff},
    Signature{"MM\0*"sv, "TIFF", &kTiff},
    Signature{"II+\0"sv, "BigTIFF", &kTiff},
    Signature{"MM\0+"sv, "BigTIFF", &kTiff},
    Signature{"BM?????????????\0\0\0"sv, "BMP", &kBmp},
    Signature{"P2", "PGM", &kNetpbm},
    Signature{"P3", "PPM", &kNetpbm},
    Signature{"P5", "PGM", &kNetpbm},
    Signature{"P6", "PPM", &kNetpbm},
    Signature{"GIF8?a", "GIF"},
    Signature{"????ftypavi", "AVIF"},
    Signature{"????ftyphei", "HEIF"},
    Signature{"????ftypmif1", "HEIF"},
    Signature{"\xFF\x0A", "JPEG XL"},
    Signature{"\0\0\0\x0CJXL "sv, "JPEG XL"},
    Signature{"\0\0\0\x0CjP  "sv, "JPEG 2000"},
    Signature{"8BPS", "Photoshop"},
    Signature{"v/1\x01", "OpenEXR"},
};

const Signature* signature_of(std::string_view start) {
  const auto* found = std::ranges::find_if(kSignatures, [&](const Signature& signature) {
    return std::ranges::equal(
        signature.bytes, start.substr(0, signature.bytes.size()),
        [](char wanted, char byte) { return wanted == '?' || wanted == byte; });
  });
  return found == kSignatures.end() ? nullptr : found;
}

const ImageFormat& format_of(std::string_view file) {
  const Signature* signature = signature_of(file);
  if (signature == nullptr) {
    refuse_other_kind(file.substr(0, kTellingBytes), "an image");
    fail("it is not a {} image", kImageFormats);
  }
  if (signature->format == nullptr) {
    fail("its format, {}, cannot be read; convert it to {}", signature->name, kImageFormats);
  }
  return *signature->format;
}

Orientation orientation_of(Bytes file, const ImageOptions& options) {
  return options.apply_exif_orientation ? format_of(as_text(file)).orientation(file)
                                        : Orientation();
}

Tensor decode_whole(Bytes file, const ImageOptions& options) {
  const Region whole = measure_image(file, options);
  return from_host(decode_region(file, whole, options).data(), {whole.height, whole.width, 3},
                   options.dtype)
      .permute({2, 0, 1});
}

}  // namespace

bool looks_like_an_image(std::string_view start) { return signature_of(start) != nullptr; }

std::vector<std::uint8_t> read_image_file(const std::filesystem::path& path) {
  const InputFile file(path);
  // The signature comes first, so that a huge file of another kind is never read.
  format_of(file.read_start(kTellingBytes));
  std::vector<std::uint8_t> bytes(file.size());
  file.read(0, bytes.data(), bytes.size());
  return bytes;
}

Region measure_image(Bytes file, const ImageOptions& options) {
  check_image_dtype(options.dtype);
  Region whole = format_of(as_text(file)).measure(file);
  if (whole.height < 1 || whole.width < 1) fail("the image has no pixels");
  if (whole.height > options.max_pixels / whole.width) {
    fail("the image has {} x {} pixels, more than max_pixels ({})", whole.width, whole.height,
         options.max_pixels);
  }
  if (orientation_of(file, options).transposes) std::swap(whole.height, whole.width);
  return whole;
}

Pixels decode_region(Bytes file, const Region& region, const ImageOptions& options) {
  const ImageFormat& format = format_of(as_text(file));
  const Orientation orientation = orientation_of(file, options);
  const Region stored = orientation == Orientation()
                            ? region
                            : stored_region(region, format.measure(file), orientation);
  return turned_upright(converted(format.decode(file, stored), options.dtype), stored, orientation);
}

void keep_region(Pixels& pixels, std::int64_t width, std::int64_t pixel_bytes,
                 const Region& region) {
  const std::int64_t row_bytes = region.width * pixel_bytes;
  if (region.top != 0 || region.width != width) {
    for (std::int64_t y = 0; y < region.height; ++y) {
      std::memmove(&pixels[y * row_bytes],
                   &pixels[((region.top + y) * width + region.left) * pixel_bytes], row_bytes);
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
