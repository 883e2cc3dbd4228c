#include "jit/loop/lanes.h"

#include <algorithm>
#include <map>
#include <utility>

namespace weft::loop {
namespace {

// Each place costs a load and a select.
constexpr std::int64_t kMaxInterleaved = 4;
// Up to here, more than a quarter of a register of float32 would be idle.
constexpr std::int64_t kMaxMergedExtent = 11;
// A smaller nest takes a few microseconds either way, and an eager op would be compiled for each
// short extent.
constexpr std::int64_t kMinMergedPoints = 32'768;

Index just(AtomId atom) { return {0, {{atom, 1}}}; }

bool moves_with_lanes(const Nest& nest, AtomId atom) {
  return nest.depends_on(just(atom), nest.axes.back().atom);
}

bool is_constant_in(Size size, std::int64_t low, std::int64_t high) {
  return size.is_constant() && size.sample() >= low && size.sample() <= high;
}

std::optional<Index> without_clamps(const Nest& nest, const Index& index,
                                    std::vector<Atom>& clamps) {
  Index sum{index.offset};
  for (const auto& [id, coefficient] : index.terms) {
    const Atom& atom = nest.indexer.atom(id);
    std::optional<Index> term = just(id);
    if (atom.kind != Atom::Kind::Axis && moves_with_lanes(nest, id)) {
      if (atom.kind != Atom::Kind::Clamp) return std::nullopt;
      clamps.push_back(atom);
      term = without_clamps(nest, atom.inner, clamps);
    }
    if (!term) return std::nullopt;
    sum = sum + *term * coefficient;
  }
  return sum;
}

// Writes a nest's indices for another, in which its two innermost axes are one.
class AxisMerger {
 public:
  AxisMerger(const Nest& from, std::int64_t extent)
      : from_(from), outer_(from.axes.end()[-2]), inner_(from.axes.back()), extent_(extent) {
    for (std::size_t i = 0; i + 2 < from.axes.size(); ++i) {
      axes_[from.axes[i].atom] = to_.add_axis(from.axes[i].extent, /*reduced=*/false);
    }
    merged_ = to_.add_axis(outer_.extent * extent, /*reduced=*/false);
    axes_[outer_.atom] = to_.indexer.div(merged_, extent);
    axes_[inner_.atom] = to_.indexer.mod(merged_, extent);
  }

  bool uses_as_one(const Index& index) const {
    return same(index.coefficient(outer_.atom), index.coefficient(inner_.atom) * inner_.extent);
  }

  Nest run() && {
    for (Expr expr : from_.exprs) {
      // Adding it finds again what an index reads.
      if (!expr.index.terms.empty()) expr.operands.clear();
      expr.index = rewritten(expr.index);
      expr.axes = 0;
      to_.add(std::move(expr));
    }
    for (Store store : from_.stores) {
      store.address = rewritten(store.address);
      to_.stores.push_back(std::move(store));
    }
    return std::move(to_);
  }

 private:
  Index rewritten(const Index& index) {
    const bool as_one = uses_as_one(index);
    Index sum{index.offset};
    if (as_one) sum = sum + merged_ * index.coefficient(inner_.atom);
    for (const auto& [id, coefficient] : index.terms) {
      if (as_one && (id == outer_.atom || id == inner_.atom)) continue;
      sum = sum + rewritten(id) * (same(coefficient, inner_.extent) ? extent_ : coefficient);
    }
    return sum;
  }

  Index rewritten(AtomId id) {
    const Atom& atom = from_.indexer.atom(id);
    switch (atom.kind) {
      case Atom::Kind::Axis: return axes_[id];  // 0 for one that has been coalesced.
      case Atom::Kind::Dynamic: return to_.indexer.dynamic(atom.id, atom.n);
      case Atom::Kind::Div: return to_.indexer.div(rewritten(atom.inner), atom.n);
      case Atom::Kind::Mod: return to_.indexer.mod(rewritten(atom.inner), atom.n);
      case Atom::Kind::Clamp: break;
    }
    return to_.indexer.clamp(rewritten(atom.inner), atom.n);
  }

