#include "jit/planning/scheduling.h"

#include <algorithm>
#include <map>
#include <utility>

#include "jit/planning/flops.h"
#include "kernels/collective_call.h"
#include "tracer/ir/collectives.h"

namespace weft::compiler {
namespace {

using loop::Nest;
using loop::TensorId;

// Whether the nest reads and writes whole tensors in different orders.
bool transposes(const Nest& nest, const std::vector<std::size_t>& bytes) {
  if (nest.axes.empty()) return false;
  const auto points = static_cast<std::size_t>(nest.count(false) * nest.count(true));
  return std::ranges::any_of(nest.exprs, [&](const loop::Expr& expr) {
    return expr.kind == loop::Expr::Kind::Load &&
           bytes[expr.source] == points * element_size(expr.dtype) &&
           expr.index.coefficient(nest.axes.back().atom) > 1;
  });
}

void note_origins(ir::LaunchReport& report, const Nest& nest, std::string_view otherwise) {
  const auto note = [&](std::string_view origin) {
    if (std::ranges::count(report.ops, origin) == 0) report.ops.emplace_back(origin);
  };
  for (const loop::Expr& expr : nest.exprs) {
    if (!expr.origin.empty()) note(expr.origin);
  }
  if (report.ops.empty()) note(otherwise);
}

}  // namespace

LaunchMaker::LaunchMaker(const ir::Graph& graph, const Aliases& aliases, const Target& target,
                         const CallPlanner& calls)
    : graph_(graph), aliases_(aliases), target_(target), calls_(calls) {
  for (ir::ValueId value = 0; std::cmp_less(value, graph.value_count()); ++value) {
    bytes_.push_back(graph.type(value).bytes());
  }
}

std::vector<Launch> LaunchMaker::make(const FusedOp& op, bool generic) {
  const auto* node = std::get_if<const ir::Node*>(&op.work);
  if (node == nullptr && op.product == nullptr) return kernel_launches(op, generic);
  std::vector<Launch> made;
  if (node == nullptr) {
    made.push_back(product_with_epilogue(op));
  } else {
    made.push_back(ir::is_collective(**node) ? collective(**node)
                                             : product(**node, /*adds_bias=*/false));
  }
  return made;
}

TensorId LaunchMaker::add_scratch(std::size_t bytes) {
  bytes_.push_back(bytes);
  return static_cast<TensorId>(bytes_.size()) - 1;
}

void LaunchMaker::describe(Launch& launch, const Nest& nest, std::string_view origin) const {
  note_origins(launch.report, nest, origin);
  // A slice of a tensor counts as the slice.
  const auto points = static_cast<std::size_t>(nest.count(false) * nest.count(true));
  std::map<TensorId, std::size_t> loaded;
  for (const loop::Expr& expr : nest.exprs) {
    if (expr.kind == loop::Expr::Kind::Load)
      loaded[expr.source] += points * element_size(expr.dtype);
  }
  for (const auto& [tensor, bytes] : loaded) {
    launch.reads.insert(tensor);
    launch.report.bytes_read += std::min(bytes, bytes_[tensor]);
  }
  for (const loop::Store& store : nest.stores) {
    launch.writes.insert(store.tensor);
    launch.report.bytes_written +=
        std::min(points * element_size(nest.exprs[store.value].dtype), bytes_[store.tensor]);
  }
  launch.report.flops += flops_of(nest);
  launch.report.transposes |= transposes(nest, bytes_);
}

Launch LaunchMaker::kernel_launch(const Nest& nest, loop::LoweredNest lowered,
                                  std::string_view origin) const {
  Launch launch;
  Shape extents;
  for (const loop::Axis& axis : nest.axes) extents.push_back(axis.extent);
  launch.report.name = format_text("{} {}", lowered.kernel.name, extents);
  launch.report.kind = kind_of(nest);
  describe(launch, nest, origin);
  launch.work.emplace<KernelWork>().push_back(std::move(lowered));
  return launch;
}

std::vector<Launch> LaunchMaker::kernel_launches(const FusedOp& op, bool generic) {
  Nest nest = std::get<Nest>(op.work);
  const std::int64_t owners = loop::scatter_owners(loop::workload_of(nest), target_);
  if (nest.destination && owners > 1) loop::share_destinations(nest, owners);
  const loop::Schedule chosen = loop::choose_schedule(loop::workload_of(nest), target_, generic,
                                                      /*may_split=*/nest.passes() == 1);
  std::vector<Launch> made;
  if (chosen.splits == 1) {
    made.push_back(kernel_launch(nest, loop::lower(nest, chosen), op.origin));
    return made;
  }

  const loop::SplitNest parts =
      loop::split_reduction(nest, chosen.splits, static_cast<TensorId>(bytes_.size()));
  for (const DType dtype : parts.scratch) {
    add_scratch(static_cast<std::size_t>(chosen.splits * nest.count(false)) * element_size(dtype));
  }
  made.push_back(kernel_launch(parts.partial, loop::lower(parts.partial, chosen, parts.split_atom),
                               op.origin));
  const loop::Schedule merging =
      loop::choose_schedule(loop::workload_of(parts.final), target_, generic, /*may_split=*/false);
  made.push_back(kernel_launch(parts.final, loop::lower(parts.final, merging), op.origin));
  return made;
}

Launch LaunchMaker::product(const ir::Node& node, bool adds_bias) {
  const auto [call, problem, a, b, steady_weights] = calls_.plan(node, adds_bias);
  if (call == nullptr) fail("{}: no algorithm for {}", node.origin, problem);
  const TensorId out = node.outputs[0];
  return {.work = LibraryWork{.call = call,
                              .a = a,
                              .b = b,
                              .out = out,
                              .workspace = add_scratch(call->workspace_bytes()),
                              .steady_weights = steady_weights},
          .reads = {a, b},
          .writes = {out},
          .report = {.kind = kind_of(node),
                     .name = format_text("{}, by {}", problem, call->name()),
                     .ops = {std::string(node.origin)},
                     .bytes_read = bytes_[a] + bytes_[b],
                     .bytes_written = bytes_[out],
                     .flops = flops_of(graph_, node)}};
}

// The tensors other than `result` that lie as it does.
std::vector<TensorId> LaunchMaker::companions_of(const Nest& nest, TensorId result) const {
  std::set<TensorId> found;
  const auto note = [&](TensorId tensor, const loop::Index& address) {
    const bool alike = bytes_[tensor] == bytes_[result];
    if (tensor != result && alike && nest.is_linear(address)) found.insert(tensor);
  };
  for (const loop::Expr& expr : nest.exprs) {
    if (expr.kind == loop::Expr::Kind::Load) note(expr.source, expr.index);
  }
  for (const loop::Store& store : nest.stores) note(store.tensor, store.address);
  return {found.begin(), found.end()};
}

Launch LaunchMaker::product_with_epilogue(const FusedOp& op) {
  const Nest& nest = std::get<Nest>(op.work);
  Launch launch = product(*op.product, op.bias.has_value());
  auto& work = std::get<LibraryWork>(launch.work);
  const TensorId result = work.out;
  describe(launch, nest, op.origin);
  // The result is read from the cache, and reaches memory only if nothing takes its place.
  launch.report.bytes_read -= bytes_[result];
  launch.reads.erase(result);
  if (op.bias || std::ranges::count(nest.stores, result, &loop::Store::tensor) > 0) {
    launch.report.bytes_written -= bytes_[result];
  }
  if (op.bias) {
    work.bias = op.bias;
    work.out = nest.stores[0].tensor;
    launch.writes = {work.out};
  } else {
    work.epilogue.push_back(loop::lower(nest, {.lanes = work.call->epilogue_lanes()}));
    work.companions = companions_of(nest, result);
    launch.report.name += " with an epilogue";
  }
  return launch;
}

// Its token has done its work by now, and takes no memory.
Launch LaunchMaker::collective(const ir::Node& node) {
  const TensorId in = aliases_.memory(node.inputs[0]);
  const TensorId out = node.outputs[0];
  auto call = std::make_shared<kernels::CollectiveCall>(
      ir::collective_of(node, graph_.type(node.inputs[0])));
  return {
      .work = LibraryWork{.call = call, .a = in, .b = in, .out = out, .workspace = add_scratch(0)},
      .reads = {in},
      .writes = {out},
      .report = {.kind = kind_of(node),
                 .name = format_text("{}, by {}", call->name(), target_.gpu ? "NCCL" : "MPI"),
                 .ops = {std::string(node.origin)},
                 .bytes_read = bytes_[in],
                 .bytes_written = bytes_[out]}};
}

}  // namespace weft::compiler
