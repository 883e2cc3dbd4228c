#include "tracer/trace.h"

#include <bit>
#include <cstddef>
#include <new>
#include <utility>

#include "runtime/log.h"
#include "runtime/reclaimable.h"
#include "tracer/op_table.h"
#include "tracer/result_types.h"

namespace weft::trace {
namespace {

// Bounds the memory of a trace and the time to compile it. A training step of ResNet-50 has about
// a thousand nodes.
constexpr std::size_t kMaxNodes = 16'384;

// Eager programs share their kernels and keep no buffers, so they are small.
constexpr std::size_t kEagerPrograms = 4096;
constexpr std::size_t kEagerProgramBytes = 3072;  // Measured for `linear`.

thread_local Trace* current_trace = nullptr;

ProgramCache& eager_programs() {
  static auto& cache = make_reclaimable_cache<ProgramCache>(kEagerPrograms, kEagerProgramBytes);
  return cache;
}

CompiledRef eager_program_for(const Recording& recording, Hash key) {
  return eager_programs().find_or_make(key, [&] {
    Source source{recording.graph(), recording.signature()};
    source.signature.generic_sizes = true;
    return compile(source);
  });
}

bool is_lack_of_memory(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const OutOfMemoryError&) {
    return true;
  } catch (const std::bad_alloc&) {
    return true;
  } catch (...) {
    return false;
  }
}

bool tf32_changed(const Recording& recording) {
  return recording.device().is_cuda() && !recording.empty() && tf32_policy() != recording.tf32();
}

}  // namespace

Trace& Trace::current() {
  if (current_trace == nullptr) {
    // Not a thread_local object: statics are destroyed after those, and may still run ops.
    struct Owner {
      ~Owner() {
        // After exit() in a jitted body, tensors are still pending in the trace.
        if (current_trace != nullptr && current_trace->open()) return;
        delete std::exchange(current_trace, nullptr);
      }
    };
    thread_local const Owner owner;
    current_trace = new Trace(std::make_shared<PendingChecks>());
  }
  return *current_trace;
}

void Trace::call(const std::shared_ptr<Function>& function, const std::function<void()>& body) {
  if (!open_) function_ = function;
  batch(body);
}

void Trace::as_current(const std::function<void()>& body) {
  struct Restore {
    Trace* previous;
    ~Restore() { current_trace = previous; }
  };
  const Restore restore{std::exchange(current_trace, this)};
  body();
}

void Trace::aside(const std::function<void()>& body) {
  if (!open_) return body();
  Trace(checks_).as_current(body);
}

CapturedGraph Trace::capture(Device device, const std::function<std::vector<ArrayRef>()>& body) {
  // Never destroyed, and made before the destructor below needs it, since that must not allocate.
  static const auto* const escaped = new std::exception_ptr(std::make_exception_ptr(
      Error("a tensor has escaped from a transformed function, and has no value")));
  Trace inner(checks_);
  struct FailEscaped {
    Recording& recording;
    ~FailEscaped() { recording.abandon(*escaped); }
  };
  const FailEscaped end{inner.recording_for(device)};
  inner.outer_ = this;
  inner.open_ = true;
  std::vector<ArrayRef> outputs;
  inner.as_current([&] { outputs = body(); });
  for (const ArrayRef& output : outputs) WEFT_ASSERT(inner.owns(*output));
  return {end.recording.graph(outputs), end.recording.inputs()};
}

ArrayRef Trace::add_placeholder(const ir::Type& type) {
  WEFT_ASSERT(capturing());
  return recordings_.front()->add_placeholder(type);
}

std::span<const ir::Type> Trace::types_of(std::span<const Operand> operands) {
  operand_types_.clear();
  for (const Operand& operand : operands) operand_types_.push_back(operand.type());
  return operand_types_;
}

std::vector<ArrayRef> Trace::record(const ir::Op& op, std::span<const Operand> operands,
                                    const ir::Attributes& attributes, Device device) {
  const auto results = ir::result_types(op, types_of(operands), attributes);
  return record(op, operands, attributes, device, *results);
}

std::vector<ArrayRef> Trace::record(const ir::Op& op, std::span<const Operand> operands,
                                    const ir::Attributes& attributes, Device device,
                                    std::span<const ir::Type> results) {
  WEFT_ASSERT(open_);
  for (const Operand& operand : operands) {
    if (!operand.array) continue;
    WEFT_ASSERT(operand.array->device() == device);
    check_usable(*operand.array);
  }
  Recording& recording = recording_for(device);
  if (!capturing()) {
    if (recording.node_count() >= kMaxNodes) split(recording, {"the limit on a trace's length"});
    if (tf32_changed(recording)) split(recording, {"a change of the TF32 policy"});
  }
  return recording.append(op, operands, attributes, results);
}

