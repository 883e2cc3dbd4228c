#include "frontend/io/tensorboard/picture.h"

#include <png.h>

#include <algorithm>
#include <cstddef>
#include <vector>

#include "runtime/base/check.h"
#include "runtime/types/layout.h"
#include "runtime/types/number.h"
#include "runtime/types/number_range.h"

namespace weft::io::tensorboard {
namespace {

// As in PyTorch.
constexpr std::int64_t kImagesInARow = 8;

// With 4 channels, and however little it compresses, the event stays within protobuf's 2 GiB.
constexpr std::int64_t kMaxPixels = std::int64_t{1} << 28;

std::string default_dataformats(const Shape& shape) {
  if (shape.size() < 2 || shape.size() > 4) fail("an image has 2 or 3 dimensions, and a batch 4");
  return std::string("NCHW").substr(4 - shape.size());
}

void check_dataformats(std::string_view letters, const Shape& shape) {
  const auto count = [&](char letter) { return std::ranges::count(letters, letter); };
  if (count('H') != 1 || count('W') != 1 || count('C') > 1 || count('N') > 1 ||
      letters.find_first_not_of("NCHW") != std::string_view::npos) {
    fail("dataformats must have H and W, and may have C and N, each once, but is {:?}", letters);
  }
  if (letters.size() != shape.size()) {
    fail("dataformats {:?} is for {} dimensions", letters, letters.size());
  }
}

// Multiplies in float32 and truncates, which gives PyTorch's bytes.
std::uint8_t to_sample(Number element, DType dtype) {
  const auto value = static_cast<float>(as_real(element));
  const float scaled = dtype == DType::UInt8 ? value : value * 255;
  return scaled > 0 ? static_cast<std::uint8_t>(std::min(scaled, 255.0F)) : 0;
}

}  // namespace

PictureLayout::PictureLayout(const Shape& shape, DType dtype, std::string dataformats) {
  if (is_integer(dtype) && dtype != DType::UInt8) {
    fail("convert it to uint8 from 0 to 255, or to reals from 0 to 1");
  }
  if (dataformats.empty()) dataformats = default_dataformats(shape);
  check_dataformats(dataformats, shape);
  if (shape.numel() == 0) fail("it has no pixels");

  const Dims strides = Layout::row_major(shape.size()).strides(shape);
  const auto axis = [&](char letter) {
    const std::size_t dim = dataformats.find(letter);
    return dim == std::string::npos ? Axis() : Axis{shape[dim], strides[dim]};
  };
  images_ = axis('N');
  channels_ = axis('C');
  rows_ = axis('H');
  columns_ = axis('W');
  if (channels_.size == 2 || channels_.size > 4) {
    fail("as {:?} it has {} channels, and not 1, 3 or 4; set dataformats if its order is another",
         dataformats, channels_.size);
  }
  if (rows_.size > PNG_USER_HEIGHT_MAX / grid_rows() ||
      columns_.size > PNG_USER_WIDTH_MAX / grid_columns() ||
      grid_rows() * rows_.size * grid_columns() * columns_.size > kMaxPixels) {
    fail("a picture may be {} pixels high and {} wide, and have {} in all", PNG_USER_HEIGHT_MAX,
         PNG_USER_WIDTH_MAX, kMaxPixels);
  }
}

std::int64_t PictureLayout::grid_columns() const { return std::min(images_.size, kImagesInARow); }

std::int64_t PictureLayout::grid_rows() const { return (images_.size - 1) / kImagesInARow + 1; }

Picture PictureLayout::draw(const Tensor& tensor, std::source_location at) const {
  const DType dtype = tensor.dtype();
  std::vector<std::byte> elements(tensor.numel() * element_size(dtype));
  tensor.copy_to(elements.data(), tensor.numel(), dtype, at);

  Picture picture{grid_rows() * rows_.size, grid_columns() * columns_.size, channels_.size};
  picture.pixels.resize(picture.height * picture.width * picture.channels);
  for (std::int64_t image = 0; image < images_.size; ++image) {
    const std::int64_t top = image / kImagesInARow * rows_.size;
    const std::int64_t left = image % kImagesInARow * columns_.size;
    for (std::int64_t y = 0; y < rows_.size; ++y) {
      std::uint8_t* out = &picture.pixels[((top + y) * picture.width + left) * picture.channels];
      for (std::int64_t x = 0; x < columns_.size; ++x) {
        const std::int64_t pixel = image * images_.stride + y * rows_.stride + x * columns_.stride;
        for (std::int64_t c = 0; c < channels_.size; ++c) {
          *out++ =
              to_sample(load_element(dtype, elements.data(), pixel + c * channels_.stride), dtype);
        }
      }
    }
  }
  return picture;
}

std::string to_png(const Picture& picture) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = static_cast<png_uint_32>(picture.width);
  image.height = static_cast<png_uint_32>(picture.height);
  image.format = picture.channels == 1   ? PNG_FORMAT_GRAY
                 : picture.channels == 3 ? PNG_FORMAT_RGB
                                         : PNG_FORMAT_RGBA;
  image.flags = PNG_IMAGE_FLAG_FAST;  // Training waits for this.
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, /*convert_to_8_bit=*/0,
                                picture.pixels.data(), /*row_stride=*/0, nullptr) == 0) {
    fail("libpng cannot encode the image: {}", std::string_view(image.message));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace weft::io::tensorboard
