#include "tracer/recording/compiled.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "tracer/ir/collectives.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::trace {
namespace {

std::atomic<ir::Executor*> current_executor = nullptr;

std::shared_ptr<ir::Program> program_of(const ir::Graph& graph, const ir::Signature& signature,
                                        const std::function<void()>& before_compiling) {
  const auto communicates = [](const ir::Node& node) { return ir::is_collective(node); };
  if (graph.outputs().empty() && std::ranges::none_of(graph.nodes(), communicates)) return nullptr;
  if (before_compiling) before_compiling();
  WEFT_ASSERT(installed_executor() != nullptr);
  return installed_executor()->compile(graph, signature);
}

// Only a jitted function's programs can be refused, and only theirs are asked about afterwards.
bool is_of_function(const std::function<void()>& before_compiling) {
  return bool(before_compiling);
}

// Tensors are numbered as in a miss's reason.
std::vector<std::string> describe_varying(const Source& general) {
  const ir::Graph& graph = general.graph;
  std::vector<std::string> lines;
  std::set<std::int32_t> unnamed;
  if (graph.symbols() == nullptr) return lines;
  for (const ir::Size symbol : graph.symbols()->all()) unnamed.insert(symbol.id());
  const auto names_symbol = [&](const ir::Type& type) {
    return std::ranges::count_if(type.shape,
                                 [&](ir::Size size) { return unnamed.erase(size.id()) > 0; }) > 0;
  };
  std::size_t tensors = 0;
  for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
    const ir::Type& type = graph.type(graph.inputs()[i]);
    names_symbol(type);
    if (!type.shape.is_constant()) lines.push_back(format_text("input {}: {}", tensors, type));
    if (general.signature.inputs[i]) ++tensors;
  }
  for (std::size_t i = 0; i < graph.nodes().size() && !unnamed.empty(); ++i) {
    const ir::Node& node = graph.nodes()[i];
    if (node.outputs.empty() || !names_symbol(graph.type(node.outputs[0]))) continue;
    lines.push_back(
        format_text("op {} ({}): {}", i, ir::base_name(*node.op), graph.type(node.outputs[0])));
  }
  return lines;
}

}  // namespace

ir::Executor* installed_executor() { return current_executor.load(); }
void install_executor(ir::Executor& executor) { current_executor.store(&executor); }

Hash for_installed_executor(Hash key) {
  return {key.low, key.high ^ reinterpret_cast<std::uintptr_t>(installed_executor())};
}

Source Compiled::source() const {
  const Source& first = compilation->source.value();
  return slots.empty() ? first
                       : with_slots(first, std::vector<ir::Size>(slots.begin(), slots.end()));
}

// The messages of a program for many sizes have symbols in them.
ir::LoweredCheck Compiled::check(std::size_t number) const {
  return slots.empty() ? compilation->checks[number] : lower(source()).checks.at(number);
}

CompiledRef compile(Source source, const std::function<void()>& before_compiling) {
  ir::CheckedGraph checked = lower(source);
  auto program = program_of(checked.graph, source.signature, before_compiling);
  Compilation compilation{std::move(checked.checks)};
  if (program && is_of_function(before_compiling)) compilation.source = std::move(source);
  return std::make_shared<const Compiled>(
      std::move(program), std::make_shared<const Compilation>(std::move(compilation)));
}

CompiledRef GeneralProgram::at(std::span<const std::int64_t> slots) const {
  std::optional<ir::SizeMatcher::Match> match = matcher.match(slots);
  if (!match) return nullptr;
  if (!first->program || match->symbols == first->symbols) return first;
  std::shared_ptr<ir::Program> program = first->program->resized(match->symbols);
  if (program == nullptr) return nullptr;
  return std::make_shared<const Compiled>(std::move(program), first->compilation,
                                          std::vector(slots.begin(), slots.end()),
                                          std::move(match->symbols));
}

GeneralProgram::Fit GeneralProgram::fit(std::span<const std::int64_t> slots) const {
  Fit worst = Fit::Suited;
  for (const std::int32_t slot : matcher.sources) {
    const int now = ir::size_class(slots[slot]);
    const int then = ir::size_class(first->slots[slot]);
    if (now != then)
      worst = std::max(worst, std::max(now, then) == 1 ? Fit::SuitedButForOnes : Fit::Valid);
  }
  return worst;
}

GeneralProgram compile_general(const Source& source, std::span<const std::int64_t> slots,
                               const ir::SlotGroups& groups, ir::Heuristics heuristics,
                               const std::function<void()>& before_compiling) {
  ir::CheckedGraph checked;
  Compilation compilation;
  const ir::Generalized general =
      ir::generalize(slots, groups, heuristics, [&](const ir::Generalized& given) {
        const Source with_symbols = with_slots(source, given.slots);
        if (is_of_function(before_compiling)) compilation.varying = describe_varying(with_symbols);
        checked = lower(with_symbols);
      });
  ir::SizeMatcher matcher = general.matcher();
  // The program keeps guards of its own, so that it is right wherever the disk cache takes it.
  general.symbols->clear_guards();
  auto program = program_of(checked.graph, source.signature, before_compiling);
  compilation.checks = std::move(checked.checks);
  if (program && (is_of_function(before_compiling) || !compilation.checks.empty())) {
    compilation.source = source;
  }
  return {std::move(matcher), groups,
          std::make_shared<const Compiled>(
              std::move(program), std::make_shared<const Compilation>(std::move(compilation)),
              std::vector(slots.begin(), slots.end()), general.symbols->samples())};
}

}  // namespace weft::trace
