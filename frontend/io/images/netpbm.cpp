// PGM and PPM: "P" and a digit, and then in decimal the width, the height and the largest value.
// The samples follow in decimal (P2, P3) or as big-endian binary (P5, P6).
#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "frontend/io/images/formats.h"
#include "runtime/base/check.h"

namespace weft::io {
namespace {

class NetpbmDecoder {
 public:
  explicit NetpbmDecoder(Bytes file)
      : is_binary_(file[1] >= '5'),
        channels_(file[1] == '3' || file[1] == '6' ? 3 : 1),
        unread_(as_text(file).substr(2)) {
    whole_.width = decimal();
    whole_.height = decimal();
    largest_ = decimal();
    if (largest_ == 0 || largest_ > UINT16_MAX) {
      fail("the {} image is damaged: its largest value is {}", name(), largest_);
    }
    if (is_binary_ && !unread_.empty()) unread_.remove_prefix(1);  // One byte of white space.
  }

  Region whole() const { return whole_; }

  Samples decode(const Region& region) {
    const std::int64_t size = largest_ > UINT8_MAX ? 2 : 1;
    const std::int64_t count = whole_.height * whole_.width;
    if (std::ssize(unread_) / channels_ / (is_binary_ ? size : 1) < count) fail_truncated();
    Pixels pixels(count * 3 * size);
    std::uint16_t value = 0;
    for (std::int64_t i = 0; i < count * 3; ++i) {
      if (channels_ == 3 || i % 3 == 0) value = sample(size);
      if (size == 2) {
        std::memcpy(&pixels[2 * i], &value, 2);
      } else {
        pixels[i] = static_cast<std::uint8_t>(value);
      }
    }
    keep_region(pixels, whole_.width, 3 * size, region);
    return {std::move(pixels), size == 2 ? SampleType::UInt16 : SampleType::UInt8};
  }

 private:
  const char* name() const { return channels_ == 3 ? "PPM" : "PGM"; }
  [[noreturn]] void fail_truncated() const { fail("the {} image is truncated", name()); }

  void skip_to(std::size_t place) { unread_.remove_prefix(std::min(place, unread_.size())); }

  // White space and comments may come before it.
  std::uint32_t decimal() {
    while (true) {
      skip_to(unread_.find_first_not_of(" \t\n\v\f\r"));
      if (!unread_.starts_with('#')) break;
      skip_to(unread_.find_first_of("\r\n"));
    }
    if (unread_.empty()) fail_truncated();
    std::uint32_t value = 0;
    const auto [end, error] =
        std::from_chars(unread_.data(), unread_.data() + unread_.size(), value);
    if (error != std::errc()) fail("the {} image is damaged: expected a number", name());
    skip_to(end - unread_.data());
    return value;
  }

  // The next, stretched so that the largest value fills `size` bytes.
  std::uint16_t sample(std::int64_t size) {
    std::uint32_t value = is_binary_ ? 0 : decimal();
    if (is_binary_) {
      for (const unsigned char byte : unread_.substr(0, size)) value = value << 8 | byte;
      unread_.remove_prefix(size);
    }
    const std::uint32_t full = size == 2 ? UINT16_MAX : UINT8_MAX;
    value = std::min(value, largest_);
    return largest_ == full ? value : (value * full + largest_ / 2) / largest_;
  }

  bool is_binary_;
  std::int64_t channels_;
  std::string_view unread_;
  Region whole_;
  std::uint32_t largest_ = 0;
};

}  // namespace

constinit const ImageFormat kNetpbm = {
    [](Bytes file) { return NetpbmDecoder(file).whole(); },
    [](Bytes file, const Region& region) { return NetpbmDecoder(file).decode(region); }};

}  // namespace weft::io
