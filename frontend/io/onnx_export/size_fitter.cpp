#include "frontend/io/onnx_export/size_fitter.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>

#include "tracer/ir/graph_template.h"

namespace weft::io::exporting {
namespace {

// Covers patches, strides and the hop lengths of audio.
constexpr std::int64_t kMaxDivisor = 1024;
constexpr std::size_t kMaxFactors = 6;

template <typename Function>
Series each_value(const Series& values, const Function& function) {
  Series result(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) result[i] = function(values[i], i);
  return result;
}

bool varies(const Series& values) { return std::ranges::min(values) != std::ranges::max(values); }

// (slope * x + intercept) / divisor, where the division is exact.
struct Line {
  std::int64_t slope;
  std::int64_t intercept;
  std::int64_t divisor;

  ir::Size at(ir::Size x) const {
    const ir::Size scaled = x * slope + intercept;
    return divisor == 1 ? scaled : ir::floor_divide(scaled, divisor);
  }
};

// Some line passes through any two points, so it takes `points` distinct ones.
std::optional<Line> line_through(const Series& x, const Series& y, std::size_t points) {
  const auto other = std::ranges::find_if(x, [&](std::int64_t value) { return value != x[0]; });
  if (other == x.end()) return std::nullopt;
  const std::int64_t run = *other - x[0];
  const std::int64_t rise = y[other - x.begin()] - y[0];
  const std::int64_t common = std::gcd(rise, run) * (run < 0 ? -1 : 1);
  const Line line{rise / common, y[0] * (run / common) - x[0] * (rise / common), run / common};
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (y[i] * line.divisor != x[i] * line.slope + line.intercept) return std::nullopt;
  }
  return std::set(x.begin(), x.end()).size() >= points ? std::optional(line) : std::nullopt;
}

// As a line over `size` rounded to a multiple; or as `size` scaled and rounded, or clamped.
std::optional<ir::Size> fit_bent(const Series& values, ir::Size size, const Series& x) {
  for (std::int64_t unit = 2; unit <= std::min(kMaxDivisor, std::ranges::max(x)); ++unit) {
    for (const std::int64_t extra : {std::int64_t{0}, unit - 1}) {
      const Series units = each_value(x, [&](auto value, auto) { return (value + extra) / unit; });
      if (const auto line = line_through(units, values, 3); line && line->divisor == 1) {
        return line->at(ir::floor_divide(size + extra, unit));
      }
    }
  }
  // A scale factor such as 1.5. Other fractions are not exact as reals, so their rounding is
  // unknown.
  constexpr std::int64_t kSixteenths = 16;
  for (std::int64_t count = 3; count < kSixteenths * kSixteenths; ++count) {
    if (values == each_value(x, [&](auto value, auto) { return value * count / kSixteenths; })) {
      return ir::floor_divide(size * count, kSixteenths);
    }
  }
  const auto [low, high] = std::ranges::minmax(values);
  for (const std::int64_t sign : {1, -1}) {
    const auto inside =
        std::ranges::find_if(values, [&](auto value) { return low < value && value < high; });
    if (inside == values.end()) break;
    const std::int64_t shift = *inside - sign * x[inside - values.begin()];
    const auto clamped = [&](std::int64_t least, std::int64_t most) {
      return values == each_value(x, [&](auto value, auto) {
               return std::clamp(sign * value + shift, least, most);
             });
    };
    if (clamped(INT64_MIN, high)) return ir::min(size * sign + shift, high);
    if (clamped(low, INT64_MAX)) return ir::max(size * sign + shift, low);
  }
  return std::nullopt;
}

}  // namespace

SizeFitter::Term SizeFitter::term_of(ir::Size size) const {
  Term term{size, {}};
  for (const std::vector<std::int64_t>& values : symbol_values_) {
    const std::vector<ir::Size> constants(values.begin(), values.end());
    term.values.push_back(ir::substituted(size, constants).sample());
  }
  return term;
}

