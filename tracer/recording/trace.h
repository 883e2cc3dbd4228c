// A thread's trace: it records ops, and runs them when their values are needed.
//
// There is one mode. Every op is recorded inside a scope, and runs when the outermost scope ends.
// A jitted function is a scope around its body; outside one, each op opens a scope of its own.
//
// When an op turns out to fail, the body has long gone past it. The trace then runs what came
// before that op, and takes back what came after it, which leaves tensors as eager code would.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tracer/recording/array.h"
#include "tracer/recording/function.h"
#include "tracer/recording/journal.h"
#include "tracer/recording/recording.h"
#include "tracer/recording/snapshots.h"

namespace weft::trace {

struct CapturedGraph {
  ir::Graph graph;
  // One for each of the graph's: a placeholder, an array from outside, or a number.
  std::vector<Operand> inputs;
};

class Trace {
 public:
  // The calling thread's.
  static Trace& current();

  bool open() const { return open_; }
  // The outermost jitted function that is being called, if any.
  const std::shared_ptr<Function>& function() const { return function_; }

  // Calls `body` in a scope. Whatever of its work is still referred to when the outermost scope
  // ends is computed then, also when `body` throws. What eager code would run as one program is a
  // statement. A lack of memory leaves a statement undone as a whole.
  template <typename Body>
  void batch(Body&& body) {
    if (!open_) return in_new_scope([&] { batch(body); });
    if (in_statement_) return body();
    const Statement statement(*this);
    body();
    if (large_result_) check_room();
    unfinished_since_.reset();
  }

  // Calls `body` in a scope, as a call of `function`, which keeps the programs.
  void call(const std::shared_ptr<Function>& function, const std::function<void()>& body);

  // Calls `body` with an empty trace in this one's place, so that an op on computed values can run
  // at once without splitting this one.
  void aside(const std::function<void()>& body);

  // Calls `body` with a trace in this one's place whose ops become a graph and never run. `body`
  // returns the outputs, which it must have recorded. It may use values from outside, but not
  // change them, nor read its own; those that it lets escape fail.
  CapturedGraph capture(Device device, const std::function<std::vector<ArrayRef>()>& body);
  bool capturing() const { return outer_ != nullptr; }
  // While capturing: a new input of the graph.
  ArrayRef add_placeholder(const ir::TensorType& type);
  // While capturing: calls `body` with the trace that this one stands in for.
  void outside(const std::function<void()>& body) { outer_->as_current(body); }
  // Whether `array` is pending in this trace.
  bool owns(const Array& array) const { return recording_of(array) != nullptr; }

  // Appends an op whose arrays are all on `device`. Needs an open scope. Changes nothing if it
  // throws.
  ShortVector<ArrayRef> record(const ir::Op& op, std::span<const Operand> operands,
                               const ir::Attributes& attributes, Device device);
  // The same, for a call that has been inferred from the types of these operands.
  ShortVector<ArrayRef> record(const ir::Op& op, std::span<const Operand> operands, Device device,
                               Recording::CallRef call);
  // Valid until the next call of this or of record().
  std::span<const ir::TensorType> types_of(std::span<const Operand> operands);

  // Gives `cell` a value of the same type and device, in its old value's buffer and layout if that
  // one is computed. Needs an open scope.
  void assign(Cell& cell, ArrayRef value);

  // Makes sure that `array` is not pending, before the host reads it: a break, if it was.
  void compute(const Array& array, const Break& where);
  // How often that has been called.
  std::int64_t reads() const { return reads_; }
  // Ranks may break their traces at different places, so each must reach its collectives in the
  // program's order. Before one on a device, or at once on the host, this runs any that are pending
  // elsewhere: a break, if there are some.
  void run_collectives(const Break& where, std::optional<Device> except = std::nullopt);
  // Says that the op just recorded on `device` holds a collective.
  void note_collective(Device device) { recording_for(device).note_collective(); }

  // Whether the caller's own code may run between the recording of an op and its running.
  bool defers() const { return function_ || capturing(); }
  // What a changeable array holds now, for such an op.
  ArrayRef snapshot(const Array& array) { return snapshots_.take(array); }

