#pragma once

#include <span>

namespace weft::cuda {

struct DeviceHeader {
  const char* name;
  const char* text;
};

// The files of kernels/cuda/device, which generated kernels include.
std::span<const DeviceHeader> device_headers();
// The files of kernels/cuda/device/calls.
std::span<const DeviceHeader> call_sources();

}  // namespace weft::cuda
