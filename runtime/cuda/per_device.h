#pragma once

#include <weft/device.h>

#include <map>
#include <mutex>

namespace weft::cuda {

// The one T of `device`, which `make` returns from `new` on first use. If `make` throws, the next
// call tries again. It is never destroyed: tensors with static storage may outlive any other
// static, and the driver shuts down at a time of its own choosing.
template <typename T, typename Make>
T& per_device(Device device, Make make) {
  struct Instances {
    std::mutex mutex;
    std::map<int, T*> by_index;
  };
  static auto* const instances = new Instances;
  const std::scoped_lock lock(instances->mutex);
  T*& instance = instances->by_index[device.index()];
  if (instance == nullptr) instance = make();
  return *instance;
}

}  // namespace weft::cuda
