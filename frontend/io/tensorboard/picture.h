// A tensor as the picture that TensorBoard shows. Errors say only the cause.
#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <source_location>
#include <string>
#include <string_view>

#include "frontend/io/image.h"

namespace weft::io::tensorboard {

struct Picture {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t channels = 0;
  Pixels pixels;
};

// How the elements of a tensor become a picture: one image, or a grid of a batch's images.
class PictureLayout {
 public:
  // Throws unless such a tensor can be shown. `dataformats` is as in AddImageOptions.
  PictureLayout(const Shape& shape, DType dtype, std::string dataformats);

  // `tensor` has that shape and dtype. It is read to the host, and no op runs.
  Picture draw(const Tensor& tensor, std::source_location at) const;

 private:
  // A dimension that the tensor lacks has one element.
  struct Axis {
    std::int64_t size = 1;
    std::int64_t stride = 0;
  };

  std::int64_t grid_columns() const;
  std::int64_t grid_rows() const;

  Axis images_;
  Axis channels_;
  Axis rows_;
  Axis columns_;
};

std::string to_png(const Picture& picture);

}  // namespace weft::io::tensorboard
