#include <weft/device.h>

#include <mutex>
#include <optional>
#include <ostream>

#include "runtime/base/check.h"
#include "runtime/base/environment.h"
#include "runtime/base/fork.h"
#include "runtime/base/parse.h"
#include "runtime/memory/memory.h"

#if WEFT_WITH_CUDA
#include "runtime/cuda/context.h"
#endif

namespace weft {
namespace {

constinit ForkSafeMutex best_device_mutex;
std::optional<Device> chosen_best_device;

Device default_best_device() {
  const std::string_view name = environment("WEFT_DEVICE");
  if (name.empty()) {
    return cuda_device_count() > 0 ? Device::cuda() : Device::cpu();
  }
  try {
    return Device(name);
  } catch (const Error& error) {
    fail("WEFT_DEVICE: {}", error.what());
  }
}

}  // namespace

Device::Device(std::string_view name) {
  if (name == "cpu") return;
  kind_ = Kind::Cuda;
  if (name == "cuda") return;
  constexpr std::string_view kPrefix = "cuda:";
  if (name.starts_with(kPrefix)) {
    index_ = parse_number<int>(name.substr(kPrefix.size())).value_or(-1);
    if (index_ >= 0) return;
  }
  fail("'{}' is not a device: expected cpu, cuda or cuda:N", name);
}

Device Device::cuda(int index) {
  if (index < 0) fail("cuda:{} is not a device: the index cannot be negative", index);
  Device device;
  device.kind_ = Kind::Cuda;
  device.index_ = index;
  return device;
}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : format_text("cuda:{}", device.index());
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }

int cuda_device_count() {
#if WEFT_WITH_CUDA
  return cuda::usable_device_count();
#else
  return 0;
#endif
}

Device best_device() {
  const std::scoped_lock lock(best_device_mutex);
  if (!chosen_best_device) chosen_best_device = default_best_device();
  return *chosen_best_device;
}

void set_best_device(Device device) {
  const std::scoped_lock lock(best_device_mutex);
  chosen_best_device = device;
}

void synchronize(Device device) { memory_of(device).synchronize(); }

}  // namespace weft
