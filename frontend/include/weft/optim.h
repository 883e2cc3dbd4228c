/// @file
/// Optimizers, with PyTorch's updates and defaults.
#pragma once

#include <weft/state_dict.h>
#include <weft/tensor.h>

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
/// Optimizers, schedules and loss scaling.
namespace weft::optim {

/// An optimizer's options by name. A flag is 0 or 1, and `betas` is "beta1" and "beta2".
using Hyperparameters = std::map<std::string, double>;

/// Parameters that share their options. An option that is not named is the optimizer's.
///
///     optim::AdamW optimizer({{weights}, {biases, {{"weight_decay", 0}}}}, {.lr = 3e-4});
struct ParamGroup {
  /// Floating-point leaves.
  std::vector<Tensor> params = {};
  /// Those that differ from the optimizer's.
  Hyperparameters options = {};
};

/// What all optimizers share. Their hyperparameters are run-time arguments and their state is made
/// up front, so inside `jit` the first step and every step of a schedule are the same program.
///
/// The state follows a module that is moved later. A step of SGD or Adam takes at most 4 launches
/// for any number of parameters that share a dtype and flags, and possibly more if a gradient has
/// another layout than its parameter.
///
/// For an optimizer of your own, derive from this class, name your options and state, and override
/// update(). Groups, schedulers, GradScaler and checkpoints then work with it.
class Optimizer {
 public:
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;
  virtual ~Optimizer() = default;

  /// Updates, in place, each parameter that has a gradient. The step is not counted for the others.
  void step();
  /// Drops the parameters' gradients.
  void zero_grad();

  /// Those of all groups, in order.
  const std::vector<Tensor>& parameters() const { return parameters_; }
  /// Each has every option.
  const std::vector<ParamGroup>& param_groups() const { return groups_; }
  /// Its parameters must be floating-point leaves that the optimizer does not have yet.
  void add_param_group(ParamGroup group);

  /// A group's learning rate.
  double lr(std::size_t group = 0) const;
  /// For one group, or else for all.
  void set_lr(double lr, std::optional<std::size_t> group = std::nullopt);
  /// Changes the options that are named, likewise. Only a changed flag needs a new program, or
  /// a `momentum`, SGD's `dampening` or RMSprop's `weight_decay` changing to or from 0.
  void set_hyperparameters(const Hyperparameters& changes,
                           std::optional<std::size_t> group = std::nullopt);

  /// The options, the step counts and each parameter's state. The last two follow later updates.
  StateDict state_dict() const;
  /// Throws, listing all that does not fit, if load_state_dict() would.
  void check_state_dict(const StateDict& state) const;
  /// Parameters are paired by position. The state takes their dtypes and devices.
  void load_state_dict(const StateDict& state);

 protected:
  /// `name` is for errors, and `state_names` are the tensors, like a parameter and zero at first,
  /// that are kept for each. A derived constructor then calls add_param_groups().
  Optimizer(std::string name, Hyperparameters defaults, std::vector<std::string> state_names);
  /// add_param_group() for each.
  void add_param_groups(std::vector<ParamGroup> groups);

  /// What step() does, with gradients off and as one program.
  virtual void update() = 0;
  /// Throws if a group cannot have these options.
  virtual void check(const Hyperparameters& /*options*/) const {}
  /// Whether a group with these options needs the state `name`.
  virtual bool uses(const std::string& /*name*/, const Hyperparameters& /*options*/) const {
    return true;
  }

  /// What errors call it.
  const std::string& name() const { return name_; }
  /// All of a group's options.
  const Hyperparameters& options_of(std::size_t group) const;
  /// The state of parameters()[index].
  const StateDict& state(std::size_t index) const { return states_.at(index); }
  /// Counts a step for each parameter that has state and a gradient, and returns all the counts as
  /// an int64 vector. They are kept on the device, since only it knows whether a step took effect.
  Tensor count_step();

 private:
  friend class GradScaler;
  friend class LRScheduler;

  Hyperparameters changed(Hyperparameters options, const Hyperparameters& changes) const;
  void make_state();
  void follow_parameters();
  std::vector<Tensor> updated_tensors();

