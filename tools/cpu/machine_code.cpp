#include "tools/machine_code.h"

#include <weft/settings.h>

#include <atomic>
#include <future>

#include "jit/cpu/toolchain.h"
#include "jit/kernel_name.h"

namespace weft::tools {

MachineCode compile_for_cpu(std::span<const compiler::Plan> plans) {
  MachineCode code;
  std::vector<const loop::Kernel*> kernels;
  std::map<std::string, std::size_t> positions;
  for (const compiler::Plan& plan : plans) {
    for (const compiler::Step& step : plan.steps) {
      const auto* launch = std::get_if<compiler::KernelLaunch>(&step.launch);
      if (launch == nullptr) continue;
      const loop::Kernel& kernel = plan.kernels[launch->kernel];
      const std::string name = compiler::unique_name(kernel);
      const auto [position, is_new] = positions.emplace(name, kernels.size());
      if (is_new) {
        kernels.push_back(&kernel);
        code.kernels.push_back({.name = name, .binary = name + ".o"});
        // Made here, so that the threads below never change the map.
        code.files[name + ".ll"] = code.files[name + ".o"] = "";
      }
      ++code.kernels[position->second].launches;
    }
  }

  cpu::Toolchain toolchain(cpu::find_processor(cpu_target()));
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < kernels.size(); i = next++) {
      const std::string& name = code.kernels[i].name;
      code.files.at(name + ".o") =
          toolchain.compile(*kernels[i], cpu::Rounding::Exact, name, &code.files.at(name + ".ll"));
    }
  };
  std::vector<std::future<void>> workers(get_num_threads());
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();
  return code;
}

}  // namespace weft::tools