void Trace::assign(Cell& cell, ArrayRef value) {
  WEFT_ASSERT(value->type() == cell.value->type() && value->device() == cell.value->device());
  if (capturing() && !owns(*cell.value)) {
    fail("a transformed function can change only its own results in place; clone() the tensor");
  }
  if (cell.value->pending()) check_usable(*cell.value);
  // An update that is undone takes the old contents, so no other holder may see this very array.
  if (value.use_count() != 1 || !owns(*value)) {
    const Device device = value->device();
    const Operand source{std::move(value)};
    value = std::move(record(ir::table_op<"clone">(), {&source, 1}, {}, device).front());
  }
  Recording& recording = *recording_of(*value);
  if (cell.value->pending()) {
    if (cell.updating) recording.continue_update(*cell.value, *value);
  } else {
    cell.updating = cell.value->computed();
    if (cell.updating) recording.start_update(cell.value, *value);
  }
  cell.value = std::move(value);
}

void Trace::compute(const Array& array, const Break& where) {
  check_usable(array);
  if (!capturing()) {
    if (Recording* recording = recording_of(array)) split(*recording, where);
  } else if (owns(array)) {
    fail("{}: a transformed function cannot read the values that it computes", to_string(where));
  } else {
    outer_->compute(array, where);
  }
}

void Trace::run_collectives(const Break& where, std::optional<Device> except) {
  for (const auto& recording : recordings_) {
    if (recording->communicates() && recording->device() != except) split(*recording, where);
  }
}

Recording& Trace::recording_for(Device device) {
  for (const auto& recording : recordings_) {
    if (recording->device() == device) return *recording;
  }
  if (capturing()) {
    fail("a transformed function that runs on {} cannot use {}", recordings_.front()->device(),
         device);
  }
  memory_of(device);  // Throws when the device cannot be used.
  return *recordings_.emplace_back(std::make_unique<Recording>(device));
}

Recording* Trace::recording_of(const Array& array) const {
  const Recording* wanted = array.recording();
  for (const auto& recording : recordings_) {
    if (recording.get() == wanted) return recording.get();
  }
  return nullptr;
}

void Trace::check_usable(const Array& array) const {
  if (owns(array)) return;
  if (capturing()) return outer_->check_usable(array);
  if (array.pending()) {
    fail(
        "a tensor ({} on {}) has no value yet: it belongs to a jitted call that another thread has "
        "not finished",
        array.type(), array.device());
  }
  array.storage();  // Rethrows its failure.
}

void Trace::split(Recording& recording, const Break& where) {
  if (function_) {
    if (!function_->allows_breaks()) {
      fail("jit: error_on_break is set, but the trace has to run early for {}", to_string(where));
    }
    call_.breaks.push_back(where);
  }
  run(recording);
  checks_->throw_any_known_failure();
}

void Trace::run(Recording& recording) {
  try {
    const Hash key = recording.seal();
    CompiledRef compiled =
        function_ ? function_->program_for(recording, key) : eager_program_for(recording, key);
    if (compiled->program) {
      // Nothing may allocate, and so throw, once the program has changed its inputs.
      if (function_) call_.programs.reserve(std::bit_ceil(call_.programs.size() + 1));
      if (compiled->checks.empty()) {
        recording.run(*compiled->program);
      } else {
        std::shared_ptr<Buffer>& status =
            checks_->expect(recording.device(), compiled->checks, recording.communicates());
        status = std::move(recording.run(*compiled->program).front().buffer);
      }
      if (function_) call_.programs.push_back(std::move(compiled));
    }
  } catch (...) {
    recording.abandon(std::current_exception());
    recording.clear();
    throw;
  }
  recording.clear();
}

// Returns the first failure. One device's does not keep the others from running.
std::exception_ptr Trace::run_all_and_close() {
  std::exception_ptr failure;
  for (const auto& recording : recordings_) {
    try {
      if (!recording->empty()) run(*recording);
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  }
  open_ = false;
  if (function_) std::exchange(function_, nullptr)->finish_call(std::exchange(call_, {}));
  return failure;
}

void Trace::close() {
  if (const std::exception_ptr failure = run_all_and_close()) std::rethrow_exception(failure);
  checks_->throw_any_known_failure();
}

// The body's exception is the one to throw. A failed check waits for the next occasion.
void Trace::close_after_exception() {
  // Running what there is would leave half a training step done.
  if (const std::exception_ptr thrown = std::current_exception(); is_lack_of_memory(thrown)) {
    for (const auto& recording : recordings_) {
      recording->abandon(thrown);
      recording->clear();
    }
  }
  try {
    if (const std::exception_ptr failure = run_all_and_close()) std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    log_warning(
        format_text("the ops recorded before an exception could not run: {}", error.what()));
  }
}

}  // namespace weft::trace