  const Nest& from_;
  Axis outer_;
  Axis inner_;
  std::int64_t extent_;
  Nest to_;
  Index merged_;
  std::map<AtomId, Index> axes_;
};

}  // namespace

std::optional<StridedAddress> as_strided(const Nest& nest, const Index& address) {
  std::vector<Atom> clamps;
  std::optional<Index> affine = without_clamps(nest, address, clamps);
  if (!affine) return std::nullopt;
  const Size stride = affine->coefficient(nest.axes.back().atom);
  if (stride.is(0) || !is_constant_in(stride, -1, kMaxShuffledStride)) return std::nullopt;
  return StridedAddress{*std::move(affine), stride.sample(), std::move(clamps)};
}

std::optional<std::int64_t> ascending_step(const Nest& nest, const Index& address) {
  std::int64_t total = 0;
  for (const auto& [id, coefficient] : address.terms) {
    if (!moves_with_lanes(nest, id)) continue;
    const Atom& atom = nest.indexer.atom(id);
    if (atom.kind == Atom::Kind::Mod || atom.kind == Atom::Kind::Dynamic) return std::nullopt;
    auto step = atom.kind == Atom::Kind::Axis ? 1 : ascending_step(nest, atom.inner);
    if (!step || !is_constant_in(coefficient, 1, kMaxShuffledStride)) return std::nullopt;
    if (atom.kind == Atom::Kind::Div && atom.n.is_constant())
      step = divide_up(Size(*step), atom.n).sample();
    total += *step * coefficient.sample();
  }
  return total <= kMaxShuffledStride ? std::optional(total) : std::nullopt;
}

bool may_be_nearby(const Nest& nest, const Index& address) {
  return std::ranges::all_of(address.terms, [&](const auto& term) {
    if (!moves_with_lanes(nest, term.first)) return true;
    const Atom& atom = nest.indexer.atom(term.first);
    const bool is_slow = atom.kind == Atom::Kind::Div;
    const std::int64_t most = is_slow ? 4 * kMaxMergedExtent : kMaxInterleaved;
    return is_constant_in(term.second, -most, most);
  });
}

std::optional<AtomId> interleaving_atom(const Nest& nest, const Index& address) {
  for (const auto& [id, coefficient] : address.terms) {
    const Atom& atom = nest.indexer.atom(id);
    if (atom.kind == Atom::Kind::Mod && is_constant_in(atom.n, 2, kMaxInterleaved) &&
        moves_with_lanes(nest, id) && ascending_step(nest, address - just(id) * coefficient)) {
      return id;
    }
  }
  return std::nullopt;
}

bool is_transposed(const Nest& nest, const Index& address, AtomId axis) {
  const AtomId inner = nest.axes.back().atom;
  const Size across = address.coefficient(inner);
  const Size along = address.coefficient(axis);
  if (is_constant_in(across, -1, kMaxInterleaved) || !(along.is(1) || along.is(-1))) return false;
  const Index rest = address - just(inner) * across - just(axis) * along;
  return !nest.depends_on(rest, inner) && !nest.depends_on(rest, axis);
}

std::optional<std::size_t> transposed_axis(const Nest& nest) {
  for (std::size_t axis = 0; axis + 1 < nest.axes.size(); ++axis) {
    // A scan is tiled along its own axis, which comes first.
    if (nest.ordered && axis > 0) break;
    const AtomId atom = nest.axes[axis].atom;
    const auto loads = [&](const Expr& expr) {
      return expr.kind == Expr::Kind::Load && is_transposed(nest, expr.index, atom);
    };
    const auto stores = [&](const Store& store) {
      return is_transposed(nest, store.address, atom);
    };
    if (std::ranges::any_of(nest.exprs, loads) || std::ranges::any_of(nest.stores, stores)) {
      return axis;
    }
  }
  return std::nullopt;
}

Index lane_terms(const Nest& nest, const Index& address) {
  Index moving{0, address.terms};
  std::erase_if(moving.terms,
                [&](const auto& term) { return !moves_with_lanes(nest, term.first); });
  return moving;
}

std::optional<std::size_t> axis_that_shares_lanes(const Nest& nest) {
  std::vector<Index> irregular;
  for (const Expr& expr : nest.exprs) {
    if (expr.kind != Expr::Kind::Load || as_strided(nest, expr.index)) continue;
    Index moving = lane_terms(nest, expr.index);
    if (!nest.is_affine(moving)) irregular.push_back(std::move(moving));
  }
  if (irregular.empty() || nest.axes.size() < 2) return std::nullopt;
  const std::size_t axis = nest.axes.size() - 2;
  const auto is_shared = [&](const Index& moving) {
    return !nest.depends_on(moving, nest.axes[axis].atom);
  };
  return std::ranges::all_of(irregular, is_shared) ? std::optional(axis) : std::nullopt;
}

void merge_short_axis(Nest& nest) {
  if (nest.axes.size() < 2 || nest.is_scan_or_scatter() || nest.passes() > 0 ||
      likely_less(nest.points(), kMinMergedPoints)) {
    return;
  }
  const Axis& inner = nest.axes.back();
  const AtomId outer = nest.axes.end()[-2].atom;
  const auto is_dense = [&](const Store& store) {
    return nest.is_affine(store.address) && store.address.coefficient(inner.atom).is(1) &&
           same(store.address.coefficient(outer), inner.extent);
  };
  // An index that is computed or loaded along one of the two is shared along the other.
  const auto looks_up = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && std::ranges::any_of(expr.operands, [&](ExprId index) {
             return nest.depends_on(index, inner.atom) != nest.depends_on(index, outer);
           });
  };
  if (!std::ranges::all_of(nest.stores, is_dense) || std::ranges::any_of(nest.exprs, looks_up))
    return;
  const std::int64_t most = transposed_axis(nest) ? kMaxInterleaved : kMaxMergedExtent;
  const auto extent = small_value(inner.extent, most);
  if (!extent || *extent < 2) return;
  nest = AxisMerger(nest, *extent).run();
}

}  // namespace weft::loop
