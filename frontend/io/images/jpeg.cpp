#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <string_view>

// This needs <cstdio> first.
#include <jpeglib.h>

// This numbers its messages by the configuration that <jpeglib.h> brings, so it must come after.
#include <jerror.h>

#include "frontend/io/images/formats.h"
#include "runtime/base/check.h"

namespace weft::io {
namespace {

// Each scan of a progressive image is a pass over all of it, and can be a few bytes long. Encoders
// write about ten.
constexpr int kMaxScans = 500;

// Colour that is stored at half the resolution is interpolated from its neighbours, which libjpeg
// takes from within the columns that it decodes.
constexpr std::int64_t kMarginColumns = 4;

// libjpeg only warns about these, and makes up the pixels that it cannot read.
bool loses_pixels(int warning) {
  return warning == JWRN_JPEG_EOF || warning == JWRN_HIT_MARKER || warning == JWRN_HUFF_BAD_CODE ||
         warning == JWRN_MUST_RESYNC;
}

// JPEG files hold inverted inks, as Photoshop wrote them: 255 is none.
void cmyk_to_rgb(const std::uint8_t* cmyk, std::int64_t pixels, std::uint8_t* rgb) {
  for (std::int64_t i = 0; i < pixels; ++i, cmyk += 4, rgb += 3) {
    for (int c = 0; c < 3; ++c) rgb[c] = static_cast<std::uint8_t>((cmyk[c] * cmyk[3] + 127) / 255);
  }
}

// libjpeg reports errors by longjmp, which runs no destructors. So all that has one is a member.
class JpegDecoder {
 public:
  JpegDecoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = give_up;
    errors_.emit_message = [](j_common_ptr info, int level) {
      if (level < 0 && loses_pixels(info->err->msg_code)) give_up(info);
    };
    progress_.progress_monitor = [](j_common_ptr info) {
      if (self(info).has_too_many_scans()) give_up(info);
    };
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  Region measure(std::span<const std::uint8_t> file) {
    if (setjmp(on_error_) != 0) explain_failure();
    read_header(file);
    return {.height = info_.image_height, .width = info_.image_width};
  }

  Pixels decode(std::span<const std::uint8_t> file, const Region& region) {
    if (setjmp(on_error_) != 0) explain_failure();
    read_header(file);
    read_rows(region);
    // A file that was cut below the region is as bad as with any other crop.
    if (!has_end_marker()) {
      while (info_.output_scanline < info_.output_height) read_row();
    }
    return std::move(pixels_);
  }

 private:
  static JpegDecoder& self(j_common_ptr info) {
    return *static_cast<JpegDecoder*>(info->client_data);
  }
  [[noreturn]] static void give_up(j_common_ptr info) { std::longjmp(self(info).on_error_, 1); }

  bool has_too_many_scans() const { return info_.input_scan_number > kMaxScans; }

  [[noreturn]] void explain_failure() {
    if (has_too_many_scans()) fail("the JPEG image has more than {} scans", kMaxScans);
    if (errors_.msg_code == JWRN_JPEG_EOF) fail("the JPEG image is truncated");
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    fail("the JPEG image is damaged or unsupported: {}", message.data());
  }

  void read_header(std::span<const std::uint8_t> file) {
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, file.data(), file.size());
    jpeg_read_header(&info_, /*require_image=*/TRUE);
  }

  // Rows above the region and columns beside it are only entropy-decoded; rows below, not at all.
  void read_rows(const Region& region) {
    const bool is_cmyk = info_.out_color_space == JCS_CMYK;
    if (!is_cmyk) info_.out_color_space = JCS_RGB;
    jpeg_start_decompress(&info_);
    auto left = static_cast<JDIMENSION>(std::max<std::int64_t>(region.left - kMarginColumns, 0));
    auto width = static_cast<JDIMENSION>(
        std::min<std::int64_t>(region.left + region.width + kMarginColumns, info_.output_width) -
        left);
    jpeg_crop_scanline(&info_, &left, &width);  // Widens it to whole blocks.
    row_.resize(std::size_t{width} * info_.output_components);
    pixels_.resize(region.height * region.width * 3);
    if (region.top > 0) jpeg_skip_scanlines(&info_, static_cast<JDIMENSION>(region.top));

    const std::uint8_t* wanted = &row_[(region.left - left) * info_.output_components];
    for (std::int64_t y = 0; y < region.height; ++y) {
      read_row();
      std::uint8_t* rgb = &pixels_[y * region.width * 3];
      if (is_cmyk) {
        cmyk_to_rgb(wanted, region.width, rgb);
      } else {
        std::copy_n(wanted, region.width * 3, rgb);
      }
    }
  }

  void read_row() {
    std::uint8_t* row = row_.data();
    jpeg_read_scanlines(&info_, &row, 1);
  }

  // Coded pixels never contain these two bytes.
  bool has_end_marker() {
    const std::string_view unread(reinterpret_cast<const char*>(info_.src->next_input_byte),
                                  info_.src->bytes_in_buffer);
    return jpeg_input_complete(&info_) != 0 || unread.rfind("\xFF\xD9") != unread.npos;
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_error_{};
  Pixels row_;
  Pixels pixels_;
};

// The headers are segments, each of 0xFF, a marker, a length that counts itself, and data.
Orientation orientation(Bytes file) {
  constexpr std::uint8_t kApp1 = 0xE1;
  constexpr std::uint8_t kStartOfScan = 0xDA;
  for (std::size_t at = 2; at + 1 < file.size();) {
    const std::uint8_t marker = file[at + 1];
    // As libjpeg does, this passes over stray bytes, padding and markers that have no data.
    if (file[at] != 0xFF || marker == 0xFF || marker < 0xC0 || (marker >= 0xD0 && marker <= 0xD9)) {
      ++at;
      continue;
    }
    if (marker == kStartOfScan) break;
    const std::uint32_t length = number_at(file, at + 2, 2, std::endian::big);
    const Bytes data = slice(slice(file, at + 2, length), 2);
    if (marker == kApp1 && as_text(data).starts_with("Exif")) return orientation_from_exif(data);
    at += 2 + length;
  }
  return {};
}

}  // namespace

constinit const ImageFormat kJpeg = {
    [](Bytes file) { return JpegDecoder().measure(file); },
    [](Bytes file, const Region& region) { return Samples{JpegDecoder().decode(file, region)}; },
    orientation};

}  // namespace weft::io