  // The calling thread's trace, or the one that it stands in for; null if it has none yet.
  static Trace* outermost();
  // If so, changes to tensors belong in the journal.
  bool has_pending_ops() const { return has_pending_ops_; }
  // Whether a jitted body is being called, as opposed to its programs being run.
  bool in_body() const { return body_frame_ != nullptr && !running_; }
  // Whether `object` is on the stack of the jitted body, and so is gone if that fails.
  bool is_local_to_body(const void* object) const;
  // Says that the program will store this many more bytes, only for the journal's sake.
  void note_pinned(std::size_t bytes) { pinned_bytes_ += bytes; }
  Journal* journal() const { return journal_.get(); }
  void set_journal(std::unique_ptr<Journal> journal) { journal_ = std::move(journal); }
  Time now() const { return now_; }

  // An epoch is a stretch in which no op can be the failing one but the first, so what comes and
  // goes within one needs no journal. Their numbers rise, and differ from those of other traces.
  static std::uint64_t current_epoch();
  std::uint64_t epoch() const { return epoch_; }
  // Whether an op that may well fail has been recorded since that epoch: one with a late check, or
  // with a result that does not fit.
  bool may_fail_after(std::uint64_t epoch) const { return epoch < doubtful_epoch_; }

  // Of an array that is pending here. Reviving gives null once its recording has run or failed.
  Recording::Mark mark(const Array& array) const { return recording_of(array)->mark(array); }
  ArrayRef revive(const Recording::Mark& mark);

 private:
  class Statement {
   public:
    explicit Statement(Trace& trace) : trace_(trace) {
      trace.in_statement_ = trace.starts_statement_ = true;
      trace.unfinished_since_ = trace.now_;
    }
    ~Statement() { trace_.in_statement_ = false; }
    Statement(const Statement&) = delete;
    Statement& operator=(const Statement&) = delete;

   private:
    Trace& trace_;
  };

  struct LargeResult {
    Recording* recording;
    std::size_t bytes;
  };

  Trace();

  template <typename Body>
  void in_new_scope(const Body& body) {
    open_ = true;
    try {
      body();
    } catch (...) {
      close(true);
      throw;
    }
    close(false);
  }

  void as_current(const std::function<void()>& body);
  void call_body(const std::function<void()>& body);
  // record(), unless it is capturing.
  ShortVector<ArrayRef> append(Recording& recording, const ir::Op& op,
                               std::span<const Operand> operands, Recording::CallRef call);
  void check_room();
  Recording& recording_for(Device device);
  Recording* recording_of(const Array& array) const;
  void check_usable(const Array& array) const;

  // These are in trace_running.cpp.
  Recording* next_to_run() const;
  void split(Recording& recording, const Break& where);
  void run_early(Recording& recording, const Break& where, std::optional<Time> handled = {});
  std::optional<Failure> run(Recording& recording, bool as_function);
  Failure roll_back(Failure failure);
  void forget_settled();
  void close(bool body_threw);

  bool open_ = false;
  Trace* outer_ = nullptr;
  std::shared_ptr<Function> function_;
  const void* body_frame_ = nullptr;  // That of the function which calls the jitted body.
  CallRecord call_;
  // No value passes from one to another without being computed, so they run in any order. At most
  // one has late checks, and it runs first.
  std::vector<std::unique_ptr<Recording>> recordings_;
  std::vector<ir::TensorType> operand_types_;
  Snapshots snapshots_;
  std::int64_t reads_ = 0;

  bool in_statement_ = false;
  bool starts_statement_ = false;  // Whether the next op does.
  std::optional<Time> unfinished_since_;
  Time now_ = 0;
  std::uint64_t epoch_;
  std::uint64_t doubtful_epoch_ = 0;  // That of the last op which may well fail, until all has run.
  std::optional<LargeResult> large_result_;  // That of the last op, if it is large.
  // The last op that may not fit, and that no handler of the body surrounds.
  Time last_unhandled_ = -1;
  bool has_pending_ops_ = false;
  bool running_ = false;
  std::size_t pinned_bytes_ = 0;
  std::unique_ptr<Journal> journal_;
  // A failure that is on its way out of the body, and that the scope has to throw.
  std::optional<Failure> escaping_;
};

// How often a check has failed in a program with collectives, on any thread. This rank then skipped
// updates that the others made.
std::int64_t failures_among_collectives();

}  // namespace weft::trace
