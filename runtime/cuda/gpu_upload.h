// The CUDA side of runtime/memory/upload.h. No buffer here is empty.
#pragma once

#include <cstddef>
#include <memory>

#include "runtime/memory/upload.h"

namespace weft::cuda {

std::shared_ptr<Buffer> pinned_buffer(Device device, std::size_t bytes);
std::unique_ptr<Upload> start_upload(std::shared_ptr<Buffer> pinned, Device device);

}  // namespace weft::cuda
