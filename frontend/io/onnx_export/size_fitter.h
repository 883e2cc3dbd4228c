// Finds the formula behind a number that differs from trace to trace.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tracer/ir/sizes/extents.h"

namespace weft::io::exporting {

// A number's value in each trace.
using Series = std::vector<std::int64_t>;

// A body computes its numbers from the sizes of the tensors that it has seen, so the formulas that
// are tried are short ones over those.
class SizeFitter {
 public:
  // `symbol_values` has the values of all the symbols for each trace.
  explicit SizeFitter(std::vector<std::vector<std::int64_t>> symbol_values)
      : symbol_values_(std::move(symbol_values)) {}

  // Lets later formulas use these sizes.
  void note(const ir::Extents& sizes);

  // A size that has exactly these values. Products of the `nearby` sizes, such as those of the op's
  // operands, are tried too.
  std::optional<ir::Size> fit(const Series& values, const ir::Extents& nearby);

  // factor * size ^ exponent + offset, as in 1 / sqrt(n).
  struct RealFormula {
    ir::Size size;
    double exponent = 1;
    double factor = 1;
    double offset = 0;
  };
  // It may differ from the values by the rounding of a float.
  std::optional<RealFormula> fit_real(const std::vector<double>& values, const ir::Extents& nearby);

 private:
  struct Term {
    ir::Size size;
    Series values;
  };

  Term term_of(ir::Size size) const;
  std::vector<Term> terms_for(const ir::Extents& nearby) const;
  std::optional<ir::Size> search(const Series& values, const std::vector<Term>& terms) const;

  std::vector<std::vector<std::int64_t>> symbol_values_;
  std::vector<Term> known_;
};

}  // namespace weft::io::exporting
