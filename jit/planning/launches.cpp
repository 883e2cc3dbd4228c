#include "jit/planning/launches.h"
#include "jit/loop/lower_block.h"

namespace weft::compiler {
namespace {

void for_each_kernel(auto& launch, const auto& visit) {
  if (auto* instances = std::get_if<KernelInstances>(&launch.work)) {
    for (auto& kernel : *instances) visit(kernel);
  } else if (auto* call = std::get_if<CallWork>(&launch.work)) {
    for (auto& kernel : call->preparation) visit(kernel);
    if (call->prologue) visit(call->prologue->kernel);
    if (call->epilogue) visit(call->epilogue->kernel);
  }
}

}  // namespace

void lower_kernels(Launches& launches) {
  for (Launch& launch : launches.list) {
    for_each_kernel(launch, [](KernelWork& kernel) {
      kernel.lowered =
          kernel.schedule.in_blocks()
              ? loop::lower_block(kernel.nest, kernel.schedule, kernel.split_atom)
              : loop::lower(kernel.nest, kernel.schedule, kernel.split_atom, kernel.merge);
    });
  }
}

std::string describe_schedules(const Launches& launches) {
  std::string text;
  for (std::size_t number = 0; number < launches.list.size(); ++number) {
    const Launch& launch = launches.list[number];
    text += format_text("launch {}{}\n", number,
                        launch.join ? format_text(", joined before {}", *launch.join) : "");
    if (const auto* call = std::get_if<CallWork>(&launch.work)) {
      text += format_text(" {}\n", to_string(call->site.sample_problem()));
    } else if (const auto* loop = std::get_if<LoopWork>(&launch.work)) {
      text += format_text(" a loop of {} steps\n", loop->form.steps);
    } else if (const auto* sent = std::get_if<CollectiveWork>(&launch.work)) {
      text += format_text(" {}\n", to_string(sent->collective));
    }
    for_each_kernel(launch, [&](const KernelWork& kernel) {
      text += format_text(" {}: {}\n{}", kernel.origin, to_string(kernel.schedule),
                          to_string(kernel.nest));
      if (!kernel.merge) return;
      text += format_text(" then: {}\n{}", to_string(kernel.merge->schedule),
                          to_string(kernel.merge->nest));
    });
  }
  return text;
}

std::string describe_loops(const Launches& launches) {
  std::string text;
  std::set<Hash> seen;
  for (const Launch& launch : launches.list) {
    for_each_kernel(launch, [&](const KernelWork& work) {
      const loop::Kernel& kernel = work.lowered.kernel;
      const Hash hash = hash_of(kernel);
      if (seen.insert(hash).second)
        text += format_text("// {}\n{}\n", to_string(hash), to_string(kernel));
    });
  }
  return text;
}

}  // namespace weft::compiler
