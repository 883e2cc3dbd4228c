// WebP. After a header of 12 bytes come chunks, each of a type, a length and data that is padded to
// an even length. They are walked here, since libwebpdemux refuses a file whose metadata is
// damaged.
#include <webp/decode.h>

#include <optional>

#include "frontend/io/images/formats.h"
#include "runtime/base/check.h"
#include "runtime/base/opened_library.h"

namespace weft::io {
namespace {

struct Libwebp : OpenedLibrary {
  Libwebp() : OpenedLibrary("WebP images", "libwebp.so.7") {}

  WEFT_OPENED_FUNCTION(WebPGetInfo);
  WEFT_OPENED_FUNCTION(WebPDecodeRGBInto);
};

const Libwebp& libwebp() {
  static const Libwebp library;
  return library;
}

constexpr std::size_t kHeaderBytes = 12;

// The data of the first chunk of this type, or as much of it as there is.
std::optional<Bytes> find_chunk(Bytes file, std::string_view type) {
  for (std::uint64_t at = kHeaderBytes; at < file.size();) {
    const std::uint64_t length = number_at(file, at + 4, 4);
    if (as_text(slice(file, at, 4)) == type) return slice(file, at + 8, length);
    at += 8 + length + length % 2;
  }
  return std::nullopt;
}

[[noreturn]] void refuse(Bytes file) {
  const bool is_cut = file.size() < std::uint64_t{number_at(file, 4, 4)} + 8;
  fail("the WebP image is {}", is_cut ? "truncated" : "damaged");
}

// Of `image`, which is `file` or a frame in it. That of an animation is its canvas.
Region size_of(Bytes image, Bytes file) {
  int width = 0;
  int height = 0;
  if (libwebp().WebPGetInfo(image.data(), image.size(), &width, &height) == 0) refuse(file);
  return {.height = height, .width = width};
}

// The chunks from the first one that holds pixels. libwebp takes them without the header, and then
// does not mind if the file ends within the metadata after them.
Bytes still_image(Bytes file) {
  for (const std::string_view type : {"ALPH", "VP8 ", "VP8L"}) {
    if (const auto data = find_chunk(file, type))
      return file.subspan(data->data() - 8 - file.data());
  }
  refuse(file);
}

// An animation's first frame may cover only a part of the canvas, and the rest is black.
Samples decode(Bytes file, const Region& region) {
  constexpr std::size_t kFrameHeaderBytes = 16;
  const Region whole = size_of(file, file);
  const std::optional<Bytes> frame = find_chunk(file, "ANMF");
  const Bytes image = frame ? slice(*frame, kFrameHeaderBytes) : still_image(file);
  Region part = size_of(image, file);
  if (frame) {
    part.left = std::int64_t{2} * number_at(*frame, 0, 3);
    part.top = std::int64_t{2} * number_at(*frame, 3, 3);
  }
  if (part.left + part.width > whole.width || part.top + part.height > whole.height) refuse(file);

  Pixels pixels(whole.height * whole.width * 3);
  const std::span out = std::span(pixels).subspan((part.top * whole.width + part.left) * 3);
  if (libwebp().WebPDecodeRGBInto(image.data(), image.size(), out.data(), out.size(),
                                  static_cast<int>(whole.width * 3)) == nullptr) {
    refuse(file);
  }
  keep_region(pixels, whole.width, 3, region);
  return {std::move(pixels)};
}

}  // namespace

constinit const ImageFormat kWebp = {
    [](Bytes file) { return size_of(file, file); }, decode,
    [](Bytes file) { return orientation_from_exif(find_chunk(file, "EXIF").value_or(Bytes())); }};

}  // namespace weft::io
