#include "jit/planning/launches.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "jit/passes/library_calls.h"
#include "jit/planning/flops.h"

namespace weft::compiler {
namespace {

using loop::Nest;
using loop::TensorId;

// A kernel that waits for its batch keeps its operands alive. Before the last library call, while
// activations fill memory, only one with operands this small may wait.
constexpr std::size_t kMaxDelayedBytes = std::size_t{64} << 10;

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

class LaunchMaker {
 public:
  LaunchMaker(const LaidOutGraph& laid_out, const Homes& homes, const ir::Signature& signature,
              Backend& backend)
      : laid_out_(laid_out),
        graph_(laid_out.graph),
        homes_(homes),
        signature_(signature),
        backend_(backend),
        target_(backend.target()) {
    for (ir::ValueId value = 0; std::cmp_less(value, graph_.value_count()); ++value) {
      launches_.bytes.push_back(graph_.type(value).bytes());
    }
  }

  Launches run(const std::vector<FusedOp>& ops) && {
    std::vector<Batch> batches = find_batches(ops);
    std::vector<Batch*> batch_of(ops.size());
    for (Batch& batch : batches) {
      for (const std::size_t member : batch.members) batch_of[member] = &batch;
    }
    for (std::size_t i = 0; i < ops.size(); ++i) {
      if (const auto* node = std::get_if<const ir::Node*>(&ops[i].work)) {
        add_call(**node);
      } else if (batch_of[i] == nullptr) {
        add_nest(std::get<Nest>(ops[i].work), ops[i].origin);
      } else if (batch_of[i]->members.back() == i) {
        add_batch(std::move(*batch_of[i]), ops);
      }
    }

    return std::move(launches_);
  }

 private:
  struct Batch {
    std::vector<std::size_t> members;
    KernelWork instances;
  };

  TensorId add_scratch(std::size_t bytes) {
    launches_.bytes.push_back(bytes);
    return static_cast<TensorId>(launches_.bytes.size()) - 1;
  }

  loop::Schedule schedule(const Nest& nest, bool generic) const {
    return loop::choose_schedule(loop::workload_of(nest), target_, generic,
                                 /*may_split=*/nest.passes() == 1);
  }

  bool reads_large_intermediate(const Nest& nest) const {
    return std::ranges::any_of(nest.exprs, [&](const loop::Expr& expr) {
      return expr.kind == loop::Expr::Kind::Load && graph_.producer(expr.source) != nullptr &&
             launches_.bytes[expr.source] > kMaxDelayedBytes;
    });
  }

  // The memory of the concatenation that `op` writes a piece of, if it does.
  std::optional<TensorId> concatenation_of(const FusedOp& op) const {
    const auto* nest = std::get_if<Nest>(&op.work);
    if (nest == nullptr || nest->stores.empty()) return std::nullopt;
    const TensorId stored = nest->stores[0].tensor;
    return homes_.is_piece[stored] ? std::optional(stored) : std::nullopt;
  }

  std::vector<Batch> find_batches(const std::vector<FusedOp>& ops) const {
    if (ops.size() < 2) return {};
    // Pieces that follow one another can run in any order, so they batch among themselves: `run`
    // is the position after the last of them, and 0 for any other kernel.
    std::map<std::pair<Hash, std::size_t>, Batch> by_kernel;
    std::size_t run = 0;
    bool calls_follow = false;
    for (std::size_t i = ops.size(); i-- > 0;) {
      const auto* nest = std::get_if<Nest>(&ops[i].work);
      calls_follow |= nest == nullptr;
      if (const auto whole = concatenation_of(ops[i])) {
        if (run == 0 || concatenation_of(ops[i + 1]) != whole) run = i + 1;
      } else {
        run = 0;
        if (nest == nullptr || ops[i].has_successors || nest->passes() > 0) continue;
        if (calls_follow && reads_large_intermediate(*nest)) continue;
      }
      loop::LoweredNest lowered = loop::lower(*nest, schedule(*nest, /*generic=*/true));
      Batch& batch = by_kernel[{loop::hash_of(lowered.kernel), run}];
      batch.members.push_back(i);
      batch.instances.push_back(std::move(lowered));
    }
    std::vector<Batch> batches;
    for (auto& [hash, batch] : by_kernel) {
      std::ranges::reverse(batch.members);
      if (batch.members.size() > 1) batches.push_back(std::move(batch));
    }
    return batches;
  }

  void describe(Launch& launch, const Nest& nest, std::string_view origin) const {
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
      launch.report.bytes_read += std::min(bytes, launches_.bytes[tensor]);
    }
    for (const loop::Store& store : nest.stores) {
      launch.writes.insert(store.tensor);
      launch.report.bytes_written += std::min(points * element_size(nest.exprs[store.value].dtype),
                                              launches_.bytes[store.tensor]);
    }
    launch.report.flops += flops_of(nest);
    launch.report.kind = nest.reductions.empty() ? "elementwise" : "reduction";
    launch.report.transposes |= transposes(nest, launches_.bytes);
  }

