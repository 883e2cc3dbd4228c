/// @file
/// Functions that make functions: derivatives and vmap. They compose with each other and with jit
/// in any order.
///
/// Arguments and results are trees: a Tensor, or a std::vector, array, tuple, pair, map or optional
/// of trees. Whatever else is among them passes through as it is. A function is copied or moved;
/// one that cannot be copied, such as a module, is referred to and must outlive the result.
///
/// No grad() changes. A result requires a gradient only if it comes from a tensor that does: an
/// argument, or one that the function captures.
#pragma once

#include <weft/detail/tensor_tree.h>
#include <weft/tensor.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace weft {

/// Where batch dimensions stand: `0` for all, or one each, as in `{1, std::nullopt}`. Negative ones
/// count from the end, and `std::nullopt` means that there is none.
class BatchDims {
 public:
  /// One entry.
  using Dim = std::optional<std::int64_t>;

  template <std::integral T>
  BatchDims(T dim) : dims_{Dim(static_cast<std::int64_t>(dim))} {}
  BatchDims(std::initializer_list<Dim> dims) : dims_(dims) {}
  BatchDims(std::vector<Dim> dims) : dims_(std::move(dims)) {}

  /// As they were given.
  const std::vector<Dim>& entries() const { return dims_; }

 private:
  std::vector<Dim> dims_;
};

/// What a random draw under vmap() gives.
enum class Randomness : std::uint8_t {
  /// It throws.
  Error,
  /// Every example gets the same numbers.
  Same,
  /// Each example gets its own: row `i` of one draw for the whole batch.
  Different,
};

/// For vmap().
struct VmapOptions {
  /// For each argument, the dimension of its tensors that is mapped over.
  BatchDims in_dims = 0;
  /// For each tensor of the result, where the mapped dimension goes.
  BatchDims out_dims = 0;
  /// What the function may do about random draws.
  Randomness randomness = Randomness::Error;
};

/// A Jacobian's cost grows with the size of the result in reverse mode, and with that of the
/// arguments in forward mode.
enum class JacobianMode : std::uint8_t { Reverse, Forward };

/// For jacobian().
struct JacobianOptions {
  /// Which way the derivatives are taken.
  JacobianMode mode = JacobianMode::Reverse;
};

namespace detail {

struct Differentiated {
  Tensors values;
  Tensors derivatives;
};

struct WithPullback {
  Tensors values;
  TensorFunction pullback;
};

/// The gradients are those of the first value.
Differentiated flat_grad(const char* name, const TensorFunction& function, const Tensors& inputs);
WithPullback flat_vjp(const TensorFunction& function, const Tensors& inputs);
Differentiated flat_jvp(const TensorFunction& function, const Tensors& inputs,
                        const Tensors& tangents);
/// By result, and then by input.
std::vector<Tensors> flat_jacobian(const TensorFunction& function, const Tensors& inputs,
                                   const JacobianOptions& options);
/// `counts` says how many of `inputs` belong to each argument.
Tensors flat_vmap(const TensorFunction& function, const Tensors& inputs,
                  const std::vector<std::size_t>& counts, const VmapOptions& options);

/// Calls a function that may have state from a const one.
template <typename F>
struct Held {
  template <typename... Args>
  decltype(auto) operator()(Args&&... args) const {
    return std::invoke(function, std::forward<Args>(args)...);
  }
  mutable F function;
};

template <typename F>
auto hold(F&& function) {
  using Plain = std::decay_t<F>;
  if constexpr (std::is_lvalue_reference_v<F> && !std::is_copy_constructible_v<Plain>) {
    return hold(std::ref(function));
  } else {
    return Held<Plain>{std::forward<F>(function)};
  }
}

/// The positions that were given, or else the first.
template <std::size_t... Argnums>
using Chosen = std::conditional_t<sizeof...(Argnums) == 0, std::index_sequence<0>,
                                  std::index_sequence<Argnums...>>;

template <typename Positions, typename F, typename... Args>
auto call_to_differentiate(const F& function, Args&&... args) {
  using Call = FlatCall<Positions, F, Args...>;
  static_assert(Call::kEachHasTensors,
                "Only a Tensor, or standard containers of them, can be differentiated. For a "
                "module, give its parameters() to autograd::grad().");
  return Call(function, std::forward<Args>(args)...);
}

template <typename T>
concept ValueWithAux =
    std::tuple_size<T>::value == 2 && std::same_as<std::tuple_element_t<0, T>, Tensor>;

template <typename Positions, typename F, typename... Args>
auto value_and_grad_at(const char* name, const F& function, Args&&... args) {
  auto call = call_to_differentiate<Positions>(function, std::forward<Args>(args)...);
  using Result = typename decltype(call)::Result;
  static_assert(std::same_as<Result, Tensor> || ValueWithAux<Result>,
                "A gradient is that of a Tensor, which may come first in a pair.");
  const auto [values, gradients] = flat_grad(name, call.function(), call.inputs());
  return std::pair(unflatten(call.result_form(), values), unflatten(call.input_form(), gradients));
}

template <typename T>
inline constexpr bool kIsTuple = false;
template <typename... Items>
inline constexpr bool kIsTuple<std::tuple<Items...>> = true;

}  // namespace detail

