#include "tracer/recording/function.h"

#include <weft/settings.h>

#include <algorithm>
#include <array>
#include <utility>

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

// A size of 1 is fixed in a family's first few programs, which then serve a decoder or a batch of
// one at their best. There may be a program for each set of sizes that are 1, so no more.
constexpr std::size_t kProgramsWithOnesFixed = 4;

void share_kernels(ir::Signature& signature, bool shared) {
  signature.generic_sizes = shared;
  signature.repeated = !shared;
}

// Finds the keys that make up over a fifth of a stream, by Misra and Gries's method.
class FrequentKeys {
 public:
  // Counts it, and says whether it is `lead` ahead, after which it starts again.
  bool count(Hash key, std::int64_t lead) {
    auto* place = std::ranges::find(counters_, key, &Counter::key);
    if (place == counters_.end()) place = std::ranges::find(counters_, 0, &Counter::lead);
    if (place == counters_.end()) {
      for (Counter& counter : counters_) --counter.lead;
      return false;
    }
    *place = {key, (place->lead + 1) % lead};
    return place->lead == 0;
  }

 private:
  struct Counter {
    Hash key;
    std::int64_t lead = 0;
  };
  std::array<Counter, 4> counters_;
};

// How far ahead a size must be to earn a program. That is seldom over 10% faster, and takes as long
// to compile as tens of calls at least. Sizes that each stay for a while, as when a neighbour list
// is rebuilt, would earn them without end, so each one takes 8 times as many calls as the last.
std::int64_t lead_to_earn(std::size_t own_programs) {
  return std::int64_t{8} << (3 * std::clamp<std::size_t>(own_programs, 1, 16));
}

}  // namespace

struct Function::Family {
  Family(const Sizes& sizes, std::size_t capacity)
      : history(sizes.family, sizes.slots), general(capacity) {}

  // Of the programs so far, the one with the fewest sizes below 2, which says most about the rest.
  void note_example(const CompiledRef& compiled, std::span<const std::int64_t> slots) {
    const auto larger = [](const auto& sizes) {
      return std::ranges::count_if(sizes, ir::size_class);
    };
    if (!compiled->program || (example && larger(slots) <= larger(example_slots))) return;
    example = compiled;
    example_slots.assign(slots.begin(), slots.end());
  }

  ForkSafeMutex compiling;  // Guards the history and the example.
  CompiledRef example;
  std::vector<std::int64_t> example_slots;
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
  const Hash family_key = for_installed_executor(sizes.family);
  const Compiles allowed = compiles_allowed();
  // A call that is refused leaves no trace.
  const std::shared_ptr<Family> family =
      allowed == Compiles::Refused
          ? families_.find(family_key).value_or(nullptr)
          : families_.get(family_key,
                          [&] { return std::make_shared<Family>(sizes, options_.max_programs); });
  const bool has_own = family && family->history.has_own_program(sizes.slots);
  if (family && (!has_own || allowed != Compiles::AlsoForSpeed)) {
    if (CompiledRef found = find_general(*family, recording, key, sizes, allowed)) return found;
  }
  if (allowed == Compiles::Refused) return own_program(recording, key, false);

  const std::scoped_lock lock(family->compiling);
  CompiledRef compiled;
  if (has_own) {
    compiled = own_program(recording, key, /*earned=*/!family->history.is_first(sizes.slots));
  } else {
    // Another thread may have made it meanwhile.
    compiled = family->general.find(sizes.slots, GeneralProgram::Fit::Suited);
    if (compiled) return compiled;
    family->history.note(sizes.slots);
    compiled = add_general(*family, recording.source(), sizes.slots,
                           /*with_ones=*/family->general.size() >= kProgramsWithOnesFixed);
  }
  family->note_example(compiled, sizes.slots);
  return compiled;
}

CompiledRef Function::find_general(Family& family, const Recording& recording, Hash key,
                                   const Sizes& sizes, Compiles allowed) {
  using enum GeneralProgram::Fit;
  if (allowed != Compiles::AlsoForSpeed) return family.general.find(sizes.slots, Valid);
  CompiledRef found = family.general.find(
      sizes.slots, family.general.size() < kProgramsWithOnesFixed ? Suited : SuitedButForOnes);
  if (found == nullptr || family.history.is_shipped() || !tuning_enabled()) return found;
  const std::int64_t lead = lead_to_earn(family.history.own_programs());
  if (const std::scoped_lock lock(mutex_); !family.frequent.count(key, lead)) return found;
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
                                  std::span<const std::int64_t> slots, bool with_ones) {
  const Miss miss = explain(source);
  const ir::SlotGroups groups = family.history.groups_at(slots, with_ones ? 1 : 2);
  share_kernels(source.signature, family.general.count_with(groups) >= kSpecializedClasses);
  GeneralProgram made = compile_general(source, slots, groups, ir::Heuristics::Estimated,
                                        [&] { admit_compile(miss.reason); });
  CompiledRef compiled = made.first;
  family.general.add(std::move(made));
  note_compile(*compiled, miss.reason);
  return compiled;
}

// A program that would only be faster must not use up a limit that a needed one may meet.
Function::Compiles Function::compiles_allowed() const {
  const std::scoped_lock lock(mutex_);
  if (frozen_ || history_.compiles >= options_.max_compiles.value_or(INT64_MAX))
    return Compiles::Refused;
  return options_.max_compiles ? Compiles::OnlyIfNeeded : Compiles::AlsoForSpeed;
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

// A size that has varied may be fixed in every program so far, where it was 1 or had its own.
void Function::freeze() {
  for (const std::shared_ptr<Family>& family : families_.values()) {
    const std::scoped_lock lock(family->compiling);
    if (!family->example || !family->history.has_varied() ||
        compiles_allowed() == Compiles::Refused)
      continue;
    const std::vector<std::int64_t>& slots = family->example_slots;
    if (family->general.count_with(family->history.groups_at(slots, 1)) == 0) {
      add_general(*family, family->example->source(), slots, /*with_ones=*/true);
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
