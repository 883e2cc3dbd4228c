#include "jit/stored_program.h"

#include <weft/cache.h>
#include <weft/settings.h>

#include <utility>

#include "jit/compiled_program.h"
#include "jit/plan/kernel_name.h"
#include "jit/plan/stored_plan.h"
#include "runtime/base/check.h"
#include "runtime/cache/slot.h"
#include "tracer/ir/graph_hash.h"

namespace weft::compiler {
namespace {

// An eager op's program is planned in less time than a file takes to write, and a sweep over sizes
// makes thousands. Only its kernels are kept.
constexpr std::size_t kMinNodesToStore = 64;

std::string on_or_off(bool flag) { return flag ? "on" : "off"; }

// The same for one function at any sizes, which leads a miss to its nearest entry.
std::string summarize_ops(const ir::Graph& graph) {
  ir::Key names;
  std::string_view last;
  std::size_t count = 0;
  for (const ir::Node& node : graph.nodes()) {
    if (std::exchange(last, node.origin) == node.origin) continue;
    names.add_text(node.origin);
    ++count;
  }
  return format_text("{} ({:.8})", count, to_string(names.hash()));
}

cache::Fields describe_plan(const PlannedProgram& program) {
  std::string launches;
  for (const ir::LaunchReport& launch : program.report.launches) launches += launch.name + '\n';
  std::string kernels;
  for (const loop::Kernel& kernel : program.plan.kernels) kernels += unique_name(kernel) + '\n';
  return {{"memory", format_text("an arena of {} bytes; {} with the results",
                                 program.report.arena_bytes, program.report.peak_bytes)},
          {"launches", std::move(launches)},
          {"kernels", std::move(kernels)}};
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
  return {{"ops", summarize_ops(graph)},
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
}

std::shared_ptr<ir::Program> find_or_compile(const ir::Graph& graph, const ir::Signature& signature,
                                             Backend& backend) {
  if (!cache_enabled() || (!signature.repeated && graph.nodes().size() < kMinNodesToStore)) {
    return load_program(plan_program(graph, signature, backend), signature.device, backend);
  }
  cache::Slot slot(cache::Kind::Program, describe_program(graph, signature), backend.environment());
  std::optional<PlannedProgram> found;
  if (const std::optional<cache::Entry> entry = slot.find()) {
    try {
      found = restore_plan(entry->data, backend);
    } catch (const Error& error) {
      slot.reject(error.what());
    }
  }
  if (found) return load_program(*std::move(found), signature.device, backend);

  StoredPlan plan = plan_for_storing(graph, signature, backend);
  cache::Fields texts = describe_plan(plan.program);
  auto program = load_program(std::move(plan.program), signature.device, backend);
  slot.store(std::move(plan.bytes), std::move(texts));
  return program;
}

}  // namespace weft::compiler