/// The function that gives the gradient of a scalar `function` with respect to its first argument.
/// `grad<1>(f)` chooses another, and `grad<0, 2>(f)` gives a tuple of gradients. If `function`
/// returns a pair of the scalar and anything else, the result is a pair of the gradient and that. A
/// gradient is zero where nothing depends on the argument. Under a NoGradGuard it is still
/// computed, and has no history.
template <std::size_t... Argnums, typename F>
auto grad(F&& function) {
  return [f = detail::hold(std::forward<F>(function))]<typename... Args>(Args&&... args) {
    auto both = detail::value_and_grad_at<detail::Chosen<Argnums...>>("grad", f,
                                                                      std::forward<Args>(args)...);
    if constexpr (detail::ValueWithAux<decltype(both.first)>) {
      return std::pair(std::move(both.second), std::get<1>(std::move(both.first)));
    } else {
      return std::move(both.second);
    }
  };
}

/// As grad(), but gives a pair of all that `function` returns and the gradient.
template <std::size_t... Argnums, typename F>
auto value_and_grad(F&& function) {
  return [f = detail::hold(std::forward<F>(function))]<typename... Args>(Args&&... args) {
    return detail::value_and_grad_at<detail::Chosen<Argnums...>>("value_and_grad", f,
                                                                 std::forward<Args>(args)...);
  };
}

/// The function that gives a pair of `function(primals...)` and its pullback. The pullback takes a
/// cotangent of the result's form, and gives the product with the Jacobian for the one primal, or a
/// tuple for several. An undefined cotangent counts as zeros. It may be called any number of times.
template <typename F>
auto vjp(F&& function) {
  return [f = detail::hold(std::forward<F>(function))]<typename... Args>(const Args&... primals) {
    auto call = detail::call_to_differentiate<std::index_sequence_for<Args...>>(f, primals...);
    using Result = typename decltype(call)::Result;
    detail::WithPullback flat = detail::flat_vjp(call.function(), call.inputs());
    auto pullback = [pull = std::move(flat.pullback),
                     form = call.input_form()](const Result& cotangent) {
      return detail::unflatten(form, pull(detail::flatten(cotangent)));
    };
    return std::pair(detail::unflatten(call.result_form(), flat.values), std::move(pullback));
  };
}

/// `vjp(function)(primals...)`.
template <typename F, typename... Args>
  requires(sizeof...(Args) > 0)
auto vjp(F&& function, const Args&... primals) {
  return vjp(std::ref(function))(primals...);
}

