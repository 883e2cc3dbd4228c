#include "tracer/ops/common/contraction.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

bool has(const Dims& labels, std::int64_t label) { return std::ranges::count(labels, label) > 0; }

template <typename Predicate>
Dims those(const Dims& labels, const Predicate& predicate) {
  Dims chosen;
  for (const std::int64_t label : labels) {
    if (predicate(label)) chosen.push_back(label);
  }
  return chosen;
}

// Where each of `labels` stands in `x`.
Dims dims_of(const Labelled& x, const Dims& labels) {
  Dims dims;
  for (const std::int64_t label : labels) {
    dims.push_back(std::ranges::find(x.labels, label) - x.labels.begin());
  }
  return dims;
}

// With each label once.
Labelled without_repeats(const Labelled& x) {
  const auto rank = static_cast<std::int64_t>(x.labels.size());
  for (std::int64_t second = 1; second < rank; ++second) {
    const std::int64_t first = dims_of(x, {x.labels[second]})[0];
    if (first == second) continue;
    const Dims others = other_dims({first, second}, x.labels.size());
    return without_repeats(
        {call(table_op<"diagonal">(), {x.value}, {std::int64_t{0}, first, second}),
         sizes_of(x.labels, joined(others, {first}))});
  }
  return x;
}

class Contraction {
 public:
  Contraction(std::vector<Labelled> factors, Dims result)
      : factors_(std::move(factors)), result_(std::move(result)) {
    for (const std::int64_t label : result_) ++uses_[label];
    for (const Labelled& factor : factors_) note_sizes(factor);
    for (Labelled& factor : factors_) {
      factor = without_repeats(without_ones(factor));
      count(factor, 1);
    }
  }

  Value run() && {
    for (Labelled& factor : factors_) sum_own_labels(factor);
    while (factors_.size() > 1) {
      const auto [first, second] = cheapest_pair();
      const Labelled product = multiply(factors_[first], factors_[second]);
      count(factors_[first], -1);
      count(factors_[second], -1);
      count(product, 1);
      factors_[first] = product;
      factors_.erase(factors_.begin() + static_cast<std::ptrdiff_t>(second));
    }
    return spread(factors_[0], result_, shape_of(result_));
  }

 private:
  void note_sizes(const Labelled& x) {
    for (std::size_t dim = 0; dim < x.labels.size(); ++dim) {
      const Size size = x.value.shape()[dim];
      if (size.is(1)) continue;
      Size& known = sizes_.try_emplace(x.labels[dim], size).first->second;
      if (known.sample() == 1) known = size;
    }
  }

  // A size that may vary is dropped only where it has to broadcast.
  Labelled without_ones(const Labelled& x) const {
    Dims labels;
    for (std::size_t dim = 0; dim < x.labels.size(); ++dim) {
      const Size size = x.value.shape()[dim];
      if (size.is(1)) continue;
      const Size whole = sizes_.at(x.labels[dim]);
      const bool is_kept = size.sample() == whole.sample();
      WEFT_ASSERT(size == (is_kept ? whole : 1));
      if (is_kept) labels.push_back(x.labels[dim]);
    }
    return {reshape(x.value, shape_of(labels)), labels};
  }

  void count(const Labelled& factor, int change) {
    for (const std::int64_t label : factor.labels) uses_[label] += change;
  }

  Extents shape_of(const Dims& labels) const {
    Extents shape;
    for (const std::int64_t label : labels)
      shape.push_back(sizes_.contains(label) ? sizes_.at(label) : 1);
    return shape;
  }

  // `x` with its dimensions in the order of `labels`, which may have others too, and then in
  // `shape`.
  static Value spread(const Labelled& x, const Dims& labels, const Extents& shape) {
    const Dims own = those(labels, [&](std::int64_t label) { return has(x.labels, label); });
    return reshape(permute(x.value, dims_of(x, own)), shape);
  }

  // Likewise, with a size of 1 for each of the others.
  Value aligned(const Labelled& x, const Dims& labels) const {
    Extents shape = shape_of(labels);
    for (std::size_t dim = 0; dim < labels.size(); ++dim) {
      if (!has(x.labels, labels[dim])) shape[dim] = 1;
    }
    return spread(x, labels, shape);
  }

  void sum_own_labels(Labelled& x) const {
    const Dims own = those(x.labels, [&](std::int64_t label) { return uses_.at(label) == 1; });
    x = {sum(x.value, dims_of(x, own)),
         those(x.labels, [&](std::int64_t label) { return !has(own, label); })};
  }

  // The labels of a product of two factors, by their role in a batch of matrix products.
  struct Roles {
    Dims batch;
    Dims rows;
    Dims columns;
    Dims summed;

    Dims kept() const { return joined(joined(batch, rows), columns); }
  };

  Roles roles_of(const Labelled& a, const Labelled& b) const {
    Roles roles{.columns =
                    those(b.labels, [&](std::int64_t label) { return !has(a.labels, label); })};
    for (const std::int64_t label : a.labels) {
      Dims& shared = uses_.at(label) > 2 ? roles.batch : roles.summed;
      (has(b.labels, label) ? shared : roles.rows).push_back(label);
    }
    return roles;
  }

  // With a limit, since a product that is never made may have more than an integer can count.
  Size elements(const Dims& labels) const {
    constexpr std::int64_t kMost = std::int64_t{1} << 60;
    const Extents shape = shape_of(labels);
    double product = 1;
    for (const Size size : shape) product *= static_cast<double>(size.sample());
    return product < kMost ? shape.numel() : kMost;
  }

  // Greedily, the two factors whose product leaves the fewest elements in all.
  std::pair<std::size_t, std::size_t> cheapest_pair() const {
    std::pair<std::size_t, std::size_t> best{0, 1};
    std::optional<Size> least;
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      for (std::size_t j = i + 1; j < factors_.size(); ++j) {
        const Size growth = elements(roles_of(factors_[i], factors_[j]).kept()) -
                            elements(factors_[i].labels) - elements(factors_[j].labels);
        if (least && !likely_less(growth, *least)) continue;
        least = growth;
        best = {i, j};
      }
    }
    return best;
  }

  Labelled multiply(const Labelled& a, const Labelled& b) const {
    const Roles roles = roles_of(a, b);
    const Dims kept = roles.kept();
    // With no matrix in it, the product fuses with its neighbours, which a library call cannot.
    if (roles.summed.empty() || (roles.rows.empty() && roles.columns.empty())) {
      const Dims all = joined(kept, roles.summed);
      const Value terms = widen(aligned(a, all)) * widen(aligned(b, all));
      return {convert(sum(terms, dim_range(kept.size(), all.size())), a.value.dtype()), kept};
    }
    const auto matrices = [&](const Labelled& x, const Dims& down, const Dims& across) {
      const Extents shape =
          joined(shape_of(roles.batch), {shape_of(down).numel(), shape_of(across).numel()});
      return spread(x, joined(joined(roles.batch, down), across), shape);
    };
    const Value left = matrices(a, roles.rows, roles.summed);
    return {reshape(matmul(left, matrices(b, roles.summed, roles.columns)), shape_of(kept)), kept};
  }

  std::vector<Labelled> factors_;
  Dims result_;
  // Of the labels whose size is not 1.
  std::map<std::int64_t, Size> sizes_;
  // How many of the factors and the result have each label.
  std::map<std::int64_t, int> uses_;
};

}  // namespace

Value contract(std::vector<Labelled> factors, const Dims& result) {
  return Contraction(std::move(factors), result).run();
}

}  // namespace weft::ir::ops
