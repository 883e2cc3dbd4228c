// The claimable ops of kernels/linalg.h. Each definition is a loop whose steps work on the whole
// batch, which is how a GPU best takes many small matrices.
#include <utility>

#include "runtime/types/number.h"
#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/loop_builder.h"
#include "tracer/ops/common/matrices.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/ops/common/slices.h"
#include "tracer/ops/reductions.h"
#include "tracer/ops/sorting.h"

namespace weft::ir::ops {
namespace {

// Row or column `k` of each matrix, still as a matrix.
Value line_at(Value a, std::int64_t dim, Value k) {
  return a.builder().apply(Primitive::Slice, {a, k}, {dim, std::int64_t{1}, std::int64_t{1}});
}

Value row_at(Value a, Value k) { return line_at(a, 1, k); }
Value column_at(Value a, Value k) { return line_at(a, 2, k); }
Value column_sums(Value a) { return unsqueeze(sum(a, {1}), {1}); }

std::vector<Value> lu_factor(const Call& call) {
  const Extents shape = call["a"].shape();
  LoopBuilder loop(call.builder(), shape[1]);
  const Value old = loop.carry(call["a"]);
  const Value rows = loop.carry(iota(call.builder(), 1, {DType::Int64, {shape[0], shape[1], 1}}));
  const Value k = loop.step();
  const Value i = row_numbers(old);
  const Value j = column_numbers(old);
  const Value size = abs(column_at(old, k));
  const Value eligible = where(i >= k, size, -1);
  const Value first = first_index(attains(eligible, amax(eligible, {1}), {1}), {1});
  const Value best = unsqueeze(convert(first, DType::Int64), {1});
  const Value displaced = where(eq(i, best), k, i);
  const Value source = where(eq(i, k), best, displaced);
  const Value a = gather(old, broadcast_to(source, shape), 1);
  const Value pivot_row = row_at(a, k);
  const Value pivot = column_at(pivot_row, k);
  const Value factors = column_at(a, k) / where(eq(pivot, 0), 1, pivot);
  const Value left = where(eq(j, k), factors, a);
  const Value reduced = a - factors * pivot_row;
  const Value below = where(j > k, reduced, left);
  loop.pass_on(old, where(i > k, below, a));
  loop.pass_on(rows, gather(rows, source, 1));
  const std::vector<Value> last = std::move(loop).finish().carries;
  return {last[0], reshape(last[1], {shape[0], shape[1]})};
}

Value triangular_solve(const Call& call) {
  const bool upper = call.get<bool>("upper");
  LoopBuilder loop(call.builder(), call["a"].shape()[1], /*reverse=*/upper);
  const Value b = loop.carry(call["b"]);
  const Value k = loop.step();
  const Value column = column_at(loop.constant(call["a"]), k);
  const Value i = row_numbers(b);
  Value x = row_at(b, k);
  if (!call.get<bool>("unit")) x = x / row_at(column, k);
  const Value reduced = b - column * x;
  const Value rest = where(upper ? i < k : i > k, reduced, b);
  loop.pass_on(b, where(eq(i, k), x, rest));
  return std::move(loop).finish().carries[0];
}

std::vector<Value> cholesky_factor(const Call& call) {
  const Extents shape = call["a"].shape();
  LoopBuilder loop(call.builder(), shape[1]);
  const Value a = loop.carry(call["a"]);
  const Value failed = loop.carry(constant(call.builder(), 0, {DType::Int32, {shape[0]}}));
  const Value k = loop.step();
  const Value j = column_numbers(a);
  const Value given = column_at(a, k);
  const Value pivot = row_at(given, k);
  const Value column = given / sqrt(pivot);
  const Value reduced = a - column * transposed(column);
  const Value rest = where(j > k, reduced, a);
  loop.pass_on(a, where(eq(j, k), column, rest));
  loop.pass_on(failed, where(flatten(pivot > 0), failed, 1));
  return std::move(loop).finish().carries;
}

// Multiplies `a` by I - tau v v'.
Value reflected_by(Value a, Value v, Value tau) {
  const Value products = column_sums(v * a);
  return a - tau * v * products;
}

// The reflections have LAPACK's signs.
std::vector<Value> qr_factor(const Call& call) {
  const Value given = call["a"];
  const Size count = given.shape()[2];
  LoopBuilder down(call.builder(), count);
  const Value a = down.carry(given);
  const Value k = down.step();
  const Value i = row_numbers(a);
  const Value column = column_at(a, k);
  const Value head = row_at(column, k);
  const Value tail = where(i > k, column, 0);
  const Value scale = scale_of(tail);
  const Value tail_norm = scale * sqrt(column_sums((tail / scale) * (tail / scale)));
  const Value is_idle = eq(tail_norm, 0);
  const Value target = -copysign(hypot(head, tail_norm), head);
  const Value tau = where(is_idle, 0, (target - head) / target);
  const Value scaled = tail / where(is_idle, 1, head - target);
  const Value v = where(eq(i, k), 1, scaled);
  down.pass_on(a, reflected_by(a, v, tau));
  down.stack(v);
  down.stack(tau);
  const LoopBuilder::Results reflections = std::move(down).finish();

  LoopBuilder up(call.builder(), count, /*reverse=*/true);
  const Value q = up.carry(identity_like(given));
  const Value vector = up.each_of(reflections.stacks[0]);
  up.pass_on(q, reflected_by(q, vector, up.each_of(reflections.stacks[1])));
  return {std::move(up).finish().carries[0], reflections.carries[0]};
}

// One round of Jacobi's method, in which each column turns with a partner. In n rounds, column j
// meets each other, as (round - j) mod n.
class JacobiRound {
 public:
  // Convergence is quadratic. Matrices of order 8 take up to 7 sweeps, and of order 128 up to 15.
  static Size rounds_for(Size order) { return order * (order <= 8 ? 10 : 24); }

