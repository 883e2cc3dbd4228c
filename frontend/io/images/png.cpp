#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

#include "frontend/io/images/formats.h"
#include "runtime/base/check.h"

namespace weft::io {
namespace {

// libpng reports errors by longjmp, which runs no destructors. So all that has one is a member.
class PngDecoder {
 public:
  explicit PngDecoder(std::span<const std::uint8_t> bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up,
                                    [](png_structp, png_const_charp /*warning*/) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  Region read_header() {
    if (info_ == nullptr) fail("libpng cannot start");
    if (setjmp(png_jmpbuf(png_)) != 0) explain_failure();
    png_set_read_fn(png_, this, read_bytes);
    // Skips text, profiles and the like, which may be compressed and of any size.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    return {.height = png_get_image_height(png_, info_), .width = png_get_image_width(png_, info_)};
  }

  // Each row is coded against the one above, and checksums come last, so all rows are read.
  Samples decode(const Region& region) {
    const Region whole = read_header();
    if (setjmp(png_jmpbuf(png_)) != 0) explain_failure();
    read_rows(whole);
    keep_region(pixels_, whole.width, pixel_bytes(), region);
    return {std::move(pixels_), pixel_bytes() == 3 ? SampleType::UInt8 : SampleType::UInt16};
  }

 private:
  [[noreturn]] void explain_failure() const { fail("the PNG image is {}", problem_.data()); }

  [[noreturn]] static void give_up(png_structp png, png_const_charp message) {
    auto& problem = static_cast<PngDecoder*>(png_get_error_ptr(png))->problem_;
    std::snprintf(problem.data(), problem.size(), "damaged: %s", message);
    png_longjmp(png, 1);
  }

  static void read_bytes(png_structp png, png_bytep out, std::size_t count) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (count > self.unread_.size()) {
      self.problem_ = {"truncated"};
      png_longjmp(png, 1);
    }
    std::copy_n(self.unread_.begin(), count, out);
    self.unread_ = self.unread_.subspan(count);
  }

  std::int64_t pixel_bytes() const { return png_get_bit_depth(png_, info_) == 16 ? 6 : 3; }

  void read_rows(const Region& whole) {
    png_set_expand(png_);
    if (std::endian::native == std::endian::little) png_set_swap(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const std::size_t row_bytes = whole.width * pixel_bytes();
    WEFT_ASSERT(png_get_rowbytes(png_, info_) == row_bytes);
    pixels_.resize(whole.height * row_bytes);
    for (int pass = 0; pass < passes; ++pass) {
      for (std::int64_t y = 0; y < whole.height; ++y) {
        png_read_row(png_, pixels_.data() + y * row_bytes, nullptr);
      }
    }
  }

  std::span<const std::uint8_t> unread_;
  std::array<char, 256> problem_{};
  png_structp png_;
  png_infop info_;
  Pixels pixels_;
};

// After the signature come chunks, each of a length, a type, data and a checksum. That of EXIF may
// come after the pixels.
Orientation png_orientation(Bytes file) {
  for (std::uint64_t at = 8; at < file.size();) {
    const std::uint64_t length = number_at(file, at, 4, std::endian::big);
    const std::string_view type = as_text(slice(file, at + 4, 4));
    if (type == "eXIf") return orientation_from_exif(slice(file, at + 8, length));
    if (type == "IEND") break;
    at += 12 + length;
  }
  return {};
}

}  // namespace

constinit const ImageFormat kPng = {
    [](Bytes file) { return PngDecoder(file).read_header(); },
    [](Bytes file, const Region& region) { return PngDecoder(file).decode(region); },
    png_orientation};

}  // namespace weft::io
