#include "jit/cuda/cubin.h"

#include <weft/settings.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <future>
#include <utility>

#include "kernels/cuda/nvrtc.h"
#include "runtime/base/check.h"
#include "runtime/base/progress.h"

namespace weft::cuda {
namespace {

// NVRTC takes about 30 ms to start on a module, and a second for each 60 KB of source. Modules that
// small keep every thread busy to the end.
constexpr std::size_t kMinModuleBytes = 8 << 10;
constexpr std::size_t kMaxModuleBytes = 32 << 10;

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
  auto [cubin, log] = compile_source(program_source(module.kernels), device_headers(), architecture,
                                     Contraction::Off);
  module.cubin = std::move(cubin);
  for (const KernelSource& kernel : module.kernels) {
    module.resources.push_back(resources_of(log, kernel.entry));
  }
}

}  // namespace

std::string compile_to_cubin(const std::string& source, int architecture) {
  return compile_source(source, device_headers(), architecture, Contraction::Off).cubin;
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
