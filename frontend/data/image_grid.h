#pragma once

#include <weft/data/image.h>

#include "frontend/data/pixel_loops.h"

namespace weft::data {

// The image's pixels, decoded if they were not yet.
inline pixels::Grid grid_of(Image& image) {
  return {image.pixels().data(), image.channels(), image.height(), image.width()};
}

}  // namespace weft::data
