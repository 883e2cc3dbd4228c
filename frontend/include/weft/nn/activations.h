/// @file
/// The activations, as modules.
#pragma once

#include <weft/activations.h>
#include <weft/nn/hooks.h>

#include <cstdint>

#pragma GCC visibility push(default)
namespace weft::nn {

/// relu(), as a module.
struct ReLU : Hookable {
  Tensor operator()(const Tensor& input) const { return hooked(input, relu(input)); }
};

/// relu6(), as a module.
struct ReLU6 : Hookable {
  Tensor operator()(const Tensor& input) const { return hooked(input, relu6(input)); }
};

/// selu(), as a module.
struct SELU : Hookable {
  Tensor operator()(const Tensor& input) const { return hooked(input, selu(input)); }
};

/// silu(), as a module.
struct SiLU : Hookable {
  Tensor operator()(const Tensor& input) const { return hooked(input, silu(input)); }
};

/// mish(), as a module.
struct Mish : Hookable {
  Tensor operator()(const Tensor& input) const { return hooked(input, mish(input)); }
};

/// hardsigmoid(), as a module.
struct Hardsigmoid : Hookable {
  Tensor operator()(const Tensor& input) const { return hooked(input, hardsigmoid(input)); }
};

/// hardswish(), as a module.
struct Hardswish : Hookable {
  Tensor operator()(const Tensor& input) const { return hooked(input, hardswish(input)); }
};

/// softsign(), as a module.
struct Softsign : Hookable {
  Tensor operator()(const Tensor& input) const { return hooked(input, softsign(input)); }
};

/// log_sigmoid(), as a module.
struct LogSigmoid : Hookable {
  Tensor operator()(const Tensor& input) const { return hooked(input, log_sigmoid(input)); }
};

/// sigmoid(), as a module.
struct Sigmoid : Hookable {
  Tensor operator()(const Tensor& input) const { return hooked(input, input.sigmoid()); }
};

/// tanh(), as a module.
struct Tanh : Hookable {
  Tensor operator()(const Tensor& input) const { return hooked(input, input.tanh()); }
};

/// leaky_relu(), as a module.
struct LeakyReLU : Hookable {
  LeakyReLU() = default;
  explicit LeakyReLU(double slope) : negative_slope(slope) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, leaky_relu(input, negative_slope));
  }

  /// The slope below 0.
  double negative_slope = 0.01;
};

/// elu(), as a module.
struct ELU : Hookable {
  ELU() = default;
  explicit ELU(double value) : alpha(value) {}
  Tensor operator()(const Tensor& input) const { return hooked(input, elu(input, alpha)); }

  /// Far below 0, the result tends to `-alpha`.
  double alpha = 1;
};

/// celu(), as a module.
struct CELU : Hookable {
  CELU() = default;
  explicit CELU(double value) : alpha(value) {}
  Tensor operator()(const Tensor& input) const { return hooked(input, celu(input, alpha)); }

  /// Far below 0, the result tends to `-alpha`.
  double alpha = 1;
};

/// glu(), as a module.
struct GLU : Hookable {
  GLU() = default;
  explicit GLU(std::int64_t which) : dim(which) {}
  Tensor operator()(const Tensor& input) const { return hooked(input, glu(input, dim)); }

  /// The dimension that it works along.
  std::int64_t dim = -1;
};

/// softmax(), as a module.
struct Softmax : Hookable {
  explicit Softmax(std::int64_t which) : dim(which) {}
  Tensor operator()(const Tensor& input) const { return hooked(input, softmax(input, dim)); }

  /// The dimension that it works along.
  std::int64_t dim;
};

/// log_softmax(), as a module.
struct LogSoftmax : Hookable {
  explicit LogSoftmax(std::int64_t which) : dim(which) {}
  Tensor operator()(const Tensor& input) const { return hooked(input, log_softmax(input, dim)); }

  /// The dimension that it works along.
  std::int64_t dim;
};

/// gelu(), as a module.
struct GELU : Hookable {
  GELU() = default;
  explicit GELU(const GeluOptions& given) : options(given) {}
  Tensor operator()(const Tensor& input) const { return hooked(input, gelu(input, options)); }

  /// As they were given.
  GeluOptions options;
};

/// softplus(), as a module.
struct Softplus : Hookable {
  Softplus() = default;
  explicit Softplus(const SoftplusOptions& given) : options(given) {}
  Tensor operator()(const Tensor& input) const { return hooked(input, softplus(input, options)); }

  /// As they were given.
  SoftplusOptions options;
};

/// hardtanh(), as a module.
struct Hardtanh : Hookable {
  Hardtanh() = default;
  Hardtanh(double low, double high) : min_val(low), max_val(high) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, hardtanh(input, min_val, max_val));
  }

  /// The lower bound.
  double min_val = -1;
  /// The upper bound.
  double max_val = 1;
};

/// For PReLU.
struct PReLUOptions {
  /// The slopes' first value.
  double init = 0.25;
};

/// prelu(), with slopes that are learned.
struct PReLU : Hookable {
  PReLU() : PReLU(1) {}
  /// 1, or the number of channels.
  explicit PReLU(std::int64_t num_parameters, const PReLUOptions& options = {});
  Tensor operator()(const Tensor& input) const { return hooked(input, prelu(input, weight)); }

  /// The slopes below 0: [num_parameters].
  Parameter weight;
  WEFT_MEMBERS(weight)
};

}  // namespace weft::nn
#pragma GCC visibility pop
