#include "tracer/program_cache.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "tracer/checks.h"
#include "tracer/collectives.h"
#include "tracer/expand.h"

namespace weft::trace {
namespace {

std::atomic<ir::Executor*> current_executor = nullptr;

}  // namespace

ir::Executor* installed_executor() { return current_executor.load(); }

void install_executor(ir::Executor& executor) { current_executor.store(&executor); }

Compiled compile(const Source& source, const std::function<void()>& before_compiling) {
  ir::CheckedGraph checked =
      ir::lower_checks(ir::expand_composites(source.graph), source.signature.updates);
  const auto communicates = [](const ir::Node& node) { return ir::is_collective(node); };
  if (checked.graph.outputs().empty() &&
      std::ranges::none_of(checked.graph.nodes(), communicates)) {
    return {};
  }
  if (before_compiling) before_compiling();
  WEFT_ASSERT(installed_executor() != nullptr);
  return {.program = installed_executor()->compile(checked.graph, source.signature),
          .checks = std::move(checked.messages)};
}

CompiledRef ProgramCache::find_or_make(Hash recording_key, const std::function<Compiled()>& make) {
  // One executor's programs are no answer for another's.
  const Hash key{recording_key.low,
                 recording_key.high ^ reinterpret_cast<std::uintptr_t>(installed_executor())};
  return programs_.get(key, [&] { return std::make_shared<const Compiled>(make()); });
}

}  // namespace weft::trace
