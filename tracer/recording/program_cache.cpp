#include "tracer/recording/program_cache.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "runtime/memory/reclaimable.h"
#include "tracer/ir/collectives.h"
#include "tracer/ir/expand.h"
#include "tracer/recording/recording.h"

namespace weft::trace {
namespace {

// Eager programs share their kernels and keep no buffers, so they are small.
constexpr std::size_t kEagerPrograms = 4096;
constexpr std::size_t kEagerProgramBytes = 3072;  // Measured for `linear`.

std::atomic<ir::Executor*> current_executor = nullptr;

}  // namespace

ir::Executor* installed_executor() { return current_executor.load(); }

void install_executor(ir::Executor& executor) { current_executor.store(&executor); }

ir::CheckedGraph lower(const Source& source) {
  return ir::lower_checks(ir::expand_composites(source.graph), source.settled_checks);
}

Compiled compile(const Source& source, const std::function<void()>& before_compiling) {
  ir::CheckedGraph checked = lower(source);
  const auto communicates = [](const ir::Node& node) { return ir::is_collective(node); };
  if (checked.graph.outputs().empty() &&
      std::ranges::none_of(checked.graph.nodes(), communicates)) {
    return {};
  }
  if (before_compiling) before_compiling();
  WEFT_ASSERT(installed_executor() != nullptr);
  return {.program = installed_executor()->compile(checked.graph, source.signature),
          .checks = std::move(checked.checks)};
}

Compiled compile_generic(const Recording& recording) {
  Source source = recording.source();
  source.signature.generic_sizes = true;
  return compile(source);
}

CompiledRef eager_program_for(const Recording& recording, Hash key) {
  static auto& cache = make_reclaimable_cache<ProgramCache>(kEagerPrograms, kEagerProgramBytes);
  return cache.find_or_make(key, [&] { return compile_generic(recording); });
}

CompiledRef ProgramCache::find_or_make(Hash recording_key, const std::function<Compiled()>& make) {
  // One executor's programs are no answer for another's.
  const Hash key{recording_key.low,
                 recording_key.high ^ reinterpret_cast<std::uintptr_t>(installed_executor())};
  return programs_.get(key, [&] { return std::make_shared<const Compiled>(make()); });
}

}  // namespace weft::trace
