#include <weft/data.h>

#include <cstring>

#include "frontend/io/image.h"
#include "tests/frontend/io/images/decoding.h"

namespace weft::test {
namespace {

using namespace std::string_literals;
using ::testing::HasSubstr;
using Formats = FileTest;

Bytes with_alpha(const Bytes& rgb, std::uint8_t alpha) {
  Bytes rgba;
  for (std::size_t i = 0; i < rgb.size(); i += 3) {
    rgba.insert(rgba.end(), {rgb[i], rgb[i + 1], rgb[i + 2], alpha});
  }
  return rgba;
}

template <typename T>
Bytes repeated_samples(const std::vector<T>& pixel) {
  Bytes bytes(pixel.size() * sizeof(T));
  std::memcpy(bytes.data(), pixel.data(), bytes.size());
  return repeated(bytes);
}

// Gives a tag of shorts one value of any size.
std::string with_tag(std::string tiff, int tag, std::uint32_t value) {
  const std::size_t at = tiff.rfind(number(tag, 2) + number(TIFF_SHORT, 2));
  return tiff.replace(at + 2, 10, number(TIFF_LONG, 2) + number(1, 4) + number(value, 4));
}

void expect_near(const std::string& file, const Bytes& pixel, int tolerance) {
  const Bytes pixels = pixels_of(file);
  for (std::size_t i = 0; i < pixels.size(); ++i) ASSERT_NEAR(pixels[i], pixel[i % 3], tolerance);
}

std::vector<std::string> noise_in_each_format() {
  return {webp_of(noise()), tiff_of(noise()), tiff_of(noise(), {.planar = true, .tiled = true}),
          bmp_of(noise()), ppm_of(noise())};
}

TEST_F(Formats, AnImageFolderLoadsThemAllAndNamesTheOthers) {
  std::filesystem::create_directory(folder_ / "a");
  const std::array names = {"a/1.webp", "a/2.TIF", "a/3.tiff", "a/4.bmp", "a/5.ppm"};
  for (std::size_t i = 0; i < names.size(); ++i) write(names[i], noise_in_each_format()[i]);
  write("a/phone.heic", "");
  write("a/download", bmp_of(noise()));
  write("a/BMW.txt", "BMW is the label of this one");

  testing::internal::CaptureStderr();
  const data::ImageFolder images(folder_);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("a/phone.heic"), HasSubstr("a/download"), Not(HasSubstr("BMW"))));
  ASSERT_EQ(images.size(), 5);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(interleaved(images.get(i)[0]), noise()) << names[i];
}

TEST_F(Formats, ARegionHasThePixelsOfTheWhole) {
  for (const std::string& file : noise_in_each_format()) {
    for (const io::Region region : {io::Region{3, 13, 9, 7}, {15, 23, 1, 1}, {6, 0, 2, kWidth}}) {
      Bytes expected = noise();
      io::keep_region(expected, kWidth, 3, region);
      EXPECT_EQ(io::decode_region(Bytes(file.begin(), file.end()), region), expected);
    }
  }
}

TEST_F(Formats, Webp) {
  EXPECT_EQ(pixels_of(webp_of(with_alpha(noise(), 9))), noise());
  expect_near(webp_of(repeated({200, 90, 30}), /*lossless=*/false), {200, 90, 30}, 2);
  expect_near(webp_of(repeated({200, 90, 30, 99}), /*lossless=*/false), {200, 90, 30}, 2);
  Bytes first_frame = repeated({0, 0, 0});
  for (const int at : {4 * kWidth + 6, 4 * kWidth + 7, 5 * kWidth + 6, 5 * kWidth + 7}) {
    std::ranges::copy(Bytes{9, 8, 7}, first_frame.begin() + 3 * at);
  }
  EXPECT_EQ(pixels_of(animated_webp()), first_frame);
}

TEST_F(Formats, TiffHoweverItIsStored) {
  const Bytes rgba = with_alpha(noise(), 9);
  for (const int compression :
       {COMPRESSION_NONE, COMPRESSION_LZW, COMPRESSION_ADOBE_DEFLATE, COMPRESSION_PACKBITS}) {
    for (const int variant : {0, 1, 2, 3}) {
      const TiffShape shape{.compression = compression,
                            .planar = variant % 2 == 1,
                            .tiled = variant >= 2,
                            .alpha = EXTRASAMPLE_UNASSALPHA,
                            .mode = variant == 1 ? "b8" : ""};
      EXPECT_EQ(pixels_of(tiff_of(rgba, shape)), noise()) << compression << ' ' << variant;
    }
  }
  expect_near(tiff_of(repeated({200, 90, 30}), {.compression = COMPRESSION_JPEG}), {200, 90, 30},
              2);
}