/// The function of `(primal, tangent)` that gives a pair of `function(primal)` and its derivative
/// along `tangent`. A `std::tuple` of primals stands for several arguments. An undefined tangent
/// counts as zeros. The backward() of an autograd::Function, and any hook, must be linear in the
/// gradient and written in differentiable ops.
template <typename F>
auto jvp(F&& function) {
  return [f = detail::hold(std::forward<F>(function))]<typename Primal>(const Primal& primal,
                                                                        const auto& tangent) {
    const auto push = [&]<typename... Args>(const Args&... primals) {
      auto call = detail::call_to_differentiate<std::index_sequence_for<Args...>>(f, primals...);
      const detail::Differentiated flat =
          detail::flat_jvp(call.function(), call.inputs(), detail::flatten(tangent));
      return std::pair(detail::unflatten(call.result_form(), flat.values),
                       detail::unflatten(call.result_form(), flat.derivatives));
    };
    if constexpr (detail::kIsTuple<Primal>) {
      return std::apply(push, primal);
    } else {
      return push(primal);
    }
  };
}

/// `jvp(function)(primal, tangent)`.
template <typename F, typename Primal, typename Tangent>
auto jvp(F&& function, const Primal& primal, const Tangent& tangent) {
  return jvp(std::ref(function))(primal, tangent);
}

/// The function that applies `function` to each example of a batch and stacks the results. The C++
/// body runs once, on tensors with the shapes of one example, and the batch runs as one program.
///
/// It throws if the body reads a value that it has computed, changes an argument or a captured
/// tensor in place, calls backward() or uses a second device. It also throws if its result would
/// need a gradient through an autograd::Function or a hook: take the gradient inside instead. For
/// example, use `vmap(grad(f))`, under a NoGradGuard if `f` captures parameters.
///
/// A tensor that is made from host values counts as captured. A tensor that leaves the body other
/// than as its result has no value, and throws when it is used. What does not depend on the example
/// is computed once, and a backward pass sees the draws of its forward pass.
template <typename F>
auto vmap(F&& function, const VmapOptions& options = {}) {
  return [f = detail::hold(std::forward<F>(function)), options]<typename... Args>(Args&&... args) {
    static_assert((detail::HasTensors<Args> || ...), "vmap needs a tensor to map over.");
    const std::vector<std::size_t> counts{detail::flatten(args).size()...};
    detail::FlatCall<std::index_sequence_for<Args...>, std::remove_const_t<decltype(f)>, Args...>
    call(f, std::forward<Args>(args)...);
    const detail::Tensors results =
        detail::flat_vmap(call.function(), call.inputs(), counts, options);
    return detail::unflatten(call.result_form(), results);
  };
}

/// The function that gives the derivative of each element of the result in each element of the
/// arguments, which are chosen as for grad(). It has the form of the result, with the form of the
/// arguments in each tensor's place. A block has the result's dimensions, and then the argument's.
/// The function's backward pass runs under vmap(), and has its limits.
template <std::size_t... Argnums, typename F>
auto jacobian(F&& function, const JacobianOptions& options = {}) {
  return [f = detail::hold(std::forward<F>(function)), options]<typename... Args>(Args&&... args) {
    auto call =
        detail::call_to_differentiate<detail::Chosen<Argnums...>>(f, std::forward<Args>(args)...);
    const std::vector<detail::Tensors> blocks =
        detail::flat_jacobian(call.function(), call.inputs(), options);
    std::size_t next = 0;
    return detail::Tree<typename decltype(call)::Result>::map(
        call.result_form(),
        [&](const Tensor&) { return detail::unflatten(call.input_form(), blocks[next++]); });
  };
}

/// The Jacobian of the Jacobian.
template <std::size_t... Argnums, typename F>
auto hessian(F&& function) {
  return jacobian<Argnums...>(jacobian<Argnums...>(std::forward<F>(function)));
}

}  // namespace weft
#pragma GCC visibility pop
