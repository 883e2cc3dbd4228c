// More image files for tests. They are kWidth by kHeight unless they say otherwise.
#pragma once

#include <sys/mman.h>
#include <tiffio.h>
#include <unistd.h>
#include <webp/encode.h>
#include <zlib.h>

#include <algorithm>
#include <string>

#include "tests/frontend/io/images.h"

namespace weft::test {

inline std::string number(std::uint32_t value, int size, bool big_endian = false) {
  std::string bytes;
  for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> 8 * i);
  if (big_endian) std::ranges::reverse(bytes);
  return bytes;
}

// The orientation is the second of two tags.
inline std::string exif_of(int orientation, bool big_endian = false) {
  const auto n = [&](std::uint32_t value, int size) { return number(value, size, big_endian); };
  return (big_endian ? "MM" : "II") + n(42, 2) + n(8, 4) + n(2, 2) + n(0x010F, 2) + n(2, 2) +
         n(4, 4) + "Cam" + n(0, 1) + n(0x0112, 2) + n(3, 2) + n(1, 4) + n(orientation, 2) +
         n(0, 2) + n(0, 4);
}

// After a segment of XMP, which has the same marker.
inline std::string jpeg_with_exif(std::string jpeg, const std::string& exif) {
  const auto segment = [](const std::string& data) {
    return "\xFF\xE1" + number(data.size() + 2, 2, true) + data;
  };
  return jpeg.insert(2, segment("<x:xmpmeta/>") + segment("Exif" + number(0, 2) + exif));
}

inline std::string png_with_exif(std::string png, const std::string& exif, bool last = false) {
  const std::string body = "eXIf" + exif;
  const auto sum = crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return png.insert(png.find(last ? "IEND" : "IDAT") - 4,
                    number(exif.size(), 4, true) + body + number(sum, 4, true));
}

inline std::string webp_of(const Bytes& pixels, bool lossless = true, int height = kHeight,
                           int width = kWidth) {
  const int stride = static_cast<int>(pixels.size()) / height;
  const bool has_alpha = stride == 4 * width;
  std::uint8_t* bytes = nullptr;
  const std::size_t size = lossless ? (has_alpha ? WebPEncodeLosslessRGBA : WebPEncodeLosslessRGB)(
                                          pixels.data(), width, height, stride, &bytes)
                                    : (has_alpha ? WebPEncodeRGBA : WebPEncodeRGB)(
                                          pixels.data(), width, height, stride, 100, &bytes);
  std::string file(bytes, bytes + size);
  WebPFree(bytes);
  return file;
}

inline std::string riff_chunk(const std::string& type, const std::string& data) {
  return type + number(data.size(), 4) + data + std::string(data.size() % 2, '\0');
}

inline std::string extended_webp(int flags, const std::string& chunks) {
  const std::string header = number(flags, 4) + number(kWidth - 1, 3) + number(kHeight - 1, 3);
  return riff_chunk("RIFF", "WEBP" + riff_chunk("VP8X", header) + chunks);
}

inline std::string webp_with_exif(const std::string& webp, const std::string& exif) {
  return extended_webp(0x08, webp.substr(12) + riff_chunk("EXIF", exif));
}

// The first frame is 2 by 2 pixels of (9, 8, 7), at row 4 and column 6. The second is noise.
inline std::string animated_webp() {
  const auto frame = [](const Bytes& pixels, int top, int left, int height, int width) {
    return riff_chunk("ANMF", number(left / 2, 3) + number(top / 2, 3) + number(width - 1, 3) +
                                  number(height - 1, 3) + number(100, 4) +
                                  webp_of(pixels, true, height, width).substr(12));
  };
  return extended_webp(0x02, riff_chunk("ANIM", std::string(6, '\xFF')) +
                                 frame({9, 8, 7, 9, 8, 7, 9, 8, 7, 9, 8, 7}, 4, 6, 2, 2) +
                                 frame(noise(), 0, 0, kHeight, kWidth));
}

struct TiffShape {
  int photometric = PHOTOMETRIC_RGB;
  int bits = 8;
  int format = SAMPLEFORMAT_UINT;
  int compression = COMPRESSION_NONE;
  bool planar = false;
  bool tiled = false;
  // That of a sample after the colours; -1 if there is none.
  int alpha = -1;
  int orientation = 1;
  // "b" for big-endian, "8" for BigTIFF.
  std::string mode = {};
};

