#include "jit/compiled_program.h"

#include <array>
#include <memory_resource>
#include <mutex>
#include <utility>

#include "jit/profiler/profiled_run.h"
#include "runtime/base/fork.h"
#include "runtime/base/recycling.h"
#include "runtime/memory/derived.h"

namespace weft::compiler {
namespace {

// Takes back the results that the caller has dropped, and hands them out again for the same output.
// A gradient then keeps its address from step to step, which a CUDA Graph needs.
class ResultRecycler : public std::enable_shared_from_this<ResultRecycler> {
 public:
  explicit ResultRecycler(std::size_t outputs) : spares_(outputs) {}

  std::shared_ptr<Buffer> take(std::size_t output, Device device, std::size_t bytes) {
    std::unique_ptr<Buffer> buffer;
    {
      const std::scoped_lock lock(mutex_);
      buffer = std::move(spares_[output]);
    }
    if (buffer == nullptr) buffer = std::make_unique<Buffer>(device, bytes);
    return {buffer.release(), [recycler = weak_from_this(), output](Buffer* dropped) {
              std::unique_ptr<Buffer> owned(dropped);
              if (const auto alive = recycler.lock()) alive->give_back(output, std::move(owned));
            }};
  }

 private:
  void give_back(std::size_t output, std::unique_ptr<Buffer> buffer) {
    const std::scoped_lock lock(mutex_);
    if (spares_[output] == nullptr) spares_[output] = std::move(buffer);
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Buffer>> spares_;
};

Binding bind(const Buffer& buffer) {
  return {reinterpret_cast<std::uintptr_t>(buffer.data()), buffer.serial(), &buffer};
}

// What a program has at every size.
struct SharedCode {
  SharedCode(PlannedProgram planned, Device on, Backend& backend)
      : device(on),
        planner(backend.planner()),
        rules(planned.plan.sizes),
        repeated(planned.plan.repeated),
        outputs(std::move(planned.outputs)),
        report_form(std::move(planned.report_form)) {
    for (std::size_t i = 0; i < planned.plan.externals.size(); ++i) {
      const External& external = planned.plan.externals[i];
      if (external.read && external.written) updated.push_back(i);
    }
    runner = backend.load(std::move(planned.plan));
    if (runner->prefers_fixed_addresses())
      recycler = std::make_shared<ResultRecycler>(outputs.size());
  }

  Device device;
  kernels::Planner& planner;
  SizeRules rules;
  bool repeated;
  std::vector<PlannedOutput> outputs;
  ReportForm report_form;
  std::vector<std::size_t> updated;  // Positions of inputs.
  std::shared_ptr<ResultRecycler> recycler;
  std::unique_ptr<Runner> runner;
};

class CompiledProgram final : public ir::Program {
 public:
  CompiledProgram(std::shared_ptr<const SharedCode> code, std::span<const std::int64_t> symbols,
                  Sizing sizing)
      : code_(std::move(code)),
        symbols_(symbols.begin(), symbols.end()),
        sizing_(std::move(sizing)) {}

  std::shared_ptr<ir::Program> resized(std::span<const std::int64_t> symbols) const override {
    std::optional<Sizing> sizing =
        size_plan(code_->rules, code_->repeated, symbols, code_->planner, &sizing_);
    return sizing ? std::make_shared<CompiledProgram>(code_, symbols, *std::move(sizing)) : nullptr;
  }

  std::vector<ir::Storage> run(std::span<const ir::Argument> arguments) override {
    const auto& [device, planner, rules, repeated, outputs, report_form, updated, recycler,
                 runner] = *code_;
    // An eager op's bindings fit on the stack.
    alignas(Binding) std::array<std::byte, 16 * sizeof(Binding)> stack;
    std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
    std::pmr::vector<Binding> bindings(&memory);
    bindings.reserve(arguments.size() + outputs.size());
    for (const ir::Argument& argument : arguments) {
      const auto* number = std::get_if<Number>(&argument);
      bindings.push_back(number != nullptr ? Binding{loop::to_word(*number)}
                                           : bind(*std::get<Buffer*>(argument)));
    }

    std::vector<ir::Storage> results;
    results.reserve(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      results.emplace_back(nullptr, outputs[i].layout);
      if (outputs[i].is_update) continue;
      const auto bytes = static_cast<std::size_t>(sizing_.value(outputs[i].bytes));
      results[i].buffer = recycler && outputs[i].bytes.source == Operand::Source::Immediate
                              ? recycler->take(i, device, bytes)
                              : make_recycled<Buffer>(device, bytes);
      bindings.push_back(bind(*results[i].buffer));
    }
    for (const std::size_t input : updated) forget_derived(*bindings[input].buffer);
    if (profiler::detail::profiling()) {
      profiler::detail::run_profiled(*runner, bindings, sizing_, report(), device);
    } else {
      runner->run(bindings, sizing_);
    }
    return results;
  }

  const ir::ProgramReport& report() const override {
    const std::scoped_lock lock(reporting_);
    if (!report_)
      report_ = code_->report_form.fill(code_->rules, symbols_, sizing_, code_->planner);
    return *report_;
  }

 private:
  std::shared_ptr<const SharedCode> code_;
  std::vector<std::int64_t> symbols_;
  Sizing sizing_;
  mutable ForkSafeMutex reporting_;
  mutable std::optional<ir::ProgramReport> report_;
};

}  // namespace

std::shared_ptr<ir::Program> load_program(PlannedProgram planned,
                                          std::span<const std::int64_t> symbols, Device device,
                                          Backend& backend) {
  std::optional<Sizing> sizing =
      size_plan(planned.plan.sizes, planned.plan.repeated, symbols, backend.planner());
  if (!sizing) return nullptr;
  return std::make_shared<CompiledProgram>(
      std::make_shared<const SharedCode>(std::move(planned), device, backend), symbols,
      *std::move(sizing));
}

}  // namespace weft::compiler
