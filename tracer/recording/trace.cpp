#include "tracer/recording/trace.h"

#include <atomic>
#include <cstddef>
#include <functional>
#include <utility>

#include "runtime/base/handlers.h"
#include "tracer/ir/result_types.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/recording/checks.h"
#include "tracer/recording/early_checks.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace weft::trace {
namespace {

// Bounds the memory of a trace and the time to compile it. A training step of ResNet-50 has about
// a thousand nodes.
constexpr std::size_t kMaxNodes = 16'384;

// A loop that grows a tensor, and has a late check in each step, would keep all of its old values.
// A break frees them, and costs little beside writing this many bytes.
constexpr std::size_t kMaxPinnedBytes = std::size_t{32} << 20;

thread_local Trace* current_trace = nullptr;

// Far from those of every other trace.
std::uint64_t first_epoch() {
  static std::atomic<std::uint64_t> traces = 0;
  return ++traces << 36;
}

bool tf32_changed(const Recording& recording) {
  return recording.device().is_cuda() && !recording.empty() && tf32_policy() != recording.tf32();
}

}  // namespace

Trace::Trace() : epoch_(first_epoch()) {}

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
    current_trace = new Trace;
  }
  return *current_trace;
}

Trace* Trace::outermost() {
  Trace* trace = current_trace;
  while (trace != nullptr && trace->outer_ != nullptr) trace = trace->outer_;
  return trace;
}

bool Trace::is_local_to_body(const void* object) const {
#ifdef __SANITIZE_ADDRESS__
  // The sanitizer moves locals off the stack, and knows the frame that each belongs to.
  void* const frame = __asan_addr_is_in_fake_stack(__asan_get_current_fake_stack(),
                                                   const_cast<void*>(object), nullptr, nullptr);
  if (frame != nullptr) return function_ && std::less<const void*>()(frame, body_frame_);
#endif
  return function_ && std::less()(static_cast<const void*>(__builtin_frame_address(0)), object) &&
         std::less()(object, body_frame_);
}

std::uint64_t Trace::current_epoch() {
  const Trace* trace = outermost();
  return trace == nullptr ? 0 : trace->epoch_;
}

void Trace::call(const std::shared_ptr<Function>& function, const std::function<void()>& body) {
  if (open_) return body();
  function_ = function;
  in_new_scope([&] { call_body(body); });
}

// Its frame parts the body's handlers from the scope's own.
[[gnu::noinline]] void Trace::call_body(const std::function<void()>& body) {
  body_frame_ = __builtin_frame_address(0);
  body();
  body_frame_ = nullptr;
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
  Trace().as_current(body);
}

