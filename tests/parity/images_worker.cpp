// Weft's side of images_part.py.
#include <weft/io.h>

#include "tests/parity/worker.h"

namespace weft::test {

// `images FILE...` writes each image's samples to FILE.npy.
WORKER(images) {
  for (const std::string& file : args) {
    io::save_npy(file + ".npy", io::read_image(file, {.dtype = DType::Float32}));
  }
}

}  // namespace weft::test
