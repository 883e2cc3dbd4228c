/// @file
/// Ops with a backward pass of the user's own.
#pragma once

#include <weft/detail/tensor_tree.h>
#include <weft/tensor.h>

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::autograd {

/// What forward() and backward() of a Function can call.
class FunctionContext {
 public:
  FunctionContext() = default;
  FunctionContext(const FunctionContext&) = delete;
  FunctionContext& operator=(const FunctionContext&) = delete;
  virtual ~FunctionContext() = default;

  /// What grad_fn() and errors call it.
  virtual std::string op_type_name() const { return "custom_function"; }

 protected:
  /// Keeps the values that `tensors` have when forward() returns. Unlike members that hold tensors,
  /// they are freed by the backward pass and take part in higher derivatives.
  void save_for_backward(std::vector<Tensor> tensors) { saved_ = std::move(tensors); }
  /// In backward(), what was saved.
  const std::vector<Tensor>& saved_tensors() const { return saved_; }
  /// Whether the `index`th tensor among the arguments needs a gradient.
  bool needs_input_grad(std::size_t index) const;
  /// In forward(), says that `result` has no gradient. One of an integer type never has.
  void mark_non_differentiable(const Tensor& result) { constants_.push_back(result); }

 private:
  template <typename Derived>
  friend class Function;
  friend class FunctionNode;

  virtual std::vector<Tensor> call_backward(const std::vector<Tensor>& gradients) = 0;
  /// Runs `forward` with gradients off, and puts `context` on the tape.
  static std::vector<Tensor> record(std::unique_ptr<FunctionContext> context,
                                    const std::vector<Tensor>& inputs,
                                    const std::function<std::vector<Tensor>()>& forward);

  std::vector<Tensor> saved_;
  std::vector<Tensor> constants_;
  std::vector<bool> needs_gradient_;
};

/// The base of an op with its own derivative. Each call of apply() makes a new `Derived`, whose
/// members may carry anything from forward() to backward().
///
///     struct Clip : autograd::Function<Clip> {
///       double limit = 0;
///       Tensor forward(const Tensor& x, double l) { limit = l; return x; }
///       Tensor backward(const Tensor& gradient) { return clamp(gradient, -limit, limit); }
///     };
///     Tensor y = Clip::apply(x, 1.0);
///
/// forward() takes any arguments, which it must not change in place, and returns a `Tensor` or a
/// `std::vector<Tensor>`. backward() takes the same type, with zeros for results that were not
/// used. It returns a gradient for each tensor among the arguments, those in standard containers
/// included; one may be undefined. Under `jit` both are traced and fused like any other code.
///
/// forward() runs with gradients off. Higher derivatives go through the saved arguments and
/// results, and a tensor that is kept in a member counts as a constant. A higher derivative that
/// needs any other saved tensor is an error, unless backward() detaches that tensor. Higher and
/// forward derivatives are also errors if backward() computes on the host.
template <typename Derived>
class Function : public FunctionContext {
 public:
  /// Calls forward() with `args`, and records backward() as its derivative.
  template <typename... Args>
  static auto apply(Args&&... args) {
    auto function = std::make_unique<Derived>();
    using Result = decltype(function->forward(std::forward<Args>(args)...));
    std::vector<Tensor> inputs;
    (collect(inputs, args), ...);
    Derived& self = *function;
    std::vector<Tensor> results = record(std::move(function), inputs, [&] {
      return std::vector<Tensor>{self.forward(std::forward<Args>(args)...)};
    });
    if constexpr (std::convertible_to<Result, Tensor>) {
      return results.front();
    } else {
      return results;
    }
  }

 private:
  template <typename T>
  static void collect(std::vector<Tensor>& inputs, const T& argument) {
    for (Tensor& tensor : detail::flatten(argument)) inputs.push_back(std::move(tensor));
  }

  std::vector<Tensor> call_backward(const std::vector<Tensor>& gradients) final {
    Derived& self = static_cast<Derived&>(*this);
    if constexpr (requires { self.backward(gradients); }) {
      return {self.backward(gradients)};
    } else {
      return {self.backward(gradients.front())};
    }
  }
};

}  // namespace weft::autograd
#pragma GCC visibility pop
