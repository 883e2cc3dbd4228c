#include "jit/planning/report.h"

#include <algorithm>
#include <map>
#include <utility>

#include "jit/fusion/fused_program.h"
#include "runtime/base/wording.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::compiler {
namespace {

ir::Size flops_of(const loop::Nest& nest) {
  ir::Size flops;
  for (loop::ExprId id = 0; std::cmp_less(id, nest.exprs.size()); ++id) {
    const loop::Expr& expr = nest.exprs[id];
    if (expr.kind != loop::Expr::Kind::Elementwise || !is_floating_point(expr.dtype) ||
        expr.primitive == ir::Primitive::Convert || expr.primitive == ir::Primitive::Select) {
      continue;
    }
    ir::Size points = 1;
    for (const loop::Axis& axis : nest.axes) {
      if (nest.depends_on(id, axis.atom)) points *= axis.extent;
    }
    flops += points;
  }
  for (const loop::Reduction& reduction : nest.reductions) {
    if (is_floating_point(reduction.dtype)) flops += nest.points();
  }
  return flops;
}

// An element that a batch shares counts once.
ir::Size bytes_of(const View& view) {
  ir::Size bytes = element_size(view.dtype);
  for (std::size_t dim = 0; dim < view.shape.size(); ++dim) {
    if (!view.strides[dim].is(0)) bytes *= view.shape[dim];
  }
  return bytes;
}

// Of one launch.
struct Tally {
  const std::vector<ir::Size>& bytes;
  ir::LaunchReport report;
  ir::Size read;
  ir::Size written;
  ir::Size flops;
  std::optional<ir::Extents> extents;

  void operator()(const KernelInstances& instances) {
    const KernelWork& first = instances.front();
    report.kind = kind_of(first.nest);
    report.name = first.lowered.kernel.name;
    if (instances.size() > 1) {
      report.name += format_text(", {} sets of tensors", instances.size());
    } else {
      extents.emplace();
      for (const loop::Axis& axis : first.nest.axes) extents->push_back(axis.extent);
    }
    for (const KernelWork& kernel : instances) {
      add(kernel.nest, kernel.origin);
      if (kernel.merge) add(kernel.merge->nest, kernel.origin);
    }
  }

  void operator()(const CallWork& call) {
    report.kind = kind_of(call.site);
    note(call.origin);
    flops = call.site.flops;
    for (const View& operand : call.site.operands) read += bytes_of(operand);
    for (const View& result : call.site.results) written += bytes_of(result);
    for (const std::string_view origin : call.site.tail_origins) note(origin);
    if (call.feed) report.name = " feeding the next";
    if (call.prologue) {
      report.name += " with a prologue";
      add(call.prologue->kernel.nest, call.origin);
      read -= bytes[call.operands[call.prologue_operand]];
    }
    if (!call.epilogue) return;
    const loop::Nest& epilogue = call.epilogue->kernel.nest;
    report.name += call.prologue ? " and an epilogue" : " with an epilogue";
    add(epilogue, call.origin);
    // The result is read from the cache, and reaches memory only if nothing takes its place.
    const loop::TensorId result = call.results[0];
    read -= bytes[result];
    if (std::ranges::count(epilogue.stores, result, &loop::Store::tensor) > 0)
      written -= bytes[result];
  }

  void operator()(const LoopWork& loop) {
    const Launches& body = loop.body->launches;
    report.kind = "loop";
    report.name = format_text("loop of {}", counted(std::ssize(body.list), "kernel"));
    if (loop.parts > 1) report.name += format_text(" in {} parts", loop.parts);
    extents = ir::Extents{loop.form.steps};
    note(loop.origin);
    for (const Launch& launch : body.list) {
      Tally step{body.bytes};
      std::visit(step, launch.work);
      read += step.read * loop.form.steps * loop.parts;
      written += step.written * loop.form.steps * loop.parts;
      flops += step.flops * loop.form.steps * loop.parts;
    }
  }

  void operator()(const CollectiveWork& work) {
    report.kind = "collective";
    report.name = to_string(work.collective);
    note(work.origin);
    read = bytes[work.in];
    written = bytes[work.out];
  }

  void note(std::string_view origin) {
    if (std::ranges::count(report.ops, origin) == 0) report.ops.emplace_back(origin);
  }

  void note_origins(const loop::Nest& nest, std::string_view otherwise) {
    const auto computes = [](const loop::Expr& expr) { return !expr.origin.empty(); };
    for (const loop::Expr& expr : nest.exprs) {
      if (computes(expr)) note(expr.origin);
    }
    if (std::ranges::none_of(nest.exprs, computes)) note(otherwise);
  }

  // A slice of a tensor counts as the slice.
  void add(const loop::Nest& nest, std::string_view origin) {
    note_origins(nest, origin);
    const ir::Size points = nest.points();
    std::map<loop::TensorId, ir::Size> loaded;
    for (const loop::Expr& expr : nest.exprs) {
      if (expr.kind != loop::Expr::Kind::Load) continue;
      const ir::Size whole = points * element_size(expr.dtype);
      loaded[expr.source] += whole;
      report.transposes |= !nest.axes.empty() && same(bytes[expr.source], whole) &&
                           expr.index.coefficient(nest.axes.back().atom).estimate() > 1;
    }
    for (const auto& [tensor, total] : loaded) read += min(total, bytes[tensor]);
    for (const loop::Store& store : nest.stores) {
      written += min(points * element_size(nest.exprs[store.value].dtype), bytes[store.tensor]);
    }
    flops += flops_of(nest);
  }
};

}  // namespace

ReportForm describe_launches(const Launches& launches, const Plan& plan, ir::Size result_bytes,
                             const ir::Symbols& symbols) {
  ReportForm form;
  std::vector<ir::Size> costs = {result_bytes};
  for (std::size_t i = 0; i < launches.list.size(); ++i) {
    Tally tally{launches.bytes};
    std::visit(tally, launches.list[i].work);
    form.text.launches.push_back(std::move(tally.report));
    costs.insert(costs.end(), {tally.read, tally.written, tally.flops});
    const auto* call = std::get_if<CallLaunch>(&plan.steps[i].launch);
    ReportForm::Naming& naming = form.namings.emplace_back();
    if (call != nullptr) naming.problem = call->problem;
    if (!tally.extents) continue;
    naming.axes = tally.extents->size();
    costs.insert(costs.end(), tally.extents->begin(), tally.extents->end());
  }
  form.costs = symbols.formulas(costs);
  form.costs.guards.clear();
  return form;
}

}  // namespace weft::compiler
