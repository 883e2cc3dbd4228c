#include "jit/compiled_program.h"

#include <array>
#include <memory_resource>
#include <mutex>
#include <utility>

#include "jit/profiler/profiled_run.h"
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

class CompiledProgram final : public ir::Program {
 public:
  CompiledProgram(PlannedProgram planned, Device device, Backend& backend)
      : device_(device), outputs_(std::move(planned.outputs)), report_(std::move(planned.report)) {
    if (planned.plan.repeated && backend.target().gpu) {
      recycler_ = std::make_shared<ResultRecycler>(outputs_.size());
    }
    for (std::size_t i = 0; i < planned.plan.externals.size(); ++i) {
      const External& external = planned.plan.externals[i];
      if (external.read && external.written) updated_.push_back(i);
    }
    runner_ = backend.load(std::move(planned.plan));
  }

  std::vector<ir::Storage> run(std::span<const ir::Argument> arguments) override {
    // An eager op's bindings fit on the stack.
    alignas(Binding) std::array<std::byte, 16 * sizeof(Binding)> stack;
    std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
    std::pmr::vector<Binding> bindings(&memory);
    bindings.reserve(arguments.size() + outputs_.size());
    for (const ir::Argument& argument : arguments) {
      const auto* number = std::get_if<Number>(&argument);
      bindings.push_back(number != nullptr ? Binding{loop::to_word(*number)}
                                           : bind(*std::get<Buffer*>(argument)));
    }

    std::vector<ir::Storage> results(outputs_.size());
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      results[i].layout = outputs_[i].layout;
      if (outputs_[i].is_update) continue;
      results[i].buffer = recycler_ ? recycler_->take(i, device_, outputs_[i].bytes)
                                    : std::make_shared<Buffer>(device_, outputs_[i].bytes);
      bindings.push_back(bind(*results[i].buffer));
    }
    for (const std::size_t input : updated_) forget_derived(*bindings[input].buffer);
    if (profiler::detail::profiling()) {
      profiler::detail::run_profiled(*runner_, bindings, report_, device_);
    } else {
      runner_->run(bindings);
    }
    return results;
  }

  const ir::ProgramReport& report() const override { return report_; }

 private:
  Device device_;
  std::vector<PlannedOutput> outputs_;
  std::vector<std::size_t> updated_;  // Positions of inputs.
  ir::ProgramReport report_;
  std::shared_ptr<ResultRecycler> recycler_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace

std::shared_ptr<ir::Program> load_program(PlannedProgram planned, Device device, Backend& backend) {
  return std::make_shared<CompiledProgram>(std::move(planned), device, backend);
}

}  // namespace weft::compiler
