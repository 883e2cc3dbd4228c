// EXIF's orientation: how the pixels that a camera stored must be turned to be seen upright.
#pragma once

#include <cstdint>

#include "frontend/io/image.h"
#include "frontend/io/images/bytes.h"

namespace weft::io {

// The stored image is flipped first, and then transposed.
struct Orientation {
  bool flips_rows = false;     // Top to bottom.
  bool flips_columns = false;  // Left to right.
  bool transposes = false;

  bool operator==(const Orientation&) const = default;
};

// From the tag's value. Any but 2 to 8 changes nothing.
Orientation orientation_from_tag(std::uint32_t value);

// From a block of EXIF data. One that is damaged or has no such tag changes nothing.
Orientation orientation_from_exif(Bytes exif);

// Where `region` of the upright image lies in the stored one, which is `whole`.
Region stored_region(const Region& region, const Region& whole, const Orientation& orientation);

// `pixels` are those of `stored`, with three samples of 1 or 4 bytes each.
Pixels turned_upright(Pixels pixels, const Region& stored, const Orientation& orientation);

}  // namespace weft::io
