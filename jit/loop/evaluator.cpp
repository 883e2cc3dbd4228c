#include "jit/loop/evaluator.h"

#include <algorithm>
#include <cstdlib>

#include "jit/loop/arithmetic.h"
#include "runtime/base/check.h"

namespace weft::loop {
namespace {

// 32 bits, when every sum on the way to any index or loop bound fits with room to spare.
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

}  // namespace

Evaluator::Evaluator(Builder& builder, const Nest& nest, const Schedule& schedule)
    : builder_(builder), nest_(nest), schedule_(schedule), index_type_(index_type_for(nest)) {}

Id Evaluator::constant(DType dtype, Number value) {
  if (!schedule_.generic) return builder_.literal(dtype, value);
  return argument(dtype, to_word(round_to(dtype, value)));
}

Id Evaluator::size(DType dtype, Size value) {
  if (value.is_constant()) return constant(dtype, value.sample());
  // A generic kernel's parameters must not depend on which of its sizes are equal.
  if (schedule_.generic) return argument(dtype, value);
  const auto [entry, is_new] = sizes_.try_emplace({dtype, value.id()});
  if (is_new) entry->second = argument(dtype, value);
  return entry->second;
}

Id Evaluator::argument(DType dtype, Size word) {
  DType passed = is_floating_point(dtype) ? DType::Float64 : DType::Int64;
  if (dtype == DType::Int32) passed = dtype;
  arguments_.push_back({.word = word});
  const int position = builder_.add_parameter(Parameter::Kind::Value, passed, "n");
  return builder_.convert(builder_.parameter_value(position), dtype);
}

int Evaluator::parameter(TensorId tensor, DType dtype, bool is_number) {
  const auto [entry, is_new] = parameters_.try_emplace(tensor);
  if (!is_new) return entry->second;
  arguments_.push_back({tensor});
  const bool written = std::ranges::count(nest_.stores, tensor, &Store::tensor) > 0;
  if (is_number) {
    entry->second = builder_.add_parameter(Parameter::Kind::Value, dtype, "number");
  } else if (written) {
    entry->second = builder_.add_parameter(Parameter::Kind::WritePointer, dtype, "out");
  } else {
    entry->second = builder_.add_parameter(Parameter::Kind::ReadPointer, dtype, "in");
  }
  return entry->second;
}

Id Evaluator::evaluate(ExprId id) {
  if (const auto known = point_.values.find(id); known != point_.values.end()) return known->second;
  const Id value = compute(nest_.exprs[id]);
  point_.values[id] = value;
  return value;
}

Id Evaluator::compute(const Expr& expr) {
  std::vector<Id> operands;
  operands.reserve(expr.operands.size());
  for (const ExprId operand : expr.operands) operands.push_back(evaluate(operand));
  switch (expr.kind) {
    case Expr::Kind::Constant:
      // A 0 is no size, and a generic kernel is better for knowing it.
      return as_real(expr.number) == 0 ? builder_.literal(expr.dtype, expr.number)
                                       : constant(expr.dtype, expr.number);
    case Expr::Kind::Argument:
      return builder_.parameter_value(parameter(expr.source, expr.dtype, /*is_number=*/true));
    case Expr::Kind::Position: return builder_.convert(position(expr.index, false), expr.dtype);
    case Expr::Kind::InRange: {
      const Id index = position(expr.index, false);
      const Id from_start = builder_.apply(Opcode::LessEqual, {integer(0), index});
      return builder_.apply(Opcode::And, {from_start, builder_.less(index, size(expr.limit))});
    }
    case Expr::Kind::Load: {
      const int pointer = parameter(expr.source, expr.dtype, /*is_number=*/false);
      const Access from = access(expr.index);
      return builder_.load(pointer, from.offset, from.lanes, from.mask);
    }
    case Expr::Kind::Elementwise:
      return emit_elementwise(builder_, expr.primitive, expr.dtype, std::move(operands));
    case Expr::Kind::RandomBits: return emit_random_bits(builder_, operands[0], operands[1]);
    case Expr::Kind::Result: break;
  }
  fail_internal("a reduction's result is used before its pass has ended");
}

void Evaluator::store(std::span<const Store> stores) {
  for (const Store& store : stores) evaluate(store.value);
  for (const Store& store : stores) {
    const int pointer = parameter(store.tensor, nest_.exprs[store.value].dtype, false);
    const Access to = access(store.address);
    const Id value = builder_.splat(evaluate(store.value), to.lanes);
    streams(store) ? builder_.stream(pointer, to.offset, value)
                   : builder_.store(pointer, to.offset, value, to.mask);
  }
}

bool Evaluator::streams(const Store& store) const {
  // Less than an SSE register would be stored element by element.
  constexpr std::size_t kFewestBytes = 16;
  return schedule_.streams && (store.per_element || nest_.reductions.empty()) &&
         schedule_.lanes * element_size(nest_.exprs[store.value].dtype) >= kFewestBytes &&
         !nest_.loads(store.tensor) && is_contiguous(store.address, /*aligned=*/true);
}

void Evaluator::prefetch(AtomId axis, Size distance) {
  constexpr std::int64_t kLineBytes = 64;
  for (const Expr& expr : nest_.exprs) {
    const Size stride = expr.index.coefficient(axis);
    if (expr.kind != Expr::Kind::Load || stride.is(0) || !nest_.is_affine(expr.index) ||
        !is_contiguous(expr.index, /*aligned=*/false)) {
      continue;
    }
    const int pointer = parameter(expr.source, expr.dtype, /*is_number=*/false);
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
