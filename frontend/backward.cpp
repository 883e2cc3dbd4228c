// The ways to start a backward pass.
#include <weft/autograd.h>

#include <cstddef>
#include <utility>

#include "autograd/engine.h"
#include "frontend/dist/gradient_sync.h"
#include "frontend/tensor/anomaly.h"
#include "frontend/tensor/tensor_impl.h"

namespace weft::autograd {
namespace {

using detail::history;
using detail::impl_of;
using detail::TensorAccess;

std::vector<Edge> edges_of(const char* name, const char* role, const std::vector<Tensor>& tensors) {
  std::vector<Edge> edges;
  for (const Tensor& tensor : tensors) {
    impl_of(tensor, name);
    if (!edges.emplace_back(history(TensorAccess::pointer(tensor)))) {
      fail("{}: {} {} does not require a gradient", name, role, edges.size() - 1);
    }
  }
  return edges;
}

// Where a pass starts, and in which modes. Checks everything before anything runs.
class Start {
 public:
  Start(const char* name, const std::vector<Tensor>& outputs, const std::vector<Tensor>& gradients,
        std::optional<bool> retain_graph, bool create_graph)
      : name_(name),
        outputs_(outputs),
        gradients_(gradients),
        roots_(edges_of(name, "output", outputs)),
        options_{.retain_graph = retain_graph.value_or(create_graph), .create_graph = create_graph},
        grad_mode_(create_graph) {
    if (!gradients.empty() && gradients.size() != outputs.size()) {
      fail("{}: there are {} outputs, but {} gradients", name, outputs.size(), gradients.size());
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) check_output(i);
    if (detecting_anomalies()) options_.inspect = detail::check_gradients_for_nan;
  }

  std::span<const Edge> roots() const { return roots_; }
  const AutogradEngine::Options& options() const { return options_; }
  AutogradEngine::Seed seed() const {
    return [this](std::size_t i) {
      const detail::TensorImpl& output = impl_of(outputs_[i], name_);
      if (!given(i)) return filled(output.type(), output.device(), 1);
      return detail::read(gradients_[i].to(output.dtype()), name_);
    };
  }

 private:
  bool given(std::size_t i) const { return i < gradients_.size() && gradients_[i].defined(); }

  void check_output(std::size_t i) const {
    const detail::TensorImpl& output = impl_of(outputs_[i], name_);
    if (!given(i)) {
      if (output.shape().numel() == 1) return;
      fail("{}: output {} is {}, not a scalar, so it needs a gradient to start from", name_, i,
           output.type());
    }
    const detail::TensorImpl& gradient = impl_of(gradients_[i], name_);
    if (gradient.shape() != output.shape() || gradient.device() != output.device()) {
      fail("{}: output {} is {} on {}, but its gradient is {} on {}", name_, i, output.type(),
           output.device(), gradient.type(), gradient.device());
    }
  }

  const char* name_;
  const std::vector<Tensor>& outputs_;
  const std::vector<Tensor>& gradients_;
  std::vector<Edge> roots_;
  AutogradEngine::Options options_;
  GradModeGuard grad_mode_;
  AutocastGuard autocast_{std::nullopt};
};

}  // namespace

void backward(const std::vector<Tensor>& tensors, const std::vector<Tensor>& grad_tensors,
              const BackwardOptions& options) {
  if (detail::current_trace().capturing()) {
    fail("backward: under vmap there is no one grad() to add to; use grad or autograd::grad");
  }
  const Start start("backward", tensors, grad_tensors, options.retain_graph, options.create_graph);
  dist::GradientSync sync(start.roots());
  AutogradEngine::backward(start.roots(), start.seed(), sync.watching(start.options()));
  sync.finish();
}

std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const GradOptions& options) {
  const std::vector<Edge> targets = edges_of("grad", "input", inputs);
  const Start start("grad", outputs, options.grad_outputs, options.retain_graph,
                    options.create_graph);
  std::vector<Tensor> gradients;
  for (Variable& gradient :
       AutogradEngine::gradients(start.roots(), start.seed(), targets, start.options())) {
    if (!gradient && !options.allow_unused) {
      fail("grad: no output depends on input {}; set allow_unused if that is as meant",
           gradients.size());
    }
    gradients.push_back(detail::make_tensor(std::move(gradient)));
  }
  return gradients;
}

}  // namespace weft::autograd
