// The activations, as modules.
#pragma once

#include <weft/activations.h>
#include <weft/module.h>

#include <cstdint>

namespace weft::nn {

struct ReLU : Module {
  Tensor operator()(const Tensor& input) const { return relu(input); }
};

struct ReLU6 : Module {
  Tensor operator()(const Tensor& input) const { return relu6(input); }
};

struct SELU : Module {
  Tensor operator()(const Tensor& input) const { return selu(input); }
};

struct SiLU : Module {
  Tensor operator()(const Tensor& input) const { return silu(input); }
};

struct Mish : Module {
  Tensor operator()(const Tensor& input) const { return mish(input); }
};

struct Hardsigmoid : Module {
  Tensor operator()(const Tensor& input) const { return hardsigmoid(input); }
};

struct Hardswish : Module {
  Tensor operator()(const Tensor& input) const { return hardswish(input); }
};

struct Softsign : Module {
  Tensor operator()(const Tensor& input) const { return softsign(input); }
};

struct LogSigmoid : Module {
  Tensor operator()(const Tensor& input) const { return log_sigmoid(input); }
};

struct Sigmoid : Module {
  Tensor operator()(const Tensor& input) const { return input.sigmoid(); }
};

struct Tanh : Module {
  Tensor operator()(const Tensor& input) const { return input.tanh(); }
};

struct LeakyReLU : Module {
  LeakyReLU() = default;
  explicit LeakyReLU(double slope) : negative_slope(slope) {}
  Tensor operator()(const Tensor& input) const { return leaky_relu(input, negative_slope); }

  double negative_slope = 0.01;
};

struct ELU : Module {
  ELU() = default;
  explicit ELU(double value) : alpha(value) {}
  Tensor operator()(const Tensor& input) const { return elu(input, alpha); }

  double alpha = 1;
};

struct CELU : Module {
  CELU() = default;
  explicit CELU(double value) : alpha(value) {}
  Tensor operator()(const Tensor& input) const { return celu(input, alpha); }

  double alpha = 1;
};

struct GLU : Module {
  GLU() = default;
  explicit GLU(std::int64_t which) : dim(which) {}
  Tensor operator()(const Tensor& input) const { return glu(input, dim); }

  std::int64_t dim = -1;
};

struct Softmax : Module {
  explicit Softmax(std::int64_t which) : dim(which) {}
  Tensor operator()(const Tensor& input) const { return softmax(input, dim); }

  std::int64_t dim;
};

struct LogSoftmax : Module {
  explicit LogSoftmax(std::int64_t which) : dim(which) {}
  Tensor operator()(const Tensor& input) const { return log_softmax(input, dim); }

  std::int64_t dim;
};

struct GELU : Module {
  GELU() = default;
  explicit GELU(const GeluOptions& given) : options(given) {}
  Tensor operator()(const Tensor& input) const { return gelu(input, options); }

  GeluOptions options;
};

struct Softplus : Module {
  Softplus() = default;
  explicit Softplus(const SoftplusOptions& given) : options(given) {}
  Tensor operator()(const Tensor& input) const { return softplus(input, options); }

  SoftplusOptions options;
};

struct Hardtanh : Module {
  Hardtanh() = default;
  Hardtanh(double low, double high) : min_val(low), max_val(high) {}
  Tensor operator()(const Tensor& input) const { return hardtanh(input, min_val, max_val); }

  double min_val = -1;
  double max_val = 1;
};

struct PReLUOptions {
  /// The slopes' first value.
  double init = 0.25;
};

struct PReLU : Module {
  PReLU() : PReLU(1) {}
  /// 1, or the number of channels.
  explicit PReLU(std::int64_t num_parameters, const PReLUOptions& options = {});
  Tensor operator()(const Tensor& input) const { return prelu(input, weight); }

  Parameter weight;
  WEFT_MEMBERS(weight)
};

}  // namespace weft::nn
