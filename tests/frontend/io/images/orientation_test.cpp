#include <weft/data.h>

#include "tests/frontend/io/images/decoding.h"

namespace weft::test {
namespace {

using Exif = FileTest;

// By the standard's table, which says where the first stored row and the first stored column are
// seen.
Bytes upright(const Bytes& stored, int orientation) {
  const std::string sides =
      std::array{"TL", "TR", "BR", "BL", "LT", "RT", "RB", "LB"}[orientation - 1];
  const int height = orientation > 4 ? kWidth : kHeight;
  const int width = kHeight + kWidth - height;
  Bytes pixels;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const std::map<char, int> from = {
          {'T', y}, {'B', height - 1 - y}, {'L', x}, {'R', width - 1 - x}};
      const int at = (from.at(sides[0]) * kWidth + from.at(sides[1])) * 3;
      pixels.insert(pixels.end(), stored.begin() + at, stored.begin() + at + 3);
    }
  }
  return pixels;
}

std::vector<std::string> files_with(const std::string& exif) {
  const std::string png = png_of(noise(), PNG_COLOR_TYPE_RGB);
  return {jpeg_with_exif(jpeg_of(noise(), JCS_RGB, JCS_YCbCr), exif), png_with_exif(png, exif),
          png_with_exif(png, exif, /*last=*/true), webp_with_exif(webp_of(noise()), exif),
          webp_with_exif(webp_of(noise(), false), "Exif" + number(0, 2) + exif)};
}

TEST_F(Exif, APhonesPhotographIsUpright) {
  const auto path =
      write("a.jpg",
            jpeg_with_exif(jpeg_of(noise(8, 16), JCS_RGB, JCS_YCbCr, false, {8, 16}), exif_of(6)));
  EXPECT_EQ(io::read_image(path).shape(), (Shape{3, 16, 8}));
  EXPECT_EQ(io::read_image(path, {.apply_exif_orientation = false}).shape(), (Shape{3, 8, 16}));
}

TEST_F(Exif, EveryOrientationInEveryFormatAndEveryCrop) {
  Bytes indices = noise();
  indices.resize(kWidth * kHeight);
  for (int orientation = 1; orientation <= 8; ++orientation) {
    for (const bool big_endian : {false, true}) {
      std::vector<std::string> files = files_with(exif_of(orientation, big_endian));
      TiffShape shape{.orientation = orientation, .mode = big_endian ? "b" : "l"};
      files.push_back(tiff_of(noise(), shape));
      shape.photometric = PHOTOMETRIC_PALETTE;
      files.push_back(tiff_of(indices, shape));
      for (const std::string& file : files) {
        SCOPED_TRACE(testing::Message() << orientation << " in file " << &file - files.data());
        const Bytes stored = interleaved(decode(file, {.apply_exif_orientation = false}));
        if (&file == &files.back()) {
          for (std::size_t i = 0; i < indices.size(); ++i) ASSERT_EQ(stored[3 * i], indices[i]);
        }
        EXPECT_EQ(decode(file).size(1), orientation > 4 ? kWidth : kHeight);
        ASSERT_EQ(pixels_of(file), upright(stored, orientation));
        EXPECT_EQ(interleaved(decode(file, {.dtype = DType::Int32})), pixels_of(file));

        const data::Box box{1, 2, 9, 5};
        data::Image lazy = crop(data::Image::decode({file.begin(), file.end()}), box);
        data::Image decoded = crop(data::Image(decode(file)), box);
        EXPECT_TRUE(std::ranges::equal(lazy.pixels(), decoded.pixels()));
      }
    }
  }
}

TEST_F(Exif, AnImageFolderTurnsItsImagesUnlessToldNotTo) {
  std::filesystem::create_directory(folder_ / "a");
  write("a/1.png", files_with(exif_of(8))[1]);
  EXPECT_EQ(interleaved(data::ImageFolder(folder_).get(0)[0]), upright(noise(), 8));
  EXPECT_EQ(interleaved(data::ImageFolder(folder_, {.apply_exif_orientation = false}).get(0)[0]),
            noise());
}

TEST_F(Exif, DamageDoesNotLoseTheImage) {
  const std::string good = exif_of(6);
  std::vector<std::string> damaged = {exif_of(0), exif_of(9), std::string(40, '\xFF'),
                                      good.substr(0, 4) + number(UINT32_MAX, 4) + good.substr(8)};
  for (std::size_t size = 0; size < 32; size += 3) damaged.push_back(good.substr(0, size));
  for (const std::string& exif : damaged) {
    for (const std::string& file : files_with(exif)) {
      EXPECT_EQ(decode(file).shape(), (Shape{3, kHeight, kWidth}));
    }
  }
  // The directory claims more tags than there are, a checksum is wrong, and a file ends too soon.
  std::vector<std::string> files = files_with(good.substr(0, 8) + number(999, 2) + good.substr(10));
  files[1][files[1].find("Cam")] = 'c';
  files[3].resize(files[3].size() - 2);
  for (const std::string& file : files) EXPECT_EQ(decode(file).size(1), kWidth);
}

}  // namespace
}  // namespace weft::test
