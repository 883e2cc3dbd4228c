#include "runtime/cuda/context.h"

#include <algorithm>
#include <array>
#include <optional>

#include "runtime/base/check.h"
#include "runtime/base/fork.h"
#include "runtime/base/log.h"
#include "runtime/cuda/handles.h"
#include "runtime/cuda/per_device.h"
#include "runtime/cuda/shared_library.h"

namespace weft::cuda {
namespace {

// The oldest GPU that CUDA 13 compiles for.
constexpr int kMinArchitecture = 75;

// A lower number goes first. On an H200, putting the main branch before ResNet-50's weight
// gradients saved 2% at batch 16.
constexpr int kHighPriority = -1;
constexpr int kLowPriority = 0;

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "describe the GPU");
  return value;
}

CUdevice find_device(int index) {
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, index), "find the GPU");
  return device;
}

int architecture_of(CUdevice device) {
  return 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

void require_supported(int architecture) {
  if (architecture < kMinArchitecture) {
    fail("it is sm_{}, and Weft needs sm_{} or later", architecture, kMinArchitecture);
  }
}

CUstream make_stream(int priority) {
  CUstream stream = nullptr;
  check(driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, priority),
        "create a stream");
  return stream;
}

int count_usable_devices() {
  try {
    const int count = start_driver();
    if (count == 0) return 0;
    // A driver for CUDA 13 also runs GPUs that its compiler has dropped.
    int newest = 0;
    for (int index = 0; index < count; ++index) {
      newest = std::max(newest, architecture_of(find_device(index)));
    }
    require_supported(newest);
    nvrtc();
    cublaslt();
    cudnn();
    return count;
  } catch (const Error& error) {
    // Having no GPU is ordinary. Having one that cannot be used is worth hearing about.
    (has_gpu() ? log_warning : log_debug)(format_text("no GPU is usable: {}", error.what()));
    return 0;
  }
}

// The driver's state does not survive a fork().
void require_driver_of_this_process() {
  static const std::int64_t started_at = fork_depth();
  if (fork_depth() != started_at) {
    fail(
        "a process that was forked after its parent had started CUDA cannot use a GPU. Fork before "
        "the first use of CUDA, which includes best_device(), or start a new program with exec");
  }
}

}  // namespace

int start_driver() {
  require_driver_of_this_process();
  check(driver().cuInit(0), "start");
  int version = 0;
  check(driver().cuDriverGetVersion(&version), "read the driver's version");
  if (version / 1000 < CUDA_VERSION / 1000) {
    fail("the NVIDIA driver supports CUDA {}.{}, but this build of Weft needs CUDA {}",
         version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
  }
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

Context& Context::of(Device device) {
  WEFT_ASSERT(device.is_cuda());
  return per_device<Context>(device, [device] {
    try {
      return new Context(device);
    } catch (const Error& error) {
      fail("{} is not available: {}", device, error.what());
    }
  });
}

Context::Context(Device device) : device_(device) {
  const int count = start_driver();
  if (device.index() >= count) fail("this machine has {} GPU{}", count, count == 1 ? "" : "s");
  const CUdevice handle = find_device(device.index());
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size(), handle), "describe the GPU");
  name_ = name.data();
  architecture_ = architecture_of(handle);
  require_supported(architecture_);
  multiprocessors_ = attribute(handle, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  check(driver().cuDevicePrimaryCtxRetain(&context_, handle), "create a context");
  make_current();
  work_stream_ = make_stream(kLowPriority);
  collective_stream_ = make_stream(kHighPriority);  // The other ranks wait for it.
  upload_stream_ = make_stream(kLowPriority);
  private_streams_.main = make_stream(kHighPriority);
  private_streams_.side = make_stream(kLowPriority);
}

void Context::make_current() const {
  require_driver_of_this_process();
  check(driver().cuCtxSetCurrent(context_), "make its context current");
}

// Every kernel lies before the end of the work stream while nobody has the private ones.
std::unique_lock<std::mutex> Context::drain() {
  std::unique_lock lock(private_streams_.mutex);
  synchronize(work_stream_);
  return lock;
}

// Does without driver(), whose table an old driver cannot fill.
bool has_gpu() {
  if (const std::optional<Driver>& table = overrides().driver) {
    return table->cuInit(0) == CUDA_SUCCESS;
  }
  try {
    void* const start = SharedLibrary("libcuda.so.1").symbol("cuInit");
    return reinterpret_cast<decltype(&cuInit)>(start)(0) == CUDA_SUCCESS;
  } catch (const Error&) {
    return false;
  }
}

int usable_device_count() {
  static const int count = count_usable_devices();
  return count;
}

}  // namespace weft::cuda
