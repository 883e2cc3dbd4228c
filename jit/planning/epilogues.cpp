#include "jit/planning/epilogues.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>

#include "jit/passes/call_site.h"

namespace weft::compiler {
namespace {

using loop::Expr;
using loop::Nest;
using loop::TensorId;

bool contains(const std::vector<TensorId>& tensors, TensorId tensor) {
  return std::ranges::count(tensors, tensor) > 0;
}

class EpilogueFinder {
 public:
  EpilogueFinder(FusedProgram& fused, const LaidOutGraph& laid_out, const ir::Signature& signature,
                 const Target& target, const CallPlanner& calls)
      : ops_(fused.ops),
        aliases_(fused.aliases),
        laid_out_(laid_out),
        graph_(laid_out.graph),
        signature_(signature),
        target_(target),
        calls_(calls) {
    for (const ir::ValueId output : graph_.outputs()) ++uses_[aliases_.memory(output)];
    for (const FusedOp& op : ops_) {
      for (const TensorId tensor : reads_of(op, aliases_)) ++uses_[tensor];
    }
  }

  void run() {
    std::vector<FusedOp> kept;
    for (std::size_t i = 0; i < ops_.size(); ++i) {
      if (!attach(i)) kept.push_back(std::move(ops_[i]));
    }
    ops_ = std::move(kept);
  }

 private:
  bool attach(std::size_t position) {
    const auto* node = std::get_if<const ir::Node*>(&ops_[position].work);
    if (node == nullptr || !is_product(**node)) return false;
    FusedOp* reader = first_reader(position);
    if (reader == nullptr) return false;
    const Nest& nest = std::get<Nest>(reader->work);
    if (!walks_result(nest, (*node)->outputs[0])) return false;

    if (target_.gpu) {
      const std::optional<TensorId> bias = added_bias(nest, **node);
      if (!bias || !calls_.plan(**node, /*adds_bias=*/true).call) return false;
      reader->bias = bias;
    } else {
      // Generic sizes would need a second set of kernels.
      const auto call = signature_.generic_sizes ? nullptr : calls_.plan(**node).call;
      if (!call || call->epilogue_lanes() == 0 || nest.axes.back().extent % call->epilogue_lanes())
        return false;
    }
    reader->product = *node;
    return true;
  }

  // The call waits for that kernel, so not past another call, which would keep more memory alive.
  FusedOp* first_reader(std::size_t position) const {
    const std::vector<TensorId> operands = reads_of(ops_[position], aliases_);
    const TensorId result = writes_of(ops_[position])[0];
    for (std::size_t i = position + 1; i < ops_.size(); ++i) {
      FusedOp& op = ops_[i];
      const auto is_operand = [&](TensorId tensor) { return contains(operands, tensor); };
      const std::vector<TensorId> writes = writes_of(op);
      if (!std::holds_alternative<Nest>(op.work) || op.product != nullptr ||
          std::ranges::any_of(writes, is_operand) || contains(writes, result)) {
        break;
      }
      if (contains(reads_of(op, aliases_), result)) return &op;
    }
    return nullptr;
  }

  // Whether the nest has a point for each element of `result`, in its order, and reads no other.
  bool walks_result(const Nest& nest, TensorId result) const {
    const std::int64_t elements = graph_.type(result).shape.numel();
    const auto strays = [&](const Expr& expr) {
      return expr.kind == Expr::Kind::Load && expr.source == result && !nest.is_linear(expr.index);
    };
    const auto is_piece = [&](const loop::Store& store) { return aliases_.is_piece[store.tensor]; };
    return !nest.axes.empty() && nest.count(true) == 1 && nest.count(false) == elements &&
           nest.reductions.empty() && !nest.ordered &&
           elements <= std::numeric_limits<std::int32_t>::max() &&
           std::ranges::none_of(nest.exprs, strays) && std::ranges::none_of(nest.stores, is_piece);
  }

  // The vector that the nest adds to each row of a matmul, if it does nothing else and nothing else
  // needs the rows. cuBLASLt's activations are left alone, since it does not say what they make of
  // a NaN.
  std::optional<TensorId> added_bias(const Nest& nest, const ir::Node& node) const {
    const TensorId result = node.outputs[0];
    const Shape& shape = graph_.type(result).shape;
    if (!node.is(ir::Primitive::Matmul) || shape.size() != 2 || uses_.at(result) != 1 ||
        is_transposed_matrix(shape, laid_out_.layouts[result]) || nest.stores.size() != 1) {
      return std::nullopt;
    }
    const loop::Store& store = nest.stores[0];
    // A half type is added in float32, by the library too.
    const DType dtype = matmul_problem(graph_, node, signature_).dtype;
    const auto unconverted = [&](loop::ExprId id, DType from, DType to) -> const Expr& {
      const Expr& expr = nest.exprs[id];
      const bool converts = expr.kind == Expr::Kind::Elementwise &&
                            expr.primitive == ir::Primitive::Convert && expr.dtype == to &&
                            nest.exprs[expr.operands[0]].dtype == from;
      return converts ? nest.exprs[expr.operands[0]] : expr;
    };
    if (nest.exprs[store.value].dtype != dtype) return std::nullopt;
    const Expr& sum = unconverted(store.value, compute_type(dtype), dtype);
    if (sum.kind != Expr::Kind::Elementwise || sum.primitive != ir::Primitive::Add ||
        store.condition || !nest.is_linear(store.address) || nest.loads(store.tensor)) {
      return std::nullopt;
    }
    const loop::Axis& columns = nest.axes.back();
    const auto is_result = [&](const Expr& term) {
      return term.kind == Expr::Kind::Load && term.source == result;
    };
    const Expr& first = unconverted(sum.operands[0], dtype, sum.dtype);
    const Expr& second = unconverted(sum.operands[1], dtype, sum.dtype);
    const Expr& bias = is_result(first) ? second : first;
    if (is_result(first) == is_result(second) || bias.kind != Expr::Kind::Load ||
        bias.dtype != dtype || columns.extent != shape[1] ||
        bias.index != loop::Index{0, {{columns.atom, 1}}}) {
      return std::nullopt;
    }
    return bias.source;
  }

  std::vector<FusedOp>& ops_;
  const Aliases& aliases_;
  const LaidOutGraph& laid_out_;
  const ir::Graph& graph_;
  const ir::Signature& signature_;
  const Target& target_;
  const CallPlanner& calls_;
  std::map<TensorId, int> uses_;
};

}  // namespace

void attach_epilogues(FusedProgram& fused, const LaidOutGraph& laid_out,
                      const ir::Signature& signature, const Target& target,
                      const CallPlanner& calls) {
  EpilogueFinder(fused, laid_out, signature, target, calls).run();
}

}  // namespace weft::compiler
