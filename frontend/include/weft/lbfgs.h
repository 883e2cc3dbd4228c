/// @file
/// A quasi-Newton optimizer, for smooth losses that are computed on all the data.
#pragma once

#include <weft/state_dict.h>
#include <weft/tensor.h>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::optim {

/// How LBFGS chooses the length of a step.
enum class LineSearch : std::uint8_t {
  /// It is `lr`.
  None,
  /// It searches from there for one that meets the strong Wolfe conditions.
  StrongWolfe,
};

/// For LBFGS.
struct LBFGSOptions {
  /// The length of a step, or the first that a search tries.
  double lr = 1;
  /// The most iterations in one step().
  std::int64_t max_iter = 20;
  /// The most evaluations of the loss in one step(). By default 5/4 of `max_iter`.
  std::optional<std::int64_t> max_eval = std::nullopt;
  /// It stops when no element of the gradient is larger.
  double tolerance_grad = 1e-7;
  /// Or when the loss or the parameters change by less.
  double tolerance_change = 1e-9;
  /// The number of past steps that it keeps, at two copies of the parameters each.
  std::int64_t history_size = 100;
  /// How the length of a step is chosen.
  LineSearch line_search = LineSearch::None;
};

/// Limited-memory BFGS. It decides on values that it reads, so wrap the closure in `jit`, and not
/// step(). It has no parameter groups, and takes no scheduler.
class LBFGS {
 public:
  /// The parameters are leaves of one floating-point dtype, on one device.
  explicit LBFGS(std::vector<Tensor> parameters, const LBFGSOptions& options = {});

  /// Runs up to `max_iter` iterations, and gives the loss before the first. `closure` computes the
  /// loss, calls backward() and returns the loss. The gradients are dropped before each call.
  Tensor step(const std::function<Tensor()>& closure);
  /// Drops the parameters' gradients.
  void zero_grad();

  /// The history, and the last step.
  StateDict state_dict() const;
  /// Throws if load_state_dict() would.
  void check_state_dict(const StateDict& state) const;
  /// The state takes the parameters' dtype and device.
  void load_state_dict(const StateDict& state);

 private:
  // A step, and the change of the gradient over it.
  struct Curvature {
    Tensor step;
    Tensor change;
    double product;
  };

  void remember(const Tensor& step, const Tensor& change);
  Tensor direction(const Tensor& gradient) const;

  std::vector<Tensor> parameters_;
  LBFGSOptions options_;
  std::deque<Curvature> history_;
  // Both are undefined before the first iteration.
  Tensor last_step_;
  Tensor last_gradient_;
};

}  // namespace weft::optim
#pragma GCC visibility pop
