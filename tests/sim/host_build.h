#pragma once

#include <filesystem>
#include <string>

#include "tests/sim/image.h"

namespace weft::sim {

// Where the builds are kept: in the folder that was the cache's at the first call.
const std::filesystem::path& builds_folder();

// Builds the image's source against the shim and returns the handle of the loaded library, which
// has a HostEntry called weft_host_<name> for the kernel `optimised` or, if that is empty, an
// unoptimised one for each kernel. Libraries are kept on disk by content. Thread-safe, and takes no
// lock of the simulator's.
void* build_for_host(const Image& image, const std::string& optimised);

// Builds shim/planning_driver.h likewise, and loads it as libcuda.so.1. Call it before cuDNN looks
// for that.
void load_planning_driver();

}  // namespace weft::sim
