// Polynomials with integer coefficients, in a canonical form. Their variables are numbered.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

namespace weft::ir {

struct Monomial {
  // Descending, with repeats for powers. Empty for the constant term.
  std::vector<std::int32_t> variables;
  std::int64_t coefficient = 0;

  friend auto operator<=>(const Monomial&, const Monomial&) = default;
};

// Descending by their variables, so the first has the highest variable. No coefficient is 0.
using Terms = std::vector<Monomial>;

// Coefficients wrap.
Terms add_terms(const Terms& a, const Terms& b, std::int64_t factor_of_b);
Terms multiply_terms(const Terms& a, const Terms& b);
// None if it leaves a remainder.
std::optional<Terms> divide_terms(Terms dividend, const Terms& divisor);

// The greatest term that divides each of them, with a positive coefficient. There is at least one.
Monomial common_term(const Terms& terms);

// terms = factor * variable + rest, where `rest` is free of the variable.
struct Factored {
  Terms factor;
  Terms rest;
};
Factored factor_out(const Terms& terms, std::int32_t variable);

}  // namespace weft::ir
