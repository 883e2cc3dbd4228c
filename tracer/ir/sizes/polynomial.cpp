#include "tracer/ir/sizes/polynomial.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>

namespace weft::ir {
namespace {

std::int64_t multiply_add(std::int64_t a, std::int64_t b, std::int64_t c) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b) +
                                   static_cast<std::uint64_t>(c));
}

// The order of terms is kept by multiplying them all by one.
Terms times_term(const Terms& terms, const Monomial& factor) {
  Terms products;
  for (const Monomial& term : terms) {
    Monomial product{.coefficient = multiply_add(term.coefficient, factor.coefficient, 0)};
    std::merge(term.variables.begin(), term.variables.end(), factor.variables.begin(),
               factor.variables.end(), std::back_inserter(product.variables), std::greater());
    if (product.coefficient != 0) products.push_back(std::move(product));
  }
  return products;
}

}  // namespace

Terms add_terms(const Terms& a, const Terms& b, std::int64_t factor_of_b) {
  Terms sum;
  auto left = a.begin();
  for (const Monomial& term : b) {
    for (; left != a.end() && left->variables > term.variables; ++left) sum.push_back(*left);
    const bool meets = left != a.end() && left->variables == term.variables;
    const std::int64_t coefficient =
        multiply_add(term.coefficient, factor_of_b, meets ? (left++)->coefficient : 0);
    if (coefficient != 0) sum.push_back({term.variables, coefficient});
  }
  sum.insert(sum.end(), left, a.end());
  return sum;
}

Terms multiply_terms(const Terms& a, const Terms& b) {
  Terms product;
  for (const Monomial& term : b) product = add_terms(product, times_term(a, term), 1);
  return product;
}

std::optional<Terms> divide_terms(Terms dividend, const Terms& divisor) {
  if (divisor.empty()) return std::nullopt;
  const Monomial& lead = divisor.front();
  Terms quotient;
  while (!dividend.empty()) {
    const auto& [variables, coefficient] = dividend.front();
    if (coefficient % lead.coefficient != 0 ||
        !std::includes(variables.begin(), variables.end(), lead.variables.begin(),
                       lead.variables.end(), std::greater())) {
      return std::nullopt;
    }
    Monomial& next = quotient.emplace_back(Monomial{.coefficient = coefficient / lead.coefficient});
    std::set_difference(variables.begin(), variables.end(), lead.variables.begin(),
                        lead.variables.end(), std::back_inserter(next.variables), std::greater());
    dividend = add_terms(dividend, times_term(divisor, next), -1);
  }
  return quotient;
}

Monomial common_term(const Terms& terms) {
  Monomial common{terms.front().variables};
  for (const Monomial& term : terms) {
    Monomial next{.coefficient = std::gcd(common.coefficient, term.coefficient)};
    std::set_intersection(common.variables.begin(), common.variables.end(), term.variables.begin(),
                          term.variables.end(), std::back_inserter(next.variables), std::greater());
    common = std::move(next);
  }
  return common;
}

Factored factor_out(const Terms& terms, std::int32_t variable) {
  Factored parts;
  for (Monomial term : terms) {
    const auto place = std::find(term.variables.begin(), term.variables.end(), variable);
    const bool has_it = place != term.variables.end();
    if (has_it) term.variables.erase(place);
    (has_it ? parts.factor : parts.rest).push_back(std::move(term));
  }
  return parts;
}

}  // namespace weft::ir
