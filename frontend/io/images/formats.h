// The image formats, each in a file of its own. They know only pixels as they are stored.
#pragma once

#include "frontend/io/image.h"
#include "frontend/io/images/bytes.h"
#include "frontend/io/images/orientation.h"
#include "frontend/io/images/samples.h"

namespace weft::io {

// Each function takes a whole file that starts with the format's signature.
struct ImageFormat {
  // The whole image, from the header alone.
  Region (*measure)(Bytes file);
  // As decode_region().
  Samples (*decode)(Bytes file, const Region& region);
  // Upright, if the file does not say or what it says is damaged.
  Orientation (*orientation)(Bytes file) = [](Bytes) { return Orientation(); };
};

extern const ImageFormat kJpeg;
extern const ImageFormat kPng;
extern const ImageFormat kWebp;
extern const ImageFormat kTiff;
extern const ImageFormat kBmp;
extern const ImageFormat kNetpbm;

}  // namespace weft::io
