// The libcuda.so.1 that the real cuDNN finds. An engine that compiles its kernel plans only once it
// has all these functions and has loaded the kernel. Nothing is ever launched through them.
#pragma once

extern "C" {

int cuLibraryLoadData(void** library) {
  *library = library;
  return 0;
}

int cuLibraryGetKernel(void** kernel) {
  *kernel = kernel;
  return 0;
}

int cuLibraryUnload() { return 0; }

// 34 is CUDA_ERROR_STUB_LIBRARY.
#define WEFT_ABSENT(name) \
  int name() { return 34; }
WEFT_ABSENT(cuCtxGetCurrent)
WEFT_ABSENT(cuCtxGetDevice)
WEFT_ABSENT(cuCtxGetLimit)
WEFT_ABSENT(cuCtxPopCurrent)
WEFT_ABSENT(cuCtxPushCurrent)
WEFT_ABSENT(cuDeviceGet)
WEFT_ABSENT(cuDeviceGetAttribute)
WEFT_ABSENT(cuDeviceGetCount)
WEFT_ABSENT(cuDevicePrimaryCtxRelease)
WEFT_ABSENT(cuDevicePrimaryCtxReset)
WEFT_ABSENT(cuDevicePrimaryCtxRetain)
WEFT_ABSENT(cuDriverGetVersion)
WEFT_ABSENT(cuFuncGetAttribute)
WEFT_ABSENT(cuFuncSetAttribute)
WEFT_ABSENT(cuGetErrorName)
WEFT_ABSENT(cuGetErrorString)
WEFT_ABSENT(cuInit)
WEFT_ABSENT(cuKernelGetAttribute)
WEFT_ABSENT(cuKernelSetAttribute)
WEFT_ABSENT(cuLaunchCooperativeKernel)
WEFT_ABSENT(cuLaunchKernel)
WEFT_ABSENT(cuLaunchKernelEx)
WEFT_ABSENT(cuLibraryLoadFromFile)
WEFT_ABSENT(cuLinkAddData)
WEFT_ABSENT(cuLinkAddData_v2)
WEFT_ABSENT(cuLinkAddFile_v2)
WEFT_ABSENT(cuLinkComplete)
WEFT_ABSENT(cuLinkCreate)
WEFT_ABSENT(cuLinkCreate_v2)
WEFT_ABSENT(cuLinkDestroy)
WEFT_ABSENT(cuMemcpyDtoH_v2)
WEFT_ABSENT(cuModuleGetFunction)
WEFT_ABSENT(cuModuleGetGlobal_v2)
WEFT_ABSENT(cuModuleLoadData)
WEFT_ABSENT(cuModuleLoadDataEx)
WEFT_ABSENT(cuModuleLoadFatBinary)
WEFT_ABSENT(cuModuleUnload)
WEFT_ABSENT(cuOccupancyMaxActiveBlocksPerMultiprocessor)
WEFT_ABSENT(cuOccupancyMaxPotentialClusterSize)
WEFT_ABSENT(cuStreamGetCtx)
WEFT_ABSENT(cuStreamSynchronize)
WEFT_ABSENT(cuTensorMapEncodeTiled)

}  // extern "C"
