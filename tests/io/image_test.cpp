#include <weft/io.h>

#include <cstdio>
#include <random>

#include "tests/io/files.h"

// These need <cstdio> first.
#include <jpeglib.h>
#include <png.h>

namespace weft {
namespace {

using Image = FileTest;
using Bytes = std::vector<std::uint8_t>;

constexpr int kWidth = 24;
constexpr int kHeight = 16;

void load(const std::filesystem::path& path) { io::read_image(path); }

Tensor decode(const std::string& file, const io::ImageOptions& options = {}) {
  return io::decode_image(Bytes(file.begin(), file.end()), options);
}

// The pixels one after another, as the encoders take them.
Bytes interleaved(const Tensor& image) {
  return image.permute({1, 2, 0}).to_vector<std::uint8_t>();
}

Bytes repeated(const Bytes& pixel) {
  Bytes pixels;
  for (int i = 0; i < kWidth * kHeight; ++i)
    pixels.insert(pixels.end(), pixel.begin(), pixel.end());
  return pixels;
}

Bytes noise() {
  std::mt19937 random(0);
  Bytes pixels = repeated({0, 0, 0});
  for (std::uint8_t& value : pixels) value = static_cast<std::uint8_t>(random());
  return pixels;
}

std::string jpeg_of(Bytes pixels, J_COLOR_SPACE given, J_COLOR_SPACE stored,
                    bool progressive = false) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  info.image_width = kWidth;
  info.image_height = kHeight;
  info.input_components = static_cast<int>(pixels.size()) / (kWidth * kHeight);
  info.in_color_space = given;
  jpeg_set_defaults(&info);
  jpeg_set_colorspace(&info, stored);
  jpeg_set_quality(&info, 100, TRUE);
  if (progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  for (std::size_t y = 0; y < kHeight; ++y) {
    std::uint8_t* row = &pixels[y * pixels.size() / kHeight];
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

// Samples of fewer than 8 bits are given one to a byte.
std::string png_of(Bytes pixels, int colour_type, int depth = 8, int interlace = 0) {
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

void expect_near(const std::string& file, const Bytes& expected, int tolerance) {
  const Bytes pixels = interleaved(decode(file));
  ASSERT_EQ(pixels.size(), expected.size());
  for (std::size_t i = 0; i < pixels.size(); ++i) ASSERT_NEAR(pixels[i], expected[i], tolerance);
}

TEST_F(Image, ContentDecidesTheFormat) {
  const Tensor image = io::read_image(write("photo.JPEG", png_of(noise(), PNG_COLOR_TYPE_RGB)));
  EXPECT_EQ(image.shape(), (Shape{3, kHeight, kWidth}));
  EXPECT_EQ(image.dtype(), DType::UInt8);
  EXPECT_EQ(interleaved(image), noise());
}

TEST_F(Image, EveryKindOfPngBecomesRgb) {
  expect_near(png_of(noise(), PNG_COLOR_TYPE_RGB, 8, PNG_INTERLACE_ADAM7), noise(), 0);
  expect_near(png_of(repeated({7}), PNG_COLOR_TYPE_GRAY), repeated({7, 7, 7}), 0);
  expect_near(png_of(repeated({1}), PNG_COLOR_TYPE_GRAY, 2), repeated({85, 85, 85}), 0);
  expect_near(png_of(repeated({7, 9}), PNG_COLOR_TYPE_GRAY, 16), repeated({7, 7, 7}), 0);
  expect_near(png_of(repeated({7, 0}), PNG_COLOR_TYPE_GRAY_ALPHA), repeated({7, 7, 7}), 0);
  expect_near(png_of(repeated({1}), PNG_COLOR_TYPE_PALETTE, 4), repeated({40, 50, 60}), 0);
  expect_near(png_of(repeated({1, 2, 3, 4}), PNG_COLOR_TYPE_RGBA), repeated({1, 2, 3}), 0);
  expect_near(png_of(repeated({1, 255, 2, 0, 3, 9}), PNG_COLOR_TYPE_RGB, 16), repeated({1, 2, 3}),
              0);
}

TEST_F(Image, EveryKindOfJpegBecomesRgb) {
  expect_near(jpeg_of(noise(), JCS_RGB, JCS_RGB), noise(), 2);
  expect_near(jpeg_of(noise(), JCS_RGB, JCS_RGB, /*progressive=*/true), noise(), 2);
  expect_near(jpeg_of(repeated({200, 90, 30}), JCS_RGB, JCS_YCbCr), repeated({200, 90, 30}), 1);
  expect_near(jpeg_of(repeated({77}), JCS_GRAYSCALE, JCS_GRAYSCALE), repeated({77, 77, 77}), 0);
  for (const J_COLOR_SPACE stored : {JCS_CMYK, JCS_YCCK}) {
    expect_near(jpeg_of(repeated({255, 100, 0, 204}), JCS_CMYK, stored), repeated({204, 80, 0}), 1);
  }
}

TEST_F(Image, RefusesTruncatedFiles) {
  for (const std::string& whole :
       {jpeg_of(noise(), JCS_RGB, JCS_YCbCr), jpeg_of(noise(), JCS_RGB, JCS_YCbCr, true),
        png_of(noise(), PNG_COLOR_TYPE_RGB)}) {
    // The last bytes of a PNG file hold no pixels.
    for (std::size_t size = 8; size < whole.size() - 16; size += 7) {
      expect_refusal(load, write("cut", whole.substr(0, size)), "truncated");
    }
  }
}

TEST_F(Image, RefusesDamagedAndMissingFiles) {
  std::string png = png_of(noise(), PNG_COLOR_TYPE_RGB);
  png[png.size() / 2] ^= 1;
  expect_refusal(load, write("a", png), "damaged");
  const std::string jpeg = jpeg_of(noise(), JCS_RGB, JCS_YCbCr);
  expect_refusal(load, write("a", jpeg.substr(0, jpeg.size() - 100) + "\xFF\xD9"), "damaged");
  expect_refusal(load, write("a", "GIF89a"), "neither a JPEG nor a PNG");
  expect_refusal(load, write("a", ""), "empty");
  expect_refusal(load, folder_ / "absent", "No such file");
}

TEST_F(Image, RefusesTooManyPixels) {
  constexpr int kPixels = kWidth * kHeight;
  for (const std::string& file :
       {jpeg_of(noise(), JCS_RGB, JCS_YCbCr), png_of(noise(), PNG_COLOR_TYPE_RGB)}) {
    EXPECT_EQ(decode(file, {.max_pixels = kPixels}).numel(), 3 * kPixels);
    auto limited = [](const auto& path) { io::read_image(path, {.max_pixels = kPixels - 1}); };
    expect_refusal(limited, write("a", file), "24 x 16 pixels, more than max_pixels");
  }
}

TEST_F(Image, RefusesEndlessScans) {
  std::string file = jpeg_of(repeated({77}), JCS_GRAYSCALE, JCS_GRAYSCALE, /*progressive=*/true);
  const std::size_t first = file.find("\xFF\xDA");
  const std::string scan = file.substr(first, file.find("\xFF\xC4", first) - first);
  for (int i = 0; i < 600; ++i) file.insert(first, scan);
  expect_refusal(load, write("a", file), "more than 500 scans");
}

}  // namespace
}  // namespace weft