TEST_F(Formats, TiffWhateverItsColours) {
  expect_near(tiff_of(repeated({7}), {PHOTOMETRIC_MINISBLACK}), {7, 7, 7}, 0);
  expect_near(tiff_of(repeated({7}), {PHOTOMETRIC_MINISWHITE}), {248, 248, 248}, 0);
  expect_near(tiff_of(repeated({7, 1}), {.photometric = PHOTOMETRIC_MINISBLACK, .alpha = 2}),
              {7, 7, 7}, 0);
  expect_near(tiff_of(repeated({7}), {PHOTOMETRIC_PALETTE}), {7, 0, 248}, 0);
  expect_near(tiff_of(repeated({0, 155, 255, 51}), {PHOTOMETRIC_SEPARATED}), {204, 80, 0}, 0);
  expect_near(tiff_of(repeated({10, 20, 51, 51}), {.alpha = EXTRASAMPLE_ASSOCALPHA}),
              {50, 100, 255}, 0);
  expect_near(tiff_of(repeated({1, 2, 3}), {PHOTOMETRIC_MINISBLACK}), {1, 2, 3}, 0);
  EXPECT_ERROR(decode(tiff_of(repeated({1, 2, 3, 4, 5}), {PHOTOMETRIC_MINISBLACK})), "has 5 bands");
}

TEST_F(Formats, BmpOfEveryDepthAndVersion) {
  // Red and green, above blue and white.
  const Bytes expected = {255, 0, 0, 0, 255, 0, 0, 0, 255, 255, 255, 255};
  const std::string palette = "\0\0\xFF\0\0\xFF\0\0\xFF\0\0\0\xFF\xFF\xFF\0"s;
  const auto words = [](int size, const std::vector<std::uint32_t>& values) {
    std::string bytes;
    for (const std::uint32_t value : values) bytes += number(value, size);
    return bytes;
  };
  const std::string top = words(3, {0xFF0000, 0xFF00}) + "..";
  const std::string bottom = words(3, {0xFF, 0xFFFFFF}) + "..";
  const std::vector<std::string> files = {
      bmp_of(bottom + top), bmp_of(bottom + top.substr(0, 6), {.header_bytes = 12}),
      bmp_of(top + bottom, {.height = -2, .header_bytes = 108}),
      bmp_of(words(4, {0x090000FF, 0xFFFFFF, 0xFF0000, 0xFF00FF00}), {.bits = 32}),
      bmp_of(words(4, {0xFF09, 0xFFFFFF00, 0xFF000000, 0xFF00FF}),
             {2, 2, 32, 3, 124, words(4, {0xFF000000, 0xFF0000, 0xFF00, 0xFF})}),
      bmp_of(words(2, {0x001F, 0x7FFF, 0x7C00, 0x03E0}), {.bits = 16}),
      bmp_of(words(2, {0x001F, 0xFFFF, 0xF800, 0x07E0}),
             {2, 2, 16, 3, 40, words(4, {0xF800, 0x07E0, 0x001F})}),
      bmp_of("\2\3..\0\1.."s, {.bits = 8, .table = palette}),
      bmp_of("\x23...\x01..."s, {.bits = 4, .table = palette}),
      // Pixels as they are, with one too many; a move; a run.
      bmp_of("\0\3\2\3\1.\0\0\0\2\1\0\1\1\0\1"s, {2, 2, 8, 1, 40, palette}),
      bmp_of("\2\x23\0\0\0\3\x01\x20\0\1"s, {2, 2, 4, 2, 40, palette})};
  for (const std::string& file : files) {
    EXPECT_EQ(pixels_of(file), expected) << "file " << &file - files.data();
  }
  EXPECT_EQ(pixels_of(bmp_of("\x40..."s, {1, 2, 1, 0, 12, "\3\2\1\6\5\4"})),
            (Bytes{1, 2, 3, 4, 5, 6}));
  EXPECT_ERROR(decode(bmp_of(top, {.compression = 4})), "24 bits a pixel and compression 4");
  EXPECT_ERROR(decode(bmp_of(top, {.width = -2})), "no pixels");
}

TEST_F(Formats, PgmAndPpm) {
  EXPECT_EQ(pixels_of("P5 # A comment.\r\n2 1\n255\n\n#"), (Bytes{10, 10, 10, 35, 35, 35}));
  EXPECT_EQ(pixels_of("P2\n1 1\n15\n3\n"), (Bytes{51, 51, 51}));
  EXPECT_EQ(pixels_of("P3 1 1 255 1 2\n3"), (Bytes{1, 2, 3}));
  EXPECT_ERROR(decode("P2 1 1 0 0"), "largest value is 0");
}