  void add_batch(Batch batch, const std::vector<FusedOp>& ops) {
    Launch launch;
    launch.report.name = format_text("elementwise, {} sets of tensors", batch.members.size());
    for (const std::size_t member : batch.members) {
      describe(launch, std::get<Nest>(ops[member].work), ops[member].origin);
    }
    launch.work = std::move(batch.instances);
    launches_.list.push_back(std::move(launch));
  }

  void add_kernel(const Nest& nest, loop::LoweredNest lowered, std::string_view origin) {
    Launch launch;
    Shape extents;
    for (const loop::Axis& axis : nest.axes) extents.push_back(axis.extent);
    launch.report.name = format_text("{} {}", lowered.kernel.name, extents);
    describe(launch, nest, origin);
    launch.work = KernelWork{std::move(lowered)};
    launches_.list.push_back(std::move(launch));
  }

  void add_nest(Nest nest, std::string_view origin) {
    const std::int64_t owners = loop::scatter_owners(loop::workload_of(nest), target_);
    if (nest.destination && owners > 1) loop::share_destinations(nest, owners);
    const bool generic = signature_.generic_sizes;
    const loop::Schedule chosen = schedule(nest, generic);
    if (chosen.splits == 1) return add_kernel(nest, loop::lower(nest, chosen), origin);

    const loop::SplitNest parts =
        loop::split_reduction(nest, chosen.splits, static_cast<TensorId>(launches_.bytes.size()));
    for (const DType dtype : parts.scratch) {
      add_scratch(static_cast<std::size_t>(chosen.splits * nest.count(false)) *
                  element_size(dtype));
    }
    add_kernel(parts.partial, loop::lower(parts.partial, chosen, parts.split_atom), origin);
    const loop::Schedule merging = loop::choose_schedule(loop::workload_of(parts.final), target_,
                                                         generic, /*may_split=*/false);
    add_kernel(parts.final, loop::lower(parts.final, merging), origin);
  }

  bool is_transposed(ir::ValueId matrix) const {
    return is_transposed_matrix(graph_.type(matrix).shape, laid_out_.layouts[matrix]);
  }

  void add_call(const ir::Node& node) {
    LibraryWork work{.a = homes_.memory(node.inputs[0]),
                     .b = homes_.memory(node.inputs[1]),
                     .out = node.outputs[0]};
    Launch launch{.reads = {work.a, work.b}, .writes = {work.out}};
    std::string problem_text;
    if (node.is(ir::Primitive::Matmul)) {
      kernels::MatmulProblem problem = matmul_problem(graph_, node, signature_);
      problem.a_transposed = is_transposed(node.inputs[0]);
      problem.b_transposed = is_transposed(node.inputs[1]);
      if (is_transposed(work.out)) {  // Then compute its transpose, b' a'.
        std::swap(work.a, work.b);
        std::swap(problem.m, problem.n);
        problem.a_transposed = !std::exchange(problem.b_transposed, !problem.a_transposed);
      }
      work.call = backend_.plan_matmul(problem, signature_.repeated);
      launch.report.kind = "matmul";
      problem_text = to_string(problem);
    } else {
      const auto problem = convolution_problem(graph_, node, signature_);
      work.call = backend_.plan_convolution(problem, signature_.repeated);
      launch.report.kind = "convolution";
      problem_text = to_string(problem);
    }
    if (work.call == nullptr) fail("{}: no algorithm for {}", node.origin, problem_text);
    work.workspace = add_scratch(work.call->workspace_bytes());
    launch.report.name = format_text("{}, by {}", problem_text, work.call->name());
    launch.report.ops.emplace_back(node.origin);
    launch.report.bytes_read = launches_.bytes[work.a] + launches_.bytes[work.b];
    launch.report.bytes_written = launches_.bytes[work.out];
    launch.report.flops = flops_of(graph_, node);
    launch.work = std::move(work);
    launches_.list.push_back(std::move(launch));
  }

  const LaidOutGraph& laid_out_;
  const ir::Graph& graph_;
  const Homes& homes_;
  const ir::Signature& signature_;
  Backend& backend_;
  Target target_;
  Launches launches_;
};

}  // namespace

Launches make_launches(const LaidOutGraph& laid_out, const FusedProgram& fused,
                       const ir::Signature& signature, Backend& backend) {
  return LaunchMaker(laid_out, fused.homes, signature, backend).run(fused.ops);
}

}  // namespace weft::compiler