  JacobiRound(Value like, Value round) : own_(column_numbers(like)) {
    const Size order = like.shape()[2];
    partner_ = (round + order - own_) % order;
  }

  // Each column's partner.
  Value partners(Value a) const { return gather(a, broadcast_to(partner_, a.shape()), 2); }
  // Of each column, the element in its partner's row.
  Value partner_entries(Value a) const {
    return gather(a, broadcast_to(partner_, {a.shape()[0], 1, a.shape()[2]}), 1);
  }

  // Chooses the turns that cancel `cross`, the entry between two partners with these diagonal ones.
  void cancel(Value cross, Value diagonal) {
    const Value other = partners(diagonal);
    const Value size = sqrt(abs(diagonal));
    const Value negligible = size * partners(size) * (epsilon_of(cross.dtype()) / 4);
    const Value is_small = abs(cross) <= negligible;
    const Value is_idle = is_small | eq(own_, partner_);
    const Value theta = (other - diagonal) / (cross * 2);
    const Value tie = where(own_ < partner_, full_like(theta, 1), -1);
    const Value sign = copysign(1, where(eq(theta, 0), tie, theta));
    const Value tangent = where(is_idle, 0, sign / (abs(theta) + hypot(theta, 1)));
    cosine_ = 1 / sqrt(tangent * tangent + 1);
    sine_ = tangent * cosine_;
  }

  Value turned(Value a) const {
    const Value kept = cosine_ * a;
    return kept - sine_ * partners(a);
  }

