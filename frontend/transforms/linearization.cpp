#include "frontend/transforms/linearization.h"

#include <weft/autograd.h>
#include <weft/ops.h>

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <utility>

#include "frontend/tensor/tensor_impl.h"

namespace weft::detail {
namespace {

using autograd::Edge;
using autograd::Variable;

// Gives an argument a history of its own, so that only uses through it count.
class Argument final : public autograd::Node {
 public:
  Argument(Edge source, std::shared_ptr<const std::atomic<int>> in_progress)
      : Node({std::move(source)}, 1), in_progress_(std::move(in_progress)) {}

  bool in_progress() const { return *in_progress_ > 0; }

  std::string_view op_type_name() const override { return "grad_argument"; }
  std::vector<Variable> backward(autograd::BackwardCall call) override {
    return std::move(call.gradients);
  }

 private:
  std::shared_ptr<const std::atomic<int>> in_progress_;
};

class InProgress {
 public:
  explicit InProgress(std::atomic<int>& count) : count_(count) { ++count_; }
  ~InProgress() { --count_; }
  InProgress(const InProgress&) = delete;
  InProgress& operator=(const InProgress&) = delete;

 private:
  std::atomic<int>& count_;
};

bool any_watched(const Tensors& tensors) {
  std::vector<Edge> edges;
  for (const Tensor& tensor : tensors) {
    if (tensor.defined()) edges.push_back(history(TensorAccess::pointer(tensor)));
  }
  return is_watched(edges);
}

}  // namespace

bool is_watched(std::span<const Edge> edges) {
  bool found = false;
  autograd::for_each_node(edges, [&](const autograd::Node& node) {
    const auto* argument = dynamic_cast<const Argument*>(&node);
    found = argument != nullptr ? argument->in_progress()
                                : std::ranges::none_of(node.next(), &Edge::operator bool);
    return !found;
  });
  return found;
}

void forget_unwatched_history(autograd::CapturedFunction& function) {
  std::vector<Edge> edges;
  for (const auto& input : function.captured) {
    if (const auto* variable = std::get_if<Variable>(&input)) edges.push_back(variable->edge);
  }
  if (is_watched(edges)) return;
  for (auto& input : function.captured) {
    if (auto* variable = std::get_if<Variable>(&input)) variable->edge = {};
  }
}

Linearization::Linearization(const char* name, const TensorFunction& function,
                             const Tensors& inputs)
    : name_(name) {
  Tensors own;  // The function may change these in place.
  for (const Tensor& input : inputs) {
    Variable argument = read(input, name);
    if (input.is_floating_point()) {
      argument.edge = {std::make_shared<Argument>(std::move(argument.edge), in_progress_)};
    }
    arguments_.push_back(make_tensor(argument));
    own.push_back(make_tensor(std::move(argument)));
  }
  {
    const GradModeGuard grad_mode(true);
    const InProgress running(*in_progress_);
    for (const Tensor& output : function(own)) {
      if (!output.defined()) fail("{}: result {} is an undefined tensor", name, outputs_.size());
      outputs_.push_back(make_tensor(read(output, name)));
    }
  }
  watched_ = any_watched(outputs_);
  for (const Tensor& output : outputs_) {
    values_.push_back(make_tensor(read(watched_ ? output : output.detach(), name)));
  }
}

Tensors Linearization::pull(const Tensors& cotangents, bool last) const {
  Tensors roots;
  autograd::GradOptions options{.allow_unused = true};
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (!cotangents[i].defined() || !outputs_[i].requires_grad()) continue;
    roots.push_back(outputs_[i]);
    options.grad_outputs.push_back(cotangents[i]);
  }
  options.create_graph = is_grad_enabled() && (watched_ || any_watched(options.grad_outputs));
  options.retain_graph = options.create_graph || !last;

  Tensors targets;
  std::ranges::copy_if(arguments_, std::back_inserter(targets), &Tensor::requires_grad);
  const InProgress running(*in_progress_);
  const Tensors found = autograd::grad(roots, targets, options);

  Tensors gradients;
  auto next = found.begin();
  for (const Tensor& argument : arguments_) {
    const Tensor gradient = argument.requires_grad() ? *next++ : Tensor();
    gradients.push_back(gradient.defined() ? gradient : zeros_like(argument));
  }
  return gradients;
}

Linearization Linearization::transposed() const {
  Tensors origin;
  for (const Tensor& output : outputs_) origin.push_back(zeros_like(output));
  return {name_, [&](const Tensors& cotangents) { return pull(cotangents); }, origin};
}

}  // namespace weft::detail
