#include "runtime/cuda/versions.h"

#include "runtime/base/check.h"
#include "runtime/cuda/libraries.h"

namespace weft::cuda {
namespace {

std::string_view mark(const auto& replacement) { return replacement ? " (simulated)" : ""; }

std::string dotted(std::size_t version) {
  return format_text("{}.{}.{}", version / 10'000, version / 100 % 100, version % 100);
}

}  // namespace

std::string driver_version() {
  int version = 0;
  check(driver().cuDriverGetVersion(&version), "read the driver's version");
  return format_text("{}.{}{}", version / 1000, version % 1000 / 10, mark(overrides().driver));
}

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  check(nvrtc().nvrtcVersion(&major, &minor), "give its version");
  return format_text("{}.{}{}", major, minor, mark(overrides().nvrtc));
}

std::string cudnn_version() {
  return dotted(cudnn().cudnnGetVersion()).append(mark(overrides().cudnn));
}

std::string cublaslt_version() {
  return dotted(cublaslt().cublasLtGetVersion()).append(mark(overrides().cublaslt));
}

}  // namespace weft::cuda
