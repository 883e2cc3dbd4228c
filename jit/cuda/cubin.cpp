#include "jit/cuda/cubin.h"

#include <weft/settings.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <future>
#include <memory>
#include <type_traits>

#include "kernels/cuda/device_headers.h"
#include "runtime/base/check.h"
#include "runtime/base/progress.h"
#include "runtime/cuda/libraries.h"
#include "runtime/cuda/versions.h"

namespace weft::cuda {
namespace {

// NVRTC takes about 30 ms to start on a module, and a second for each 60 KB of source. Modules that
// small keep every thread busy to the end.
constexpr std::size_t kMinModuleBytes = 8 << 10;
constexpr std::size_t kMaxModuleBytes = 32 << 10;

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

Program compile(const std::string& source, int architecture) {
  const std::string target = format_text("--gpu-architecture=sm_{}", architecture);
  const std::array options = {
      target.c_str(), "--std=c++17", "--minimal",
      // Division, square roots and denormals are IEEE's by default; contraction is not.
      "--fmad=false",
      // With a hit in the driver's own cache, ptxas would not run, and so say nothing.
      "--ptxas-options=-v", "--no-cache"};
  Program program = make_program(source);
  const nvrtcResult status =
      nvrtc().nvrtcCompileProgram(program.get(), static_cast<int>(options.size()), options.data());
  if (status == NVRTC_ERROR_COMPILATION) {
    fail_internal(format_text("NVRTC rejected a generated kernel (WEFT_DUMP saves its source):\n{}",
                              log_of(program)));
  }
  if (status == NVRTC_ERROR_INVALID_OPTION) {
    fail("NVRTC {} cannot compile for sm_{}, and may be older than the GPU:\n{}", nvrtc_version(),
         architecture, log_of(program));
  }
  check(status, "compile");
  return program;
}

std::string cubin_of(const Program& program) {
  std::size_t size = 0;
  check(nvrtc().nvrtcGetCUBINSize(program.get(), &size), "give its machine code");
  std::string cubin(size, '\0');
  check(nvrtc().nvrtcGetCUBIN(program.get(), cubin.data()), "give its machine code");
  return cubin;
}

// Reads "N bytes spill stores" and "Used N registers" in what ptxas said of one entry point.
KernelResources resources_of(std::string_view log, const std::string& entry) {
  log.remove_prefix(std::min(log.find("Function properties for " + entry + '\n'), log.size()));
  const auto number_before = [log](std::string_view words) {
    const std::string_view start = log.substr(0, log.find(words));
    int number = 0;
    std::from_chars(start.begin() + (start.rfind(' ') + 1), start.end(), number);
    return number;
  };
  return {number_before(" registers"), number_before(" bytes spill stores")};
}

void compile(Module& module, int architecture) {
  const Program program = compile(program_source(module.kernels), architecture);
  module.cubin = cubin_of(program);
  const std::string log = log_of(program);
  for (const KernelSource& kernel : module.kernels) {
    module.resources.push_back(resources_of(log, kernel.entry));
  }
}

}  // namespace

std::string compile_to_cubin(const std::string& source, int architecture) {
  return cubin_of(compile(source, architecture));
}

std::vector<Module> compile_modules(std::span<const KernelSource> sources, int architecture) {
  const auto threads = static_cast<std::size_t>(get_num_threads());
  std::size_t total = 0;
  for (const KernelSource& source : sources) total += source.text.size();
  const std::size_t share = std::clamp(total / threads, kMinModuleBytes, kMaxModuleBytes);
  std::vector<Module> modules;
  for (std::size_t first = 0, end = 0; first < sources.size(); first = end) {
    for (std::size_t bytes = 0; end < sources.size() && bytes < share; ++end) {
      bytes += sources[end].text.size();
    }
    modules.push_back({sources.subspan(first, end - first)});
  }
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < modules.size(); i = next++) {
      const auto first = modules[i].kernels.data() - sources.data();
      Progress::report(format_text("compiling kernel {} of {}", first + 1, sources.size()));
      compile(modules[i], architecture);
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(threads, modules.size())) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return modules;
}

}  // namespace weft::cuda
