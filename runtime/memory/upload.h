// Copies to a GPU that overlap its work, for data that is made ahead of time.
#pragma once

#include <weft/device.h>

#include <cstddef>
#include <memory>

#include "runtime/memory/memory.h"

namespace weft {

// Host memory to fill for `device`: pinned if that is a GPU. Any thread may call it.
std::shared_ptr<Buffer> staging_buffer(Device device, std::size_t bytes);

// A staging buffer on its way to its device. The copy comes after the work that is queued when it
// starts, and runs beside what is queued later. Destroying it waits for the copy.
class Upload {
 public:
  virtual ~Upload() = default;

  // The bytes on the device, for work that is queued from now on. Call it once.
  virtual std::shared_ptr<Buffer> take() = 0;
};

// For the CPU, nothing is copied.
std::unique_ptr<Upload> start_upload(std::shared_ptr<Buffer> staged, Device device);

}  // namespace weft
