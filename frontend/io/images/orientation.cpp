#include "frontend/io/images/orientation.h"

#include <algorithm>
#include <cstring>

#include "runtime/base/check.h"

namespace weft::io {
namespace {

template <std::size_t PixelBytes>
void turn(const Pixels& from, const Region& stored, const Orientation& orientation, Pixels& to) {
  // A transposition works on this many rows at a time, so that what it writes fills cache lines.
  const std::int64_t band = orientation.transposes ? 32 : 1;
  const auto [top, left, height, width] = stored;
  const std::int64_t row_step = orientation.transposes ? 1 : width;
  const std::int64_t column_step = orientation.transposes ? height : 1;
  for (std::int64_t first = 0; first < height; first += band) {
    for (std::int64_t x = 0; x < width; ++x) {
      const std::int64_t column = orientation.flips_columns ? width - 1 - x : x;
      for (std::int64_t y = first; y < std::min(first + band, height); ++y) {
        const std::int64_t row = orientation.flips_rows ? height - 1 - y : y;
        std::memcpy(&to[(y * row_step + x * column_step) * PixelBytes],
                    &from[(row * width + column) * PixelBytes], PixelBytes);
      }
    }
  }
}

}  // namespace

Orientation orientation_from_tag(std::uint32_t value) {
  return {.flips_rows = value == 3 || value == 4 || value == 6 || value == 7,
          .flips_columns = value == 2 || value == 3 || value == 7 || value == 8,
          .transposes = value >= 5 && value <= 8};
}

// EXIF data is laid out as a TIFF file: a byte order, the number 42, and the offset of a directory.
// That has a count, and then entries of a tag, a type, a count and a value.
Orientation orientation_from_exif(Bytes exif) {
  constexpr std::string_view kIdentifier("Exif\0\0", 6);
  constexpr std::uint32_t kOrientationTag = 0x0112;
  constexpr std::uint32_t kShort = 3;
  constexpr std::uint32_t kLong = 4;
  constexpr std::uint64_t kEntryBytes = 12;

  // JPEG needs this in front, and some writers keep it in other formats.
  while (as_text(exif).starts_with(kIdentifier)) exif = exif.subspan(kIdentifier.size());
  const std::endian order =
      as_text(exif).starts_with("MM") ? std::endian::big : std::endian::little;
  if (number_at(exif, 2, 2, order) != 42) return {};
  const Bytes directory = slice(exif, number_at(exif, 4, 4, order));
  const Bytes entries = slice(directory, 2, number_at(directory, 0, 2, order) * kEntryBytes);
  for (std::uint64_t at = 0; at < entries.size(); at += kEntryBytes) {
    const std::uint32_t type = number_at(entries, at + 2, 2, order);
    if (number_at(entries, at, 2, order) == kOrientationTag && (type == kShort || type == kLong)) {
      return orientation_from_tag(number_at(entries, at + 8, type == kShort ? 2 : 4, order));
    }
  }
  return {};
}

Region stored_region(const Region& region, const Region& whole, const Orientation& orientation) {
  Region stored = region;
  if (orientation.transposes) stored = {region.left, region.top, region.width, region.height};
  if (orientation.flips_rows) stored.top = whole.height - stored.top - stored.height;
  if (orientation.flips_columns) stored.left = whole.width - stored.left - stored.width;
  return stored;
}

Pixels turned_upright(Pixels pixels, const Region& stored, const Orientation& orientation) {
  if (orientation == Orientation()) return pixels;
  const std::int64_t pixel_bytes = std::ssize(pixels) / (stored.height * stored.width);
  WEFT_ASSERT(pixel_bytes == 3 || pixel_bytes == 12);
  Pixels upright(pixels.size());
  (pixel_bytes == 3 ? turn<3> : turn<12>)(pixels, stored, orientation, upright);
  return upright;
}

}  // namespace weft::io
