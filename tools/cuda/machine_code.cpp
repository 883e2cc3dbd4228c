#include "tools/machine_code.h"

#include <utility>

#include "jit/cuda/cubin.h"
#include "jit/cuda/launcher.h"
#include "kernels/cuda/device_headers.h"
#include "runtime/check.h"

namespace weft::tools {

MachineCode compile_for_gpu(std::span<const compiler::Plan> plans, int architecture) {
  MachineCode code;
  std::vector<cuda::KernelSource> sources;
  std::map<std::pair<Hash, cuda::Convention>, std::size_t> positions;
  for (const compiler::Plan& plan : plans) {
    for (const compiler::Step& step : plan.steps) {
      const auto* launch = std::get_if<compiler::KernelLaunch>(&step.launch);
      if (launch == nullptr) continue;
      const loop::Kernel& kernel = plan.kernels[launch->kernel];
      const cuda::Convention convention = cuda::convention_of(*launch, plan);
      const auto [position, is_new] =
          positions.emplace(std::pair(hash_of(kernel), convention), sources.size());
      if (is_new) {
        sources.push_back(cuda::emit_kernel(kernel, convention));
        code.kernels.push_back({.name = sources.back().entry, .gpu = GpuResources{kernel.threads}});
      }
      ++code.kernels[position->second].launches;
    }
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
