#include <weft/activations.h>

#include <string>

#include "frontend/ops/record.h"
#include "frontend/tensor/numbers.h"
#include "frontend/tensor/promotion.h"
#include "runtime/base/check.h"

namespace weft {

using ops::autocast_down;
using ops::autocast_up;
using ops::record;

Tensor relu(const Tensor& input) { return record<"relu">({input}); }

Tensor relu6(const Tensor& input) { return record<"relu6">({input}); }

Tensor leaky_relu(const Tensor& input, double negative_slope) {
  return record<"leaky_relu">({input, Scalar(negative_slope)});
}

Tensor prelu(const Tensor& input, const Tensor& weight) {
  return record<"prelu">({autocast_down(input), autocast_down(weight)});
}

Tensor elu(const Tensor& input, double alpha) { return record<"elu">({input, Scalar(alpha)}); }

Tensor celu(const Tensor& input, double alpha) {
  if (alpha == 0) fail("celu: alpha must not be 0");
  return record<"celu">({input, Scalar(alpha)});
}

Tensor selu(const Tensor& input) { return record<"selu">({input}); }

Tensor gelu(const Tensor& input) { return gelu(input, {}); }

Tensor gelu(const Tensor& input, const GeluOptions& options) {
  return record<"gelu">({input},
                        {std::string(options.approximate == Approximate::Tanh ? "tanh" : "none")});
}

Tensor silu(const Tensor& input) { return record<"silu">({input}); }

Tensor mish(const Tensor& input) { return record<"mish">({input}); }

Tensor hardtanh(const Tensor& input, double min_val, double max_val) {
  if (!(min_val <= max_val)) {
    fail("hardtanh: min_val must not exceed max_val, but they are {} and {}", min_val, max_val);
  }
  // The bounds are compared in a wide type, so only one that the elements are moved out to matters.
  if (min_val > 0) ops::as_element("hardtanh", min_val, input);
  if (max_val < 0) ops::as_element("hardtanh", max_val, input);
  return record<"hardtanh">({input, Scalar(min_val), Scalar(max_val)});
}

Tensor hardsigmoid(const Tensor& input) { return record<"hardsigmoid">({input}); }

Tensor hardswish(const Tensor& input) { return record<"hardswish">({input}); }

Tensor softplus(const Tensor& input, const SoftplusOptions& options) {
  return record<"softplus">({autocast_up(input), Scalar(options.beta), Scalar(options.threshold)});
}

Tensor softsign(const Tensor& input) { return record<"softsign">({input}); }

Tensor log_sigmoid(const Tensor& input) { return record<"log_sigmoid">({input}); }

Tensor glu(const Tensor& input, std::int64_t dim) { return record<"glu">({input}, {dim}); }

Tensor softmax(const Tensor& input, std::int64_t dim) {
  return record<"softmax">({autocast_up(input)}, {dim});
}

Tensor log_softmax(const Tensor& input, std::int64_t dim) {
  return record<"log_softmax">({autocast_up(input)}, {dim});
}

}  // namespace weft
