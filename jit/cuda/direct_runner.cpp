#include <utility>
#include <vector>

#include "jit/cuda/launcher.h"
#include "jit/cuda/runners.h"
#include "runtime/base/check.h"
#include "runtime/cuda/handles.h"

namespace weft::cuda {
namespace {

class DirectRunner final : public compiler::Runner {
 public:
  DirectRunner(Context& context, KernelCache& cache, compiler::Plan plan)
      : context_(context), launcher_(context, cache, std::move(plan)) {}

  void run(std::span<const compiler::Binding> bindings, const compiler::Sizing& sizing,
           const compiler::StepWrapper* wrapper) override {
    WEFT_ASSERT(bindings.size() == launcher_.externals().size());
    const Buffer arena(context_.device(), sizing.arena_bytes);
    const Buffer parameter_block(context_.device(), launcher_.parameter_bytes());
    const Frame frame{{bindings, sizing, device_address(arena.data())},
                      device_address(parameter_block.data())};
    if (parameter_block.bytes() > 0) {
      std::vector<std::uint64_t> words;
      launcher_.fill_parameters(frame, words);
      memory_of(context_.device())
          .copy_from_host(parameter_block.data(), words.data(), parameter_block.bytes());
    }
    context_.make_current();
    const std::scoped_lock turn(context_.queueing_mutex());
    launcher_.queue_all(frame, context_.work_stream(), wrapper);
  }

 private:
  const Context& context_;
  Launcher launcher_;
};

}  // namespace

std::unique_ptr<compiler::Runner> direct_runner(Context& context, KernelCache& cache,
                                                compiler::Plan plan) {
  return std::make_unique<DirectRunner>(context, cache, std::move(plan));
}

}  // namespace weft::cuda
