#include "jit/stored_program.h"

#include <weft/cache.h>
#include <weft/settings.h>

#include <utility>

#include "jit/compiled_program.h"
#include "jit/pipeline.h"
#include "jit/plan/kernel_name.h"
#include "jit/plan/stored_plan.h"
#include "runtime/base/check.h"
#include "runtime/cache/slot.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::compiler {
namespace {

// An eager op's program is planned in less time than a file takes to write, and a sweep over sizes
// makes thousands. Only its kernels are kept.
constexpr std::size_t kMinNodesToStore = 64;

// Plans for one graph with symbols differ in their guards. Past this many, the last is replaced.
constexpr int kMaxVariants = 8;

std::string on_or_off(bool flag) { return flag ? "on" : "off"; }

// A line for each op that the user called. They are the same for one function at any sizes, which
// leads a miss to its nearest entry.
std::string list_ops(const ir::Graph& graph) {
  std::string names;
  std::string_view last;
  for (const ir::Node& node : graph.nodes()) {
    if (std::exchange(last, node.origin) == node.origin) continue;
    const std::string_view prefix = ir::kPrimitivePrefix;
    names.append(last.substr(last.starts_with(prefix) ? prefix.size() : 0)) += '\n';
  }
  return names;
}

cache::Fields describe_plan(const ir::ProgramReport& report, std::string kernels) {
  std::string launches;
  for (const ir::LaunchReport& launch : report.launches) launches += launch.name + '\n';
  return {{"memory", format_text("an arena of {} bytes; {} with the results", report.arena_bytes,
                                 report.peak_bytes)},
          {"launches", std::move(launches)},
          {"kernels", std::move(kernels)}};
}

std::string describe_symbols(const ir::Symbols& symbols) {
  if (symbols.heuristics() != ir::Heuristics::Estimated) return "guarded";
  std::string text;
  for (const ir::Size symbol : symbols.all())
    text += format_text("{} is about {}\n", symbol, symbol.estimate());
  return text;
}

}  // namespace

cache::Fields describe_program(const ir::Graph& graph, const ir::Signature& signature) {
  // A new option stops these lines from compiling, until it has a field too.
  const auto& [device, layouts, updates, tf32, generic_sizes, repeated] = signature;
  const auto& [tf32_convolution, tf32_matmul] = tf32;

  std::string inputs;
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    inputs += format_text("{} {}\n", graph.type(graph.inputs()[i]),
                          layouts[i] ? "in the order " + to_string(layouts[i]->order) : "by value");
  }
  std::string updated;
  for (const ir::Update& update : updates) {
    updated += format_text("output {} overwrites input {}\n", update.output, update.input);
  }
  cache::Fields fields = {
      {"ops", list_ops(graph)},
      {"inputs", std::move(inputs)},
      // With the hash, a fault in the printer cannot make two graphs share a key.
      {"ir", format_text("{}# {}\n", to_string(graph), to_string(hash_of(graph)))},
      {"updates", std::move(updated)},
      {"device", device.is_cpu() ? "cpu" : "cuda"},
      {"tf32 convolution", on_or_off(tf32_convolution)},
      {"tf32 matmul", on_or_off(tf32_matmul)},
      {"generic sizes", on_or_off(generic_sizes)},
      {"repeated", on_or_off(repeated)},
      {"tuning", on_or_off(tuning_enabled())}};
  if (graph.symbols() != nullptr) fields.push_back({"symbols", describe_symbols(*graph.symbols())});
  return fields;
}

std::shared_ptr<ir::Program> find_or_compile(const ir::Graph& graph, const ir::Signature& signature,
                                             Backend& backend) {
  const ir::Symbols* symbols = graph.symbols();
  const std::vector<std::int64_t> sample =
      symbols ? symbols->samples() : std::vector<std::int64_t>();
  const auto load = [&](PlannedProgram planned) {
    return load_program(std::move(planned), sample, signature.device, backend);
  };
  const auto load_new = [&](PlannedProgram planned) {
    std::shared_ptr<ir::Program> program = load(std::move(planned));
    WEFT_ASSERT(program != nullptr);
    return program;
  };
  if (!cache_enabled() || (!signature.repeated && graph.nodes().size() < kMinNodesToStore)) {
    return load_new(plan_program(graph, signature, backend));
  }

  for (int variant = 1;; ++variant) {
    cache::Fields subject = describe_program(graph, signature);
    if (symbols) subject.push_back({"variant", std::to_string(variant)});
    cache::Slot slot(cache::Kind::Program, std::move(subject), backend.environment());
    if (const std::optional<cache::Entry> entry = slot.find()) {
      std::optional<PlannedProgram> found;
      try {
        found = restore_plan(entry->data);
      } catch (const Error& error) {
        slot.reject(error.what());
      }
      if (found) {
        if (auto program = load(*std::move(found))) return program;
        if (symbols && variant < kMaxVariants) continue;
        slot.reject("it serves other sizes, or has a call for which there is no algorithm");
      }
    }
    PlannedProgram planned = plan_program(graph, signature, backend);
    std::string bytes = store_plan(planned);
    std::string kernels;
    for (const loop::Kernel& kernel : planned.plan.kernels) kernels += unique_name(kernel) + '\n';
    std::shared_ptr<ir::Program> program = load_new(std::move(planned));
    slot.store(std::move(bytes), describe_plan(program->report(), std::move(kernels)));
    return program;
  }
}

}  // namespace weft::compiler