CapturedGraph Trace::capture(Device device, const std::function<std::vector<ArrayRef>()>& body) {
  // Never destroyed, and made before the destructor below needs it, since that must not allocate.
  static const auto* const escaped = new std::exception_ptr(
      std::make_exception_ptr(Error("it has escaped from a transformed function")));
  Trace inner;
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

ArrayRef Trace::add_placeholder(const ir::TensorType& type) {
  WEFT_ASSERT(capturing());
  return recordings_.front()->add_placeholder(type);
}

std::span<const ir::TensorType> Trace::types_of(std::span<const Operand> operands) {
  operand_types_.clear();
  for (const Operand& operand : operands) operand_types_.push_back(operand.type());
  return operand_types_;
}

ShortVector<ArrayRef> Trace::record(const ir::Op& op, std::span<const Operand> operands,
                                    const ir::Attributes& attributes, Device device) {
  return record(op, operands, device, ir::infer_call(op, types_of(operands), attributes));
}

ShortVector<ArrayRef> Trace::record(const ir::Op& op, std::span<const Operand> operands,
                                    Device device, Recording::CallRef call) {
  WEFT_ASSERT(open_);
  for (const Operand& operand : operands) {
    if (!operand.array) continue;
    WEFT_ASSERT(operand.array->device() == device);
    check_usable(*operand.array);
  }
  Recording& recording = recording_for(device);
  if (capturing()) return recording.append(op, operands, std::move(call), {});
  return append(recording, op, operands, std::move(call));
}

ShortVector<ArrayRef> Trace::append(Recording& recording, const ir::Op& op,
                                    std::span<const Operand> operands, Recording::CallRef call) {
  const std::span<const ir::TensorType> results = call->results;
  if (recording.node_count() >= kMaxNodes) split(recording, {"the limit on a trace's length"});
  if (tf32_changed(recording)) split(recording, {"a change of the TF32 policy"});

  if (pinned_bytes_ > kMaxPinnedBytes && starts_statement_ && !recording.empty()) {
    run_early(recording, {"the limit on old values that are kept in case of a failure"});
  }

  Recording::Stamp stamp{
      .time = now_, .checks = {}, .starts_statement = starts_statement_ || recording.empty()};
  if (call->has_checks) {
    stamp.checks = decide_checks(recording, op, operands, types_of(operands), *call);
  }
  const bool late = stamp.checks.late();
  // A program knows only of its own checks.
  if (Recording* other = late ? next_to_run() : nullptr;
      other != nullptr && other != &recording && other->has_late_checks()) {
    run_early(*other, {"checks on two devices"});
  }
  ShortVector<ArrayRef> arrays = recording.append(op, operands, std::move(call), stamp);
  ++now_;
  has_pending_ops_ = true;
  starts_statement_ = false;
  if (stamp.starts_statement || late) ++epoch_;
  const bool large = function_ && !results.empty() && results[0].bytes() > recording.room_seen;
  large_result_ = large ? std::optional(LargeResult{&recording, results[0].bytes()}) : std::nullopt;
  if (!late) return arrays;

  doubtful_epoch_ = epoch_;
  // Taking back tensors would not run the body's handler, so that needs the error now.
  if (function_ && would_be_caught(typeid(Error), body_frame_)) {
    run_early(recording, {"a check on computed values, inside a try block"}, stamp.time);
  }
  return arrays;
}

// Fusion may spare a result that would not fit, so it is no error yet. But eager code would throw
// here, and a handler in the body has to see that.
void Trace::check_room() {
  const auto [recording, bytes] = *std::exchange(large_result_, std::nullopt);
  if (recording->empty()) return;
  if (memory_of(recording->device()).has_room_for(bytes)) {
    recording->room_seen = bytes;
    return;
  }
  doubtful_epoch_ = epoch_;
  if (would_be_caught(typeid(OutOfMemoryError), body_frame_)) {
    run_early(*recording, {"a result that may not fit, inside a try block"});
  } else {
    last_unhandled_ = now_ - 1;
  }
}

void Trace::assign(Cell& cell, ArrayRef value) {
  WEFT_ASSERT(value->type() == cell.value->type() && value->device() == cell.value->device());
  if (capturing() && !owns(*cell.value)) {
    fail("a transformed function can change only its own results in place; clone() the tensor");
  }
  if (cell.value->pending()) check_usable(*cell.value);
  const Device device = value->device();
  if (recording_for(device).predates_late_check(*cell.value)) {
    const Operand choices[] = {{std::move(value)}, {cell.value}};
    value = std::move(record(ir::commit_op(), choices, {}, device).front());
  } else if (value.use_count() != 1 || !owns(*value)) {
    // An update that is undone takes the old contents, so no other holder may see this very array.
    const Operand source{std::move(value)};
    value = std::move(record(ir::table_op<"clone">(), {&source, 1}, {}, device).front());
  }
  Recording& recording = *recording_of(*value);
  if (cell.value->pending()) {
    recording.continue_update(*cell.value, *value, cell.updating);
  } else {
    cell.updating = cell.value->computed();
    if (cell.updating) recording.start_update(cell.value, *value);
  }
  cell.value = std::move(value);
}

void Trace::compute(const Array& array, const Break& where) {
  check_usable(array);
  ++reads_;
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

ArrayRef Trace::revive(const Recording::Mark& mark) {
  for (const auto& recording : recordings_) {
    if (ArrayRef array = recording->revive(mark)) return array;
  }
  return nullptr;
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
  array.storage();  // Throws if it has failed.
}

}  // namespace weft::trace
