#include "jit/loop/evaluator.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "jit/loop/arithmetic.h"
#include "jit/loop/lanes.h"
#include "runtime/base/check.h"

namespace weft::loop {
namespace {

constexpr std::int64_t kLineBytes = 64;
// Each tile is up to 160 shuffles of code. Any further transposed loads are gathers.
constexpr std::size_t kMaxTiles = 8;

}  // namespace

DType index_type_for(const Nest& nest) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 30;
  bool fits = true;
  // 64 bits serve any size, so only fitting needs a guard.
  const auto must_fit = [&](Size size) { fits = fits && size.sample() < kLimit && size < kLimit; };
  must_fit(nest.points());
  const auto note = [&](const Index& index) {
    Size magnitude = max(index.offset, -index.offset);
    for (const auto& [atom, coefficient] : index.terms) {
      const Size step = coefficient < 0 ? -coefficient : coefficient;
      magnitude += step * nest.indexer.bounds({0, {{atom, 1}}}).max;
      must_fit(nest.indexer.atom(atom).n);
    }
    must_fit(magnitude);
  };
  for (const Expr& expr : nest.exprs) nest.indexer.for_each_part(expr.index, note);
  for (const Store& store : nest.stores) nest.indexer.for_each_part(store.address, note);
  return fits ? DType::Int32 : DType::Int64;
}

Id Parameters::word(DType dtype, Size word) {
  DType passed = is_floating_point(dtype) ? DType::Float64 : DType::Int64;
  if (dtype == DType::Int32) passed = dtype;
  arguments_.push_back({.word = word});
  const int position = builder_.add_parameter(Parameter::Kind::Value, passed, "n");
  return builder_.convert(builder_.parameter_value(position), dtype);
}

int Parameters::of(TensorId tensor, DType dtype, bool is_number) {
  const auto [entry, is_new] = positions_.try_emplace(tensor);
  if (!is_new) return entry->second;
  arguments_.push_back({tensor});
  if (is_number) {
    entry->second = builder_.add_parameter(Parameter::Kind::Value, dtype, "number");
  } else if (written_.contains(tensor)) {
    entry->second = builder_.add_parameter(Parameter::Kind::WritePointer, dtype, "out");
  } else {
    entry->second = builder_.add_parameter(Parameter::Kind::ReadPointer, dtype, "in");
  }
  return entry->second;
}

Evaluator::Evaluator(Parameters& parameters, const Nest& nest, const Schedule& schedule)
    : parameters_(parameters),
      builder_(parameters.builder()),
      nest_(nest),
      schedule_(schedule),
      index_type_(index_type_for(nest)),
      has_symbols_(!nest.points().is_constant()) {}

bool Evaluator::is_argument(Size value) const {
  // Strides, windows and paddings are small, and there are few of them.
  constexpr std::int64_t kMaxSetting = 16;
  if (!value.is_constant()) return true;
  return schedule_.generic && !(has_symbols_ && std::abs(value.sample()) <= kMaxSetting);
}

Id Evaluator::constant(DType dtype, Number value) {
  if (!schedule_.generic) return builder_.literal(dtype, value);
  return parameters_.word(dtype, to_word(round_to(dtype, value)));
}

Id Evaluator::size(DType dtype, Size value) {
  if (!is_argument(value)) return builder_.literal(dtype, value.sample());
  // A generic kernel's parameters must not depend on which of its constants are equal.
  if (value.is_constant()) return constant(dtype, value.sample());
  const auto [entry, is_new] = sizes_.try_emplace({dtype, value.id()});
  if (is_new) entry->second = parameters_.word(dtype, value);
  return entry->second;
}

Id Evaluator::evaluate(ExprId id) {
  if (const auto known = point_.values.find(id); known != point_.values.end()) return known->second;
  const auto tile = point_.loaded_tiles.find(id);
  const Id value = tile == point_.loaded_tiles.end()
                       ? compute(nest_.exprs[id])
                       : builder_.shared_load(tile->second, point_.tile_offset, schedule_.lanes);
  point_.values[id] = value;
  return value;
}

std::vector<Id> Evaluator::evaluate(std::span<const ExprId> ids) {
  std::vector<Id> values;
  values.reserve(ids.size());
  for (const ExprId id : ids) values.push_back(evaluate(id));
  return values;
}

void Evaluator::set_results(std::int32_t reduction, std::span<const Id> state) {
  for (ExprId id = 0; std::cmp_less(id, nest_.exprs.size()); ++id) {
    const Expr& expr = nest_.exprs[id];
    if (expr.kind == Expr::Kind::Result && expr.source == reduction)
      point_.values[id] = state[expr.part];
  }
}

