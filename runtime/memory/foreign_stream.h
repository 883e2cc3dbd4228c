// Ordering a device's work with that on another library's stream, without making the host wait.
// `stream` is a CUstream. On the CPU these do nothing. They leave the current GPU as it was.
#pragma once

#include <weft/device.h>

#include <optional>

namespace weft {

// Weft makes a GPU's context current wherever it uses that GPU. When this goes, the calling thread
// has the context again that it had before, and with it the CUDA runtime's current device.
class CurrentGpuGuard {
 public:
  explicit CurrentGpuGuard(Device device);
  ~CurrentGpuGuard();
  CurrentGpuGuard(const CurrentGpuGuard&) = delete;
  CurrentGpuGuard& operator=(const CurrentGpuGuard&) = delete;

 private:
  std::optional<void*> context_;  // Null if none was current.
};

// What is queued on `stream` from now on waits for what Weft has queued so far.
void hand_to_stream(Device device, void* stream);

// The reverse.
void take_from_stream(Device device, void* stream);

}  // namespace weft
