// BMP, as Windows and OS/2 write it: a file header of 14 bytes, an image header whose length gives
// its version, colour masks or a palette, and the rows. All numbers are little-endian.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <utility>

#include "frontend/io/images/formats.h"
#include "runtime/base/check.h"

namespace weft::io {
namespace {

constexpr std::uint64_t kFileHeaderBytes = 14;
// OS/2's first version, whose sides take 16 bits and whose colours take 3 bytes.
constexpr std::uint64_t kCoreHeaderBytes = 12;
constexpr std::uint64_t kInfoHeaderBytes = 40;

constexpr std::uint32_t kUncompressed = 0;
constexpr std::uint32_t kRle8 = 1;
constexpr std::uint32_t kRle4 = 2;
constexpr std::uint32_t kBitFields = 3;
constexpr std::uint32_t kAlphaBitFields = 6;

using Colour = std::array<std::uint8_t, 3>;

struct Header {
  std::int64_t height = 0;
  std::int64_t width = 0;
  bool is_top_down = false;
  std::uint32_t bits = 0;
  std::uint32_t compression = kUncompressed;
  // Of red, green and blue, for more than 8 bits a pixel.
  std::array<std::uint32_t, 3> masks{};
  // For 8 or fewer. Colours that the file lacks are black.
  std::array<Colour, 256> palette{};
  Bytes rows;
};

[[noreturn]] void fail_truncated() { fail("the BMP image is truncated"); }

void check_encoding(std::uint32_t bits, std::uint32_t compression) {
  const bool has_masks = compression == kBitFields || compression == kAlphaBitFields;
  if ((compression == kUncompressed && (bits == 24 || (std::has_single_bit(bits) && bits <= 32))) ||
      (compression == kRle8 && bits == 8) || (compression == kRle4 && bits == 4) ||
      (has_masks && (bits == 16 || bits == 24 || bits == 32))) {
    return;
  }
  fail("the BMP image is damaged or unsupported: it has {} bits a pixel and compression {}", bits,
       compression);
}

Header read_header(Bytes file) {
  const std::uint64_t length = number_at(file, kFileHeaderBytes, 4);
  const Bytes info = slice(file, kFileHeaderBytes, length);
  if (info.size() < length) fail_truncated();
  const bool is_core = length == kCoreHeaderBytes;
  const std::size_t side_bytes = is_core ? 2 : 4;
  const auto height = static_cast<std::int32_t>(number_at(info, 4 + side_bytes, side_bytes));
  Header header{.height = std::abs(std::int64_t{height}),
                .width = static_cast<std::int32_t>(number_at(info, 4, side_bytes)),
                .is_top_down = height < 0,
                .bits = number_at(info, 6 + 2 * side_bytes, 2),
                .compression = number_at(info, 16, 4)};
  check_encoding(header.bits, header.compression);

  std::uint64_t end_of_headers = kFileHeaderBytes + length;
  if (header.bits <= 8) {
    const std::uint64_t listed = number_at(info, 32, 4);
    const std::uint64_t most = std::uint64_t{1} << header.bits;
    const std::uint64_t entry_bytes = is_core ? 3 : 4;
    for (std::uint64_t i = 0; i < (listed == 0 ? most : std::min(listed, most)); ++i) {
      const Bytes bgr = slice(file, end_of_headers, 3);
      if (bgr.size() == 3) header.palette[i] = {bgr[2], bgr[1], bgr[0]};
      end_of_headers += entry_bytes;
    }
  } else if (header.compression != kUncompressed) {
    // They follow the first 40 bytes, whether or not the header's length counts them.
    for (std::size_t c = 0; c < 3; ++c) {
      header.masks[c] = number_at(file, kFileHeaderBytes + kInfoHeaderBytes + 4 * c, 4);
    }
  } else if (header.bits == 16) {
    header.masks = {0x7C00, 0x03E0, 0x001F};
  } else {
    header.masks = {0xFF0000, 0x00FF00, 0x0000FF};
  }
  // Some writers leave the palette out of the offset of the rows.
  const std::uint64_t offset = number_at(file, 10, 4);
  header.rows = slice(file, offset > kFileHeaderBytes + length ? offset : end_of_headers);
  return header;
}

// Pixel `x` of a row of 8 bits a pixel or fewer. A byte's first pixel is in its highest bits.
std::uint8_t index_at(const std::uint8_t* row, std::int64_t x, std::uint32_t bits) {
  return (row[x * bits / 8] >> (8 - bits - x * bits % 8)) & ((1 << bits) - 1);
}

// A byte for each pixel, in the file's order of rows. The data are pairs: a count and the pixels
// to repeat, or 0 and a command. Pixels that a command passes over have the first colour.
Pixels expand_runs(const Header& header) {
  constexpr std::uint8_t kEndOfRow = 0;
  constexpr std::uint8_t kEndOfImage = 1;
  constexpr std::uint8_t kMove = 2;

  Bytes unread = header.rows;
  const auto take = [&](std::size_t count) {
    if (unread.size() < count) fail_truncated();
    return std::exchange(unread, unread.subspan(count)).data();
  };
  Pixels indices(header.height * header.width);
  std::int64_t y = 0;
  std::int64_t x = 0;
  // A run may pass the end of its row, as padding.
  const auto put = [&](std::uint8_t index) {
    if (x < header.width) indices[y * header.width + x] = index;
    ++x;
  };
  while (y < header.height - 1 || (y == header.height - 1 && x < header.width)) {
    const std::uint8_t* pair = take(2);
    if (pair[0] != 0) {
      for (int i = 0; i < pair[0]; ++i) put(index_at(pair + 1, i % (8 / header.bits), header.bits));
    } else if (pair[1] == kEndOfRow) {
      x = 0;
      ++y;
    } else if (pair[1] == kEndOfImage) {
      break;
    } else if (pair[1] == kMove) {
      const std::uint8_t* step = take(2);
      x += step[0];
      y += step[1];
    } else {  // That many pixels follow, padded to 16 bits.
      const std::uint8_t* literal = take(std::size_t{2} * ((pair[1] * header.bits + 15) / 16));
      for (int i = 0; i < pair[1]; ++i) put(index_at(literal, i, header.bits));
    }
  }
  return indices;
}

// The bits under `mask`, stretched to reach from 0 to 255.
std::uint8_t level_of(std::uint32_t pixel, std::uint32_t mask) {
  if (mask == 0) return 0;
  const std::uint32_t most = mask >> std::countr_zero(mask);
  const std::uint64_t value = (pixel & mask) >> std::countr_zero(mask);
  return static_cast<std::uint8_t>(most == 255 ? value : value * 255 / most);
}

Colour colour_at(const Header& header, const std::uint8_t* row, std::int64_t x) {
  if (header.bits <= 8) return header.palette[index_at(row, x, header.bits)];
  const std::size_t size = header.bits / 8;
  const std::uint32_t pixel = number_at({row + x * size, size}, 0, size);
  const auto [red, green, blue] = header.masks;
  return {level_of(pixel, red), level_of(pixel, green), level_of(pixel, blue)};
}

Region measure(Bytes file) {
  const Header header = read_header(file);
  return {.height = header.height, .width = header.width};
}

Samples decode(Bytes file, const Region& region) {
  Header header = read_header(file);
  // A row is padded to 32 bits, though some writers leave that off the last.
  std::int64_t stride = (header.width * header.bits + 31) / 32 * 4;
  Pixels indices;
  if (header.compression == kRle8 || header.compression == kRle4) {
    indices = expand_runs(header);
    header.rows = indices;
    header.bits = 8;
    stride = header.width;
  }
  const std::int64_t spare = std::ssize(header.rows) - (header.width * header.bits + 7) / 8;
  if (spare < 0 || spare / stride < header.height - 1) fail_truncated();

  Pixels pixels(region.height * region.width * 3);
  auto out = pixels.begin();
  for (std::int64_t y = region.top; y < region.top + region.height; ++y) {
    const std::uint8_t* row =
        &header.rows[(header.is_top_down ? y : header.height - 1 - y) * stride];
    for (std::int64_t x = region.left; x < region.left + region.width; ++x) {
      for (const std::uint8_t level : colour_at(header, row, x)) *out++ = level;
    }
  }
  return {std::move(pixels)};
}

}  // namespace

constinit const ImageFormat kBmp = {measure, decode};

}  // namespace weft::io
