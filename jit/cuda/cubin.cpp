#include "jit/cuda/cubin.h"

#include <memory>
#include <type_traits>
#include <vector>

#include "kernels/cuda/device_headers.h"
#include "runtime/check.h"
#include "runtime/cuda/libraries.h"

namespace weft::cuda {
namespace {

struct DestroyProgram {
  void operator()(nvrtcProgram program) const { nvrtc().nvrtcDestroyProgram(&program); }
};
using Program = std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, DestroyProgram>;

Program make_program(const std::string& source) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const DeviceHeader& header : device_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  check(nvrtc().nvrtcCreateProgram(&program, source.c_str(), "weft_kernels.cu",
                                   static_cast<int>(names.size()), texts.data(), names.data()),
        "take a program");
  return Program(program);
}

std::string log_of(const Program& program) {
  std::size_t size = 0;
  check(nvrtc().nvrtcGetProgramLogSize(program.get(), &size), "give its log");
  std::vector<char> log(size + 1);
  check(nvrtc().nvrtcGetProgramLog(program.get(), log.data()), "give its log");
  return log.data();
}

}  // namespace

std::string compile_to_cubin(const std::string& source, int architecture,
                             std::span<const char* const> extra_options) {
  const std::string target = format_text("--gpu-architecture=sm_{}", architecture);
  // Division, square roots and denormals are IEEE's by default; contraction is not.
  std::vector<const char*> options = {target.c_str(), "--std=c++17", "--fmad=false", "--minimal"};
  options.insert(options.end(), extra_options.begin(), extra_options.end());

  const Program program = make_program(source);
  const nvrtcResult status =
      nvrtc().nvrtcCompileProgram(program.get(), static_cast<int>(options.size()), options.data());
  if (status == NVRTC_ERROR_COMPILATION) {
    fail_internal(format_text("NVRTC rejected a generated kernel (WEFT_DUMP saves its source):\n{}",
                              log_of(program)));
  }
  if (status != NVRTC_SUCCESS) {
    fail("NVRTC could not compile for sm_{}: {}\n{}", architecture,
         nvrtc().nvrtcGetErrorString(status), log_of(program));
  }
  std::size_t size = 0;
  check(nvrtc().nvrtcGetCUBINSize(program.get(), &size), "give its machine code");
  std::string cubin(size, '\0');
  check(nvrtc().nvrtcGetCUBIN(program.get(), cubin.data()), "give its machine code");
  return cubin;
}

}  // namespace weft::cuda
