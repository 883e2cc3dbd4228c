// The double of the CUDA driver: argument checks, in front of memory.h, streams.h and module.h.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

#include "tests/sim/doubles.h"
#include "tests/sim/grid.h"
#include "tests/sim/handles.h"
#include "tests/sim/module.h"
#include "tests/sim/state.h"
#include "tests/sim/streams.h"

namespace weft::sim {
namespace {

constexpr int kMultiprocessors[kDevices] = {132, 108};
constexpr unsigned kMaxBlockThreads = 1024;
constexpr unsigned kMaxGridX = 0x7FFF'FFFF;
constexpr unsigned kMaxGridYZ = 65'535;

struct Loaded {
  bool initialised = false;
  Handles<CUcontext, int> contexts{"context"};
  CUcontext primary[kDevices] = {};
  Handles<CUmodule, std::shared_ptr<Module>> modules{"module"};
  Handles<CUfunction, const Function*> functions{"function"};
};

Loaded& loaded() {
  static auto* const instance = new Loaded;
  return *instance;
}

// A failure that a correct program may meet, and so no violation.
struct Refusal {
  CUresult status;
};

template <typename Body>
CUresult call(const char* name, Body body) {
  const std::scoped_lock lock(state().mutex);
  try {
    if (!loaded().initialised) violate(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    return refusal.status;
  } catch (const Violation& violation) {
    report(name, violation);
    return violation.status;
  }
}

template <typename Handle>
void wait_for(Handle handle) {
  synchronize(handle);
  if (const CUresult status = asynchronous_error(); status != CUDA_SUCCESS) {
    throw Refusal{status};
  }
}

void require_device(CUdevice device) {
  if (device < 0 || device >= kDevices) throw Refusal{CUDA_ERROR_INVALID_DEVICE};
}

void require_room() {
  if (is_full(current_device())) throw Refusal{CUDA_ERROR_OUT_OF_MEMORY};
}

int attribute_of(CUdevice device, CUdevice_attribute attribute) {
  require_device(device);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return state().architectures.at(device) / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return state().architectures.at(device) % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return kMultiprocessors[device];
    default:
      violate(CUDA_ERROR_NOT_SUPPORTED, "attribute {} is not simulated",
              static_cast<int>(attribute));
  }
}

const char* error_name(CUresult status) {
#define WEFT_NAME(name) \
  case name: return #name;
  switch (status) {
    WEFT_NAME(CUDA_SUCCESS)
    WEFT_NAME(CUDA_ERROR_INVALID_VALUE)
    WEFT_NAME(CUDA_ERROR_OUT_OF_MEMORY)
    WEFT_NAME(CUDA_ERROR_NOT_INITIALIZED)
    WEFT_NAME(CUDA_ERROR_INVALID_DEVICE)
    WEFT_NAME(CUDA_ERROR_INVALID_CONTEXT)
    WEFT_NAME(CUDA_ERROR_INVALID_HANDLE)
    WEFT_NAME(CUDA_ERROR_NO_BINARY_FOR_GPU)
    WEFT_NAME(CUDA_ERROR_NOT_FOUND)
    WEFT_NAME(CUDA_ERROR_NOT_READY)
    WEFT_NAME(CUDA_ERROR_NOT_SUPPORTED)
    WEFT_NAME(CUDA_ERROR_ILLEGAL_ADDRESS)
    WEFT_NAME(CUDA_ERROR_MISALIGNED_ADDRESS)
    WEFT_NAME(CUDA_ERROR_LAUNCH_FAILED)
    WEFT_NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    WEFT_NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
    WEFT_NAME(CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
    default: return nullptr;
  }
#undef WEFT_NAME
}

// Whether the host's side of a copy is pinned. If it is not, the copy is synchronous.
bool check_host_side(const void* host, std::size_t bytes, CUstream stream) {
  const auto address = reinterpret_cast<Address>(host);
  require(host != nullptr && !is_device_address(address), "{:#x} is not host memory", address);
  if (is_pinned(address, bytes)) return true;
  if (is_capturing(stream)) forbid_during_capture("a copy of pageable memory");
  return false;
}

void copy_to_device(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  require_allocated(current_device(), to, bytes);
  Operation copy{.name = "a copy to the device"};
  std::span source(static_cast<const std::byte*>(from), bytes);
  std::shared_ptr<const std::vector<std::byte>> staged;
  if (check_host_side(from, bytes, stream)) {
    copy.pinned_source = source;
  } else {
    staged = std::make_shared<const std::vector<std::byte>>(source.begin(), source.end());
    source = *staged;
  }
  copy.run = [to, source, staged](const Actor& actor) {
    std::memcpy(touch(actor, to, source.size(), Access::Write), source.data(), source.size());
  };
  submit(stream, std::move(copy));
}

void copy_to_host(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  require_allocated(current_device(), from, bytes);
  const bool pinned = check_host_side(to, bytes, stream);
  const bool dry = state().dry_run.has_value();
  submit(stream, {.name = "a copy to the host", .run = [=](const Actor& actor) {
                    std::memcpy(to, touch(actor, from, bytes, Access::Read), bytes);
                    if (dry) std::memset(to, 0, bytes);
                  }});
  if (!pinned) wait_for(stream);
}

void copy_within(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  require_allocated(current_device(), to, bytes);
  require_allocated(current_device(), from, bytes);
  require(to + bytes <= from || from + bytes <= to, "the source and the destination overlap");
  submit(stream, {.name = "a copy within the device", .run = [=](const Actor& actor) {
                    const void* source = touch(actor, from, bytes, Access::Read);
                    std::memcpy(touch(actor, to, bytes, Access::Write), source, bytes);
                  }});
}

Launch checked_launch(const CUlaunchConfig& config, const Function& function, void** arguments) {
  require_current(function.module->device(), "the kernel");
  function.module->require_loaded();
  Launch launch{.grid = {config.gridDimX, config.gridDimY, config.gridDimZ},
                .block = {config.blockDimX, config.blockDimY, config.blockDimZ}};
  require(volume(launch.grid) > 0 && volume(launch.block) > 0, "{} has an empty grid or block",
          function.name);
  require(launch.grid.x <= kMaxGridX && launch.grid.y <= kMaxGridYZ && launch.grid.z <= kMaxGridYZ,
          "{} has too large a grid: {} x {} x {}", function.name, launch.grid.x, launch.grid.y,
          launch.grid.z);
  const unsigned limit = std::min(kMaxBlockThreads, function.max_threads.value_or(~0U));
  require(volume(launch.block) <= limit, "{} has {} threads in a block, but takes at most {}",
          function.name, volume(launch.block), limit);
  require(config.sharedMemBytes == 0, "dynamic shared memory is not simulated");
  for (std::size_t i = 0; i < function.parameter_bytes.size(); ++i) {
    require(arguments != nullptr && arguments[i] != nullptr, "{} lacks argument {}", function.name,
            i);
    const auto* first = static_cast<const std::byte*>(arguments[i]);
    launch.arguments.emplace_back(first, first + function.parameter_bytes[i]);
  }
  return launch;
}

// The forms of PTX that gave wrong results on an H100.
void check_compilation(const Function& function) {
  require(!function.compares_a_negation || state().architectures[function.module->device()] < 90,
          "{} takes a minimum or a maximum of a negation, which ptxas miscompiles", function.name);
  const std::vector<std::size_t>& bytes = function.parameter_bytes;
  const bool has_both =
      bytes.size() == 2 && bytes[0] > sizeof(Address) && bytes[1] == sizeof(Address);
  require(!has_both || !function.loads_first_parameter,
          "{} chooses between two structs, which NVRTC miscompiles", function.name);
}

void check_early_start(const CUlaunchConfig& config, const Function& function) {
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    require(attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            "launch attribute {} is not simulated", static_cast<int>(attribute.id));
    if (attribute.value.programmaticStreamSerializationAllowed == 0) continue;
    require(function.awaits_previous, "{} starts early, but never waits for the kernel before it",
            function.name);
    require(!function.has_read_only_loads,
            "{} starts early, but has read-only loads, which may move above its wait",
            function.name);
    ++state().counters.early_starts;
  }
}

void launch_kernel(const CUlaunchConfig& config, CUfunction handle, void** arguments) {
  const Function* function = loaded().functions[handle];
  const Launch launch = checked_launch(config, *function, arguments);
  check_early_start(config, *function);
  check_compilation(*function);
  const std::uint64_t threads = threads_of(launch);
  submit(config.hStream, {.kind = Operation::Kind::Kernel,
                          .name = "kernel " + function->name,
                          .run = [=](const Actor& actor) { run_grid(*function, launch, actor); },
                          .prepare = [=] { function->module->start_build(*function, threads); }});
  if (state().dry_run) state().dry_run->emplace(function->name, function);
}

void add_devices(cuda::Driver& table) {
  table.cuInit = [](unsigned /*flags*/) {
    const std::scoped_lock lock(state().mutex);
    loaded().initialised = true;
    return CUDA_SUCCESS;
  };
  table.cuDeviceGetName = [](char* name, int room, CUdevice device) {
    std::snprintf(name, room, "simulated sm_%d", state().architectures.at(device));
    return CUDA_SUCCESS;
  };
  table.cuDriverGetVersion = [](int* version) {
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
  };
  table.cuGetErrorName = [](CUresult status, const char** name) {
    *name = error_name(status);
    return *name == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
  };
  table.cuDeviceGetCount = [](int* count) {
    return call("cuDeviceGetCount", [&] { *count = kDevices; });
  };
  table.cuDeviceGet = [](CUdevice* device, int ordinal) {
    return call("cuDeviceGet", [&] {
      require_device(ordinal);
      *device = ordinal;
    });
  };
  table.cuDeviceGetAttribute = [](int* value, CUdevice_attribute attribute, CUdevice device) {
    return call("cuDeviceGetAttribute", [&] { *value = attribute_of(device, attribute); });
  };
  table.cuDevicePrimaryCtxRetain = [](CUcontext* context, CUdevice device) {
    return call("cuDevicePrimaryCtxRetain", [&] {
      require_device(device);
      CUcontext& primary = loaded().primary[device];
      if (primary == nullptr) primary = loaded().contexts.add(device);
      *context = primary;
    });
  };
  table.cuCtxGetCurrent = [](CUcontext* context) {
    return call("cuCtxGetCurrent", [&] {
      const std::optional<int> device = current_device_if_any();
      *context = device ? loaded().primary[*device] : nullptr;
    });
  };
  table.cuCtxSetCurrent = [](CUcontext context) {
    return call("cuCtxSetCurrent", [&] {
      set_current_device(context == nullptr ? std::nullopt
                                            : std::optional(loaded().contexts[context]));
    });
  };
}

void add_memory(cuda::Driver& table) {
  table.cuMemAlloc = [](CUdeviceptr* address, std::size_t bytes) {
    return call("cuMemAlloc", [&] {
      forbid_during_capture("an allocation");
      require(bytes > 0, "the size is 0");
      *address = allocate_device(current_device(), bytes);
      if (*address == 0) throw Refusal{CUDA_ERROR_OUT_OF_MEMORY};
      ++state().counters.allocations;
    });
  };
  table.cuMemFree = [](CUdeviceptr address) {
    return call("cuMemFree", [&] {
      current_device();
      forbid_during_capture("a release of memory");
      free_device(address);  // The driver may wait for queued work first, but need not.
    });
  };
  table.cuMemHostAlloc = [](void** address, std::size_t bytes, unsigned /*flags*/) {
    return call("cuMemHostAlloc", [&] {
      current_device();
      forbid_during_capture("an allocation");
      *address = allocate_pinned(bytes);
    });
  };
  table.cuMemFreeHost = [](void* address) {
    return call("cuMemFreeHost", [&] {
      current_device();
      forbid_during_capture("a release of memory");
      free_pinned(address);
    });
  };
  table.cuMemcpyHtoDAsync = [](auto... arguments) {
    return call("cuMemcpyHtoDAsync", [&] { copy_to_device(arguments...); });
  };
  table.cuMemcpyDtoHAsync = [](auto... arguments) {
    return call("cuMemcpyDtoHAsync", [&] {
      ++state().counters.downloads;
      copy_to_host(arguments...);
    });
  };
  table.cuMemcpyDtoDAsync = [](auto... arguments) {
    return call("cuMemcpyDtoDAsync", [&] { copy_within(arguments...); });
  };
}

void add_streams(cuda::Driver& table) {
  table.cuStreamCreateWithPriority = [](CUstream* stream, unsigned /*flags*/, int /*priority*/) {
    return call("cuStreamCreateWithPriority", [&] { *stream = create_stream(); });
  };
  table.cuStreamSynchronize = [](CUstream stream) {
    return call("cuStreamSynchronize", [&] { wait_for(stream); });
  };
  table.cuStreamWaitEvent = [](CUstream stream, CUevent event, unsigned /*flags*/) {
    return call("cuStreamWaitEvent", [&] { wait_for_event(stream, event); });
  };
  table.cuEventCreate = [](CUevent* event, unsigned flags) {
    return call("cuEventCreate",
                [&] { *event = create_event((flags & CU_EVENT_DISABLE_TIMING) == 0); });
  };
  table.cuEventDestroy = [](CUevent event) {
    return call("cuEventDestroy", [&] { destroy_event(event); });
  };
  table.cuEventRecord = [](CUevent event, CUstream stream) {
    return call("cuEventRecord", [&] { record_event(event, stream); });
  };
  table.cuEventQuery = [](CUevent event) { return call("cuEventQuery", [&] { poll(event); }); };
  table.cuEventSynchronize = [](CUevent event) {
    return call("cuEventSynchronize", [&] { wait_for(event); });
  };
  table.cuEventElapsedTime = [](float* time, CUevent start, CUevent end) {
    return call("cuEventElapsedTime", [&] { *time = elapsed_milliseconds(start, end); });
  };
}

void add_kernels(cuda::Driver& table) {
  table.cuModuleLoadData = [](CUmodule* module, const void* image) {
    return call("cuModuleLoadData", [&] {
      forbid_during_capture("the loading of a module");
      require_room();
      *module = loaded().modules.add(std::make_shared<Module>(current_device(), image));
      ++state().counters.modules;
    });
  };
  table.cuModuleUnload = [](CUmodule handle) {
    return call("cuModuleUnload", [&] {
      forbid_during_capture("the unloading of a module");
      Module& module = *loaded().modules[handle];
      require_current(module.device(), "the module");
      module.require_loaded();
      module.unload();
      --state().counters.modules;
    });
  };
  table.cuModuleGetFunction = [](CUfunction* function, CUmodule module, const char* name) {
    return call("cuModuleGetFunction", [&] {
      *function = loaded().functions.add(&loaded().modules[module]->function(name));
    });
  };
  table.cuLaunchKernelEx = [](const CUlaunchConfig* config, CUfunction function, void** arguments,
                              void** extra) {
    return call("cuLaunchKernelEx", [&] {
      require(extra == nullptr, "packed arguments are not simulated");
      launch_kernel(*config, function, arguments);
    });
  };
}

void add_graphs(cuda::Driver& table) {
  table.cuStreamBeginCapture = [](CUstream stream, CUstreamCaptureMode mode) {
    return call("cuStreamBeginCapture", [&] {
      require(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "the mode is not thread-local");
      begin_capture(stream);
    });
  };
  table.cuStreamEndCapture = [](CUstream stream, CUgraph* graph) {
    *graph = nullptr;
    return call("cuStreamEndCapture", [&] { *graph = end_capture(stream); });
  };
  table.cuGraphInstantiateWithFlags = [](CUgraphExec* executable, CUgraph graph, auto /*flags*/) {
    return call("cuGraphInstantiateWithFlags", [&] {
      require_room();
      *executable = instantiate(graph);
    });
  };
  table.cuGraphLaunch = [](CUgraphExec graph, CUstream stream) {
    return call("cuGraphLaunch", [&] { launch(graph, stream); });
  };
  table.cuGraphDestroy = [](CUgraph graph) {
    return call("cuGraphDestroy", [&] { destroy_graph(graph); });
  };
  table.cuGraphExecDestroy = [](CUgraphExec graph) {
    return call("cuGraphExecDestroy", [&] { destroy_graph(graph); });
  };
}

}  // namespace

cuda::Driver simulated_driver() {
  cuda::Driver table;
  add_devices(table);
  add_memory(table);
  add_streams(table);
  add_kernels(table);
  add_graphs(table);
  return table;
}

}  // namespace weft::sim
