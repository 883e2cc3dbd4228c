#pragma once

#include <weft/state_dict.h>
#include <weft/tensor.h>

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace weft::optim {

/// An optimizer's options by name. A flag is 0 or 1, and `betas` is "beta1" and "beta2".
using Hyperparameters = std::map<std::string, double>;

/// Parameters that share their options. An option that is not named is the optimizer's.
///
///     optim::AdamW optimizer({{weights}, {biases, {{"weight_decay", 0}}}}, {.lr = 3e-4});
struct ParamGroup {
  std::vector<Tensor> params = {};
  Hyperparameters options = {};
};

/// What all optimizers share. Their hyperparameters are run-time arguments and their state is made
/// up front, so inside `jit` the first step and every step of a schedule are the same program.
class Optimizer {
 public:
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;
  virtual ~Optimizer() = default;

  /// Updates, in place, each parameter that has a gradient.
  void step();
  /// Drops the parameters' gradients.
  void zero_grad();

  /// Those of all groups, in order.
  const std::vector<Tensor>& parameters() const { return parameters_; }
  /// Each has every option.
  const std::vector<ParamGroup>& param_groups() const { return groups_; }
  /// Its parameters must be floating-point leaves that the optimizer does not have yet.
  void add_param_group(ParamGroup group);

  double lr(std::size_t group = 0) const;
  /// For one group, or else for all.
  void set_lr(double lr, std::optional<std::size_t> group = std::nullopt);
  /// Changes the options that are named, likewise. Only a changed flag needs a new program, or
  /// SGD's `momentum` or `dampening` changing to or from 0.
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
  void add_param_groups(std::vector<ParamGroup> groups);

  /// What step() does, with gradients off and as one program.
  virtual void update() = 0;
  /// Throws if a group cannot have these options.
  virtual void check(const Hyperparameters& /*options*/) const {}
  /// Whether a group with these options needs the state `name`.
  virtual bool uses(const std::string& /*name*/, const Hyperparameters& /*options*/) const {
    return true;
  }

  const std::string& name() const { return name_; }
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
  explicit SGD(std::vector<ParamGroup> groups, const SGDOptions& options = {});

  SGDOptions options(std::size_t group = 0) const;
  /// For one group, or else for all.
  void set_options(const SGDOptions& options, std::optional<std::size_t> group = std::nullopt);

 protected:
  void update() override;
  void check(const Hyperparameters& options) const override;
  bool uses(const std::string& name, const Hyperparameters& options) const override;
};

struct AdamOptions {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  /// Divides by the largest second moment so far.
  bool amsgrad = false;
  /// Goes up the gradient.
  bool maximize = false;
  /// Shrinks the weights directly, as AdamW does, rather than through the gradient.
  bool decoupled_weight_decay = false;
};

class Adam : public Optimizer {
 public:
  explicit Adam(std::vector<Tensor> parameters, const AdamOptions& options = {});
  explicit Adam(std::vector<ParamGroup> groups, const AdamOptions& options = {});

  AdamOptions options(std::size_t group = 0) const;
  /// For one group, or else for all.
  void set_options(const AdamOptions& options, std::optional<std::size_t> group = std::nullopt);

 protected:
  Adam(std::string name, std::vector<ParamGroup> groups, const AdamOptions& options);

  void update() override;
  void check(const Hyperparameters& options) const override;
  bool uses(const std::string& name, const Hyperparameters& options) const override;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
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

  AdamWOptions options(std::size_t group = 0) const;
  /// For one group, or else for all.
  void set_options(const AdamWOptions& options, std::optional<std::size_t> group = std::nullopt);
};

}  // namespace weft::optim
