#include "jit/loop/nest.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace weft::loop {
namespace {

// The ids of the axes that a schedule adds.
constexpr std::int32_t kSplitAxis = -1;
constexpr std::int32_t kOwnerAxis = -2;

// A nest's own axes are its first atoms, and a tensor that fits in memory has fewer than 64.
std::uint64_t bit_of(AtomId atom) { return atom < 64 ? std::uint64_t{1} << atom : 0; }

// Whether every index steps over `outer` as it does over a whole `inner`.
bool used_as_one(const Nest& nest, const Axis& outer, const Axis& inner) {
  bool as_one = outer.reduced == inner.reduced;
  const auto check = [&](const Index& index) {
    as_one =
        as_one && same(index.coefficient(outer.atom), index.coefficient(inner.atom) * inner.extent);
  };
  for (const Expr& expr : nest.exprs) nest.indexer.for_each_part(expr.index, check);
  for (const Store& store : nest.stores) nest.indexer.for_each_part(store.address, check);
  return as_one;
}

// Which expressions the stores and reductions need.
std::vector<bool> find_used(const Nest& nest) {
  std::vector<bool> used(nest.exprs.size());
  std::vector<ExprId> pending;
  for (const Store& store : nest.stores) {
    pending.push_back(store.value);
    if (store.condition) pending.push_back(*store.condition);
    nest.indexer.for_each_part(store.address, [&](const Index& part) {
      for (const auto& term : part.terms) {
        const Atom& atom = nest.indexer.atom(term.first);
        if (atom.kind == Atom::Kind::Dynamic) pending.push_back(atom.id);
      }
    });
  }
  for (const Reduction& reduction : nest.reductions) {
    pending.insert(pending.end(), reduction.operands.begin(), reduction.operands.end());
  }
  while (!pending.empty()) {
    const ExprId id = pending.back();
    pending.pop_back();
    if (used[id]) continue;
    used[id] = true;
    const std::vector<ExprId>& operands = nest.exprs[id].operands;
    pending.insert(pending.end(), operands.begin(), operands.end());
  }
  return used;
}

// So that no query sees another kernel's loads.
void drop_unused(Nest& nest) {
  const std::vector<bool> used = find_used(nest);
  for (std::size_t id = 0; id < used.size(); ++id) {
    if (!used[id]) nest.exprs[id] = {};
  }
}

}  // namespace

ExprId Nest::add(Expr expr) {
  // What an index reads at run time is an operand like any other.
  indexer.for_each_part(expr.index, [&](const Index& part) {
    for (const auto& term : part.terms) {
      const Atom& atom = indexer.atom(term.first);
      if (atom.kind == Atom::Kind::Dynamic) expr.operands.push_back(atom.id);
      if (atom.kind == Atom::Kind::Axis) expr.axes |= bit_of(term.first);
    }
  });
  for (const ExprId operand : expr.operands) {
    expr.pass = std::max(expr.pass, exprs[operand].pass);
    expr.axes |= exprs[operand].axes;
  }
  exprs.push_back(std::move(expr));
  return static_cast<ExprId>(exprs.size()) - 1;
}

std::vector<ExprId> Nest::add(Reduction reduction) {
  reduction.pass = exprs[reduction.operands[0]].pass;
  std::uint64_t varying = 0;
  for (const Axis& axis : axes) varying |= ordered || !axis.reduced ? bit_of(axis.atom) : 0;
  std::vector<ExprId> results;
  results.reserve(reduction.parts());
  for (int part = 0; part < reduction.parts(); ++part) {
    results.push_back(add(Expr{.kind = Expr::Kind::Result,
                               .dtype = reduction.dtype,
                               .source = static_cast<std::int32_t>(reductions.size()),
                               .part = part,
                               .pass = reduction.pass + (ordered ? 0 : 1),
                               .axes = varying}));
  }
  reductions.push_back(std::move(reduction));
  return results;
}

Index Nest::add_axis(Size extent, bool reduced) {
  Index index = indexer.axis(static_cast<std::int32_t>(axes.size()), extent);
  axes.push_back({index.terms[0].first, extent, reduced});
  return index;
}

int Nest::passes() const {
  int last = -1;
  for (const Reduction& reduction : reductions) last = std::max(last, reduction.pass);
  for (const Store& store : stores) {
    if (store.per_element) last = std::max(last, exprs[store.value].pass);
  }
  return last + 1;
}

bool Nest::loads(TensorId tensor) const {
  return std::ranges::any_of(exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && expr.source == tensor;
  });
}

std::vector<TensorId> Nest::loaded_tensors() const {
  std::vector<TensorId> tensors;
  for (const Expr& expr : exprs) {
    if (expr.kind == Expr::Kind::Load) tensors.push_back(expr.source);
  }
  return tensors;
}

std::vector<TensorId> Nest::stored_tensors() const {
  std::vector<TensorId> tensors(stores.size());
  std::ranges::transform(stores, tensors.begin(), &Store::tensor);
  return tensors;
}

