#include <array>
#include <csetjmp>
#include <cstdio>

// This needs <cstdio> first.
#include <jpeglib.h>

// This numbers its messages by the configuration that <jpeglib.h> brings, so it must come after.
#include <jerror.h>

#include "frontend/io/image.h"
#include "runtime/check.h"

namespace weft::io {
namespace {

// Each scan of a progressive image is a pass over all of it, and can be a few bytes long. Encoders
// write about ten.
constexpr int kMaxScans = 500;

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

  RgbImage decode(std::span<const std::uint8_t> bytes, std::int64_t max_pixels) {
    if (setjmp(on_error_) != 0) explain_failure();
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, bytes.data(), bytes.size());
    jpeg_read_header(&info_, /*require_image=*/TRUE);
    image_ = make_image(info_.image_height, info_.image_width, max_pixels);
    read_rows();
    return std::move(image_);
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

  void read_rows() {
    const bool is_cmyk = info_.out_color_space == JCS_CMYK;
    if (is_cmyk) {
      cmyk_row_.resize(image_.width * 4);
    } else {
      info_.out_color_space = JCS_RGB;
    }
    jpeg_start_decompress(&info_);
    for (std::int64_t y = 0; y < image_.height; ++y) {
      std::uint8_t* rgb = image_.pixels.data() + y * image_.width * 3;
      std::uint8_t* row = is_cmyk ? cmyk_row_.data() : rgb;
      jpeg_read_scanlines(&info_, &row, 1);
      if (is_cmyk) cmyk_to_rgb(row, image_.width, rgb);
    }
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_error_{};
  RgbImage image_;
  std::vector<std::uint8_t> cmyk_row_;
};

}  // namespace

RgbImage decode_jpeg(std::span<const std::uint8_t> bytes, std::int64_t max_pixels) {
  return JpegDecoder().decode(bytes, max_pixels);
}

}  // namespace weft::io
