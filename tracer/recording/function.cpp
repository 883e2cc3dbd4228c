#include "tracer/recording/function.h"

#include <utility>

#include "runtime/base/log.h"
#include "tracer/recording/cache_miss.h"

namespace weft::trace {
namespace {

// A training batch, the short one that ends an epoch and a validation batch each deserve kernels
// of their own. A fourth size suggests that there will be no end of them.
constexpr int kSpecializedResizes = 2;

}  // namespace

std::string to_string(const Break& where) {
  if (where.at.line() == 0) return where.cause;
  return format_text("{} at {}:{}", where.cause, where.at.file_name(), where.at.line());
}

CompiledRef Function::program_for(const Recording& recording, Hash key) {
  return cache_.find_or_make(key, [&] { return compile_recording(recording); });
}

Compiled Function::compile_recording(const Recording& recording) {
  auto source = std::make_unique<Source>(recording.source());
  const Miss miss = explain_miss(*source, cache_.programs());
  std::unique_lock lock(mutex_);
  const bool generic = miss.resized && resizes_ >= kSpecializedResizes;
  lock.unlock();
  source->signature.generic_sizes = generic;
  // One size among many seldom comes back: it is not worth tuning, or memory of its own.
  source->signature.repeated = !generic;

  Compiled compiled = compile(*source, [&] { admit_compile(miss.reason); });
  if (!compiled.program) return compiled;
  compiled.source = std::move(source);

  lock.lock();
  if (miss.resized && !generic) ++resizes_;
  ++history_.compiles;
  history_.last_compile_reason = miss.reason;
  history_.generic_sizes = generic;
  return compiled;
}

void Function::admit_compile(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (frozen_) fail("jit: the function is frozen, but this call needs a new program: {}", reason);
  if (options_.max_compiles && history_.compiles >= *options_.max_compiles) {
    fail("jit: max_compiles is {}, but this call needs another program: {}", *options_.max_compiles,
         reason);
  }
  log_info("jit: a new program, because " + reason);
}

void Function::finish_call(CallRecord record) {
  const std::scoped_lock lock(mutex_);
  ++history_.calls;
  std::swap(history_.last_call, record);
}

void Function::freeze() {
  const std::scoped_lock lock(mutex_);
  frozen_ = true;
}

Function::History Function::history() const {
  const std::scoped_lock lock(mutex_);
  return history_;
}

std::shared_ptr<Function> Function::backward_function() {
  const std::scoped_lock lock(mutex_);
  if (!backward_) {
    // The pass also covers whatever the caller did with the results, so the limits are not for it.
    backward_ = std::make_shared<Function>(Options{.max_programs = options_.max_programs});
  }
  return backward_;
}

}  // namespace weft::trace
