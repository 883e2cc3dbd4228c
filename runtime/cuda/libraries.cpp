#include "runtime/cuda/libraries.h"

#include <array>
#include <string_view>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/cuda/shared_library.h"

// Two steps, so that a name is spelled as cuda.h renames it.
#define WEFT_QUOTE(name) #name
#define WEFT_RESOLVE(name) \
  table.name = reinterpret_cast<decltype(table.name)>(library.symbol(WEFT_QUOTE(name)));

namespace weft::cuda {
namespace {

constexpr int kCudaMajor = CUDA_VERSION / 1000;

Overrides& mutable_overrides() {
  // Never destroyed: tensors with static storage may outlive any other static.
  static auto* const instance = new Overrides;
  return *instance;
}

Driver load_driver() {
  const SharedLibrary library("libcuda.so.1");
  Driver table;
  WEFT_DRIVER_FUNCTIONS(WEFT_RESOLVE)
  return table;
}

CublasLt load_cublaslt() {
  const SharedLibrary library(format_text("libcublasLt.so.{}", CUBLAS_VER_MAJOR));
  CublasLt table;
  WEFT_CUBLASLT_FUNCTIONS(WEFT_RESOLVE)
  return table;
}

// cuDNN's builds for different CUDAs have one file name. Each opens its own CUDA's cuBLASLt when an
// engine first needs it, and aborts the process if that is missing.
Cudnn require_same_cuda(const Cudnn& table) {
  if (const std::size_t major = table.cudnnGetCudartVersion() / 1000; major != kCudaMajor) {
    fail(
        "libcudnn.so.{} is the build for CUDA {}, but Weft needs the one for CUDA {}. Install it, "
        "or put its folder first in WEFT_CUDA_LIBRARY_PATH",
        CUDNN_MAJOR, major, kCudaMajor);
  }
  return table;
}

[[noreturn]] void fail_in(const char* library, const char* what, std::string_view reason,
                          bool out_of_memory) {
  const std::string message = format_text("{} could not {}: {}", library, what, reason);
  if (out_of_memory) throw OutOfMemoryError(message);
  throw Error(message);
}

}  // namespace

Nvrtc load_nvrtc() {
  const SharedLibrary library(format_text("libnvrtc.so.{}", kCudaMajor));
  Nvrtc table;
  WEFT_NVRTC_FUNCTIONS(WEFT_RESOLVE)
  // NVRTC opens its builtins by name alone, which finds them only if they are on the search path or
  // already loaded.
  int major = 0;
  int minor = 0;
  table.nvrtcVersion(&major, &minor);
  library.open_sibling(format_text("libnvrtc-builtins.so.{}.{}", major, minor));
  return table;
}

Cudnn load_cudnn() {
  const SharedLibrary library(format_text("libcudnn.so.{}", CUDNN_MAJOR));
  // cuDNN aborts the process when it cannot open one of its parts, and some of its engines open
  // cuBLASLt and NVRTC by name alone.
  load_cublaslt();
  load_nvrtc();
  for (const char* part :
       {"graph", "engines_precompiled", "engines_runtime_compiled", "heuristic"}) {
    library.open_sibling(format_text("libcudnn_{}.so.{}", part, CUDNN_MAJOR));
  }
  Cudnn table;
  WEFT_CUDNN_FUNCTIONS(WEFT_RESOLVE)
  return table;
}

void override_libraries(Overrides overrides) { mutable_overrides() = std::move(overrides); }

const Overrides& overrides() { return mutable_overrides(); }

const Driver& driver() {
  static const Driver table = overrides().driver ? *overrides().driver : load_driver();
  return table;
}

const Nvrtc& nvrtc() {
  static const Nvrtc table = overrides().nvrtc ? *overrides().nvrtc : load_nvrtc();
  return table;
}

const Cudnn& cudnn() {
  static const Cudnn table =
      require_same_cuda(overrides().cudnn ? *overrides().cudnn : load_cudnn());
  return table;
}

const CublasLt& cublaslt() {
  static const CublasLt table = overrides().cublaslt ? *overrides().cublaslt : load_cublaslt();
  return table;
}

void check(CUresult status, const char* what) {
  if (status == CUDA_SUCCESS) return;
  if (status == CUDA_ERROR_STUB_LIBRARY) {
    fail("CUDA could not {}: libcuda is the toolkit's stub, not a driver", what);
  }
  const char* name = nullptr;
  driver().cuGetErrorName(status, &name);
  fail_in(
      "CUDA", what,
      format_text("{} ({})", name == nullptr ? "unknown error" : name, static_cast<int>(status)),
      status == CUDA_ERROR_OUT_OF_MEMORY);
}

void check(nvrtcResult status, const char* what) {
  if (status == NVRTC_SUCCESS) return;
  fail_in("NVRTC", what, nvrtc().nvrtcGetErrorString(status), status == NVRTC_ERROR_OUT_OF_MEMORY);
}

void check(cudnnStatus_t status, const char* what) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::string reason = cudnn().cudnnGetErrorString(status);
  std::array<char, 512> detail{};
  cudnn().cudnnGetLastErrorString(detail.data(), detail.size() - 1);
  if (detail[0] != '\0') reason += format_text(" ({})", detail.data());
  fail_in("cuDNN", what, reason,
          status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
              status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
}

void check(cublasStatus_t status, const char* what) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail_in("cuBLASLt", what, cublaslt().cublasLtGetStatusName(status),
          status == CUBLAS_STATUS_ALLOC_FAILED);
}

}  // namespace weft::cuda
