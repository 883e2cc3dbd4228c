#include "tracer/recording/eager_programs.h"

#include <algorithm>
#include <utility>

#include "runtime/base/once_cache.h"
#include "runtime/memory/reclaimable.h"
#include "tracer/ir/sizes/symbols.h"
#include "tracer/recording/general_programs.h"
#include "tracer/recording/recording.h"

namespace weft::trace {
namespace {

// Eager programs share their kernels and keep no buffers, so they are small. The bytes are measured
// for `linear`.
constexpr std::size_t kEagerPrograms = 4096;
constexpr std::size_t kEagerProgramBytes = 768;
constexpr std::size_t kEagerFamilies = 1024;
constexpr std::size_t kEagerFamilyBytes = 8192;
// Schedules have a few classes of size, and short reductions one for each length.
constexpr std::size_t kProgramsOfFamily = 32;
// One op and its views have fewer. With more, as in an optimizer's step over all its parameters,
// the sizes hardly ever change, and kernels with fixed sizes can share launches.
constexpr std::ptrdiff_t kMaxSymbols = 48;

Source generic_source(const Recording& recording) {
  Source source = recording.source();
  source.signature.generic_sizes = true;
  return source;
}

CompiledRef find_or_generalize(const Recording& recording) {
  if (!installed_executor()->takes_symbols(recording.device())) return compile_generic(recording);
  const auto [family, slots] = recording.sizes();
  const std::ptrdiff_t symbols = std::ranges::count_if(slots, ir::size_class);
  if (symbols == 0 || symbols > kMaxSymbols) return compile_generic(recording);

  using Families = OnceCache<Hash, std::shared_ptr<GeneralPrograms>>;
  static auto& families = make_reclaimable_cache<Families>(kEagerFamilies, kEagerFamilyBytes);
  // Which sizes are below 2 is part of the key, so that no program's bits depend on earlier calls.
  const ir::SlotGroups groups = ir::separate_slots(slots);
  const Hash pattern = hash_bytes(groups.data(), groups.size() * sizeof(groups[0]));
  const auto programs =
      families.get(for_installed_executor({family.low ^ pattern.low, family.high}),
                   [] { return std::make_shared<GeneralPrograms>(kProgramsOfFamily); });
  if (CompiledRef found = programs->find(slots, GeneralProgram::Fit::Valid)) return found;
  GeneralProgram made =
      compile_general(generic_source(recording), slots, groups, ir::Heuristics::Guarded);
  CompiledRef first = made.first;
  programs->add(std::move(made));
  return first;
}

}  // namespace

CompiledRef compile_generic(const Recording& recording) {
  return compile(generic_source(recording));
}

CompiledRef eager_program_for(const Recording& recording, Hash key) {
  static auto& cache =
      make_reclaimable_cache<OnceCache<Hash, CompiledRef>>(kEagerPrograms, kEagerProgramBytes);
  return cache.get(for_installed_executor(key), [&] { return find_or_generalize(recording); });
}

}  // namespace weft::trace
