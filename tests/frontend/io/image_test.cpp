#include <weft/io.h>

#include "frontend/io/image.h"
#include "tests/frontend/io/files.h"
#include "tests/frontend/io/images.h"

namespace weft {
namespace {

using namespace test;
using Image = FileTest;

void try_image(const std::filesystem::path& path) { io::read_image(path); }

Tensor decode(const std::string& file, const io::ImageOptions& options = {}) {
  return io::decode_image(Bytes(file.begin(), file.end()), options);
}

// The pixels one after another, as the encoders take them.
Bytes interleaved(const Tensor& image) {
  return image.permute({1, 2, 0}).to_vector<std::uint8_t>();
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

TEST_F(Image, ARegionHasThePixelsOfTheWhole) {
  constexpr int kSide = 75;
  std::mt19937 random(1);
  std::vector<std::string> files = {png_of(noise(), PNG_COLOR_TYPE_RGB, 8, PNG_INTERLACE_ADAM7),
                                    jpeg_of(repeated({9, 80, 200, 99}), JCS_CMYK, JCS_YCCK)};
  for (const bool progressive : {false, true}) {
    for (const auto& [across, down] : {std::pair(1, 1), {2, 1}, {1, 2}, {2, 2}, {4, 1}}) {
      files.push_back(jpeg_of(noise(kSide, kSide), JCS_RGB, JCS_YCbCr, progressive,
                              {kSide, kSide, across, down, /*restart_rows=*/across - 1}));
    }
  }
  for (const std::string& text : files) {
    const Bytes file(text.begin(), text.end());
    const io::Region whole = io::measure_image(file, {});
    const io::Pixels all = io::decode_region(file, whole);
    for (int i = 0; i < 200; ++i) {
      const auto below = [&](std::int64_t end) {
        return static_cast<std::int64_t>(random() % end);
      };
      io::Region part{below(whole.height), below(whole.width)};
      part.height = 1 + below(whole.height - part.top);
      part.width = 1 + below(whole.width - part.left);
      Bytes expected;
      for (std::int64_t y = part.top; y < part.top + part.height; ++y) {
        const auto row = all.begin() + (y * whole.width + part.left) * 3;
        expected.insert(expected.end(), row, row + part.width * 3);
      }
      ASSERT_EQ(io::decode_region(file, part), expected)
          << "file " << &text - files.data() << ": " << part.height << " x " << part.width << " at "
          << part.top << ", " << part.left;
    }
  }
}

TEST_F(Image, AFileThatIsCutBelowTheRegionIsRefused) {
  const std::string whole = jpeg_of(noise(64, 64), JCS_RGB, JCS_YCbCr, false, {64, 64});
  const Bytes cut(whole.begin(), whole.end() - 200);
  EXPECT_THAT([&] { io::decode_region(cut, {0, 0, 4, 4}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("truncated")));
  // Cameras append their own data to a whole one.
  Bytes longer(whole.begin(), whole.end());
  longer.resize(whole.size() + 1000);
  EXPECT_EQ(io::decode_region(longer, {0, 0, 4, 4}).size(), 48U);
}

TEST_F(Image, RefusesTruncatedFiles) {
  for (const std::string& whole :
       {jpeg_of(noise(), JCS_RGB, JCS_YCbCr), jpeg_of(noise(), JCS_RGB, JCS_YCbCr, true),
        png_of(noise(), PNG_COLOR_TYPE_RGB)}) {
    // The last bytes of a PNG file hold no pixels.
    for (std::size_t size = 8; size < whole.size() - 16; size += 7) {
      expect_refusal(try_image, write("cut", whole.substr(0, size)), "truncated");
    }
  }
}

TEST_F(Image, RefusesDamagedAndMissingFiles) {
  std::string png = png_of(noise(), PNG_COLOR_TYPE_RGB);
  png[png.size() / 2] ^= 1;
  expect_refusal(try_image, write("a", png), "damaged");
  const std::string jpeg = jpeg_of(noise(), JCS_RGB, JCS_YCbCr);
  expect_refusal(try_image, write("a", jpeg.substr(0, jpeg.size() - 100) + "\xFF\xD9"), "damaged");
  expect_refusal(try_image, write("a", "GIF89a"), "its format, GIF, cannot be read");
  expect_refusal(try_image, write("a", ""), "empty");
  expect_refusal(try_image, folder_ / "absent", "No such file");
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
  expect_refusal(try_image, write("a", file), "more than 500 scans");
}

}  // namespace
}  // namespace weft
