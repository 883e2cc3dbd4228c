#pragma once

#include <weft/io.h>

#include "tests/frontend/io/files.h"
#include "tests/frontend/io/images/encoders.h"
#include "tests/support/errors.h"

namespace weft::test {

inline Tensor decode(const std::string& file, const io::ImageOptions& options = {}) {
  return io::decode_image(Bytes(file.begin(), file.end()), options);
}

// The samples of [3, height, width] one pixel after another, as the encoders take them.
template <typename T = std::uint8_t>
std::vector<T> interleaved(const Tensor& image) {
  const std::vector<T> planes = image.to_vector<T>();
  std::vector<T> pixels(planes.size());
  const std::size_t area = planes.size() / 3;
  for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = planes[i % 3 * area + i / 3];
  return pixels;
}

inline Bytes pixels_of(const std::string& file) { return interleaved(decode(file)); }

}  // namespace weft::test
