#include "tracer/recording/function.h"

#include <utility>

#include <algorithm>
#include <array>
#include "runtime/base/log.h"
#include "tracer/ir/sizes/symbols.h"
#include "tracer/recording/general_programs.h"
#include "tracer/recording/size_history.h"

namespace weft::trace {
namespace {

// A few ops need a program for each size, or for each of many classes. When a function has had this
// many for that reason, there will be no end of them, so the rest share their kernels, and are not
// worth tuning or memory of their own.
constexpr int kSpecializedResizes = 2;
constexpr std::size_t kSpecializedClasses = 8;

void share_kernels(ir::Signature& signature, bool shared) {
  signature.generic_sizes = shared;
  signature.repeated = !shared;
}

// Finds the keys that make up over a fifth of a stream, by Misra and Gries's method.
class FrequentKeys {
 public:
  // Counts it, and says whether it is far enough ahead, after which it starts again.
  bool count(Hash key) {
    auto* place = std::ranges::find(counters_, key, &Counter::key);
    if (place == counters_.end()) place = std::ranges::find(counters_, 0, &Counter::lead);
    if (place == counters_.end()) {
      for (Counter& counter : counters_) --counter.lead;
      return false;
    }
    *place = {key, (place->lead + 1) % kLead};
    return place->lead == 0;
  }

 private:
  // A program for one size is seldom over 10% faster, and compiling it takes as long as tens of
  // calls at least.
  static constexpr int kLead = 64;

  struct Counter {
    Hash key;
    int lead = 0;
  };
  std::array<Counter, 4> counters_;
};

}  // namespace

struct Function::Family {
  Family(const Sizes& sizes, std::size_t capacity)
      : history(sizes.family, sizes.slots), general(capacity) {}

  ForkSafeMutex compiling;  // Guards the history.
  SizeHistory history;
  GeneralPrograms general;
  FrequentKeys frequent;  // Guarded by the function's mutex.
};

std::string to_string(const Break& where) {
  if (where.at.line() == 0) return where.cause;
  return format_text("{} at {}:{}", where.cause, where.at.file_name(), where.at.line());
}

CompiledRef Function::program_for(const Recording& recording, Hash key) {
  key = for_installed_executor(key);
  if (std::optional<CompiledRef> own = own_.find(key)) return *std::move(own);
  if (!installed_executor()->takes_symbols(recording.device()))
    return own_program(recording, key, false);

  const Sizes sizes = recording.sizes();
  const std::shared_ptr<Family> family = families_.get(for_installed_executor(sizes.family), [&] {
    return std::make_shared<Family>(sizes, options_.max_programs);
  });
  const bool has_own = family->history.has_own_program(sizes.slots);
  if (!has_own || !may_compile_for_speed()) {
    if (CompiledRef found = find_general(*family, recording, key, sizes)) return found;
  }
  if (has_own) return own_program(recording, key, false);

  const std::scoped_lock lock(family->compiling);
  // Another thread may have made it meanwhile.
  if (CompiledRef found = family->general.find(sizes.slots, GeneralPrograms::Fit::Suited))
    return found;
  family->history.note(sizes.slots);
  return add_general(*family, recording.source(), sizes.slots);
}

CompiledRef Function::find_general(Family& family, const Recording& recording, Hash key,
                                   const Sizes& sizes) {
  using Fit = GeneralPrograms::Fit;
  const bool may_compile = may_compile_for_speed();
  CompiledRef found = family.general.find(sizes.slots, may_compile ? Fit::Suited : Fit::Valid);
  if (found == nullptr || !may_compile || family.history.is_shipped()) return found;
  if (found->symbols.empty()) return found;  // It is as good as their own.
  if (const std::scoped_lock lock(mutex_); !family.frequent.count(key)) return found;
  try {
    const std::scoped_lock lock(family.compiling);
    found = own_program(recording, key, /*earned=*/true);
    family.history.grant_own_program(sizes.slots);
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    log_info(
        format_text("jit: a frequent size goes without a program of its own: {}", error.what()));
  }
  return found;
}

CompiledRef Function::own_program(const Recording& recording, Hash key, bool earned) {
  return own_.get(key, [&] {
    Source source = recording.source();
    const Miss miss = earned ? Miss{"these sizes keep coming back"} : explain(source);
    std::unique_lock lock(mutex_);
    share_kernels(source.signature, miss.resized && lone_resizes_ >= kSpecializedResizes);
    lock.unlock();
    CompiledRef compiled = compile(std::move(source), [&] { admit_compile(miss.reason); });
    note_compile(*compiled, miss.reason);
    lock.lock();
    if (miss.resized && compiled->program) ++lone_resizes_;
    return compiled;
  });
}

CompiledRef Function::add_general(Family& family, Source source,
                                  std::span<const std::int64_t> slots) {
  const Miss miss = explain(source);
  share_kernels(source.signature, family.general.all().size() >= kSpecializedClasses);
  GeneralProgram made =
      compile_general(source, slots, family.history.groups_at(slots), ir::Heuristics::Estimated,
                      [&] { admit_compile(miss.reason); });
  CompiledRef compiled = made.first;
  family.general.add(std::move(made));
  note_compile(*compiled, miss.reason);
  return compiled;
}

// A program that would only be faster must not use up a limit that a needed one may meet.
bool Function::may_compile_for_speed() const {
  const std::scoped_lock lock(mutex_);
  return !frozen_ && !options_.max_compiles;
}

Miss Function::explain(const Source& source) const {
  std::vector<CompiledRef> known = own_.values();
  for (const std::shared_ptr<Family>& family : families_.values()) {
    std::ranges::copy(family->general.all(), std::back_inserter(known));
  }

  return explain_miss(source, known);
}

void Function::note_compile(const Compiled& compiled, std::string reason) {
  if (!compiled.program) return;
  const std::scoped_lock lock(mutex_);
  ++history_.compiles;
  history_.last_compile_reason = std::move(reason);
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

// A size that was 1 whenever a program with symbols was made is fixed in those, although it has
// varied. The first sizes show it as a symbol.
void Function::freeze() {
  for (const std::shared_ptr<Family>& family : families_.values()) {
    const std::scoped_lock lock(family->compiling);
    const std::vector<CompiledRef> programs = family->general.all();
    const SizeHistory::Slots first = family->history.first();
    const ir::SlotGroups wanted = family->history.groups_at(first);
    const auto fixes_one = [&](const CompiledRef& compiled) {
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        if (wanted[i] != ir::kFixed && ir::size_class(compiled->slots[i]) == 0) return true;
      }
      return false;
    };
    if (programs.empty() || !programs[0]->program || !may_compile_for_speed()) continue;
    if (std::ranges::all_of(programs, fixes_one)) {
      add_general(
          *family,
          with_slots(programs[0]->source(), std::vector<ir::Size>(first.begin(), first.end())),
          first);
    }
  }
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
