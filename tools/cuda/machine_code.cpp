#include "tools/machine_code.h"

#include <utility>

#include "jit/cuda/cubin.h"
#include "jit/cuda/launcher.h"
#include "kernels/cuda/device_headers.h"
#include "runtime/base/check.h"
#include "tools/kernel_uses.h"

namespace weft::tools {

MachineCode compile_for_gpu(std::span<const compiler::Plan> plans, int architecture) {
  MachineCode code;
  std::vector<cuda::KernelSource> sources;
  const auto convention_of = [](const compiler::KernelLaunch& launch, const compiler::Plan& plan,
                                bool in_loop) {
    return static_cast<int>(cuda::convention_of(launch, !in_loop && cuda::is_replayed(plan)));
  };
  for (const auto& [kernel, convention, launches] : kernel_uses(plans, convention_of)) {
    sources.push_back(cuda::emit_kernel(*kernel, static_cast<cuda::Convention>(convention)));
    code.kernels.push_back(
        {.name = sources.back().entry, .launches = launches, .gpu = GpuResources{kernel->threads}});
  }

  std::size_t modules = 0;
  for (cuda::Module& module : cuda::compile_modules(sources, architecture)) {
    const std::string stem = format_text("kernels-{}", modules++);
    for (std::size_t i = 0; i < module.kernels.size(); ++i) {
      CompiledKernel& kernel = code.kernels[&module.kernels[i] - sources.data()];
      kernel.binary = stem + ".cubin";
      kernel.gpu->registers = module.resources[i].registers;
      kernel.gpu->spill_bytes = module.resources[i].spill_bytes;
    }
    code.files[stem + ".cu"] = cuda::program_source(module.kernels);
    code.files[stem + ".cubin"] = std::move(module.cubin);
  }
  for (const cuda::DeviceHeader& header : cuda::device_headers()) {
    code.files[header.name] = header.text;
  }
  return code;
}

}  // namespace weft::tools