// `pixels` have whole bytes, in the host's order. A palette has (i, 0, 255 - i).
inline std::string tiff_of(const Bytes& pixels, const TiffShape& shape = {}) {
  const int descriptor = memfd_create("tiff", MFD_CLOEXEC);
  TIFF* tiff = TIFFFdOpen(dup(descriptor), "tiff", ("w" + shape.mode).c_str());
  const int size = shape.bits / 8;
  const int samples = static_cast<int>(pixels.size()) / (kWidth * kHeight * size);
  const int block_height = shape.tiled || shape.compression == COMPRESSION_JPEG ? 16 : 5;
  const int block_width = shape.tiled ? 16 : kWidth;
  for (const auto& [tag, value] :
       {std::pair(TIFFTAG_IMAGEWIDTH, kWidth),
        {TIFFTAG_IMAGELENGTH, kHeight},
        {TIFFTAG_BITSPERSAMPLE, shape.bits},
        {TIFFTAG_SAMPLEFORMAT, shape.format},
        {TIFFTAG_SAMPLESPERPIXEL, samples},
        {TIFFTAG_PHOTOMETRIC, shape.photometric},
        {TIFFTAG_COMPRESSION, shape.compression},
        {TIFFTAG_ORIENTATION, shape.orientation},
        {TIFFTAG_PLANARCONFIG, shape.planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG},
        {shape.tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, block_height}}) {
    TIFFSetField(tiff, tag, value);
  }
  if (shape.tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, block_width);
  const auto alpha = static_cast<std::uint16_t>(shape.alpha);
  if (shape.alpha >= 0) TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &alpha);
  if (shape.photometric == PHOTOMETRIC_PALETTE) {
    std::vector<std::uint16_t> red(256);
    for (int i = 0; i < 256; ++i) red[i] = i * 257;
    const std::vector<std::uint16_t> green(256);
    const std::vector<std::uint16_t> blue(red.rbegin(), red.rend());
    TIFFSetField(tiff, TIFFTAG_COLORMAP, red.data(), green.data(), blue.data());
  }

  const int unit = shape.planar ? size : size * samples;
  std::uint32_t count = 0;
  for (int plane = 0; plane < (shape.planar ? samples : 1); ++plane) {
    for (int top = 0; top < kHeight; top += block_height) {
      for (int left = 0; left < kWidth; left += block_width) {
        Bytes block;
        for (int y = top; y < std::min(top + block_height, kHeight); ++y) {
          for (int x = left; x < left + block_width; ++x) {
            const int at = ((y * kWidth + std::min(x, kWidth - 1)) * samples + plane) * size;
            block.insert(block.end(), pixels.begin() + at, pixels.begin() + at + unit);
          }
        }
        (shape.tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(tiff, count++, block.data(),
                                                                     std::ssize(block));
      }
    }
  }
  TIFFClose(tiff);
  std::string file(lseek(descriptor, 0, SEEK_END), '\0');
  file.resize(pread(descriptor, file.data(), file.size(), 0));
  close(descriptor);
  return file;
}

struct BmpShape {
  int height = 2;
  int width = 2;
  int bits = 24;
  int compression = 0;
  int header_bytes = 40;
  // A palette or masks, after the first 40 bytes of the header.
  std::string table = {};
};

inline std::string bmp_of(const std::string& rows, const BmpShape& shape = {}) {
  const int side = shape.header_bytes == 12 ? 2 : 4;
  std::string info = number(shape.header_bytes, 4) + number(shape.width, side) +
                     number(shape.height, side) + number(1, 2) + number(shape.bits, 2);
  if (side == 4) {
    info += number(shape.compression, 4) + std::string(12, '\0') +
            number(shape.bits <= 8 ? shape.table.size() / 4 : 0, 4) + number(0, 4);
  }
  info += shape.table;
  info.resize(std::max<std::size_t>(info.size(), shape.header_bytes));
  return "BM" + number(14 + info.size() + rows.size(), 4) + number(0, 4) +
         number(14 + info.size(), 4) + info + rows;
}

// With 24 bits a pixel.
inline std::string bmp_of(const Bytes& pixels) {
  std::string rows;
  for (std::size_t y = kHeight; y-- > 0;) {
    for (std::size_t at = y * kWidth * 3; at < (y + 1) * kWidth * 3; at += 3) {
      rows += number(pixels[at] << 16 | pixels[at + 1] << 8 | pixels[at + 2], 3);
    }
  }
  return bmp_of(rows, {kHeight, kWidth});
}

inline std::string ppm_of(const Bytes& pixels) {
  return "P6\n24 16\n255\n" + std::string(pixels.begin(), pixels.end());
}

}  // namespace weft::test