Id Evaluator::compute(const Expr& expr) {
  std::vector<Id> operands = evaluate(expr.operands);
  switch (expr.kind) {
    case Expr::Kind::Constant:
      // A 0 is no size, and a generic kernel is better for knowing it.
      return as_real(expr.number) == 0 ? builder_.literal(expr.dtype, expr.number)
                                       : constant(expr.dtype, expr.number);
    case Expr::Kind::Argument:
      return builder_.parameter_value(parameters_.of(expr.source, expr.dtype, /*is_number=*/true));
    case Expr::Kind::Position: return builder_.convert(position(expr.index, false), expr.dtype);
    case Expr::Kind::InRange: return in_range(expr.index, expr.limit);
    case Expr::Kind::Load: return load(expr);
    case Expr::Kind::Elementwise:
      return emit_elementwise(builder_, expr.primitive, expr.dtype, std::move(operands));
    case Expr::Kind::RandomBits: return emit_random_bits(builder_, operands[0], operands[1]);
    case Expr::Kind::Result: break;
  }
  fail_internal("a reduction's result is used before its pass has ended");
}

Id Evaluator::in_range(const Index& index, Size limit) {
  const Id value = position(index, false);
  const Id from_start = builder_.apply(Opcode::LessEqual, {integer(0), value});
  return builder_.apply(Opcode::And, {from_start, builder_.less(value, size(limit))});
}

Id Evaluator::both(std::optional<Id> mask, Id condition) {
  return mask ? builder_.apply(Opcode::And, {*mask, condition}) : condition;
}

void Evaluator::announce(int pointer, DType dtype, Id offset, std::int64_t stride, bool masked) {
  // A strided access masks off what lies between its lanes.
  if (!schedule_.announces_masked || (!masked && stride <= 1)) return;
  const auto line = kLineBytes / static_cast<std::int64_t>(element_size(dtype));
  for (std::int64_t at = 0; at < schedule_.lanes * std::abs(stride); at += line) {
    builder_.prefetch(pointer, builder_.add(offset, integer(stride < 0 ? -at : at)), /*level=*/1);
  }
}

Id Evaluator::load(const Expr& expr) {
  const int pointer = parameters_.of(expr.source, expr.dtype, /*is_number=*/false);
  if (schedule_.shuffles && schedule_.lanes > 1 &&
      nest_.depends_on(expr.index, nest_.axes.back().atom)) {
    if (const std::optional<Id> loaded = load_shuffled(expr, pointer)) return *loaded;
  }
  const Access from = access(expr.index);
  return builder_.load(pointer, from.offset, from.lanes, from.mask);
}

std::optional<Id> Evaluator::load_shuffled(const Expr& expr, int pointer) {
  if (const auto strided = as_strided(nest_, expr.index)) {
    std::optional<Id> mask = point_.mask;
    for (const Atom& clamp : strided->clamps) mask = both(mask, in_range(clamp.inner, clamp.n));
    const Id offset = position(strided->address, true);
    announce(pointer, expr.dtype, offset, strided->stride, mask.has_value());
    return builder_.load_strided(pointer, offset, schedule_.lanes, strided->stride, mask);
  }
  // The others read elements that no lane asks for, which another task may be writing.
  if (expr.limit.is(0) || std::ranges::count(nest_.stores, expr.source, &Store::tensor) > 0) {
    return std::nullopt;
  }
  if (ascending_step(nest_, expr.index) || may_be_nearby(nest_, expr.index)) {
    return load_close(pointer, expr.index, expr.limit);
  }
  const auto remainder = interleaving_atom(nest_, expr.index);
  return remainder ? std::optional(load_interleaved(expr, pointer, *remainder)) : std::nullopt;
}

// The lanes' offsets are kept apart from what they share, so that they can leave loops.
Id Evaluator::load_close(int pointer, const Index& address, Size count) {
  const Index moving = lane_terms(nest_, address);
  const Id base = position(address - moving, true);
  const Id offsets = builder_.splat(position(moving, false), schedule_.lanes);
  return builder_.load_close(pointer, base, offsets, size(count), ascending_step(nest_, address),
                             point_.mask);
}

// Loads every lane from each of the places that the remainder chooses between.
Id Evaluator::load_interleaved(const Expr& expr, int pointer, AtomId remainder) {
  const Size distance = expr.index.coefficient(remainder);
  const Index first = expr.index - Index{0, {{remainder, distance}}};
  const auto from_place = [&](std::int64_t place) {
    return load_close(pointer, first + distance * place, expr.limit);
  };
  Id value = from_place(0);
  for (std::int64_t place = 1; place < nest_.indexer.atom(remainder).n.sample(); ++place) {
    const Id chosen = builder_.apply(Opcode::Equal, {atom_value(remainder, false), integer(place)});
    value = builder_.select(chosen, from_place(place), value);
  }
  return value;
}