 private:
  Value own_;
  Value partner_;
  Value cosine_;
  Value sine_;
};

// Each of `matrices` with its columns in the order of the first, which is one row.
std::vector<Value> sorted_by_first(std::vector<Value> matrices, Order order) {
  const Value places = sorted_indices(matrices[0], 2, matrices[0].shape()[2], order);
  for (Value& matrix : matrices) matrix = gather(matrix, broadcast_to(places, matrix.shape()), 2);
  return matrices;
}

Value as_vectors(Value row) { return reshape(row, {row.shape()[0], row.shape()[2]}); }

std::vector<Value> eigh_factor(const Call& call) {
  const Value given = call["a"];
  const Value symmetric = symmetric_from_lower(given);
  const Value scale = scale_of(symmetric);
  LoopBuilder loop(call.builder(), JacobiRound::rounds_for(given.shape()[2]));
  const Value a = loop.carry(symmetric / scale);
  const Value vectors = loop.carry(identity_like(given));
  JacobiRound round(a, loop.step());
  const Value cross = round.partner_entries(a);
  const Value mean = (cross + round.partners(cross)) * 0.5;
  round.cancel(mean, diagonal_row(a));
  loop.pass_on(a, round.turned(transposed(round.turned(a))));
  loop.pass_on(vectors, round.turned(vectors));
  const std::vector<Value> last = std::move(loop).finish().carries;
  const std::vector<Value> sorted =
      sorted_by_first({diagonal_row(last[0]) * scale, last[1]}, Order::Ascending);
  return {as_vectors(sorted[0]), sorted[1]};
}

// The columns are turned until they are orthogonal. Their QR factorisation then gives unit vectors,
// also in place of those that have vanished.
std::vector<Value> svd_factor(const Call& call) {
  const Value given = call["a"];
  const Size order = given.shape()[2];
  const Value scale = scale_of(given);
  LoopBuilder loop(call.builder(), JacobiRound::rounds_for(order));
  const Value a = loop.carry(given / scale);
  const Value v = loop.carry(identity_like(slice(given, 1, 0, order)));
  JacobiRound round(a, loop.step());
  const Value cross = column_sums(a * round.partners(a));
  round.cancel(cross, column_sums(a * a));
  loop.pass_on(a, round.turned(a));
  loop.pass_on(v, round.turned(v));
  const std::vector<Value> last = std::move(loop).finish().carries;
  const std::vector<Value> sorted = sorted_by_first(
      {sqrt(column_sums(last[0] * last[0])) * scale, last[0], last[1]}, Order::Descending);
  const std::vector<Value> qr = call.builder().apply(table_op<"qr_factor">(), {&sorted[1], 1});
  const Value u = qr[0] * copysign(1, diagonal_row(slice(qr[1], 1, 0, order)));
  return {u, as_vectors(sorted[0]), transposed(sorted[2])};
}

// Lists a claimable op, whose results `types` gives from its last operand.
void add_factorization(Table& table, const char* name, ArgTuple outputs,
                       std::vector<Value> (*definition)(const Call&),
                       std::vector<Type> (*types)(const Type&)) {
  table.add(name, {"a"}, std::move(outputs), {}, definition);
  table.make_last_claimable(
      [types](std::span<const Type> inputs, const Attributes&) { return types(inputs.back()); });
}

Type one_for_each_column(const Type& a, DType dtype) { return {dtype, {a.shape[0], a.shape[2]}}; }

}  // namespace

void list_factorizations(Table& table) {
  add_factorization(table, "lu_factor", {"lu", "rows"}, lu_factor, [](const Type& a) {
    return std::vector{a, one_for_each_column(a, DType::Int64)};
  });
  add_factorization(table, "cholesky_factor", {"l", "failed"}, cholesky_factor,
                    [](const Type& a) { return std::vector{a, Type{DType::Int32, {a.shape[0]}}}; });
  add_factorization(table, "qr_factor", {"q", "r"}, qr_factor,
                    [](const Type& a) { return std::vector{a, a}; });
  add_factorization(table, "eigh_factor", {"values", "vectors"}, eigh_factor,
                    [](const Type& a) { return std::vector{one_for_each_column(a, a.dtype), a}; });
  add_factorization(table, "svd_factor", {"u", "values", "vh"}, svd_factor, [](const Type& a) {
    return std::vector{a, one_for_each_column(a, a.dtype),
                       Type{a.dtype, {a.shape[0], a.shape[2], a.shape[2]}}};
  });
  table.add("triangular_solve", {"a", "b"}, {attribute<bool>("upper"), attribute<bool>("unit")},
            triangular_solve);
  table.make_last_claimable(
      [](std::span<const Type> inputs, const Attributes&) { return std::vector{inputs[1]}; });
}

}  // namespace weft::ir::ops
