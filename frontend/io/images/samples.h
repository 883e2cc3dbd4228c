// Decoded pixels, in the type that their file stores them in.
#pragma once

#include <weft/dtype.h>

#include <cstdint>

#include "frontend/io/image.h"

namespace weft::io {

enum class SampleType : std::uint8_t { UInt8, UInt16, UInt32, Int16, Int32, Float32, Float64 };

struct Samples {
  // RGB, in the host's byte order.
  Pixels pixels;
  SampleType type = SampleType::UInt8;
  // How many of the bits of a UInt16 are in use.
  int depth = 16;
};

// Throws unless ImageOptions::dtype may be this.
void check_image_dtype(DType dtype);

// As ImageOptions::dtype says. Throws if that cannot hold samples of this type.
Pixels converted(Samples samples, DType dtype);

}  // namespace weft::io
