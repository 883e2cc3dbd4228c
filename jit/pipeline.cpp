#include "jit/pipeline.h"

#include <functional>
#include <utility>

#include "jit/fusion/ordering.h"
#include "jit/pass_observer.h"
#include "jit/passes/aligned_products.h"
#include "jit/passes/channel_scales.h"
#include "jit/passes/claims.h"
#include "jit/passes/half_products.h"
#include "jit/passes/layouts.h"
#include "jit/passes/long_scatters.h"
#include "jit/passes/loops.h"
#include "jit/passes/materialize.h"
#include "jit/passes/parallel_order.h"
#include "jit/passes/product_fallbacks.h"
#include "jit/passes/recompute.h"
#include "jit/passes/simplify.h"
#include "jit/passes/sparse_writes.h"
#include "jit/planning/addresses.h"
#include "jit/planning/chains.h"
#include "jit/planning/epilogues.h"
#include "jit/planning/horizontal_fusion.h"
#include "jit/planning/in_place.h"
#include "jit/planning/paired_loops.h"
#include "jit/planning/preparations.h"
#include "jit/planning/prologues.h"
#include "jit/planning/report.h"
#include "jit/planning/scheduling.h"
#include "jit/planning/side_stream.h"
#include "tracer/ir/collectives.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::compiler {
namespace {

struct Pipeline {
  const ir::Signature& signature;
  const Target target;
  Claims& claims;
  PassObserver observer;
  std::optional<InvariantInputs> invariant = {};  // Only for the body of a loop.

  bool is_body() const { return invariant.has_value(); }

  // Graph to graph.
  LaidOutGraph optimize(const ir::Graph& given) {
    observer.after("expand", given);
    ir::Graph graph = expand_unclaimed(given, claims);
    observer.after("claims", graph);
    graph = simplify(ir::chain_collectives(graph));
    observer.after("simplify", graph);
    graph = align_loop_slices(optimize_loops(std::move(graph), target), target);
    observer.after("loop-motion", graph);
    graph = scatter_sparse_writes(graph);
    observer.after("sparse-writes", graph);
    graph = parallelize_ordered(graph, target, claims);
    observer.after("parallel-order", graph);
    graph = widen_long_scatters(graph);
    observer.after("long-scatters", graph);
    graph = narrow_half_products(graph);
    observer.after("half-products", graph);
    graph = fold_channel_scales(std::move(graph), target, claims);
    observer.after("channel-scales", graph);
    graph = align_products(std::move(graph), target, claims);
    observer.after("aligned-products", graph);
    graph = simplify(expand_unclaimed_products(graph, claims));
    observer.after("product-fallbacks", graph);
    graph = recompute_for_backward(std::move(graph), target, claims);
    observer.after("recompute", graph);

    LaidOutGraph laid_out = assign_layouts(std::move(graph), signature, claims);
    observer.after("layouts", [&] { return to_string(laid_out); });
    laid_out = materialize(laid_out, signature, target, claims, invariant);
    observer.after("materialize", [&] { return to_string(laid_out); });
    return laid_out;
  }

  // Graph to nests and calls. It starts again when an update cannot be written in place.
  FusedProgram fuse(const LaidOutGraph& laid_out) {
    for (FusionConstraints constraints;;) {
      const Aliases aliases = find_aliases(laid_out, signature, constraints.rewritten);
      observer.after("aliasing", [&] { return to_string(aliases); });
      const Stages stages = choose_stages(laid_out, aliases, constraints.stored);
      observer.after("stages", [&] { return to_string(stages); });
      const Grouping grouping = form_groups(laid_out.graph, stages, target, constraints.unfused);
      observer.after("groups", [&] { return to_string(grouping, stages); });
      if (auto fused = order_groups(laid_out, aliases, stages, grouping, constraints)) {
        observer.after("ordering", [&] { return to_string(*fused); });
        return *std::move(fused);
      }
    }
  }

