#pragma once

#include <weft/tensor.h>

#include <vector>

namespace weft::optim {

/// What all optimizers share. Their hyperparameters are run-time arguments and their state is made
/// up front, so inside `jit` the first step and every step of a schedule are the same program.
class Optimizer {
 public:
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;
  virtual ~Optimizer() = default;

  /// Updates, in place, each parameter that has a gradient.
  virtual void step() = 0;
  /// Drops the parameters' gradients.
  void zero_grad();

  virtual double lr() const = 0;
  virtual void set_lr(double lr) = 0;

  const std::vector<Tensor>& parameters() const { return parameters_; }

 protected:
  /// They must be distinct floating-point leaves. `name` is for errors.
  Optimizer(const char* name, std::vector<Tensor> parameters);

 private:
  std::vector<Tensor> parameters_;
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  /// Goes up the gradient.
  bool maximize = false;
};

/// Stochastic gradient descent, with PyTorch's form of momentum.
class SGD : public Optimizer {
 public:
  explicit SGD(std::vector<Tensor> parameters, const SGDOptions& options = {});

  void step() override;

  double lr() const override { return options_.lr; }
  void set_lr(double lr) override;

  const SGDOptions& options() const { return options_; }
  /// A new program is needed only if a flag changes, or `momentum` changes to or from 0.
  void set_options(const SGDOptions& options);

 private:
  struct State {
    Tensor momentum_buffer;
    /// The first gradient enters the buffer without dampening.
    bool has_stepped = false;
  };

  void update(const Tensor& parameter, State& state) const;

  SGDOptions options_;
  std::vector<State> states_;
};

}  // namespace weft::optim