void Evaluator::store(std::span<const Store> stores) {
  for (const Store& each : stores) evaluate(each.value);
  for (const Store& each : stores) store(each);
}

void Evaluator::store(const Store& store) {
  const auto in_lanes = [&](int lanes) { return builder_.splat(evaluate(store.value), lanes); };
  if (const auto tile = point_.stored_tiles.find(store.tensor); tile != point_.stored_tiles.end()) {
    return builder_.shared_store(tile->second, point_.tile_offset, in_lanes(schedule_.lanes));
  }
  const DType dtype = nest_.exprs[store.value].dtype;
  const int pointer = parameters_.of(store.tensor, dtype, /*is_number=*/false);
  if (schedule_.shuffles && schedule_.lanes > 1 && !streams(store)) {
    if (const auto strided = as_strided(nest_, store.address)) {
      const Id offset = position(store.address, true);
      announce(pointer, dtype, offset, strided->stride, point_.mask.has_value());
      return builder_.store_strided(pointer, offset, in_lanes(schedule_.lanes), strided->stride,
                                    point_.mask);
    }
  }
  const Access to = access(store.address);
  streams(store) ? builder_.stream(pointer, to.offset, in_lanes(to.lanes))
                 : builder_.store(pointer, to.offset, in_lanes(to.lanes), to.mask);
}

// A loop over the lanes. `visit` gets where a lane's rows start in memory and in a transposed
// array, their stride, and which of them there are.
void Evaluator::for_each_tile_column(
    const Index& address,
    const std::function<void(Id, Id, std::int64_t, std::optional<Id>)>& visit) {
  const Axis& inner = nest_.axes.back();
  const Axis& across = nest_.axes[schedule_.tile_axis.value()];
  const int rows = schedule_.tile_rows;
  std::optional<Id> mask;
  if (is_argument(across.extent) || across.extent.sample() % rows != 0) {
    mask = builder_.less(builder_.ramp(point_.axes.at(across.atom), rows), size(across.extent));
  }
  Id lanes = integer(schedule_.lanes);
  if (point_.mask) {
    lanes = builder_.minimum(lanes, builder_.sub(size(inner.extent), point_.axes.at(inner.atom)));
  }
  const Id first = position(address, true);
  const Id distance = size(address.coefficient(inner.atom));
  builder_.loop(integer(0), lanes, integer(1), std::min(schedule_.lanes, 4), [&](Id lane) {
    visit(builder_.add(first, builder_.mul(lane, distance)), builder_.mul(lane, integer(rows)),
          address.coefficient(across.atom).sample(), mask);
  });
}

void Evaluator::walk_tile(const std::function<void()>& body) {
  const Axis& across = nest_.axes[schedule_.tile_axis.value()];
  const int rows = schedule_.tile_rows;
  const auto new_array = [&](DType dtype) {
    return builder_.add_shared_array(dtype, rows * schedule_.lanes);
  };
  for (ExprId id = 0; std::cmp_less(id, nest_.exprs.size()); ++id) {
    const Expr& expr = nest_.exprs[id];
    if (expr.kind != Expr::Kind::Load || !is_transposed(nest_, expr.index, across.atom)) continue;
    if (point_.loaded_tiles.size() == kMaxTiles) break;
    const int pointer = parameters_.of(expr.source, expr.dtype, /*is_number=*/false);
    const int array = point_.loaded_tiles[id] = new_array(expr.dtype);
    for_each_tile_column(expr.index, [&](Id from, Id to, std::int64_t stride, auto mask) {
      builder_.shared_store(array, to, builder_.load_strided(pointer, from, rows, stride, mask));
    });
    builder_.transpose(array, rows);
  }
  for (const Store& store : nest_.stores) {
    if (!is_transposed(nest_, store.address, across.atom)) continue;
    point_.stored_tiles[store.tensor] = new_array(nest_.exprs[store.value].dtype);
  }

  const Point outside = point_;
  const Id first = point_.axes.at(across.atom);
  const Id count = builder_.minimum(integer(rows), builder_.sub(size(across.extent), first));
  builder_.loop(integer(0), count, integer(1), 0, [&](Id row) {
    point_.axes[across.atom] = builder_.add(first, row);
    point_.tile_offset = builder_.mul(row, integer(schedule_.lanes));
    body();
  });
  point_ = outside;

  for (const Store& store : nest_.stores) {
    const auto tile = point_.stored_tiles.find(store.tensor);
    if (tile == point_.stored_tiles.end()) continue;
    const int pointer = parameters_.of(store.tensor, nest_.exprs[store.value].dtype, false);
    builder_.transpose(tile->second, schedule_.lanes);
    for_each_tile_column(store.address, [&](Id to, Id from, std::int64_t stride, auto mask) {
      const Id column = builder_.shared_load(tile->second, from, rows);
      builder_.store_strided(pointer, to, column, stride, mask);
    });
  }
}

