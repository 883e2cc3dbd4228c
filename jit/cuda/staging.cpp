#include "jit/cuda/staging.h"

#include <set>

#include "runtime/cuda/handles.h"

namespace weft::cuda {
namespace {

using compiler::Binding;
using compiler::Operand;

// A buffer that has been bound this many times in a row counts as settled. The number doubles
// whenever a settled one moves, so that any rhythm of moves costs only a few captures.
constexpr std::int64_t kRunsToSettle = 16;

std::set<std::size_t> externals_of_library_calls(std::span<const compiler::Step> steps) {
  std::set<std::size_t> positions;
  for (const compiler::Step& step : steps) {
    const auto* call = std::get_if<compiler::CallLaunch>(&step.launch);
    if (call == nullptr) continue;
    std::vector<Operand> operands = call->results;
    for (const compiler::CallOperand& operand : call->operands) operands.push_back(operand.buffer);
    for (const Operand& operand : operands) {
      if (operand.source == Operand::Source::External) {
        positions.insert(static_cast<std::size_t>(operand.value));
      }
    }
  }
  return positions;
}

}  // namespace

Staging::Staging(Device device, std::span<const compiler::Step> steps,
                 std::span<const compiler::External> externals)
    : device_(device), memory_(memory_of(device)) {
  for (const std::size_t position : externals_of_library_calls(steps)) {
    watched_.push_back(
        {.position = position, .use = externals[position], .runs_to_settle = kRunsToSettle});
  }
}

std::span<const Binding> Staging::redirect(std::span<const Binding> bindings) {
  redirected_.assign(bindings.begin(), bindings.end());
  fixed_addresses_.clear();
  for (Watched& watched : watched_) {
    Binding& binding = redirected_[watched.position];
    observe(watched, binding);
    if (watched.stage) binding.word = device_address(watched.stage->data());
    fixed_addresses_.push_back(binding.word);
  }
  return redirected_;
}

// Serials are compared, not addresses: a fresh buffer often gets the last one's address, and would
// be found out only on the day that it did not.
void Staging::observe(Watched& watched, const Binding& binding) const {
  if (watched.runs_here > 0 && binding.serial != watched.bound.serial) {
    if (watched.runs_here >= watched.runs_to_settle) {
      watched.runs_to_settle *= 2;
    } else if (!watched.stage) {
      watched.stage = std::make_unique<Buffer>(device_, watched.use.bytes.value);
    }
    watched.runs_here = 0;
  }
  watched.bound = binding;
  if (++watched.runs_here >= watched.runs_to_settle) watched.stage.reset();
}

void Staging::copy_in() const {
  for (const Watched& watched : watched_) {
    if (!watched.stage || !watched.use.read) continue;
    memory_.copy_within(watched.stage->data(), device_pointer(watched.bound.word),
                        watched.use.bytes.value);
  }
}

void Staging::copy_out() const {
  for (const Watched& watched : watched_) {
    if (!watched.stage || !watched.use.written) continue;
    memory_.copy_within(device_pointer(watched.bound.word), watched.stage->data(),
                        watched.use.bytes.value);
  }
}

}  // namespace weft::cuda
