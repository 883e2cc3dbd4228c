// Derivatives of factorisations and solutions, on batches of matrices. They are written in the same
// ops, and so hold to any order. As in PyTorch, a symmetric matrix gets a symmetric gradient.
#include "autograd/rules.h"
#include "runtime/types/number.h"
#include "tracer/ops/common/matrices.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/ops/common/slices.h"

namespace weft::autograd {
namespace {

using namespace ir;
using ops::Factored;
using ops::lower_triangle;
using ops::on_diagonal;
using ops::solve_triangle;
using ops::symmetric_from_lower;
using ops::transposed;
using ops::Triangle;
using ops::upper_triangle;

// Its operand is always a constant. Having a rule keeps it whole.
void lu_factor_rule(const Step& /*step*/) {}

void triangular_solve_rule(const Step& step) {
  const bool upper = step.get<bool>("upper");
  const bool unit = step.get<bool>("unit");
  const Value of_b = solve_triangle(transposed(step.input(0)), step.gradient(),
                                    upper ? Triangle::Lower : Triangle::Upper, unit);
  step.give(1, [&] { return of_b; });
  step.give(0, [&] {
    const Value whole = -matmul(of_b, transposed(step.output()));
    const Value triangle = upper ? upper_triangle(whole) : lower_triangle(whole);
    return unit ? where(on_diagonal(whole), 0, triangle) : triangle;
  });
}

Factored factors_of(const Step& step) { return {step.input(0), step.input(1), step.input(2)}; }

void lu_solve_rule(const Step& step) {
  const bool with_transpose = step.get<bool>("transposed");
  const Value of_b = factors_of(step).solve(step.gradient(), !with_transpose);
  step.give(3, [&] { return of_b; });
  step.give(0, [&] {
    const Value x = step.output();
    return with_transpose ? -matmul(x, transposed(of_b)) : -matmul(of_b, transposed(x));
  });
}

Value scaled_inverse_transpose(const Factored& factors, Value scale) {
  const Value identity = ops::identity_like(factors.a);
  return factors.solve(identity * unsqueeze(scale, {1, 2}), /*with_transpose=*/true);
}

// The cofactors of a singular matrix are those of its nearest neighbours, to within rounding.
void lu_determinant_rule(const Step& step) {
  step.give(0, [&] {
    Factored near = factors_of(step);
    const Value tiny = ops::scale_of(near.lu) * epsilon_of(near.lu.dtype());
    const Value vanishes = eq(near.lu, 0);
    near.lu = where(vanishes & on_diagonal(near.lu), tiny, near.lu);
    return scaled_inverse_transpose(near, step.gradient() * near.determinant());
  });
}

void lu_log_determinant_rule(const Step& step) {
  step.give(0, [&] { return scaled_inverse_transpose(factors_of(step), step.gradient()); });
}

// After Golub and Pereyra. No product here is larger than the matrix, or than its shorter side
// squared.
void pseudo_inverse_rule(const Step& step) {
  step.give(0, [&] {
    const bool is_wide = step.input_type(0).shape[1] < step.input_type(0).shape[2];
    const auto tall = [&](Value x) { return is_wide ? transposed(x) : x; };
    const Value a = tall(step.input(0));
    const Value p = tall(step.output());
    const Value g = tall(step.gradient());
    const Value p_t = transposed(p);
    const Value g_t = transposed(g);
    const Value p_g = matmul(p, g_t);
    const Value in_range = matmul(p_t, transposed(p_g));
    const Value off_columns = g_t - matmul(a, p_g);
    const Value of_columns = matmul(off_columns, matmul(p, p_t));
    const Value of_rows = matmul(p_t, p_g - matmul(p_g, matmul(p, a)));
    return tall(of_columns + of_rows - in_range);
  });
}

void cholesky_rule(const Step& step) {
  step.give(0, [&] {
    const Value l_t = transposed(lower_triangle(step.output()));
    const Value middle = symmetric_from_lower(matmul(l_t, lower_triangle(step.gradient()))) * 0.5;
    const Value left = solve_triangle(l_t, middle, Triangle::Upper);
    return solve_triangle(l_t, transposed(left), Triangle::Upper);
  });
}

void qr_rule(const Step& step) {
  step.give(0, [&] {
    const Value q = step.output(0);
    const auto triangle_of = [&](Value raw) {
      return upper_triangle(ops::slice(raw, 1, 0, q.shape()[2]));
    };
    const Value r = triangle_of(step.output(1));
    const Value of_q = step.gradient(0) ? step.gradient(0) : zeros_like(q);
    Value middle = -matmul(transposed(of_q), q);
    if (step.gradient(1)) middle = middle + matmul(r, transposed(triangle_of(step.gradient(1))));
    return transposed(solve_triangle(r, transposed(of_q + matmul(q, symmetric_from_lower(middle))),
                                     Triangle::Upper));
  });
}

// `a` divided by the difference between its column's value and its row's, and 0 on the diagonal.
Value over_gaps(Value a, Value values) {
  const Value across = unsqueeze(values, {1});
  const Value gaps = across - unsqueeze(values, {2});
  const Value is_diagonal = on_diagonal(a);
  return where(is_diagonal, 0, a / where(is_diagonal, 1, gaps));
}

Value skew(Value a) { return a - transposed(a); }

// Each of the two may be null, but not both.
Value weighted_columns(Value basis, Value weights, Value mixing) {
  const Value scaled = weights ? basis * unsqueeze(weights, {1}) : Value();
  if (!mixing) return scaled;
  const Value mixed = matmul(basis, mixing);
  return weights ? scaled + mixed : mixed;
}

void eigh_rule(const Step& step) {
  step.give(0, [&] {
    const Value values = step.output(0);
    const Value v = step.output(1);
    const Value of_v = step.gradient(1);
    const Value mixing =
        of_v ? over_gaps(skew(matmul(transposed(v), of_v)) * 0.5, values) : Value();
    return matmul(weighted_columns(v, step.gradient(0), mixing), transposed(v));
  });
}

void svd_rule(const Step& step) {
  step.give(0, [&] {
    const Value u = step.output(0);
    const Value values = step.output(1);
    const Value vh = step.output(2);
    const Value of_u = step.gradient(0);
    Value mixing;
    Value overlap;
    if (of_u) {
      overlap = matmul(transposed(u), of_u);
      mixing = skew(overlap) * unsqueeze(values, {1});
    }
    if (const Value of_vh = step.gradient(2)) {
      const Value term = skew(matmul(vh, transposed(of_vh))) * unsqueeze(values, {2});
      mixing = mixing ? mixing + term : term;
    }
    if (mixing) mixing = over_gaps(mixing, values * values);
    Value left = weighted_columns(u, step.gradient(1), mixing);
    if (of_u && u.shape()[1] > u.shape()[2]) {
      const Value outside = of_u - matmul(u, overlap);
      left = left + outside / unsqueeze(values, {1});
    }
    return matmul(left, vh);
  });
}

}  // namespace

Rule linalg_rule(const Op& op) {
  static const OpRule rules[] = {
      {&find_op("lu_factor"), lu_factor_rule},
      {&find_op("triangular_solve"), triangular_solve_rule},
      {&find_op("lu_solve"), lu_solve_rule},
      {&find_op("lu_determinant"), lu_determinant_rule},
      {&find_op("lu_log_determinant"), lu_log_determinant_rule},
      {&find_op("pseudo_inverse"), pseudo_inverse_rule},
      {&find_op("cholesky_factor"), cholesky_rule},
      {&find_op("qr_factor"), qr_rule},
      {&find_op("eigh_factor"), eigh_rule},
      {&find_op("svd_factor"), svd_rule},
  };
  return find_rule(rules, op);
}

}  // namespace weft::autograd
