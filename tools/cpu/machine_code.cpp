#include "tools/machine_code.h"

#include <weft/settings.h>

#include <atomic>
#include <future>

#include "jit/cpu/toolchain.h"
#include "jit/plan/kernel_name.h"
#include "tools/kernel_uses.h"

namespace weft::tools {

MachineCode compile_for_cpu(std::span<const compiler::Plan> plans) {
  MachineCode code;
  const std::vector<KernelUse> uses = kernel_uses(plans);
  for (const KernelUse& use : uses) {
    const std::string name = compiler::unique_name(*use.kernel);
    code.kernels.push_back({.name = name, .launches = use.launches, .binary = name + ".o"});
    // Made here, so that the threads below never change the map.
    code.files[name + ".ll"] = code.files[name + ".o"] = "";
  }

  cpu::Toolchain toolchain(cpu::find_processor(cpu_target()));
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < uses.size(); i = next++) {
      const std::string& name = code.kernels[i].name;
      code.files.at(name + ".o") = toolchain.compile(*uses[i].kernel, cpu::Rounding::Exact, name,
                                                     &code.files.at(name + ".ll"));
    }
  };
  std::vector<std::future<void>> workers(get_num_threads());
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();
  return code;
}

}  // namespace weft::tools
