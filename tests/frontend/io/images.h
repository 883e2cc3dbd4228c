// Image files for tests, made by the libraries' own encoders.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

// These need <cstdio> first.
#include <jpeglib.h>
#include <png.h>

namespace weft::test {

using Bytes = std::vector<std::uint8_t>;

inline constexpr int kWidth = 24;
inline constexpr int kHeight = 16;

inline Bytes repeated(const Bytes& pixel) {
  Bytes pixels;
  for (int i = 0; i < kWidth * kHeight; ++i)
    pixels.insert(pixels.end(), pixel.begin(), pixel.end());
  return pixels;
}

inline Bytes noise(int height = kHeight, int width = kWidth) {
  std::mt19937 random(0);
  Bytes pixels(height * width * 3);
  for (std::uint8_t& value : pixels) value = static_cast<std::uint8_t>(random());
  return pixels;
}

struct JpegShape {
  int height = kHeight;
  int width = kWidth;
  // How many pixels share their colour; 0 for libjpeg's choice.
  int across = 0;
  int down = 0;
  int restart_rows = 0;
};

inline std::string jpeg_of(Bytes pixels, J_COLOR_SPACE given, J_COLOR_SPACE stored,
                           bool progressive = false, const JpegShape& shape = {}) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  info.image_width = shape.width;
  info.image_height = shape.height;
  info.input_components = static_cast<int>(pixels.size()) / (shape.width * shape.height);
  info.in_color_space = given;
  jpeg_set_defaults(&info);
  jpeg_set_colorspace(&info, stored);
  jpeg_set_quality(&info, 100, TRUE);
  if (shape.across != 0) {
    info.comp_info[0].h_samp_factor = shape.across;
    info.comp_info[0].v_samp_factor = shape.down;
  }
  info.restart_in_rows = shape.restart_rows;
  if (progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  for (std::size_t y = 0; y < info.image_height; ++y) {
    std::uint8_t* row = &pixels[y * pixels.size() / info.image_height];
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

// Samples of fewer than 8 bits are given one to a byte.
inline std::string png_of(Bytes pixels, int colour_type, int depth = 8, int interlace = 0) {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  auto append = [](png_structp self, png_bytep bytes, std::size_t size) {
    static_cast<std::string*>(png_get_io_ptr(self))->append(bytes, bytes + size);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  png_set_IHDR(png, info, kWidth, kHeight, depth, colour_type, interlace, 0, 0);
  if (colour_type == PNG_COLOR_TYPE_PALETTE) {
    const png_color palette[] = {{1, 2, 3}, {40, 50, 60}};
    const png_byte opacity[] = {255, 0};
    png_set_PLTE(png, info, palette, 2);
    png_set_tRNS(png, info, opacity, 2, nullptr);
  }
  std::vector<png_bytep> rows;
  for (std::size_t y = 0; y < kHeight; ++y) rows.push_back(&pixels[y * pixels.size() / kHeight]);
  png_set_rows(png, info, rows.data());
  png_write_png(png, info, PNG_TRANSFORM_PACKING, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

}  // namespace weft::test