TEST_F(Formats, AnOptionKeepsAllSixteenBits) {
  const Bytes host_order = repeated_samples<std::uint16_t>({249, 256, 65535});
  const Bytes big_endian = repeated({0, 249, 1, 0, 255, 255});
  for (const std::string& file :
       {png_of(big_endian, PNG_COLOR_TYPE_RGB, 16, PNG_INTERLACE_ADAM7),
        tiff_of(host_order, {.bits = 16, .compression = COMPRESSION_LZW, .mode = "b"}),
        tiff_of(host_order, {.bits = 16, .planar = true, .tiled = true}),
        "P6 24 16 65535\n" + std::string(big_endian.begin(), big_endian.end())}) {
    EXPECT_EQ(pixels_of(file), repeated({0, 1, 255}));
    for (const DType dtype : {DType::Int32, DType::Float32}) {
      const Tensor image = decode(file, {.dtype = dtype});
      EXPECT_EQ(image.dtype(), dtype);
      const std::vector<int> values = interleaved<int>(image);
      EXPECT_THAT(std::span(values).last(3), testing::ElementsAre(249, 256, 65535));
    }
  }

  std::filesystem::create_directory(folder_ / "a");
  const auto dark = write("a/1.png", png_of(repeated({0, 249}), PNG_COLOR_TYPE_GRAY, 16));
  EXPECT_THAT(io::read_image(dark, {.dtype = DType::Int32}).to_vector<int>(), testing::Each(249));
  const data::ImageFolder images(folder_, {.dtype = DType::Float32});
  EXPECT_THAT(images.get(0)[0].to_vector<float>(), testing::Each(249));
  EXPECT_ERROR(images.with_transform({{data::CenterCrop{2}}}), "transforms work in 8 bits");
  EXPECT_ERROR(data::Image::open(dark, {.dtype = DType::Int32}), "use io::read_image");
  EXPECT_ERROR(io::read_image(dark, {.dtype = DType::Int16}), "uint8, int32 or float32");
}

TEST_F(Formats, TwelveBitTiffIsUnpacked) {
  // Each row's bytes are those of 8-bit RGB, and its header is changed to match.
  std::string file = tiff_of(repeated({0xAB, 0xC1, 0x23}));
  file = with_tag(with_tag(file, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK),
                  TIFFTAG_SAMPLESPERPIXEL, 1);
  file = with_tag(with_tag(file, TIFFTAG_BITSPERSAMPLE, 12), TIFFTAG_IMAGEWIDTH, 2 * kWidth);
  EXPECT_EQ(pixels_of(file), repeated({0xAB, 0xAB, 0xAB, 0x12, 0x12, 0x12}));
  const std::vector<int> values = decode(file, {.dtype = DType::Int32}).to_vector<int>();
  EXPECT_THAT(std::span(values).last(2), testing::ElementsAre(0xABC, 0x123));
}

TEST_F(Formats, SignedAndRealSamplesAreNeverClipped) {
  const std::string heights = tiff_of(repeated_samples<std::int16_t>({-400}),
                                      {PHOTOMETRIC_MINISBLACK, 16, SAMPLEFORMAT_INT});
  EXPECT_ERROR(decode(heights), "32-bit integers; read it with {.dtype = DType::Int32}");
  EXPECT_THAT(decode(heights, {.dtype = DType::Int32}).to_vector<int>(), testing::Each(-400));
  const std::string depths =
      tiff_of(repeated_samples<float>({0.25}), {PHOTOMETRIC_MINISBLACK, 32, SAMPLEFORMAT_IEEEFP});
  EXPECT_ERROR(decode(depths, {.dtype = DType::Int32}), "{.dtype = DType::Float32}");
  EXPECT_THAT(decode(depths, {.dtype = DType::Float32}).to_vector<float>(), testing::Each(0.25));
}

TEST_F(Formats, RefusesTruncatedFilesWhateverTheRegion) {
  for (const std::string& whole : noise_in_each_format()) {
    // The last bytes of a TIFF file may hold only tags that have defaults.
    for (std::size_t size = 20; size < whole.size() - 40; size += 37) {
      const Bytes cut(whole.begin(), whole.begin() + size);
      EXPECT_ERROR(io::decode_region(cut, {0, 0, 1, 1}), "truncated") << whole[0] << size;
    }
  }
  EXPECT_ERROR(decode(bmp_of("\2\0\0\0"s, {2, 2, 8, 1, 40, "...."})), "truncated");
}

TEST_F(Formats, RefusesHugeSizesFromTheHeader) {
  const std::string tiled = tiff_of(noise(), {.tiled = true});
  EXPECT_ERROR(decode(with_tag(tiled, TIFFTAG_TILEWIDTH, 1 << 24)), "tiles have 16777216 x 16");
  std::string webp = animated_webp();
  for (const std::string& file :
       {bmp_of("", {INT32_MIN, INT32_MAX}), "P5 4294967295 4294967295 255\n"s,
        webp.replace(24, 6, number(60000, 3) + number(60000, 3)),
        with_tag(tiff_of(noise()), TIFFTAG_IMAGEWIDTH, 1 << 30)}) {
    EXPECT_ERROR(decode(file), "more than max_pixels");
  }
}

}  // namespace
}  // namespace weft::test
