#include "autograd/saved_values.h"

#include <algorithm>
#include <utility>

#include "tracer/recording/snapshots.h"

namespace weft::autograd {
namespace {

// The innermost one that is running on this thread, for the first time or again.
thread_local const std::shared_ptr<Recomputation>* running = nullptr;

void run_as(const std::shared_ptr<Recomputation>& recomputation,
            const std::function<void()>& body) {
  struct Restore {
    const std::shared_ptr<Recomputation>* outer;
    ~Restore() { running = outer; }
  };
  const Restore restore{std::exchange(running, &recomputation)};
  body();
}

std::vector<ir::TensorType> types_of(const std::vector<trace::Operand>& values) {
  std::vector<ir::TensorType> types;
  for (const trace::Operand& value : values) types.push_back(value.type());
  return types;
}

bool has_failed(const trace::Operand& value) {
  return value.array && !value.array->pending() && !value.array->computed();
}

[[noreturn]] void fail_diverged() {
  fail("checkpoint: the function recorded other ops when it ran again for the backward pass");
}

}  // namespace

void Recomputation::run(const std::function<void()>& first, std::function<void()> again) {
  run_as(std::make_shared<Recomputation>(std::move(again)), first);
}

void Recomputation::exempt(const std::function<void()>& body) { run_as(nullptr, body); }

std::size_t Recomputation::reserve(const std::vector<trace::Operand>& values) {
  slots_.push_back({types_of(values)});
  return slots_.size() - 1;
}

void Recomputation::supply(const std::vector<trace::Operand>& values) {
  const std::size_t index = (*supplied_)++;
  // The first run has not come this far if it takes a gradient of its own.
  if (index >= slots_.size()) return;
  if (slots_[index].types != types_of(values)) fail_diverged();
  slots_[index].values = values;
}

std::vector<trace::Operand> Recomputation::take(std::size_t slot) {
  // What a run in an earlier captured graph left over has ended with that graph.
  if (!slots_[slot].values || std::ranges::any_of(*slots_[slot].values, has_failed)) {
    struct Finish {
      std::optional<std::size_t>& supplied;
      ~Finish() { supplied.reset(); }
    };
    const Finish finish{supplied_ = 0};
    run_as(shared_from_this(), again_);
    if (*supplied_ < slots_.size()) fail_diverged();
  }
  return *std::exchange(slots_[slot].values, std::nullopt);
}

SavedValues::SavedValues(std::vector<trace::Operand> values)
    : values_(std::move(values)),
      has_arrays_(std::ranges::any_of(values_, [](const auto& v) { return v.array != nullptr; })) {
  for (trace::Operand& value : values_) {
    if (value.array && value.array->changeable()) value.array = trace::private_copy(*value.array);
  }
  if (running == nullptr || *running == nullptr || !has_arrays_) return;
  Recomputation& recomputation = **running;
  if (recomputation.supplied_) {
    recomputation.supply(values_);
    return;
  }
  recomputation_ = *running;
  slot_ = recomputation.reserve(std::exchange(values_, {}));
}

std::vector<trace::Operand> SavedValues::get(std::string_view op_type_name) const {
  if (released_) {
    fail(
        "backward: an earlier backward pass has freed the values that {} saved; give that one "
        "retain_graph = true",
        op_type_name);
  }
  return recomputation_ ? recomputation_->take(slot_) : values_;
}

void SavedValues::release() {
  if (!has_arrays_) return;
  values_.clear();
  recomputation_ = nullptr;
  released_ = true;
}

}  // namespace weft::autograd