bool Nest::is_affine(const Index& index) const {
  return std::ranges::all_of(index.terms, [&](const auto& term) {
    return indexer.atom(term.first).kind == Atom::Kind::Axis;
  });
}

bool Nest::is_linear(const Index& index) const {
  Size stride = 1;
  for (const Axis& axis : std::views::reverse(axes)) {
    if (!same(index.coefficient(axis.atom), stride)) return false;
    stride *= axis.extent;
  }
  return index.offset.is(0) && is_affine(index);
}

bool Nest::depends_on(const Index& index, AtomId atom) const {
  bool found = false;
  indexer.for_each_part(index, [&](const Index& part) {
    for (const auto& term : part.terms) {
      const Atom& used = indexer.atom(term.first);
      found |=
          term.first == atom || (used.kind == Atom::Kind::Dynamic && depends_on(used.id, atom));
    }
  });
  return found;
}

bool Nest::depends_on(ExprId expr, AtomId atom) const {
  return (exprs[expr].axes & bit_of(atom)) != 0;
}

Size Nest::count(bool reduced) const {
  Size product = 1;
  for (const Axis& axis : axes) product *= axis.reduced == reduced ? axis.extent : 1;
  return product;
}

void coalesce_axes(Nest& nest) {
  // A position that has become part of an address would keep its axis apart.
  const std::vector<bool> used = find_used(nest);
  for (std::size_t id = 0; id < used.size(); ++id) {
    if (!used[id] && nest.exprs[id].kind == Expr::Kind::Position) nest.exprs[id].index = {};
  }
  for (std::size_t inner = nest.axes.size(); inner-- > 1;) {
    Axis& outer = nest.axes[inner - 1];
    if (!used_as_one(nest, outer, nest.axes[inner])) continue;
    outer.atom = nest.axes[inner].atom;
    outer.extent *= nest.axes[inner].extent;
    nest.axes.erase(nest.axes.begin() + static_cast<std::ptrdiff_t>(inner));
  }
}

void share_destinations(Nest& nest, std::int64_t owners) {
  const Index owner = nest.indexer.axis(kOwnerAxis, owners);
  nest.axes.insert(nest.axes.begin(), {owner.terms[0].first, owners});
  const ExprId owned =
      nest.add(Expr{.kind = Expr::Kind::InRange,
                    .dtype = DType::Bool,
                    .index = nest.indexer.mod(nest.destination.value(), owners) - owner,
                    .limit = 1});
  for (Store& store : nest.stores) {
    store.condition = nest.add(Expr{Expr::Kind::Elementwise,
                                    DType::Bool,
                                    {store.condition.value(), owned},
                                    ir::Primitive::And});
  }
}

SplitNest split_reduction(const Nest& nest, Size splits, TensorId first_scratch) {
  SplitNest parts{nest};
  const Index split = parts.partial.indexer.axis(kSplitAxis, splits);
  parts.split_atom = split.terms[0].first;
  parts.final = parts.partial;

  // The split takes the place of the reduced axes: innermost after rows, outermost after columns.
  std::vector<Axis>& axes = parts.final.axes;
  const bool rows = axes.back().reduced;
  std::erase_if(axes, [](const Axis& axis) { return axis.reduced; });
  axes.insert(rows ? axes.end() : axes.begin(), {parts.split_atom, splits, true});
  Index address;
  for (const Axis& axis : axes) address = address * axis.extent + Index{0, {{axis.atom, 1}}};

  std::erase_if(parts.partial.stores, [](const Store& store) { return !store.per_element; });
  std::erase_if(parts.final.stores, [](const Store& store) { return store.per_element; });
  for (Reduction& reduction : parts.final.reductions) reduction.operands.clear();
  for (ExprId id = 0; std::cmp_less(id, nest.exprs.size()); ++id) {
    const Expr& result = nest.exprs[id];
    if (result.kind != Expr::Kind::Result) continue;
    const auto tensor = static_cast<TensorId>(first_scratch + parts.scratch.size());
    parts.scratch.push_back(result.dtype);
    parts.partial.stores.push_back({tensor, address, id});
    parts.final.reductions[result.source].operands.push_back(parts.final.add(
        Expr{.kind = Expr::Kind::Load, .dtype = result.dtype, .source = tensor, .index = address}));
  }
  drop_unused(parts.partial);
  drop_unused(parts.final);
  return parts;
}

SplitNest split_scan(const Nest& nest, Size splits, TensorId first_scratch) {
  Nest total = nest;
  total.ordered = false;
  total.stores.clear();
  for (Expr& expr : total.exprs) expr.pass = expr.kind == Expr::Kind::Result ? 1 : 0;
  SplitNest parts = split_reduction(total, splits, first_scratch);

  parts.final = nest;
  parts.final.indexer = parts.partial.indexer;
  for (const Store& store : parts.partial.stores) {
    const Expr& result = nest.exprs[store.value];
    parts.final.reductions[result.source].earlier.push_back(
        parts.final.add(Expr{.kind = Expr::Kind::Load,
                             .dtype = result.dtype,
                             .source = store.tensor,
                             .index = store.address}));
  }
  return parts;
}

}  // namespace weft::loop