void SizeFitter::note(const ir::Extents& sizes) {
  for (const ir::Size size : sizes) {
    const auto is_it = [&](const Term& term) { return term.size.id() == size.id(); };
    if (!size.is_constant() && std::ranges::none_of(known_, is_it)) known_.push_back(term_of(size));
  }
}

// The likeliest come first: the nearby sizes and their products, and then all sizes and their
// pairs.
std::vector<SizeFitter::Term> SizeFitter::terms_for(const ir::Extents& nearby) const {
  const auto product = [](const Term& a, const Term& b) {
    return Term{a.size * b.size, each_value(a.values, [&](auto value, auto i) {
                  return (ir::Size(value) * b.values[i]).sample();
                })};
  };
  std::vector<Term> terms;
  for (const ir::Size size : nearby) {
    if (size.is_constant() || terms.size() + 1 >= std::size_t{1} << kMaxFactors) continue;
    const Term factor = term_of(size);
    const std::size_t count = terms.size();
    terms.push_back(factor);
    for (std::size_t i = 0; i < count; ++i) terms.push_back(product(terms[i], factor));
  }
  terms.insert(terms.end(), known_.begin(), known_.end());
  for (std::size_t i = 0; i < known_.size(); ++i) {
    for (std::size_t j = 0; j <= i; ++j) terms.push_back(product(known_[i], known_[j]));
  }
  return terms;
}

std::optional<ir::Size> SizeFitter::search(const Series& values,
                                           const std::vector<Term>& terms) const {
  for (const Term& term : terms) {
    if (term.values == values) return term.size;
  }
  // A division is a last resort: H / 32 may hold in every trace, where a convolution's size is
  // meant.
  for (const bool divides : {false, true}) {
    for (const Term& term : terms) {
      const auto line = line_through(term.values, values, 2);
      if (line && (line->divisor != 1) == divides) return line->at(term.size);
    }
  }
  for (const Term& term : known_) {
    if (const auto bent = fit_bent(values, term.size, term.values)) return bent;
  }
  // A sum or a difference of two terms, which includes a remainder and the padding to a multiple.
  for (const Term& first : known_) {
    for (const std::int64_t sign : {1, -1}) {
      const Series rest =
          each_value(values, [&](auto value, auto i) { return value - sign * first.values[i]; });
      for (const Term& term : terms) {
        if (const auto line = line_through(term.values, rest, 3)) {
          return first.size * sign + line->at(term.size);
        }
      }
      if (const auto bent = fit_bent(rest, first.size, first.values))
        return first.size * sign + *bent;
    }
  }
  return std::nullopt;
}

std::optional<ir::Size> SizeFitter::fit(const Series& values, const ir::Extents& nearby) {
  if (!varies(values)) return values[0];
  const std::optional<ir::Size> size = search(values, terms_for(nearby));
  if (size) note({*size});
  return size;
}

std::optional<SizeFitter::RealFormula> SizeFitter::fit_real(const std::vector<double>& values,
                                                            const ir::Extents& nearby) {
  constexpr double kTolerance = 1e-6;
  for (const Term& term : terms_for(nearby)) {
    const auto first = static_cast<double>(term.values[0]);
    std::vector<RealFormula> formulas = {{term.size, 1, 1, values[0] - first}};
    for (const double exponent : {1.0, -1.0, 0.5, -0.5}) {
      formulas.push_back({term.size, exponent, values[0] / std::pow(first, exponent)});
    }
    for (const RealFormula& formula : formulas) {
      const auto agrees = [&](double value, std::int64_t size) {
        const double fitted = formula.factor * std::pow(size, formula.exponent) + formula.offset;
        return std::abs(fitted - value) <= kTolerance * std::abs(value);
      };
      if (std::ranges::equal(values, term.values, agrees)) return formula;
    }
  }
  return std::nullopt;
}

}  // namespace weft::io::exporting
