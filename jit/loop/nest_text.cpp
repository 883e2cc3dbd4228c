// Prints a nest.
#include <array>
#include <utility>

#include "jit/loop/nest.h"
#include "tracer/ir/op.h"

namespace weft::loop {
namespace {

std::string describe(const Nest& nest, const Index& index);

std::string describe(const Nest& nest, AtomId id) {
  const Atom& atom = nest.indexer.atom(id);
  switch (atom.kind) {
    case Atom::Kind::Axis: return format_text("i{}", id);
    case Atom::Kind::Dynamic: return format_text("clamp(e{}, {})", atom.id, atom.n);
    case Atom::Kind::Div: return format_text("div({}, {})", describe(nest, atom.inner), atom.n);
    case Atom::Kind::Mod: return format_text("mod({}, {})", describe(nest, atom.inner), atom.n);
    case Atom::Kind::Clamp: break;
  }
  return format_text("clamp({}, {})", describe(nest, atom.inner), atom.n);
}

std::string describe(const Nest& nest, const Index& index) {
  std::string text;
  const auto add = [&](const std::string& term) { text += (text.empty() ? "" : " + ") + term; };
  for (const auto& [atom, coefficient] : index.terms) {
    if (coefficient.is(1)) {
      add(describe(nest, atom));
    } else {
      add(coefficient.is_constant() ? format_text("{}*{}", coefficient, describe(nest, atom))
                                    : format_text("({})*{}", coefficient, describe(nest, atom)));
    }
  }
  if (text.empty() || !index.offset.is(0)) add(to_string(index.offset));
  return text;
}

std::string with_operands(std::string text, const std::vector<ExprId>& operands) {
  for (const ExprId operand : operands) text += format_text(" e{}", operand);
  return text;
}

std::string describe(const Nest& nest, const Expr& expr) {
  switch (expr.kind) {
    case Expr::Kind::Constant:
      return std::visit([](auto value) { return format_text("{}", value); }, expr.number);
    case Expr::Kind::Argument: return format_text("%{}", expr.source);
    case Expr::Kind::Position: return describe(nest, expr.index);
    case Expr::Kind::InRange:
      return format_text("0 <= {} < {}", describe(nest, expr.index), expr.limit);
    case Expr::Kind::Load: return format_text("%{}[{}]", expr.source, describe(nest, expr.index));
    case Expr::Kind::Elementwise:
      return with_operands(ir::primitive_op(expr.primitive).op_type_name, expr.operands);
    case Expr::Kind::RandomBits: return with_operands("prim.random_bits", expr.operands);
    case Expr::Kind::Result: break;
  }
  static constexpr std::array kKinds = {"sum", "compensated_sum", "product", "max",
                                        "min", "moments"};
  const Reduction& reduction = nest.reductions[expr.source];
  return with_operands(
      format_text("{}.{}", kKinds.at(static_cast<std::size_t>(reduction.kind)), expr.part),
      reduction.operands);
}

}  // namespace

std::string to_string(const Nest& nest) {
  std::string text;
  for (const Axis& axis : nest.axes) {
    const char* walk = !axis.reduced ? "for" : nest.ordered ? "in order," : "reducing";
    text += format_text("  {} i{} < {}\n", walk, axis.atom, axis.extent);
  }
  for (std::size_t id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    text += format_text("    e{}: {} = {}\n", id, expr.dtype, describe(nest, expr));
  }
  for (const Store& store : nest.stores) {
    text +=
        format_text("    %{}[{}] = e{}{}\n", store.tensor, describe(nest, store.address),
                    store.value, store.condition ? format_text(" if e{}", *store.condition) : "");
  }
  return text;
}

}  // namespace weft::loop
