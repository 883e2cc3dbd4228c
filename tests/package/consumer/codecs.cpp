// Decodes a pixel in each format whose library Weft opens at run time.
#include <dlfcn.h>
#include <weft/io.h>

#include <cstdint>
#include <vector>

namespace {

using Bytes = std::vector<std::uint8_t>;

bool is_loaded(const char* library) { return dlopen(library, RTLD_LAZY | RTLD_NOLOAD) != nullptr; }

bool loads_on_demand(const char* library, const Bytes& file) {
  return !is_loaded(library) &&
         weft::io::decode_image(file).to_vector<std::uint8_t>() == Bytes{7, 7, 7} &&
         is_loaded(library);
}

}  // namespace

int main() {
  const Bytes webp = {82,  73,  70, 70,  30,  0,   0,   0,   87,  69,  66, 80, 86,
                      80,  56,  76, 17,  0,   0,   0,   47,  0,   0,   0,  0,  7,
                      208, 131, 30, 244, 160, 255, 129, 136, 232, 127, 0,  0};
  // A header, the pixel, and tags for its width, height, bits, colour, offset and length.
  Bytes tiff = {'I', 'I', 42, 0, 10, 0, 0, 0, 7, 0, 6, 0};
  for (const Bytes& tag : {Bytes{0, 1}, {1, 1}, {2, 8}, {6, 1}, {17, 8}, {23, 1}}) {
    tiff.insert(tiff.end(), {tag[0], 1, 3, 0, 1, 0, 0, 0, tag[1], 0, 0, 0});
  }
  tiff.resize(tiff.size() + 4);
  return loads_on_demand("libwebp.so.7", webp) && loads_on_demand("libtiff.so.6", tiff) ? 0 : 1;
}