  // Nests and calls to launches.
  Launches plan(FusedProgram& fused, const LaidOutGraph& laid_out,
                const FusionViewer& view_fusion) {
    const ir::Graph& graph = laid_out.graph;
    const auto ops = [&] { return to_string(fused); };
    hoist_preparations(fused, graph);
    observer.after("preparations", ops);
    // Generic sizes would need a second set of block kernels.
    if (!signature.generic_sizes) attach_epilogues(fused, graph, target, claims);
    observer.after("epilogues", ops);
    if (view_fusion) view_fusion(graph, fused);
    form_chains(fused, graph, target, claims);
    observer.after("chains", ops);
    if (target.writes_in_place) write_in_place(fused, graph);
    observer.after("in-place", ops);
    if (!signature.generic_sizes) attach_prologues(fused, target, claims);
    observer.after("prologues", ops);
    // A body's launches would need their tables of tensors anew at each step.
    if (!is_body()) fuse_horizontally(fused, graph, target);
    observer.after("horizontal-fusion", ops);
    pair_loops(fused, target);
    observer.after("paired-loops", ops);

    Launches launches = schedule(std::move(fused.ops), fused.aliases, laid_out, signature, target,
                                 claims, std::bind_front(&Pipeline::compile_body, this));
    observer.after("schedule", [&] { return describe_schedules(launches); });
    if (target.has_side_stream && signature.repeated && !is_body()) mark_side_launches(launches);
    observer.after("side-stream", [&] { return describe_schedules(launches); });
    lower_kernels(launches);
    observer.after("loops", [&] { return describe_loops(launches); });

    return launches;
  }

  ScheduledProgram compile(const ir::Graph& graph, const FusionViewer& view_fusion = {}) {
    ScheduledProgram program{optimize(graph)};
    FusedProgram fused = fuse(program.laid_out);
    program.launches = plan(fused, program.laid_out, view_fusion);
    program.aliases = std::move(fused.aliases);
    program.refusals = std::move(fused.refusals);
    return program;
  }

  ScheduledProgram compile_body(const ir::Graph& body, const ir::Signature& its_signature,
                                const InvariantInputs& its_invariant) {
    // A step's slices may lie anywhere, and a store that goes past the caches must be aligned.
    Target stepping = target;
    stepping.cache_bytes = 0;
    stepping.core_cache_bytes = 0;  // Only the outermost loop is split.
    return Pipeline{its_signature, stepping, claims, PassObserver(body, its_signature),
                    its_invariant}
        .compile(body);
  }

  // Launches to a plan.
  PlannedProgram place(ScheduledProgram scheduled, const ir::Symbols& symbols) {
    PlannedProgram program = assign_addresses(scheduled, symbols);
    observer.after("addresses", [&] { return to_string(program.plan); });
    program.plan.repeated = signature.repeated;
    const Launches& launches = scheduled.launches;
    ir::Size result_bytes;
    for (std::size_t i = 0; i < program.outputs.size(); ++i) {
      if (!program.outputs[i].is_update)
        result_bytes += launches.bytes[scheduled.laid_out.graph.outputs()[i]];
    }
    program.report_form = describe_launches(launches, program.plan, result_bytes, symbols);
    program.report_form.text.refused_fusions = std::move(scheduled.refusals);
    return program;
  }
};

}  // namespace

PlannedProgram plan_program(const ir::Graph& graph, const ir::Signature& signature,
                            Backend& backend, const FusionViewer& view_fusion) {
  const ir::Symbols none(ir::Heuristics::Estimated);
  Claims claims(backend, signature);
  Pipeline pipeline{signature, backend.target(), claims, PassObserver(graph, signature)};
  while (true) {
    try {
      return pipeline.place(pipeline.compile(graph, view_fusion),
                            graph.symbols() ? *graph.symbols() : none);
    } catch (const RefusedCall& refused) {
      claims.refuse(refused.site);
    }
  }
}

ir::ProgramReport report_of(const PlannedProgram& program, Backend& backend) {
  const Plan& plan = program.plan;
  const Sizing sizing = size_plan(plan.sizes, plan.repeated, {}, backend.planner()).value();
  return program.report_form.fill(plan.sizes, {}, sizing, backend.planner());
}

}  // namespace weft::compiler
