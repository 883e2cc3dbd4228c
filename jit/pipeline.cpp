#include "jit/pipeline.h"

#include <utility>

#include "jit/fusion/ordering.h"
#include "jit/passes/half_products.h"
#include "jit/passes/layouts.h"
#include "jit/passes/product_fallbacks.h"
#include "jit/passes/long_scatters.h"
#include "jit/passes/simplify.h"
#include "jit/planning/addresses.h"
#include "jit/planning/horizontal_fusion.h"
#include "jit/planning/epilogues.h"
#include "jit/planning/in_place.h"
#include "jit/planning/side_stream.h"
#include "jit/planning/preparations.h"
#include "runtime/base/dump.h"
#include "tracer/ir/collectives.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/text/round_trip.h"
#include "tracer/text/saved_ir.h"

namespace weft::compiler {
namespace {

// Verifies and dumps one program's IR as it goes through the passes.
class PassObserver {
 public:
  PassObserver(const ir::Graph& graph, const ir::Signature& signature) : signature_(signature) {
    if (ir::verifying()) ir::check_round_trip(graph, signature);
    if (dumping()) prefix_ = "program-" + to_string(ir::hash_of(graph)).substr(0, 12);
  }

  void after(std::string_view pass, const ir::Graph& graph) {
    if (ir::verifying()) ir::verify(graph);
    if (prefix_.empty()) return;
    std::string text = ir::saved_ir_header() + to_string(graph, signature_);
    if (text != last_text_) write(pass, "weft", text);
    last_text_ = std::move(text);
  }

  void after_planning(const PlannedProgram& program) {
    if (prefix_.empty()) return;
    std::string text;
    for (const ir::LaunchReport& launch : program.report.launches) text += launch.name + "\n";
    for (const loop::Kernel& kernel : program.plan.kernels) {
      text += format_text("\n// {}\n{}", to_string(hash_of(kernel)), to_string(kernel));
    }
    write("loops", "txt", text);
  }

 private:
  void write(std::string_view pass, std::string_view extension, std::string_view text) {
    write_dump(format_text("{}.{}-{}.{}", prefix_, files_++, pass, extension), text);
  }

  const ir::Signature& signature_;
  std::string prefix_;
  std::string last_text_;
  int files_ = 0;
};

}  // namespace

PlannedProgram plan_program(const ir::Graph& graph, const ir::Signature& signature,
                            Backend& backend, const FusionViewer& view_fusion) {
  PassObserver observer(graph, signature);
  observer.after("expand", graph);
  const ir::Graph simplified = simplify(ir::chain_collectives(graph));
  observer.after("simplify", simplified);
  const ir::Graph accurate = widen_long_scatters(simplified);
  observer.after("long-scatters", accurate);
  const ir::Graph narrowed = narrow_half_products(accurate);
  observer.after("half-products", narrowed);
  const ir::Graph supported = simplify(lower_unsupported_calls(narrowed, signature, backend));
  observer.after("library-calls", supported);
  const LaidOutGraph laid_out = assign_layouts(supported, signature, backend);
  observer.after("layouts", laid_out.graph);

  const Target target = backend.target();
  FusedProgram fused = fuse(laid_out, signature, target);
  if (view_fusion) view_fusion(laid_out.graph, fused);
  const Aliases& aliases = fused.aliases;
  const CallPlanner calls(laid_out, aliases, signature, backend);
  attach_epilogues(fused, laid_out, signature, target, calls);
  if (!target.gpu) write_in_place(fused, laid_out.graph);
  Launches launches = make_launches(laid_out.graph, fused, signature, target, calls);
  if (target.gpu && signature.repeated) mark_side_launches(launches);

  PlannedProgram program{.report = {.refused_fusions = std::move(fused.refusals)}};
  std::vector<loop::TensorId> externals = laid_out.graph.inputs();
  for (const ir::ValueId output : laid_out.graph.outputs()) {
    const bool is_update = laid_out.graph.producer(aliases.memory(output)) == nullptr;
    program.outputs.push_back({laid_out.layouts[output], launches.bytes[output], is_update});
    if (is_update) continue;
    externals.push_back(aliases.memory(output));
    program.report.peak_bytes += launches.bytes[output];
  }
  attach_steady_weights(launches, laid_out.graph, externals);
  for (Launch& launch : launches.list) program.report.launches.push_back(std::move(launch.report));
  program.plan = assign_addresses(std::move(launches), externals, signature.inputs.size(), aliases);
  program.plan.repeated = signature.repeated;
  program.report.arena_bytes = program.plan.arena_bytes;
  program.report.peak_bytes += program.plan.arena_bytes;
  observer.after_planning(program);
  return program;
}

}  // namespace weft::compiler
