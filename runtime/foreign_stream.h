// Ordering a device's work with that on another library's stream, without making the host wait.
// `stream` is a CUstream. On the CPU these do nothing.
#pragma once

#include <weft/device.h>

namespace weft {

// What is queued on `stream` from now on waits for what Weft has queued so far.
void hand_to_stream(Device device, void* stream);

// The reverse.
void take_from_stream(Device device, void* stream);

}  // namespace weft