  std::string name_;
  Hyperparameters defaults_;
  std::vector<std::string> state_names_;
  std::vector<ParamGroup> groups_;
  std::vector<Tensor> parameters_;
  std::vector<StateDict> states_;
  Tensor steps_;
  // What count_step() last added, and its copy on the device.
  std::vector<bool> stepped_;
  Tensor increments_;
  // The rates that the first scheduler found, from which later ones start too.
  std::vector<double> initial_lrs_;
};

/// For SGD.
struct SGDOptions {
  /// The learning rate.
  double lr = 1e-3;
  /// The decay of the running sum of gradients. With 0 there is none.
  double momentum = 0;
  /// The share of each new gradient that is left out of that sum.
  double dampening = 0;
  /// This times the weights is added to the gradient.
  double weight_decay = 0;
  /// Nesterov's form, which needs momentum and no dampening.
  bool nesterov = false;
  /// Goes up the gradient.
  bool maximize = false;
};

/// Stochastic gradient descent, with PyTorch's form of momentum.
class SGD : public Optimizer {
 public:
  explicit SGD(std::vector<Tensor> parameters, const SGDOptions& options = {});
  explicit SGD(std::vector<ParamGroup> groups, const SGDOptions& options = {});

  /// Those of one group.
  SGDOptions options(std::size_t group = 0) const;
  /// For one group, or else for all.
  void set_options(const SGDOptions& options, std::optional<std::size_t> group = std::nullopt);

 protected:
  void update() override;
  void check(const Hyperparameters& options) const override;
  bool uses(const std::string& name, const Hyperparameters& options) const override;
};

/// For Adam.
struct AdamOptions {
  /// The learning rate.
  double lr = 1e-3;
  /// The decay of the running means of the gradient and of its square.
  std::pair<double, double> betas = {0.9, 0.999};
  /// Added to the divisor.
  double eps = 1e-8;
  /// This times the weights is added to the gradient.
  double weight_decay = 0;
  /// Divides by the largest second moment so far.
  bool amsgrad = false;
  /// Goes up the gradient.
  bool maximize = false;
  /// Shrinks the weights directly, as AdamW does, rather than through the gradient.
  bool decoupled_weight_decay = false;
};

/// The optimizer of "Adam: A Method for Stochastic Optimization".
class Adam : public Optimizer {
 public:
  explicit Adam(std::vector<Tensor> parameters, const AdamOptions& options = {});
  explicit Adam(std::vector<ParamGroup> groups, const AdamOptions& options = {});

  /// Those of one group.
  AdamOptions options(std::size_t group = 0) const;
  /// For one group, or else for all.
  void set_options(const AdamOptions& options, std::optional<std::size_t> group = std::nullopt);

 protected:
  Adam(std::string name, std::vector<ParamGroup> groups, const AdamOptions& options);

  void update() override;
  void check(const Hyperparameters& options) const override;
  bool uses(const std::string& name, const Hyperparameters& options) const override;
};

/// For AdamW.
struct AdamWOptions {
  /// The learning rate.
  double lr = 1e-3;
  /// The decay of the running means of the gradient and of its square.
  std::pair<double, double> betas = {0.9, 0.999};
  /// Added to the divisor.
  double eps = 1e-8;
  /// Each step shrinks the weights by this times the rate.
  double weight_decay = 1e-2;
  /// Divides by the largest second moment so far.
  bool amsgrad = false;
  /// Goes up the gradient.
  bool maximize = false;
};

/// Adam with decoupled weight decay.
class AdamW : public Adam {
 public:
  explicit AdamW(std::vector<Tensor> parameters, const AdamWOptions& options = {});
  explicit AdamW(std::vector<ParamGroup> groups, const AdamWOptions& options = {});

  /// Those of one group.
  AdamWOptions options(std::size_t group = 0) const;
  /// For one group, or else for all.
  void set_options(const AdamWOptions& options, std::optional<std::size_t> group = std::nullopt);
};

/// For RMSprop.
struct RMSpropOptions {
  /// The learning rate.
  double lr = 1e-2;
  /// The decay of the running mean of the gradient's square.
  double alpha = 0.99;
  /// Added to the divisor.
  double eps = 1e-8;
  /// This times the weights is added to the gradient.
  double weight_decay = 0;
  /// The decay of the running sum of steps. With 0 there is none.
  double momentum = 0;
  /// Divides by the gradient's standard deviation, and not by its root mean square.
  bool centered = false;
  /// Goes up the gradient.
  bool maximize = false;
};

/// Divides each gradient by a running measure of its size.
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(std::vector<Tensor> parameters, const RMSpropOptions& options = {});
  explicit RMSprop(std::vector<ParamGroup> groups, const RMSpropOptions& options = {});

  /// Those of one group.
  RMSpropOptions options(std::size_t group = 0) const;
  /// For one group, or else for all.
  void set_options(const RMSpropOptions& options, std::optional<std::size_t> group = std::nullopt);

 protected:
  void update() override;
  void check(const Hyperparameters& options) const override;
  bool uses(const std::string& name, const Hyperparameters& options) const override;
};

}  // namespace weft::optim
#pragma GCC visibility pop
