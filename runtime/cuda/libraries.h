// NVIDIA's libraries, as tables of function pointers. Nothing links to them: each is opened when it
// is first needed, so one binary runs with or without a GPU.
#pragma once

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn_graph.h>
#include <nvrtc.h>

#include <optional>
#include <string>

// cuda.h renames some of these (cuMemAlloc is cuMemAlloc_v2), in the tables as everywhere else.
#define WEFT_DRIVER_FUNCTIONS(X) \
  X(cuInit)                      \
  X(cuDriverGetVersion)          \
  X(cuGetErrorName)              \
  X(cuDeviceGetCount)            \
  X(cuDeviceGet)                 \
  X(cuDeviceGetName)             \
  X(cuDeviceGetAttribute)        \
  X(cuDevicePrimaryCtxRetain)    \
  X(cuCtxGetCurrent)             \
  X(cuCtxSetCurrent)             \
  X(cuMemAlloc)                  \
  X(cuMemFree)                   \
  X(cuMemHostAlloc)              \
  X(cuMemFreeHost)               \
  X(cuMemcpyHtoDAsync)           \
  X(cuMemcpyDtoHAsync)           \
  X(cuMemcpyDtoDAsync)           \
  X(cuStreamCreateWithPriority)  \
  X(cuStreamSynchronize)         \
  X(cuStreamWaitEvent)           \
  X(cuStreamBeginCapture)        \
  X(cuStreamEndCapture)          \
  X(cuEventCreate)               \
  X(cuEventDestroy)              \
  X(cuEventRecord)               \
  X(cuEventQuery)                \
  X(cuEventSynchronize)          \
  X(cuEventElapsedTime)          \
  X(cuModuleLoadData)            \
  X(cuModuleUnload)              \
  X(cuModuleGetFunction)         \
  X(cuLaunchKernelEx)            \
  X(cuGraphInstantiateWithFlags) \
  X(cuGraphLaunch)               \
  X(cuGraphDestroy)              \
  X(cuGraphExecDestroy)

#define WEFT_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion)               \
  X(nvrtcGetErrorString)        \
  X(nvrtcCreateProgram)         \
  X(nvrtcDestroyProgram)        \
  X(nvrtcCompileProgram)        \
  X(nvrtcGetProgramLogSize)     \
  X(nvrtcGetProgramLog)         \
  X(nvrtcGetCUBINSize)          \
  X(nvrtcGetCUBIN)

#define WEFT_CUDNN_FUNCTIONS(X)    \
  X(cudnnGetVersion)               \
  X(cudnnGetCudartVersion)         \
  X(cudnnGetLastErrorString)       \
  X(cudnnGetErrorString)           \
  X(cudnnCreate)                   \
  X(cudnnSetStream)                \
  X(cudnnBackendCreateDescriptor)  \
  X(cudnnBackendDestroyDescriptor) \
  X(cudnnBackendSetAttribute)      \
  X(cudnnBackendGetAttribute)      \
  X(cudnnBackendFinalize)          \
  X(cudnnBackendExecute)

#define WEFT_CUBLASLT_FUNCTIONS(X)        \
  X(cublasLtGetVersion)                   \
  X(cublasLtGetStatusName)                \
  X(cublasLtCreate)                       \
  X(cublasLtMatmulDescCreate)             \
  X(cublasLtMatmulDescDestroy)            \
  X(cublasLtMatmulDescSetAttribute)       \
  X(cublasLtMatrixLayoutCreate)           \
  X(cublasLtMatrixLayoutDestroy)          \
  X(cublasLtMatrixLayoutSetAttribute)     \
  X(cublasLtMatmulPreferenceCreate)       \
  X(cublasLtMatmulPreferenceDestroy)      \
  X(cublasLtMatmulPreferenceSetAttribute) \
  X(cublasLtMatmulAlgoGetHeuristic)       \
  X(cublasLtMatmul)

namespace weft::cuda {

#define WEFT_FUNCTION_POINTER(name) decltype(&::name) name = nullptr;
struct Driver {
  WEFT_DRIVER_FUNCTIONS(WEFT_FUNCTION_POINTER)
};
struct Nvrtc {
  WEFT_NVRTC_FUNCTIONS(WEFT_FUNCTION_POINTER)
};
struct Cudnn {
  WEFT_CUDNN_FUNCTIONS(WEFT_FUNCTION_POINTER)
};
struct CublasLt {
  WEFT_CUBLASLT_FUNCTIONS(WEFT_FUNCTION_POINTER)
};
#undef WEFT_FUNCTION_POINTER

// The tables that Weft calls through. Each throws Error, saying why, when its library cannot be
// loaded.
const Driver& driver();
const Nvrtc& nvrtc();
const Cudnn& cudnn();
const CublasLt& cublaslt();

// What a test program puts in the libraries' place. A table that is left out is the real one.
struct Overrides {
  std::optional<Driver> driver;
  std::optional<Nvrtc> nvrtc;
  std::optional<Cudnn> cudnn;
  std::optional<CublasLt> cublaslt;
  // A GPU in cuDNN's JSON. When set, convolutions are planned for it and no descriptor is given a
  // handle, so the real cuDNN can plan with no device.
  std::string cudnn_device_properties;
};

// Call before anything uses CUDA, and before other threads start.
void override_libraries(Overrides overrides);
const Overrides& overrides();

// The installed libraries, whatever the overrides. These two work without a GPU.
Nvrtc load_nvrtc();
Cudnn load_cudnn();

// Throw Error when `status` is a failure, or OutOfMemoryError if that is why. `what` completes
// "could not ...".
void check(CUresult status, const char* what);
void check(nvrtcResult status, const char* what);
void check(cudnnStatus_t status, const char* what);
void check(cublasStatus_t status, const char* what);

}  // namespace weft::cuda