bool Evaluator::streams(const Store& store) const {
  // Less than an SSE register would be stored element by element.
  constexpr std::size_t kFewestBytes = 16;
  return schedule_.streams && !point_.mask && (store.per_element || nest_.reductions.empty()) &&
         schedule_.lanes * element_size(nest_.exprs[store.value].dtype) >= kFewestBytes &&
         !nest_.loads(store.tensor) && is_contiguous(store.address, /*aligned=*/true);
}

void Evaluator::prefetch(AtomId axis, Size distance) {
  for (const Expr& expr : nest_.exprs) {
    const Size stride = expr.index.coefficient(axis);
    if (expr.kind != Expr::Kind::Load || stride.is(0) || !nest_.is_affine(expr.index) ||
        !is_contiguous(expr.index, /*aligned=*/false)) {
      continue;
    }
    const int pointer = parameters_.of(expr.source, expr.dtype, /*is_number=*/false);
    const Id here = builder_.convert(position(expr.index, true), DType::Int64);
    const auto line = kLineBytes / static_cast<std::int64_t>(element_size(expr.dtype));
    for (std::int64_t lane = 0; lane < schedule_.lanes; lane += line) {
      const Id ahead = size(DType::Int64, distance * stride + lane);
      builder_.prefetch(pointer, builder_.add(here, ahead));
    }
  }
}

// Scalar terms are summed first, so that only the last additions are vector ones.
Id Evaluator::position(const Index& index, bool first_lane) {
  Id sum = index.offset.is(0) ? integer(0) : size(index.offset);
  std::vector<Id> vectors;
  for (const auto& [atom, coefficient] : index.terms) {
    if (nest_.indexer.atom(atom).kind == Atom::Kind::Axis && !point_.axes.contains(atom)) {
      continue;  // Merged into the next axis.
    }
    Id term = atom_value(atom, first_lane);
    if (!coefficient.is(1)) term = builder_.mul(term, size(coefficient));
    if (builder_.type(term).lanes == 1) {
      sum = builder_.add(sum, term);
    } else {
      vectors.push_back(term);
    }
  }
  for (const Id term : vectors) sum = builder_.add(sum, term);
  return sum;
}

Id Evaluator::clamp(Id value, Id last) {
  const Id zero = builder_.literal(builder_.type(value).dtype, std::int64_t{0});
  return builder_.minimum(builder_.maximum(value, zero), last);
}

Id Evaluator::atom_value(AtomId id, bool first_lane) {
  const Atom& atom = nest_.indexer.atom(id);
  switch (atom.kind) {
    case Atom::Kind::Axis: {
      const bool is_vector = !first_lane && id == nest_.axes.back().atom;
      return builder_.ramp(point_.axes.at(id), is_vector ? schedule_.lanes : 1);
    }
    case Atom::Kind::Dynamic: {
      const Id last = size(DType::Int64, atom.n - 1);
      return builder_.convert(clamp(evaluate(atom.id), last), index_type_);
    }
    case Atom::Kind::Div:
    case Atom::Kind::Mod:
      return builder_.apply(atom.kind == Atom::Kind::Div ? Opcode::IndexDiv : Opcode::IndexRem,
                            {position(atom.inner, first_lane), size(atom.n)});
    case Atom::Kind::Clamp: break;
  }
  const Id last = size(atom.n - 1);
  return clamp(position(atom.inner, first_lane), last);
}

bool Evaluator::is_contiguous(const Index& address, bool aligned) const {
  const AtomId inner = nest_.axes.back().atom;
  const Index rest = address - Index{0, {{inner, 1}}};
  if (nest_.depends_on(rest, inner)) return false;
  if (!aligned) return true;
  const auto is_aligned = [&](const auto& term) {
    const bool merged = nest_.indexer.atom(term.first).kind == Atom::Kind::Axis &&
                        !point_.axes.contains(term.first);
    return merged || is_multiple(term.second, schedule_.lanes);
  };
  return is_multiple(rest.offset, schedule_.lanes) && std::ranges::all_of(rest.terms, is_aligned);
}

Evaluator::Access Evaluator::access(const Index& address) {
  if (schedule_.lanes == 1 || !nest_.depends_on(address, nest_.axes.back().atom)) {
    return {position(address, true), 1, std::nullopt};
  }
  return {position(address, is_contiguous(address, schedule_.aligned)), schedule_.lanes,
          point_.mask};
}

}  // namespace weft::loop
