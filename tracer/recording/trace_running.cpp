// The part of Trace that runs recordings, and puts things right when one fails.
#include <atomic>
#include <bit>
#include <new>
#include <utility>

#include "tracer/recording/eager_programs.h"
#include "tracer/recording/early_checks.h"
#include "tracer/recording/trace.h"

namespace weft::trace {
namespace {

std::atomic<std::int64_t> shared_failures = 0;

// Leaves the body for an op that failed outside any try block. It is no std::exception, so the
// handlers around the read that found the failure let it pass, as they would never have been
// entered.
struct LeaveBody {};

bool is_lack_of_memory(const std::exception_ptr& exception) {
  if (!exception) return false;  // Not a C++ exception, such as a thread's cancellation.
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

// For the exception that is being handled. A program that is refused, or lacks memory that eager
// code would not, fails at its first op.
Failure failure_of(const Recording& recording) {
  Failure failure{std::current_exception(), recording.start_time()};
  try {
    throw;
  } catch (const OutOfMemoryError&) {
    try {
      failure.time = recording.first_statement_without_room().value_or(failure.time);
    } catch (const std::exception&) {
      return failure;
    }
  } catch (...) {
    return failure;
  }
  return failure;
}

std::optional<Failure> run_and_clear(Recording& recording, const Compiled& compiled) {
  std::optional<Failure> failure = recording.run(compiled);
  if (failure && recording.communicates()) ++shared_failures;
  recording.clear();
  return failure;
}

}  // namespace

std::int64_t failures_among_collectives() { return shared_failures; }

Recording* Trace::next_to_run() const {
  Recording* earliest = nullptr;
  for (const auto& recording : recordings_) {
    if (recording->has_late_checks()) return recording.get();
    if (recording->empty()) continue;
    if (earliest == nullptr || recording->start_time() < earliest->start_time()) {
      earliest = recording.get();
    }
  }
  return earliest;
}

void Trace::split(Recording& recording, const Break& where) {
  if (function_ && !function_->allows_breaks()) {
    fail("jit: error_on_break is set, but the trace has to run early for {}", to_string(where));
  }
  run_early(recording, where);
}

// `handled` is the time of an op whose error the body is about to catch.
void Trace::run_early(Recording& recording, const Break& where, std::optional<Time> handled) {
  if (escaping_) throw LeaveBody();
  if (function_) call_.breaks.push_back(where);
  std::optional<Failure> failure;
  if (Recording* first = next_to_run(); first != &recording && first->has_late_checks()) {
    failure = run(*first, true);
  }
  if (!failure) failure = run(recording, true);
  if (!failure) return;
  // Any try block that the body is in now was entered after such an op.
  const bool unhandled =
      failure->of_check ? failure->time != handled : failure->time <= last_unhandled_;
  if (!function_ || !unhandled) std::rethrow_exception(failure->error);
  escaping_ = std::move(failure);
  throw LeaveBody();
}

std::optional<Failure> Trace::run(Recording& recording, bool as_function) {
  has_pending_ops_ = false;
  running_ = true;
  if (journal_) journal_->drop_unreachable();
  std::optional<Failure> failure;
  try {
    const Hash key = recording.seal();
    as_function = as_function && function_;
    CompiledRef compiled =
        as_function ? function_->program_for(recording, key) : eager_program_for(recording, key);
    if (recording.device().is_cuda()) pass_on_ranges(recording);
    // Nothing may allocate, and so throw, once the program has changed its inputs.
    if (as_function) call_.programs.reserve(std::bit_ceil(call_.programs.size() + 1));
    failure = run_and_clear(recording, *compiled);
    if (as_function && compiled->program) call_.programs.push_back(std::move(compiled));
  } catch (...) {
    failure = failure_of(recording);
  }
  if (failure) return roll_back(*std::move(failure));
  forget_settled();
  return std::nullopt;
}

// Runs what came before the failing op, and drops the rest. That may fail too, at an earlier op:
// the result is the failure that eager code would have met.
Failure Trace::roll_back(Failure failure) {
  has_pending_ops_ = false;
  running_ = true;
  while (true) {
    for (const auto& recording : recordings_) {
      recording->unseal();
      if (recording->empty() || recording->start_time() < failure.time) continue;
      recording->abandon(failure.error);
      recording->clear();
    }
    Recording* const unfinished = next_to_run();
    try {
      if (journal_) {
        journal_->undo(failure.time);
        journal_->drop_unreachable();
      }
      if (unfinished == nullptr) break;
      unfinished->cut_short(failure);
      failure = run_and_clear(*unfinished, *compile_generic(*unfinished)).value_or(failure);
    } catch (...) {
      WEFT_ASSERT(unfinished != nullptr);
      failure.time = unfinished->start_time();
    }
  }
  forget_settled();
  return failure;
}

void Trace::forget_settled() {
  const Recording* const next = next_to_run();
  has_pending_ops_ = next != nullptr;
  if (next == nullptr) doubtful_epoch_ = 0;
  pinned_bytes_ = 0;
  if (journal_) journal_->drop_settled();
  running_ = false;
}

// A recorded op that fails came before the body's own exception, so its error is the one to throw.
void Trace::close(bool body_threw) {
  body_frame_ = nullptr;
  std::optional<Failure> failure;
  if (escaping_) {
    failure = roll_back(*std::exchange(escaping_, std::nullopt));
  } else if (body_threw && unfinished_since_ && is_lack_of_memory(std::current_exception())) {
    failure = roll_back({std::current_exception(), *unfinished_since_});
  }
  unfinished_since_.reset();
  // Part of a body is no program of the function's: it must run even if that is frozen.
  while (has_pending_ops_) failure = run(*next_to_run(), !body_threw);

  open_ = false;
  large_result_.reset();
  snapshots_.clear();
  if (journal_) journal_->clear();
  if (function_) std::exchange(function_, nullptr)->finish_call(std::exchange(call_, {}));
  if (failure) std::rethrow_exception(failure->error);
}

}  // namespace weft::trace
