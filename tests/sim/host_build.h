#pragma once

#include "tests/sim/image.h"

namespace weft::sim {

// Builds the image's source against the shim and returns the handle of the loaded library, which
// has a HostEntry called weft_host_<name> for each kernel. Libraries are kept on disk by content.
// Thread-safe, and takes no lock of the simulator's.
void* build_for_host(const Image& image);

}  // namespace weft::sim
