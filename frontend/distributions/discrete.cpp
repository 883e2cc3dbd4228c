// Bernoulli and Categorical.
#include <weft/activations.h>
#include <weft/distributions.h>
#include <weft/manipulation.h>
#include <weft/ops.h>
#include <weft/random.h>
#include "frontend/distributions/parameters.h"
#include "frontend/ops/record.h"
#include "runtime/types/number_range.h"

namespace weft::distributions {
namespace {

using ops::fused;
using ops::require;

// The one that was given.
const Tensor& checked(std::string_view owner, const Chances& chances) {
  if (chances.probs.defined() == chances.logits.defined())
    fail("{}: give either probs or logits", owner);
  const Tensor& given = chances.probs.defined() ? chances.probs : chances.logits;
  check_real(owner, chances.probs.defined() ? "probs" : "logits", given);
  return given;
}

// Clear of 0 and 1 by the dtype's epsilon, so that logarithms and their gradients are finite.
Tensor clamped(const Tensor& probs) {
  const double epsilon = next_up(probs.dtype(), 1) - 1;
  return clamp(probs, epsilon, 1 - epsilon);
}

// The share of one outcome in the divergence. A probability that was given as 0 has a clamped
// logarithm, so `is_ruled_out` marks those of q. One that has only rounded to 0 still counts.
Tensor divergence_term(const Tensor& p, const Tensor& log_p, const Tensor& log_q,
                       const Tensor& is_ruled_out) {
  const Tensor never_p = p == 0;
  const Tensor never_q = is_ruled_out | isinf(log_q);
  // The gradient of a branch that is not taken must not be a NaN.
  const Tensor never = never_p | never_q;
  const Tensor term = p * where(never, 0, log_p - log_q);
  return where(never_q & ~never_p, kInfinity, term);
}

}  // namespace

Bernoulli::Bernoulli(const Chances& chances) : is_from_probs_(chances.probs.defined()) {
  const Tensor& given = checked("Bernoulli", chances);
  batch_shape_ = given.shape();
  chances_ = fused([&] {
    if (chances.logits.defined()) return Chances{sigmoid(given), given};
    require(clamp(given, 0, 1) == given, given, "Bernoulli: probs must be from 0 to 1, but has {}");
    return Chances{given, logit(clamped(given))};
  });
}

Tensor Bernoulli::draw(const Shape& shape) const { return bernoulli(probs().expand(shape)); }

Tensor Bernoulli::log_prob(const Tensor& value) const {
  return fused([&] {
    const Tensor is_one = value == 1;
    require(is_one | (value == 0), value, "Bernoulli: a value must be 0 or 1, but is {}");
    return log_sigmoid(where(is_one, logits(), -logits()));
  });
}

Tensor Bernoulli::entropy() const {
  return fused([&] {
    const Tensor size = clamp_max(abs(logits()), 1e4);  // An infinity would give 0 times itself.
    const Tensor rarer = size * sigmoid(-size);
    return rarer - log_sigmoid(size);
  });
}

Categorical::Categorical(const Chances& chances) : is_from_probs_(chances.probs.defined()) {
  const Tensor& given = checked("Categorical", chances);
  if (given.dim() == 0 || given.size(-1) == 0)
    fail("Categorical: the parameters {} have no classes", given.shape());
  for (std::int64_t i = 0; i + 1 < given.dim(); ++i) batch_shape_.push_back(given.size(i));
  chances_ = fused([&] {
    if (chances.logits.defined()) {
      const Tensor logarithms = log_softmax(given, -1);
      require(logarithms <= 0, given,
              "Categorical: logits must have a finite largest element, but has {}");
      return Chances{exp(logarithms), logarithms};
    }
    const Tensor shares = given / sum(given, {-1}, {.keepdim = true});
    const Tensor from_zero = given >= 0;
    require(from_zero & (shares <= 1), given,
            "Categorical: probs must not be negative, and must have a finite, positive sum, but "
            "has {}");
    return Chances{shares, log(clamped(shares))};
  });
}

Tensor Categorical::draw(const Shape& shape) const {
  if (shape.numel() == 0) return zeros(shape, {.dtype = DType::Int64, .device = probs().device()});
  const Tensor rows = probs().reshape({-1, probs().size(-1)});
  return multinomial(rows, shape.numel() / rows.size(0), {.replacement = true}).t().reshape(shape);
}

Tensor Categorical::log_prob(const Tensor& value) const {
  return fused([&] {
    const Tensor classes = value.to(DType::Int64);
    require(clamp(classes, 0, probs().size(-1) - 1) == value, value,
            "Categorical: a value must be the number of a class, but is {}");
    const std::vector<Tensor> both = broadcast_tensors({logits(), classes.unsqueeze(-1)});
    return gather(both[0], -1, both[1].narrow(-1, 0, 1)).squeeze(-1);
  });
}

Tensor Categorical::entropy() const {
  return fused([&] { return -sum(where(isinf(logits()), 0, logits()) * probs(), {-1}); });
}

Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q) {
  return fused([&] {
    const auto term = [&](int outcome) {
      const int sign = 2 * outcome - 1;
      const Tensor log_p = log_sigmoid(p.logits() * sign);
      const Tensor log_q = log_sigmoid(q.logits() * sign);
      const Tensor is_ruled_out = (q.probs() == 1 - outcome) & q.is_from_probs_;
      return divergence_term(outcome == 1 ? p.probs() : 1 - p.probs(), log_p, log_q, is_ruled_out);
    };
    const Tensor of_one = term(1);
    return of_one + term(0);
  });
}

Tensor kl_divergence(const Categorical& p, const Categorical& q) {
  if (p.probs().size(-1) != q.probs().size(-1))
    fail("kl_divergence: one has {} classes, and the other {}", p.probs().size(-1),
         q.probs().size(-1));
  return fused([&] {
    return sum(
        divergence_term(p.probs(), p.logits(), q.logits(), (q.probs() == 0) & q.is_from_probs_),
        {-1});
  });
}

}  // namespace weft::distributions
