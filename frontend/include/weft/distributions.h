/// @file
/// Probability distributions over batches of parameters, as in `torch.distributions`. Parameters
/// broadcast. One that is out of its range is an error, as is a value outside the support.
#pragma once

#include <weft/tensor.h>

#pragma GCC visibility push(default)
/// Probability distributions.
namespace weft::distributions {

/// What all distributions share. A draw has the shape `sample_shape`, `batch_shape()`,
/// `event_shape()`.
class Distribution {
 public:
  virtual ~Distribution() = default;

  /// That of the independent distributions which this one holds.
  const Shape& batch_shape() const { return batch_shape_; }
  /// That of one value.
  const Shape& event_shape() const { return event_shape_; }

  /// Draws with no gradient.
  Tensor sample(const Shape& sample_shape = {}) const;
  /// The logarithm of the density or the mass at `value`.
  virtual Tensor log_prob(const Tensor& value) const = 0;
  /// In nats, for each of the batch.
  virtual Tensor entropy() const = 0;

 protected:
  Distribution() = default;
  Distribution(const Distribution&) = default;
  Distribution& operator=(const Distribution&) = default;

  /// `shape` is the whole of the result's.
  virtual Tensor draw(const Shape& shape) const = 0;
  /// The shape of a draw.
  Shape extended(const Shape& sample_shape) const;

  /// A derived constructor sets this.
  Shape batch_shape_;
  /// Likewise.
  Shape event_shape_;
};

/// A distribution whose draws are differentiable in its parameters.
class Reparameterized : public Distribution {
 public:
  /// sample(), with a gradient.
  Tensor rsample(const Shape& sample_shape = {}) const;
};

/// The normal distribution.
class Normal : public Reparameterized {
 public:
  Normal(const Tensor& loc, const Tensor& scale);
  Normal(const Tensor& loc, double scale);
  Normal(double loc, double scale);

  /// The mean.
  const Tensor& loc() const { return loc_; }
  /// The standard deviation, which is positive.
  const Tensor& scale() const { return scale_; }
  Tensor log_prob(const Tensor& value) const override;
  Tensor entropy() const override;

 private:
  Tensor draw(const Shape& shape) const override;

  Tensor loc_;
  Tensor scale_;
};

/// The spread of a MultivariateNormal. Give one of the three.
struct Covariance {
  /// Positive definite.
  Tensor covariance_matrix = {};
  /// Its inverse.
  Tensor precision_matrix = {};
  /// Its lower Cholesky factor, whose diagonal is positive.
  Tensor scale_tril = {};
};

/// The normal distribution of vectors.
class MultivariateNormal : public Reparameterized {
 public:
  MultivariateNormal(const Tensor& loc, const Covariance& covariance);

  /// The mean.
  const Tensor& loc() const { return loc_; }
  /// The lower Cholesky factor of the covariance.
  const Tensor& scale_tril() const { return scale_tril_; }
  Tensor log_prob(const Tensor& value) const override;
  Tensor entropy() const override;

 private:
  Tensor draw(const Shape& shape) const override;

  Tensor loc_;
  Tensor scale_tril_;
};

/// The uniform distribution from `low` up to `high`.
class Uniform : public Reparameterized {
 public:
  Uniform(const Tensor& low, const Tensor& high);
  Uniform(double low, double high);

  /// The least value.
  const Tensor& low() const { return low_; }
  /// Above all values.
  const Tensor& high() const { return high_; }
  Tensor log_prob(const Tensor& value) const override;
  Tensor entropy() const override;

 private:
  Tensor draw(const Shape& shape) const override;

  Tensor low_;
  Tensor high_;
};

/// The parameters of a Bernoulli or a Categorical. Give one of the two.
struct Chances {
  /// Probabilities. A Categorical scales them to add up to 1.
  Tensor probs = {};
  /// Log-odds, or for a Categorical logarithms of probabilities plus any constant.
  Tensor logits = {};
};

/// 1 with some probability, and otherwise 0, in the dtype of the parameters.
class Bernoulli : public Distribution {
 public:
  explicit Bernoulli(const Chances& chances);

  /// The probability of 1.
  const Tensor& probs() const { return chances_.probs; }
  /// Its log-odds.
  const Tensor& logits() const { return chances_.logits; }
  Tensor log_prob(const Tensor& value) const override;
  Tensor entropy() const override;

 private:
  Tensor draw(const Shape& shape) const override;

  friend Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);

  bool is_from_probs_;
  Chances chances_;
};

/// One of the classes along the parameters' last dimension, as int64.
class Categorical : public Distribution {
 public:
  explicit Categorical(const Chances& chances);

  /// They add up to 1.
  const Tensor& probs() const { return chances_.probs; }
  /// Their logarithms.
  const Tensor& logits() const { return chances_.logits; }
  Tensor log_prob(const Tensor& value) const override;
  Tensor entropy() const override;

 private:
  Tensor draw(const Shape& shape) const override;

  friend Tensor kl_divergence(const Categorical& p, const Categorical& q);

  bool is_from_probs_;
  Chances chances_;
};

/// The Kullback-Leibler divergence of `p` from `q`, for each of the batch.
Tensor kl_divergence(const Normal& p, const Normal& q);
Tensor kl_divergence(const MultivariateNormal& p, const MultivariateNormal& q);
Tensor kl_divergence(const Uniform& p, const Uniform& q);
Tensor kl_divergence(const Uniform& p, const Normal& q);
Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);
Tensor kl_divergence(const Categorical& p, const Categorical& q);

}  // namespace weft::distributions
#pragma GCC visibility pop
