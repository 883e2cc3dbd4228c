#include "kernels/cuda/nvrtc.h"

#include <array>
#include <memory>
#include <type_traits>
#include <vector>

#include "runtime/base/check.h"
#include "runtime/cuda/libraries.h"
#include "runtime/cuda/versions.h"

namespace weft::cuda {
namespace {

struct DestroyProgram {
  void operator()(nvrtcProgram program) const { nvrtc().nvrtcDestroyProgram(&program); }
};
using Program = std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, DestroyProgram>;

Program make_program(const std::string& source, std::span<const DeviceHeader> headers) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const DeviceHeader& header : headers) {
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

std::string cubin_of(const Program& program) {
  std::size_t size = 0;
  check(nvrtc().nvrtcGetCUBINSize(program.get(), &size), "give its machine code");
  std::string cubin(size, '\0');
  check(nvrtc().nvrtcGetCUBIN(program.get(), cubin.data()), "give its machine code");
  return cubin;
}

}  // namespace

Compilation compile_source(const std::string& source, std::span<const DeviceHeader> headers,
                           int architecture, Contraction contraction, Author author) {
  const std::string target = format_text("--gpu-architecture=sm_{}", architecture);
  const std::array options = {
      target.c_str(), "--std=c++17",
      // That leaves out what no generated kernel uses, such as textures, and compiles faster.
      author == Author::Weft ? "--minimal" : "--device-as-default-execution-space",
      // Division, square roots and denormals are IEEE's by default; contraction is not.
      contraction == Contraction::On ? "--fmad=true" : "--fmad=false",
      // With a hit in the driver's own cache, ptxas would not run, and so say nothing.
      "--ptxas-options=-v", "--no-cache"};
  const Program program = make_program(source, headers);
  const nvrtcResult status =
      nvrtc().nvrtcCompileProgram(program.get(), static_cast<int>(options.size()), options.data());
  if (status == NVRTC_ERROR_COMPILATION) {
    if (author == Author::User)
      fail("a kernel's CUDA source does not compile:\n{}", log_of(program));
    fail_internal(format_text("NVRTC rejected a generated kernel (WEFT_DUMP saves its source):\n{}",
                              log_of(program)));
  }
  if (status == NVRTC_ERROR_INVALID_OPTION) {
    fail("NVRTC {} cannot compile for sm_{}, and may be older than the GPU:\n{}", nvrtc_version(),
         architecture, log_of(program));
  }
  check(status, "compile");
  return {cubin_of(program), log_of(program)};
}

cache::Fields code_environment(int architecture) {
  return {{"target", format_text("sm_{}", architecture)}, {"nvrtc", nvrtc_version()}};
}

}  // namespace weft::cuda
