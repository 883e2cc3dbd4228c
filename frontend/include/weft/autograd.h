/// @file
/// Gradients of several tensors at once, and ways to look into a backward pass.
#pragma once

#include <weft/guards.h>
#include <weft/tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
/// The backward pass.
namespace weft::autograd {

/// For grad().
struct GradOptions {
  /// The gradient with respect to each output. A scalar output needs none.
  std::vector<Tensor> grad_outputs = {};
  /// Keeps saved values, for another backward pass. By default, the same as `create_graph`.
  std::optional<bool> retain_graph = std::nullopt;
  /// Makes the gradients differentiable themselves.
  bool create_graph = false;
  /// An input that no output depends on gets an undefined tensor, and is not an error.
  bool allow_unused = false;
};

/// The gradient of the sum of `outputs` with respect to each of `inputs`. No grad() changes.
std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const GradOptions& options = {});

/// Tensor::backward() for several tensors in one pass.
void backward(const std::vector<Tensor>& tensors, const std::vector<Tensor>& grad_tensors = {},
              const BackwardOptions& options = {});

/// Looks for the first NaN on the calling thread: in the result of an op whose inputs have none,
/// or in a gradient. The error names the op and, in code compiled with `-g`, the line that called
/// it. Every op waits for its result, also in a jitted function, so this is for debugging only.
///
/// The line needs a Weft whose standard library has `std::stacktrace`. In optimised code add
/// `-fno-inline`, or an operator such as `a / b` is reported at the line that called its function.
/// The guard does not look inside vmap(), or at the derivatives of jvp() and jacobian().
class DetectAnomalyGuard {
 public:
  [[nodiscard]] explicit DetectAnomalyGuard(bool enabled = true);
  ~DetectAnomalyGuard();
  DetectAnomalyGuard(const DetectAnomalyGuard&) = delete;
  DetectAnomalyGuard& operator=(const DetectAnomalyGuard&) = delete;

 private:
  bool previous_;
};

/// The ops that `tensors` came from, in Graphviz's language. Arrows run as the forward pass did.
std::string to_dot(const std::vector<Tensor>& tensors);

/// Look-ups of an op's backward graph since the process began. A miss derives one.
struct BackwardCacheStats {
  /// Those that found one.
  std::int64_t hits = 0;
  /// Those that did not.
  std::int64_t misses = 0;
};
/// The counts so far.
BackwardCacheStats backward_cache_stats();

}  // namespace weft::autograd
#pragma GCC visibility pop
