#include "jit/plan/plan.h"

#include <array>

#include "runtime/base/check.h"

namespace weft::compiler {
namespace {

std::string describe(const Operand& operand) {
  static constexpr std::array kPrefixes = {"", "size", "block", "external"};
  return format_text("{}{}", kPrefixes.at(static_cast<std::size_t>(operand.source)), operand.value);
}

std::string describe(const std::vector<Operand>& operands) {
  std::string text;
  for (const Operand& operand : operands) text += " " + describe(operand);
  return text;
}

std::string describe(const std::vector<Step>& steps, const Plan& plan) {
  std::string text;
  for (std::size_t number = 0; number < steps.size(); ++number) {
    const Step& step = steps[number];
    text += format_text("step {}{}\n", number,
                        step.join ? format_text(", joined before {}", *step.join) : "");
    if (const auto* call = std::get_if<CallLaunch>(&step.launch)) {
      text += "  " + plan.sizes.problems[call->problem].op;
      for (const CallOperand& operand : call->operands) text += " " + describe(operand.buffer);
      text += format_text(" ->{}\n", describe(call->results));
    } else if (const auto* loop = std::get_if<LoopLaunch>(&step.launch)) {
      text += format_text("  body {}, {} times, for {} parts:", loop->body, describe(loop->steps),
                          loop->parts);
      for (const auto& [start, stride, part_stride] : loop->bindings)
        text += format_text(" {}+{}+{}", describe(start), describe(stride), describe(part_stride));
      text += '\n';
    } else if (const auto* sent = std::get_if<CollectiveLaunch>(&step.launch)) {
      text += format_text("  {} {} -> {}\n", to_string(sent->collective), describe(sent->in),
                          describe(sent->out));
    }
    for (const KernelLaunch* launch : kernel_launches_of(step)) {
      const loop::Kernel& kernel = plan.kernels[launch->kernel];
      for (const auto& [arguments, tasks] : launch->instances) {
        text += format_text("  {} {:.12}, {} tasks:{}\n", kernel.name, to_string(hash_of(kernel)),
                            describe(tasks), describe(arguments));
      }
    }
  }
  return text;
}

}  // namespace

std::vector<const KernelLaunch*> kernel_launches_of(const Step& step) {
  std::vector<const KernelLaunch*> launches;
  if (const auto* launch = std::get_if<KernelLaunch>(&step.launch)) launches.push_back(launch);
  const auto* call = std::get_if<CallLaunch>(&step.launch);
  if (call != nullptr && call->preparation) {
    for (const KernelLaunch& launch : call->preparation->kernels) launches.push_back(&launch);
  }
  if (call != nullptr && call->prologue) launches.push_back(&call->prologue->kernel);
  if (call != nullptr && call->epilogue) launches.push_back(&call->epilogue->kernel);
  return launches;
}

std::vector<const Step*> all_steps(const Plan& plan) {
  std::vector<const Step*> steps;
  for (const Step& step : plan.steps) steps.push_back(&step);
  for (const std::vector<Step>& body : plan.bodies) {
    for (const Step& step : body) steps.push_back(&step);
  }
  return steps;
}

std::string to_string(const Plan& plan) {
  std::string text = describe(plan.steps, plan);
  for (std::size_t number = 0; number < plan.bodies.size(); ++number) {
    text += format_text("body {}\n{}", number, describe(plan.bodies[number], plan));
  }
  for (std::size_t number = 0; number < plan.sizes.blocks.size(); ++number) {
    const Block& block = plan.sizes.blocks[number];
    text += format_text("block{}: {}", number,
                        block.workspace_of ? "a workspace"
                        : block.packing_of ? "a packing"
                                           : describe(block.bytes) + " bytes");
    for (const std::uint32_t below : block.below) text += format_text(", after block{}", below);
    text += '\n';
  }
  return text;
}

}  // namespace weft::compiler
